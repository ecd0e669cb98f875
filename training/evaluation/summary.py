"""`metrics.json`: the few metrics of a result that DVC and the terminal show."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from affectflow.errors import AffectflowError
from affectflow.files import write_whole
from affectflow.records import Target
from affectflow.training.evaluation.conditions import FIXED
from affectflow.training.evaluation.estimates import Estimate
from affectflow.training.evaluation.results import METRICS_FILE, VALIDATION_FILE, Predictions, mean_name
from affectflow.training.metrics import KEY_METRICS, METRICS
from affectflow.training.tasks.base import Floats
from affectflow.training.tasks.registry import task_of

CAUTION = "Caution:"
VIEWS = ("complete", "own_rate", "incomplete")

Estimates = dict[str, dict[str, Estimate]]
"""By view and metric, those that are defined."""


def write_metrics(
    results_dir: Path, target: Target, data_cautions: Sequence[str] = (), cautions: Sequence[str] = ()
) -> Path:
    """Write `metrics.json`. DVC shows each number as a column, so the rest is left to the report.

    It shows no lists, so the cautions on the data and on the method stay out of its tables.
    """
    predictions = Predictions(results_dir, target)
    summary = _metrics(predictions) | {"fits": len(predictions.fits)}
    summary["validation"] = _metrics(Predictions(results_dir, target, VALIDATION_FILE))
    summary |= {
        key: texts for key, texts in (("data_cautions", data_cautions), ("cautions", cautions)) if texts
    }
    write_whole(results_dir / METRICS_FILE, json.dumps(summary, indent=2, allow_nan=False) + "\n")
    return results_dir / METRICS_FILE


def _metrics(predictions: Predictions) -> dict[str, Any]:
    values, keys = predictions.values, task_of(predictions.target).key_metrics
    complete = values[predictions.complete.name]
    found: dict[str, Any] = {"complete": {name: _entry(name, complete) for name in complete}}
    for key, view in (("own_rate", predictions.own_rate), ("incomplete", mean_name(FIXED))):
        if view in values:
            found[key] = {name: _entry(name, values[view]) for name in keys}
    found[keys[0]] = {
        each.name: _entry(keys[0], values[each.name])["mean"] for each in predictions.conditions
    }
    return found


def _entry(metric: str, values: dict[str, Floats]) -> dict[str, float | None]:
    estimate = Estimate.over(metric, values[metric])
    return {"mean": estimate.mean} | ({} if estimate.std is None else {"std": estimate.std})


@dataclass(frozen=True)
class Summary:
    """What `metrics.json` holds."""

    test: Estimates
    validation: Estimates
    fits: int
    data_cautions: list[str]
    cautions: list[str]

    def named_cautions(self, corpus: str, method: str) -> list[str]:
        """Those on the data read the same for every method of a corpus."""
        return [
            *(f"{corpus}: {caution}" for caution in self.data_cautions),
            *(f"{corpus}, {method}: {caution}" for caution in self.cautions),
        ]


def read_summary(results_dir: Path) -> Summary:
    path = results_dir / METRICS_FILE
    try:
        stored = json.loads(path.read_bytes())
        test, validation = _estimates(stored), _estimates(stored.get("validation", {}))
        data_cautions, cautions = stored.get("data_cautions", []), stored.get("cautions", [])
        return Summary(test, validation, stored["fits"], data_cautions, cautions)
    except FileNotFoundError:
        raise AffectflowError(f"{path} does not exist. Build it with `affectflow run`.") from None
    except ValueError, KeyError, TypeError, AttributeError:
        raise AffectflowError(f"{path} is damaged, or was not written by affectflow.") from None


def _estimates(stored: dict[str, Any]) -> Estimates:
    return {
        view: {
            name: Estimate(name, **entry) for name, entry in stored[view].items() if entry["mean"] is not None
        }
        for view in VIEWS
        if view in stored
    }


def headline(results_dir: Path, part: Literal["test", "validation"] = "test") -> dict[str, str]:
    """A few formatted metrics of a result, by their names."""
    views: Estimates = getattr(read_summary(results_dir), part)
    lines = {
        METRICS[metric].label: str(estimate)
        for metric, estimate in views.pop("complete", {}).items()
        if metric in (*KEY_METRICS, "corr", "wa")
    }
    for view, estimates in views.items():
        for metric, estimate in list(estimates.items())[:1]:
            lines[f"{METRICS[metric].label}, {view.replace('_', ' ')}"] = str(estimate)
    return lines
