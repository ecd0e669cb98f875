"""A fit that is stopped goes on from its last epoch, and ends as if it had not been."""

import pytest

from tests.builders.fits import METHOD, Watched, digests, until_done
from tests.builders.methods import SMALL, small

RESULTS = "[mr]*/**/*"
CASES = {kind: {"kind": kind, **small(kind, epochs=3)} for kind in SMALL} | {
    "state outside the weights": {"kind": "moody:Moody", "epochs": 4},
    "patience": {"epochs": 40, "patience": 2, "learning_rate": 0.05, "modality_dropout": 0.3},
    "a longer teacher": {"kind": "mmin", **small("mmin", teacher_epochs=3)},
    "a search": {
        "epochs": 5,
        "search": {"learning_rate": {"low": 1e-6, "high": 0.1, "log": True}},
        "trials": 6,
    },
}


@pytest.mark.parametrize("case", CASES)
def test_a_fit_that_is_killed_after_every_epoch_gives_the_same_files(score_store, tmp_path, epochs, case):
    Watched(tmp_path / "whole", score_store)(CASES[case])
    whole, epochs[:] = list(epochs), []
    epochs.fragile, epochs.has_run = True, False
    until_done(Watched(tmp_path / "killed", score_store), CASES[case])
    assert epochs == whole
    assert digests(tmp_path / "killed", RESULTS) == digests(tmp_path / "whole", RESULTS)
    assert not list(tmp_path.glob("killed/state/fits/*/*.state"))


def test_a_damaged_state_starts_the_fit_again(score_store, tmp_path, epochs):
    train, epochs.fragile = Watched(tmp_path, score_store), True
    with pytest.raises(KeyboardInterrupt):
        train()
    (state,) = tmp_path.glob("state/fits/*/*.state")
    content = bytearray(state.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 500] = bytes(500)
    state.write_bytes(content)
    until_done(train, {})
    assert epochs == [("train", 1), ("train", 1), ("train", 2)]


@pytest.mark.parametrize("state", ["random.Random(0)", "type('Annealer', (), {'__call__': id})()", "[0, id]"])
def test_a_method_with_state_that_cannot_be_saved_starts_again(score_store, tmp_path, epochs, state):
    source = METHOD.replace(
        "self.steps, self.recent = 0, []", f"self.steps, self.recent, self.own = 0, [], {state}"
    )
    (tmp_path / "moody.py").write_text(source)
    train, epochs.fragile = Watched(tmp_path, score_store), True
    with pytest.raises(KeyboardInterrupt):
        train({"kind": "moody:Moody"})
    epochs.fragile = False
    train({"kind": "moody:Moody"})
    assert epochs == [("train", 1), ("train", 1), ("train", 2)]
