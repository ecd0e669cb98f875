"""The layers that skip padding, against torch's and transformers' own on one row at a time."""

import numpy as np
import pytest
import torch
from torch import nn

from affectflow import products
from affectflow.pretrained.hub import fetch
from affectflow.pretrained.wordpieces import WordPieces
from affectflow.training.batch import Batch, Stream
from affectflow.training.data.tokens import TokenTable
from affectflow.training.fitting.precision import reduced_precision
from affectflow.training.nn import attention
from affectflow.training.nn.attention import Transformer
from affectflow.training.nn.dropout import bulk_dropout
from affectflow.training.nn.encoders import Bidirectional, Recurrent, TextCnn
from affectflow.training.nn.text_model import TextModel
from affectflow.training.spec import TextSource
from tests.builders.methods import random_stream
from tests.builders.store import write_text_model

LENGTHS = [3, 150, 1, 40, 0, 90, 7]  # several groups of similar length
TEXTS = [("good",), ("it", "was", "films", "bad"), ("the", "films") * 12]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def rows_of(stream):
    return [(row, stream.values[row : row + 1, :length]) for row, length in enumerate(LENGTHS) if length]


def test_the_transformer_equals_torch_s():
    ours, theirs = Transformer(8, 2), nn.TransformerEncoderLayer(8, 2, 32, 0.0, batch_first=True)
    layer = ours.layers[0]
    theirs.self_attn.in_proj_weight.data = torch.cat([layer.query.weight, layer.key_value.weight])
    theirs.self_attn.in_proj_bias.data = torch.cat([layer.query.bias, layer.key_value.bias])
    theirs.self_attn.out_proj, theirs.linear1, theirs.linear2 = layer.mix[0], *layer.feed_forward[::2]
    stream = random_stream(LENGTHS, 8)
    result = ours(stream)
    for row, values in rows_of(stream):
        torch.testing.assert_close(
            result.values[row, : LENGTHS[row]], theirs(values)[0], atol=1e-5, rtol=1e-4
        )


@pytest.mark.parametrize("chance", [0.1, 0.5])
def test_dropout_drops_its_share_independently_keeps_the_mean_and_follows_the_seed(chance):
    ones = torch.ones(999, 1001, requires_grad=True)
    first, second = bulk_dropout(ones, chance), bulk_dropout(ones, chance)
    assert first.unique().tolist() == pytest.approx([0, 1 / (1 - chance)])
    assert (first == 0).float().mean() == pytest.approx(chance, abs=0.002)
    for pair in ((first, second), (first[:, 1:], first[:, :-1])):
        assert (sum(pair) == 0).float().mean() == pytest.approx(chance**2, abs=0.002)
    assert torch.equal(torch.autograd.grad(first.sum(), ones)[0], first)
    torch.manual_seed(0)
    assert torch.equal(bulk_dropout(ones, chance), first)


@pytest.mark.parametrize(("reduced", "tolerance"), [(False, 1e-5), (True, 0.05)])
def test_attention_with_a_vanishing_dropout_equals_torch_s_fused_one(reduced, tolerance):
    transformer, stream = Transformer(8, 2, attention_dropout=1e-12), random_stream(LENGTHS, 8)
    with reduced_precision(reduced):
        dropped = transformer(stream).values
    torch.testing.assert_close(dropped, transformer.eval()(stream).values, atol=tolerance, rtol=0)


def test_recomputed_attention_drops_the_same_weights_in_both_passes(monkeypatch):
    monkeypatch.setattr(attention, "RECOMPUTED_ABOVE", 0)
    monkeypatch.setattr("affectflow.training.nn.dropout.BULK_ABOVE", 0)
    attend = attention.Attention(np.array([3]), np.array([3]), torch.device("cpu"))

    def seeded(steps):
        torch.manual_seed(0)
        return attend(steps, steps, steps, 2, 0.3)

    assert torch.autograd.gradcheck(seeded, torch.randn(3, 4, dtype=torch.float64, requires_grad=True))


