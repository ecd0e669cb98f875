import pytest

from tests.builders.store import CLASSES, make_rows, write_store, write_text_model


@pytest.fixture(scope="session")
def text_model(tmp_path_factory):
    return write_text_model(tmp_path_factory.mktemp("tiny-bert"))


@pytest.fixture(scope="session")
def score_store(tmp_path_factory, text_model):
    return write_store(tmp_path_factory.mktemp("scores"), make_rows(), text_model=text_model)


@pytest.fixture(scope="session")
def class_store(tmp_path_factory, text_model):
    rows = make_rows(target=CLASSES)
    return write_store(tmp_path_factory.mktemp("classes"), rows, CLASSES, text_model=text_model)
