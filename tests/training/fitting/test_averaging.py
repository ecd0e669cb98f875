"""The running average of the weights."""

import pytest
import torch

from affectflow.training.fitting.averaging import Average


@pytest.mark.parametrize(("decay", "expected"), [(0, 100), (0.5, 99), (0.99, 90.1)])
def test_the_average_stands_in_for_the_weights_and_gives_them_back(decay, expected):
    """Weights that rise by 1 a step are trailed by decay / (1 - decay), or early on by a tenth."""
    model = torch.nn.Linear(1, 1)
    model.weight.data.zero_()
    average = Average(model, decay)
    for _ in range(100):
        model.weight.data += 1
        average.update()
    with average.in_place():
        assert model.weight.item() == pytest.approx(expected, abs=0.11)
    assert model.weight.item() == 100
