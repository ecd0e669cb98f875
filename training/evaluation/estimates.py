"""A metric over several fits, and how its values are written."""

from dataclasses import dataclass

import numpy as np

from affectflow.training.metrics import METRICS
from affectflow.training.tasks.base import Floats


@dataclass(frozen=True)
class Estimate:
    """A metric's mean and sample standard deviation over fits."""

    metric: str
    mean: float | None
    std: float | None = None

    @classmethod
    def over(cls, metric: str, values: Floats) -> Estimate:
        """Undefined if any fit's value is: leaving out the fits that collapsed would flatter a method."""
        if np.isnan(values).any():
            return cls(metric, None)
        return cls(metric, float(values.mean()), float(values.std(ddof=1)) if len(values) > 1 else None)

    def __str__(self) -> str:
        if self.mean is None:
            return "–"
        return " ± ".join(shown(self.metric, value) for value in (self.mean, self.std) if value is not None)


def scale(metric: str) -> int:
    """What a value is multiplied by for display: shares are shown in per cent."""
    return 100 if METRICS[metric].is_share else 1


def shown(metric: str, value: float, sign: str = "") -> str:
    return f"{value * scale(metric):{sign}.{1 if METRICS[metric].is_share else 3}f}"
