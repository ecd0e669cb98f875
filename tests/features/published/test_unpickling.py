import datetime
import tracemalloc
from collections import OrderedDict

import numpy as np
import pytest

from affectflow.errors import AffectflowError
from affectflow.features.published.unpickling import load_plain
from tests.builders.corpora_features import write_pickle


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_arrays_and_plain_containers_come_back_equal(tmp_path, protocol):
    block = np.arange(24.0).reshape(2, 3, 4)
    content = {
        "arrays": [
            block,
            block.T,
            block.transpose(1, 0, 2),
            block[:, ::2].astype(">f4"),
            block > 3,
            np.zeros(0),
        ],
        "texts": [np.array(["a", "é"]), np.array([b"x"]), np.array([["a", None], ["b", 1]], object).T],
        "scalars": OrderedDict(a=np.float32(1.5), b=np.int64(3), c=np.str_("z"), d=np.str_("")),
    }
    np.testing.assert_equal(load_plain(write_pickle(tmp_path / "f.pkl", content, protocol)), content)


def test_a_pickle_that_names_another_class_is_refused(tmp_path):
    path = write_pickle(tmp_path / "f.pkl", {"train": np.array([datetime.date(2020, 1, 1)], object)})
    with pytest.raises(AffectflowError, match=r"refused: it names datetime\.date"):
        load_plain(path)


def test_a_function_that_a_pickle_names_is_not_called(tmp_path):
    class Toucher:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    with pytest.raises(AffectflowError, match="refused"):
        load_plain(write_pickle(tmp_path / "f.pkl", [Toucher()]))
    assert not (tmp_path / "touched").exists()


def test_bytes_are_never_read_as_objects(tmp_path):
    class Forged:
        def __reduce__(self):
            return np.ndarray, ((1,), np.dtype(object), bytes(8))

    with pytest.raises(AffectflowError, match="array of the type object"):
        load_plain(write_pickle(tmp_path / "f.pkl", Forged()))


@pytest.mark.parametrize("size", [0, 1, 200, 1_500_000])
def test_a_file_that_is_cut_short_gets_a_message(tmp_path, size):
    path = write_pickle(tmp_path / "f.pkl", np.zeros(250_000))
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(AffectflowError, match=r"f\.pkl is"):
        load_plain(path)


@pytest.mark.parametrize("protocol", [4, 5])
def test_a_large_array_is_mapped_and_not_copied(tmp_path, protocol):
    path = write_pickle(tmp_path / "f.pkl", {"x": np.arange(2e6), "after": "end"}, protocol)
    tracemalloc.start()
    content = load_plain(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (content["x"][-1], content["after"]) == (2e6 - 1, "end")
    assert peak < content["x"].nbytes / 10
