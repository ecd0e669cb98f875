"""The options of the `table` reader, and the changes to them that its refusals offer."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, PositiveFloat, field_validator, model_validator

from affectflow.options import suggestion
from affectflow.pipeline.corpora.reader import Reader
from affectflow.pipeline.corpora.splits import SplitUnit
from affectflow.records import Bounds, Split
from affectflow.sheets.sheet import column_name

ColumnName = Literal[
    "id", "media", "text", "label", "split", "fold", "speaker", "recording", "start", "end", "duration"
]
COLUMNS: tuple[str, ...] = get_args(ColumnName)
REQUIRED = ("id", "label")
Placement = Literal[Split, "unused"]
Blank = Literal["above", "unknown"]

# YAML reads an unquoted header or cell such as 2024 or true as a number or a truth value.
CellText = Annotated[
    str, BeforeValidator(lambda value: str(value) if isinstance(value, int | float) else value)
]
CellTexts = Annotated[
    list[CellText], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
]


class TableOptions(Reader.Options):
    target: Literal["score", "classes", "binary", "three_class", "multi_label"] | None = None
    """Unless set, labels that are all numbers are scores, and others are classes."""
    label_columns: CellTexts = Field(default_factory=list)
    """The headers of several scores, or with `target: multi_label` of flags, in place of `label`."""
    bounds: Bounds | None = None
    """The scale of a score, such as [-3, 3]. A label outside it is an error."""
    label_bounds: dict[CellText, Bounds] = Field(default_factory=dict)
    """For each of `label_columns` whose scale is not `bounds`, its own."""
    face: Literal["largest", "speaker"] = "largest"
    """Whose face to follow where a picture shows several."""
    columns: dict[str, CellText | None] = Field(default_factory=dict)
    """Our name for a column, and the table's header for it. Null says that the table has none."""
    ignore_columns: CellTexts = Field(default_factory=list)
    """The headers of columns that are not to be read, whatever they hold."""
    split_values: dict[Placement, CellTexts] = Field(default_factory=dict)
    """Each part, and the values of the split column that stand for it."""
    time_unit: Literal["s", "ms"] | PositiveFloat | None = None
    """Of start, end and duration. A number is the unit's length in seconds, such as 0.04 for a frame."""
    shared_clips: bool = False
    """Several rows are meant to have one whole file as their clip."""
    blank_means: dict[SplitUnit, Blank] = Field(default_factory=dict)
    """For speaker and recording, whether a blank cell repeats the row above or is unknown."""

    @field_validator("bounds", "label_bounds")
    @classmethod
    def _ascending(cls, bounds: Any) -> Any:
        if any(low >= high for low, high in (bounds.values() if isinstance(bounds, dict) else [bounds])):
            raise ValueError("give the lowest score, then the highest.")
        return bounds

    @field_validator("columns")
    @classmethod
    def _our_names_come_first(cls, columns: dict[str, str | None]) -> dict[str, str | None]:
        for name, header in columns.items():
            if name not in COLUMNS:
                hint = f"Write `{header}: {name}`." if header in COLUMNS else suggestion(name, COLUMNS)
                raise ValueError(f"'{name}' is not one of our names, which go before the colon. {hint}")
            if name in REQUIRED and not header:
                raise ValueError(f"every table needs a column for `{name}`.")
        return columns

    @field_validator("split_values")
    @classmethod
    def _one_part_each(cls, parts: dict[Placement, list[str]]) -> dict[Placement, list[str]]:
        values = [value for listed in parts.values() for value in set(map(str.casefold, listed))]
        if twice := next(([value] for value in values if values.count(value) > 1), None):
            raise ValueError(f"'{twice[0]}' stands for two parts.")
        return parts

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.bounds and self.target == "classes":
            raise ValueError("classes have no scale. Remove `bounds`, or `target: classes`.")
        ignored = set(map(column_name, self.ignore_columns))
        for header in filter(None, self.columns.values()):
            if column_name(header) in ignored:
                raise ValueError(f"'{header}' is under both `columns` and `ignore_columns`. Remove one.")
        return self

    @model_validator(mode="after")
    def _agree_on_several_labels(self) -> Self:
        names = list(map(column_name, self.label_columns))
        if self.target == "multi_label" and (self.bounds or self.label_bounds or not names):
            raise ValueError("`target: multi_label` needs `label_columns`, and flags have no bounds.")
        if names and (self.target not in (None, "score", "multi_label") or "label" in self.columns):
            raise ValueError("`label_columns` are scores or flags, and take the place of the column `label`.")
        if len(set(names)) < len(names) or set(names) & set(map(column_name, self.ignore_columns)):
            raise ValueError("a header under `label_columns` is listed twice, or is ignored too.")
        if unknown := [name for name in self.label_bounds if column_name(name) not in names]:
            raise ValueError(f"'{unknown[0]}' is under `label_bounds`, but not under `label_columns`.")
        return self

    @property
    def required(self) -> tuple[str, ...]:
        """Our names of the columns that the table must have."""
        return ("id",) if self.label_columns else REQUIRED

    def scale_of(self, header: str) -> Bounds | None:
        own = {column_name(name): scale for name, scale in self.label_bounds.items()}
        return own.get(column_name(header), self.bounds)

    def mapping(self, **headers: str | None) -> dict[str, Any]:
        """The option that reads these headers under our names, and not as what they were before."""
        return {"columns": self._columns_without(*filter(None, headers.values())) | headers}

    def ignoring(self, *headers: str) -> dict[str, Any]:
        """The options that leave these columns unread."""
        kept = self._columns_without(*headers)
        changed = {"columns": kept} if kept != self.columns else {}
        return {**changed, "ignore_columns": [*self.ignore_columns, *headers]}

    def blanks(self, unit: SplitUnit, meaning: Blank) -> dict[str, Any]:
        return {"blank_means": {**self.blank_means, unit: meaning}}

    def as_classes(self) -> dict[str, Any]:
        return {"target": "classes", **({"bounds": None} if self.bounds else {})}

    def _columns_without(self, *headers: str) -> dict[str, str | None]:
        names = set(map(column_name, headers))
        return {
            ours: theirs
            for ours, theirs in self.columns.items()
            if ours in REQUIRED or not theirs or column_name(theirs) not in names
        }
