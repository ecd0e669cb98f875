import pytest
import torch

from affectflow.training.batch import Batch, Stream
from affectflow.training.methods.misa import overlap
from affectflow.training.methods.tfn import outer_product
from affectflow.training.nn.dropout import TextDropout
from tests.builders.methods import Untrained, random_stream
from tests.builders.store import WIDTHS, make_rows, write_store


@pytest.mark.parametrize("modality", list(WIDTHS))
def test_each_modality_alone_changes_late_fusion_s_output(score_store, modality):
    untrained = Untrained(score_store, "late_fusion")
    batch = untrained.batch("avt")
    changed = Batch({**batch.streams, modality: batch[modality].with_values(batch[modality].values + 1)})
    assert not torch.allclose(untrained.model(changed), untrained.model(batch))


def test_the_outer_product_holds_every_interaction():
    product = outer_product([torch.tensor([[value]]) for value in (2.0, 3.0, 5.0)])
    assert sorted(product[0].tolist()) == [1, 2, 3, 5, 6, 10, 15, 30]


def test_low_rank_fusion_equals_the_full_product_times_the_tensor_of_its_factors(score_store):
    model = Untrained(score_store, "lmf", text_width=4, audio_width=3, vision_width=2).model
    summaries = [torch.randn(5, width) for width in (4, 3, 2)]
    tensor = torch.einsum("rio,rjo,rko->ijko", *model.factors)
    assert model.factors[0].shape[0] == 4
    torch.testing.assert_close(model.fuse(summaries), outer_product(summaries) @ tensor.flatten(0, 2))


def test_mult_takes_three_lengths_and_trains_all_six_cross_modal_transformers(score_store):
    untrained = Untrained(score_store, "mult")
    lengths = {"text": [3, 2], "audio": [17, 40], "vision": [9, 5]}
    batch = Batch({modality: random_stream(lengths[modality], width) for modality, width in WIDTHS.items()})
    reached = untrained.reached_by(untrained.model(batch).sum())
    assert len({name.split(".")[1] for name in reached if name.startswith("cross")}) == 6


def test_padded_keys_get_no_attention(score_store):
    cross = Untrained(score_store, "mult").model.cross["audio_to_text"]
    queries, keys = random_stream([3, 2], 8), random_stream([2, 6], 8)
    noisy = Stream(keys.values.where(keys.mask[..., None], 1e3), keys.mask)
    assert torch.equal(cross(queries, noisy).values, cross(queries, keys).values)


def test_parts_that_vary_orthogonally_over_a_batch_have_no_overlap():
    first, second = torch.tensor([[1.0], [1.0], [-1.0], [-1.0]]), torch.tensor([[1.0], [-1.0], [1.0], [-1.0]])
    assert overlap(first, second) == 0
    assert overlap(first, first) == 4**2


@pytest.mark.parametrize(
    ("kind", "option"),
    [
        ("mmin", {"divergence": "js"}),
        ("mmin", {"share_cycle": True}),
        ("if_mmin", {"combine": "concat"}),
        ("if_mmin", {"divergence": "js"}),
        ("tate", {"divergence": "js"}),
        ("misa", {"fine_tune": False}),
    ],
)
def test_a_variant_changes_the_loss_and_keeps_it_finite(score_store, kind, option):
    totals = []
    for options in ({}, option):
        untrained = Untrained(score_store, kind, **options)
        terms = untrained.last_phase().updates[0].losses(untrained.lesson("a", "vt", "av", "t"))
        totals.append(sum(term for name, term in terms.items() if name != "task"))
    assert totals[1].isfinite()
    assert not torch.isclose(*totals)


def test_mfn_is_the_paper_s_recurrence_on_each_row_s_own_words(score_store):
    untrained = Untrained(score_store, "mfn")
    model, batch = untrained.model, untrained.batch("avt", "avt", "at", "av", "avt", "t")
    streams = batch.same_length()
    for row, found in enumerate(model(batch)):
        states = {m: (torch.zeros(model.lstms[m].hidden_size),) * 2 for m in streams}
        memory = torch.zeros(model.options.memory_width)
        for step in range(max(stream.ends[row] for stream in streams.values())):
            before = states
            states = {m: model.lstms[m](streams[m].values[row, step], before[m]) for m in streams}
            cells = torch.cat([cell for _, cell in (*before.values(), *states.values())])
            attended = model.attention(cells).softmax(0) * cells
            retain, update = (gate(torch.cat([attended, memory])) for gate in (model.retain, model.update))
            memory = retain.sigmoid() * memory + update.sigmoid() * model.proposal(attended).tanh()
        expected = model.head(torch.cat([*(hidden for hidden, _ in states.values()), memory]))
        torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("kind", ["late_fusion", "mfn", "mult", "tate", "ctfn", "robust"])
def test_text_dropout_takes_half_of_the_values_in_training_and_none_in_testing(tmp_path, kind):
    untrained = Untrained(write_store(tmp_path, make_rows()), kind, text_dropout=0.5)
    [dropout] = (each for each in untrained.model.modules() if isinstance(each, TextDropout))
    seen, batch = [], untrained.batch(*["avt"] * 24)
    dropout.register_forward_hook(lambda _, given, made: seen.append(made["text"].packed()))
    untrained.model(batch), untrained.model.train()(batch)
    assert torch.equal(seen[0], batch["text"].packed())
    assert torch.equal(seen[1], 2 * seen[0] * (seen[1] != 0)) and 0.4 < (seen[1] == 0).float().mean() < 0.6
