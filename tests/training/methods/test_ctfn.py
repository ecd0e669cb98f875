from dataclasses import replace

import pytest
import torch

from affectflow.training.batch import Batch, Stream
from tests.builders.methods import Untrained, disturb
from tests.builders.store import make_rows, write_store


@pytest.fixture(scope="module")
def pair_store(tmp_path_factory):
    return write_store(tmp_path_factory.mktemp("pair"), make_rows(), modalities=("audio", "vision"))


@pytest.mark.parametrize(
    ("options", "total"),
    [
        ({}, 7.5),
        ({"alpha": 1}, 2),
        ({"alpha": 0}, 13),
        ({"distance": "frobenius"}, 3.5),
        ({"distance": "frobenius", "alpha": 0}, 5),
        ({"direct_weight": 0}, 5),
    ],
)
def test_the_translation_loss_has_the_worked_values(pair_store, options, total):
    untrained = Untrained(pair_store, "ctfn", **options)
    untrained.model.translator("audio", "vision").forward = lambda stream: stream.with_values(
        2 * stream.values
    )
    untrained.model.translator("vision", "audio").forward = lambda stream: stream
    mask = torch.ones(1, 1, dtype=torch.bool)
    batch = Batch({m: Stream(torch.full((1, 1, 1), x), mask) for m, x in (("audio", 1.0), ("vision", 3.0))})
    terms = untrained.model.translation_losses(replace(untrained.lesson("av"), batch=batch))
    assert sum(terms.values()).item() == pytest.approx(total)


def test_one_direction_s_loss_trains_both_translators(pair_store):
    untrained = Untrained(pair_store, "ctfn", alpha=1)
    reached = untrained.reached_by(
        sum(untrained.model.translation_losses(untrained.lesson("av", "av")).values())
    )
    assert {name.split(".")[1] for name in reached} == {"audio_to_vision", "vision_to_audio"}


def test_each_ordered_pair_has_a_translator_of_its_own(score_store, pair_store):
    for store, count in ((score_store, 6), (pair_store, 2)):
        translators = Untrained(store, "ctfn").model.translators
        assert len(list(translators.children())) == count
        assert len(list(translators.parameters())) == sum(
            len(list(t.parameters())) for t in translators.children()
        )


def test_a_translation_stands_in_only_where_its_target_is_absent(score_store):
    untrained = Untrained(score_store, "ctfn")
    before = untrained.model(untrained.batch("a", "avt"))
    disturb(untrained.model.translator("audio", "text").output)
    assert (untrained.model(untrained.batch("a", "avt")) != before)[:, 0].tolist() == [True, False]


@pytest.mark.parametrize(("tap", "layers"), [("middle", {"0", "1"}), ("last", {"0", "1", "2"})])
def test_fusion_reads_the_tapped_layer(score_store, tap, layers):
    untrained = Untrained(score_store, "ctfn", tap=tap)
    reached = untrained.reached_by(untrained.model(untrained.batch("avt", "avt")).sum())
    assert {name.split(".")[4] for name in reached if ".layers." in name} == layers
