"""An entry under `methods`: a method's options, and the search for those that are left open."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from affectflow.errors import AffectflowError
from affectflow.options import Entry, Options, parse_options, suggestion
from affectflow.training.fitting.options import Seed

ValidateOn = Literal["complete", "incomplete", "all"]
TRIAL_COLUMNS = {"fold", "trial", "score", "chosen", "state", "epochs_run"}
MAX_TRIALS = 1000  # a fold; the time that it takes to choose the next trial grows with their number


class Range(Options):
    low: float
    high: float
    log: bool = False
    step: PositiveFloat | None = None

    @model_validator(mode="after")
    def _can_be_drawn_from(self) -> Self:
        if self.low >= self.high:
            raise ValueError("`low` must be less than `high`.")
        if self.log and (self.low <= 0 or self.step):
            raise ValueError("with `log`, `low` must be above 0 and there can be no `step`.")
        if self.step and not math.isclose(steps := (self.high - self.low) / self.step, round(steps)):
            raise ValueError("`step` must lead from `low` to `high` exactly.")
        return self


def _values(given: Any) -> Any:
    if isinstance(given, dict):
        try:
            return parse_options(Range, given, "")
        except AffectflowError as error:
            raise ValueError(" ".join(str(error).splitlines())) from None
    if not (isinstance(given, list | Range) and given):
        raise ValueError("give a list of values, as in [2, 4, 8], or a range, as in {low: 0.1, high: 0.5}.")
    if isinstance(given, list) and any(value in given[:place] for place, value in enumerate(given)):
        raise ValueError("a value is listed twice.")
    return given


Space = dict[str, Annotated[Range | list[Any], BeforeValidator(_values)]]


class MethodEntry(Entry):
    kind: str
    search: Space | None = None
    """The values to try for some options. Each fold chooses on its own validation rows."""
    trials: int = Field(default=12, ge=1, le=MAX_TRIALS)
    search_on: ValidateOn | None = None
    """The conditions that the criterion pools. Null follows the method."""
    search_seed: Seed = 0
    """Of the draws and of every trial's fit. It is apart from `train.seeds`, so those repeat no search."""
    options_from: str | None = None
    """Another entry, whose options and chosen values this one has unless it gives its own."""

    @model_validator(mode="after")
    def _search_is_sound(self) -> Self:
        idle = sorted(self.model_fields_set & {"trials", "search_on", "search_seed"})
        if idle and "search" not in self.model_fields_set:
            raise ValueError(f"`{idle[0]}` needs a `search`, which names the options to try.")
        if taken := TRIAL_COLUMNS.intersection(self.search or ()):
            raise ValueError(
                f"`{min(taken)}` is a column of trials.parquet. Rename that option to search it."
            )
        return self


def lineage(entries: Mapping[str, MethodEntry], name: str) -> dict[str, MethodEntry]:
    """An entry by its name, after those that it takes options from."""
    found = {name: (entry := entries[name])}
    while (source := entry.options_from) is not None:
        where = f"methods.{next(iter(found))}.options_from"
        if source not in entries:
            raise AffectflowError(f"{where}: no method is named '{source}'. {suggestion(source, entries)}")
        if source in found:
            raise AffectflowError(f"{where}: '{source}' leads back to this entry.")
        if entries[source].kind != entry.kind:
            raise AffectflowError(f"{where}: '{source}' is a {entries[source].kind}, and not a {entry.kind}.")
        found = {source: (entry := entries[source])} | found
    return found


def first_values(space: Space) -> dict[str, Any]:
    return {name: values.low if isinstance(values, Range) else values[0] for name, values in space.items()}


def open_space(entries: Mapping[str, MethodEntry]) -> Space:
    """The options of a lineage's last entry that a search decides, its own or an earlier one."""
    space: Space = {}
    for entry in entries.values():
        space = {name: values for name, values in space.items() if name not in entry.options} | (
            entry.search or {}
        )
    return space


def given_options(entries: Mapping[str, MethodEntry]) -> dict[str, Any]:
    return {name: value for entry in entries.values() for name, value in entry.options.items()}


def sample_options(entries: Mapping[str, MethodEntry]) -> list[dict[str, Any]]:
    """The last entry's options with each searched one's first value, and then with each listed value."""
    space = open_space(entries)
    first = given_options(entries) | first_values(space)
    return [
        first,
        *(first | {n: v} for n, values in space.items() if isinstance(values, list) for v in values),
    ]
