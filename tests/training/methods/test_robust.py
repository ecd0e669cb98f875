import numpy as np
import pytest
import torch

from affectflow.training.batch import Batch, Stream
from affectflow.training.nn.losses import task_loss
from tests.builders.methods import Untrained, small
from tests.builders.store import make_rows, train_into, write_store


@pytest.fixture
def untrained(tmp_path):
    return Untrained(write_store(tmp_path, make_rows()), "robust")


def test_a_row_whose_every_step_is_erased_gets_the_training_rows_median(untrained):
    batch = untrained.batch("av", "a")
    erased = Batch({m: Stream(stream.values * 0, stream.mask) for m, stream in batch.streams.items()})
    median = np.median([row.label for row in make_rows()[:24]])
    np.testing.assert_allclose(untrained.model(erased).detach(), median, atol=1e-6)


def test_an_erased_step_counts_as_one_that_was_not_measured(untrained):
    streams = untrained.batch(*["avt"] * 8).streams
    kept = {m: s.mask & (torch.arange(s.mask.shape[1]) != 1) for m, s in streams.items()}
    erased, masked = (
        Batch(
            {
                m: Stream(s.values * kept[m][..., None], s.mask if valid else kept[m])
                for m, s in streams.items()
            }
        )
        for valid in (True, False)
    )
    assert torch.equal(untrained.model(erased), untrained.model(masked))
    assert not torch.equal(untrained.model(erased), untrained.model(Batch(streams)))


@pytest.mark.parametrize(
    ("losses", "shown", "conditions"),
    [("first_losses", "av", ("a", "v", "av")), ("losses", "avt", ("t", "at", "vt", "avt"))],
)
def test_a_phase_s_loss_is_the_mean_over_its_conditions(untrained, losses, shown, conditions):
    lesson = untrained.lesson(*[shown] * 6)
    each = [task_loss(untrained.model(untrained.batch(*[name] * 6)), lesson.labels) for name in conditions]
    torch.testing.assert_close(getattr(untrained.model, losses)(lesson)["task"], torch.stack(each).mean())


def test_learning_from_text_changes_no_prediction_without_it(tmp_path, score_store):
    short, long = (
        train_into(
            tmp_path / str(epochs), score_store, "robust", small("robust", epochs=epochs, patience=None)
        )
        for epochs in (1, 6)
    )
    same = (short.prediction == long.prediction).groupby(short.condition).all()
    assert sorted(same.index[same]) == ["a", "av", "v"]
