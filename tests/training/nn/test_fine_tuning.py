"""Fine-tuning reads the hidden state that the extractor's `layer` names."""

import json

import pytest
import torch

from affectflow.pretrained.hub import fetch
from affectflow.pretrained.wordpieces import WordPieces
from affectflow.training.predict import predict
from tests.builders.methods import Untrained
from tests.builders.store import make_rows, train_into, write_store, write_text_model


@pytest.mark.parametrize("layer", [0, 1, -2, -3, 2])
@pytest.mark.parametrize("architecture", ["bert", "electra"])
def test_the_text_model_gives_transformers_hidden_state_of_that_layer(tmp_path, architecture, layer):
    from transformers import AutoModel

    folder, rows = write_text_model(tmp_path / "model", architecture), make_rows((4, 2, 2))
    store = write_store(tmp_path / "store", rows, text_model=folder, text_options={"layer": layer})
    untrained, pretrained = Untrained(store, "self_mm"), fetch(str(folder))
    vectors = untrained.model.encoders.text(untrained.batch(*["avt"] * 4))
    for row, vector in zip(rows[:4], vectors, strict=True):
        ids = torch.tensor([WordPieces(pretrained).windows(row.words)[0].ids])
        states = pretrained.load(AutoModel)(ids, output_hidden_states=True).hidden_states[layer][0]
        # Among the embeddings, the first piece is the same for every text.
        torch.testing.assert_close(
            vector, states.mean(0) if layer in (0, -3) else states[0], atol=1e-5, rtol=0
        )


@pytest.mark.parametrize("kind", ["self_mm", "misa"])
def test_the_layer_changes_the_result_and_a_checkpoint_keeps_its_own(tmp_path, text_model, kind):
    tested, stores = {}, {}
    for layer in (-1, 0):
        folder, options = tmp_path / str(layer), {"layer": layer}
        stores[layer] = write_store(
            folder / "store", make_rows(), text_model=text_model, text_options=options
        )
        predictions = train_into(folder, stores[layer], kind, {"epochs": 1})
        tested[layer] = predictions.query("condition == 'avt'").prediction.tolist()
    assert tested[0] != tested[-1]

    # Format 1 read the last layer, whatever its recipe says.
    path = tmp_path / "-1/models/seed0-fold0/model.json"
    card = json.loads(path.read_text()) | {"format": 1}
    del card["spec"]["text_model"]["layer"]
    card["recipe"]["streams"]["text"]["options"]["layer"] = 0
    path.write_text(json.dumps(card))
    for layer, expected in tested.items():
        served = predict(tmp_path / str(layer) / "models", stores[0])[-8:]
        assert [row.prediction for row in served] == pytest.approx(expected, abs=1e-5)
