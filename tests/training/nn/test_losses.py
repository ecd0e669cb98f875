import pytest
import torch
from scipy.spatial.distance import jensenshannon

from affectflow.training.nn.losses import central_moment_discrepancy, divergence, step_divergence
from tests.builders.methods import random_stream


def test_the_divergences_have_the_worked_values():
    p, q = torch.tensor([0.5, 0.5]).log(), torch.tensor([0.75, 0.25]).log()
    assert divergence("sym_kl", p, q).item() == pytest.approx(0.27465, abs=1e-5)
    assert divergence("js", p, q).item() == pytest.approx(0.03382, abs=1e-5)


def test_uncounted_coordinates_are_left_out_of_the_softmax():
    first, second = torch.randn(2, 6, generator=torch.Generator().manual_seed(0))
    expected = jensenshannon(first[:4].softmax(0), second[:4].softmax(0)) ** 2
    assert divergence("js", first, second, torch.arange(6) < 4).item() == pytest.approx(expected, abs=1e-6)


def test_a_step_divergence_averages_over_the_steps_valid_in_both():
    first, second = random_stream([4, 2, 0], 3), random_stream([1, 4, 4], 3)
    expected = [
        (first.values[row, :n] - second.values[row, :n]).square().mean() for row, n in ((0, 1), (1, 2))
    ]
    torch.testing.assert_close(step_divergence("mse", first, second), torch.tensor([*expected, 0]))


def test_cmd_has_the_worked_value_and_is_symmetric():
    first, second = torch.tensor([[-1.0], [1.0]]), torch.ones(2, 1)
    assert central_moment_discrepancy(first, second) == central_moment_discrepancy(second, first) == 3


@pytest.mark.parametrize("rows", [1, 5])
def test_cmd_of_identical_batches_is_zero_with_a_finite_gradient(rows):
    vectors = torch.randn(rows, 3, requires_grad=True)
    loss = central_moment_discrepancy(vectors, vectors.detach())
    loss.backward()
    assert loss == 0
    assert vectors.grad.isfinite().all()
