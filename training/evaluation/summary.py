"""`metrics.json`: the few metrics of a result that DVC and the terminal show."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from affectflow.errors import AffectflowError
from affectflow.files import atomic_path
from affectflow.records import Target
from affectflow.training.evaluation.conditions import FIXED
from affectflow.training.evaluation.estimates import Estimate
from affectflow.training.evaluation.results import METRICS_FILE, Predictions, mean_name
from affectflow.training.metrics import KEY_METRICS, METRICS
from affectflow.training.tasks.base import Floats

CAUTION = "Caution:"


def write_metrics(
    results_dir: Path, target: Target, data_cautions: Sequence[str] = (), cautions: Sequence[str] = ()
) -> Path:
    """Write `metrics.json`. DVC shows each number as a column, so the rest is left to the report.

    It shows no lists, so the cautions on the data and on the method stay out of its tables.
    """
    predictions = Predictions(results_dir, target)
    values = predictions.values
    metrics = list(next(iter(values.values())))
    keys = [metric for metric in KEY_METRICS if metric in metrics]
    summary: dict[str, Any] = {}
    if predictions.complete:
        summary["complete"] = {name: _entry(name, values[predictions.complete.name]) for name in metrics}
    if predictions.own_rate in values:
        summary["own_rate"] = {name: _entry(name, values[predictions.own_rate]) for name in keys}
    if mean_name(FIXED) in values:
        summary["incomplete"] = {name: _entry(name, values[mean_name(FIXED)]) for name in keys}
    summary[keys[0]] = {
        condition.name: _entry(keys[0], values[condition.name])["mean"]
        for condition in predictions.conditions
    }
    summary["fits"] = len(predictions.fits)
    summary |= {
        key: texts for key, texts in (("data_cautions", data_cautions), ("cautions", cautions)) if texts
    }
    with atomic_path(results_dir / METRICS_FILE) as partial:
        partial.write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n")
    return results_dir / METRICS_FILE


def _entry(metric: str, values: dict[str, Floats]) -> dict[str, float | None]:
    estimate = Estimate.over(metric, values[metric])
    return {"mean": estimate.mean} | ({} if estimate.std is None else {"std": estimate.std})


@dataclass(frozen=True)
class Summary:
    """The defined estimates of `metrics.json`, by metric."""

    complete: dict[str, Estimate]
    own_rate: dict[str, Estimate]
    incomplete: dict[str, Estimate]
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
        complete, own_rate, incomplete = (
            {
                metric: Estimate(metric, **entry)
                for metric, entry in stored.get(part, {}).items()
                if entry["mean"] is not None
            }
            for part in ("complete", "own_rate", "incomplete")
        )
        data_cautions, cautions = stored.get("data_cautions", []), stored.get("cautions", [])
        return Summary(complete, own_rate, incomplete, stored["fits"], data_cautions, cautions)
    except FileNotFoundError:
        raise AffectflowError(f"{path} does not exist. Build it with `affectflow run`.") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise AffectflowError(f"{path} is damaged, or was not written by affectflow.") from None


def headline(results_dir: Path) -> dict[str, str]:
    """A few formatted scores of a finished run, by their names."""
    summary = read_summary(results_dir)
    lines = {
        METRICS[metric].label: str(estimate)
        for metric, estimate in summary.complete.items()
        if metric in (*KEY_METRICS, "corr", "wa")
    }
    for part, estimates in (("own rate", summary.own_rate), ("incomplete", summary.incomplete)):
        for metric, estimate in list(estimates.items())[:1]:
            lines[f"{METRICS[metric].label}, {part}"] = str(estimate)
    return lines
