"""How a result stands among its rivals. Only validation rows decide which is the best."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isclose

from affectflow.training.evaluation.bootstrap import Difference
from affectflow.training.evaluation.estimates import Estimate, shown
from affectflow.training.metrics import METRICS

TIED_WITHIN = 1e-12  # relative; the order of a sum must not decide


@dataclass(frozen=True)
class Standing:
    """A metric on the test rows, with its value on the validation rows."""

    estimate: Estimate
    validation: Estimate | None = None
    is_best: bool = False
    difference: Difference | None = None
    """From the best, on the test rows."""

    @property
    def is_close(self) -> bool:
        """The bootstrap cannot tell it from the best."""
        return self.difference is not None and not self.difference.is_clear

    @property
    def beside(self) -> str:
        """The validation mean, as a table shows it."""
        if self.validation is None or self.validation.mean is None:
            return ""
        return f"val. {shown(self.validation.metric, self.validation.mean)}"


def best_of(validation: Sequence[Estimate | None]) -> list[int]:
    """The positions of the best mean and of those that tie with it. One that has no rival is not the best."""
    merits = {
        index: each.mean if METRICS[each.metric].higher_is_better else -each.mean
        for index, each in enumerate(validation)
        if each and each.mean is not None
    }
    if len(merits) < 2:
        return []
    top = max(merits.values())
    return [index for index, merit in merits.items() if isclose(merit, top, rel_tol=TIED_WITHIN)]