def test_recomputed_attention_gives_the_same_gradient(monkeypatch):
    transformer, stream, gradients = Transformer(8, 2), random_stream(LENGTHS, 8), []
    for limit in (attention.RECOMPUTED_ABOVE, 0):
        monkeypatch.setattr(attention, "RECOMPUTED_ABOVE", limit)
        torch.manual_seed(0)
        loss = transformer(stream).values[..., 0].sum()
        gradients.append(torch.autograd.grad(loss, transformer.layers[0].query.weight)[0])
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("pooling", ["last", "max"])
def test_an_lstm_is_pooled_over_the_valid_steps(pooling):
    encoder, stream = Recurrent(4, 5, pooling), random_stream(LENGTHS, 4)
    vectors = encoder(stream)
    for row, values in rows_of(stream):
        states = encoder.lstm(values)[0][0]
        torch.testing.assert_close(vectors[row], states[-1] if pooling == "last" else states.amax(0))
    assert not vectors[LENGTHS.index(0)].any()


def test_the_bidirectional_lstm_equals_torch_s():
    ours, theirs = Bidirectional(4, 5, layers=1), nn.LSTM(4, 5, batch_first=True, bidirectional=True)
    backward = {f"{name}_reverse": value for name, value in ours.backward[0].state_dict().items()}
    theirs.load_state_dict({**ours.onward[0].state_dict(), **backward})
    stream = random_stream(LENGTHS, 4)
    vectors = ours(stream)
    for row, values in rows_of(stream):
        torch.testing.assert_close(vectors[row], theirs(values)[1][0].flatten())


def test_the_text_convolutions_never_pool_a_window_of_padding():
    encoder, stream = TextCnn(4, 6, 5, 0.5).eval(), random_stream(LENGTHS, 4)
    vectors = encoder(stream)
    for row, values in rows_of(stream):
        padded = [nn.functional.pad(values.mT, (0, max(0, kernel - LENGTHS[row]))) for kernel in (3, 4, 5)]
        pooled = [layer(x).relu().amax(2) for layer, x in zip(encoder.convolutions, padded, strict=True)]
        torch.testing.assert_close(vectors[row], encoder.project(torch.cat(pooled, 1))[0])


def encode(name, pooling, texts):
    model = fetch(str(name))
    table, rows = TokenTable(model, texts, torch.device("cpu")), np.arange(len(texts))
    encoder = TextModel(
        TextSource(model=model.name, revision=model.revision), table.vocabulary(rows[:1]), pooling
    )
    present = torch.tensor([False, *[True] * len(texts)])[:, None]
    tokens = table.tokens(rows, np.zeros((len(texts), max(map(len, texts))), bool))
    return encoder.eval()(Batch({"text": Stream(torch.zeros(len(present), 1, 0), present)}, tokens))


def reference(name, pooling, texts):
    from transformers import AutoModel

    model, pieces, vectors = fetch(str(name)).load(AutoModel), WordPieces(fetch(str(name))), []
    for words in texts:
        states = [model(torch.tensor([window.ids])).last_hidden_state[0] for window in pieces.windows(words)]
        vectors.append(torch.cat([s if pooling == "mean" else s[:1].expand_as(s) for s in states]).mean(0))
    return torch.stack([torch.zeros_like(vectors[0]), *vectors])


@pytest.mark.parametrize("pooling", ["first", "mean"])
@pytest.mark.parametrize("architecture", ["bert", "roberta", "electra"])
def test_the_text_model_equals_transformers_own_and_cuts_no_long_text(tmp_path, architecture, pooling):
    folder = write_text_model(tmp_path, architecture)
    assert len(WordPieces(fetch(str(folder))).windows(TEXTS[-1])) > 2
    torch.testing.assert_close(
        encode(folder, pooling, TEXTS), reference(folder, pooling, TEXTS), atol=1e-5, rtol=0
    )


def test_the_real_bert_equals_transformers_own():
    name, texts = "google-bert/bert-base-uncased", [("Fine.",), ("An", "unwatchable", "mess,", "frankly")]
    torch.testing.assert_close(
        encode(name, "first", texts), reference(name, "first", texts), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("avx512", [False, True])
def test_the_fast_float32_path_gives_the_plain_one_s_values_and_gradients(monkeypatch, avx512):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_f": avx512})
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    transformer, stream, results = Transformer(8, 2), random_stream(LENGTHS, 8), []
    for limit in (products.LARGE_ABOVE, 0):
        monkeypatch.setattr(products, "LARGE_ABOVE", limit)
        values = transformer(stream).values
        results.append([values, *torch.autograd.grad(values[..., 0].mean(), list(transformer.parameters()))])
    torch.testing.assert_close(*results)
