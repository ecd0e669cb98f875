import json
import shutil

import numpy as np
import pytest

from affectflow.errors import AffectflowError
from affectflow.training.predict import predict, read_recipe
from tests.builders.store import CLASSES, make_rows, train_into, write_store
from tests.conftest import REPOSITORY


@pytest.fixture(scope="module")
def trained(tmp_path_factory, class_store):
    folder = tmp_path_factory.mktemp("trained")
    predictions = train_into(folder, class_store, "late_fusion", {"epochs": 5}, seeds=[0, 1])
    return folder / "models", predictions


def test_one_model_repeats_its_test_predictions_and_a_parent_folder_averages(trained, class_store):
    models, predictions = trained
    each = [predict(models / f"seed{seed}-fold0", class_store) for seed in (0, 1)]
    tested = predictions.query("condition == 'avt' and seed == 1").prediction.tolist()
    assert [result.prediction for result in each[1][-8:]] == tested
    for mean, *parts in zip(predict(models, class_store), *each, strict=True):
        assert mean.probabilities == pytest.approx(
            {
                name: (parts[0].probabilities[name] + parts[1].probabilities[name]) / 2
                for name in CLASSES.classes
            }
        )
        assert mean.prediction == max(mean.probabilities, key=mean.probabilities.get)
    assert read_recipe(models) == class_store.info


def test_prediction_needs_no_labels_or_folds_and_names_the_modalities_used(trained, tmp_path, text_model):
    first, second = make_rows((2, 0, 0))
    store = write_store(tmp_path, [first.without("audio"), second], text_model=text_model)
    store.layout.folds.unlink()
    results = predict(trained[0], store)
    assert [result.modalities for result in results] == [("text", "vision"), ("text", "audio", "vision")]
    assert sum(results[0].probabilities.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("modalities", "message"),
    [(("audio",), "the store has audio"), (("text", "audio", "vision"), "text features")],
)
def test_other_features_are_refused(trained, tmp_path, modalities, message):
    with pytest.raises(AffectflowError, match=message):
        predict(trained[0], write_store(tmp_path, make_rows((2, 0, 0)), modalities=modalities))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.json", "{", "damaged"),
        ("model.json", '{"format": 99}', "newer"),
        ("model.safetensors", "x", "damaged"),
    ],
)
def test_a_damaged_or_newer_checkpoint_is_named(trained, class_store, tmp_path, name, content, message):
    folder = shutil.copytree(trained[0] / "seed0-fold0", tmp_path / "copy")
    (folder / name).write_text(content)
    with pytest.raises(AffectflowError, match=message):
        predict(folder, class_store)


def test_a_folder_with_no_model_is_named(class_store, tmp_path):
    with pytest.raises(AffectflowError, match="holds no trained model"):
        predict(tmp_path, class_store)


def test_a_class_named_only_by_a_checkpoint_is_not_imported(trained, class_store, tmp_path, monkeypatch):
    folder = shutil.copytree(trained[0] / "seed0-fold0", tmp_path / "copy")
    card = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps({**card, "kind": "stranger:Method"}))
    (tmp_path / "stranger.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(AffectflowError, match="stranger:Method"):
        predict(folder, class_store)


def test_the_example_method_learns_and_predicts_once_allowed(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "examples")
    kind, store = "own_method:GatedFusion", write_store(tmp_path / "store", make_rows((128, 16, 32)))
    tested = train_into(tmp_path, store, kind, {"epochs": 12, "learning_rate": 0.01}).query(
        "condition == 'avt'"
    )
    assert (tested.truth - tested.prediction).abs().mean() < 0.8
    served = [result.prediction for result in predict(tmp_path / "models", store, allow=[kind])]
    np.testing.assert_allclose(served[-32:], tested.prediction, atol=1e-5)


def test_features_with_the_same_columns_but_other_options_or_weights_are_refused(tmp_path):
    def with_options(revision="first", **options):
        store = write_store(tmp_path / "store", make_rows(), modalities=["audio"])
        audio = store.info.streams["audio"].model_copy(
            update={"options": options, "backend": {"revision": revision}}
        )
        store.info = store.info.model_copy(update={"streams": {"audio": audio}})
        return store

    store = with_options(quirks=False, model_dir="here")
    train_into(tmp_path, store, "late_fusion", {"epochs": 1})
    card = tmp_path / "models/seed0-fold0/model.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | {"recipe": store.info.model_dump(mode="json")}))
    assert predict(tmp_path / "models", with_options(quirks=False, model_dir="there"))
    with pytest.raises(AffectflowError, match="quirks: True, but the model's with quirks: False"):
        predict(tmp_path / "models", with_options(quirks=True, model_dir="here"))
    with pytest.raises(AffectflowError, match="or from the weights"):
        predict(tmp_path / "models", with_options("second", quirks=False, model_dir="here"))
