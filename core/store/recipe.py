"""What a store says about itself. A trained model keeps this as its feature recipe."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator

from affectflow.records import Column, FaceChoice, Modality, Target

JOINED, FEATURE_TABLE = "joined", "feature_table"


def of_part(part: str, name: str) -> str:
    """What a joined stream calls a column or a version of one of its parts."""
    return f"{part}.{name}"


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class StreamRecipe(_Frozen):
    """How one modality was extracted."""

    extractor: str
    """Its key in `params.yaml`, and the name of its file under `features/`."""
    kind: str
    options: dict[str, Any] = {}
    backend: dict[str, str] = {}
    """Library versions; also `model` and `revision` where it runs a pretrained model."""
    columns: tuple[Column, ...]
    spread: tuple[str, ...] = ()
    """The columns whose deviation within each word or grid step is pooled too."""

    @field_validator("options")
    @classmethod
    def _with_implied_options(cls, options: dict[str, Any], fields: ValidationInfo) -> dict[str, Any]:
        """A recipe that is silent on `au_static` ran OpenFace without it, which is not our default."""
        ran_openface = fields.data.get("kind") == "openface" and options.get("csv_dir") is None
        return {"au_static": False, **options} if ran_openface else options

    @property
    def frame_names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def has_voicing(self) -> bool:
        return any(column.pooling == "voiced" for column in self.columns)

    @property
    def pooled_names(self) -> tuple[str, ...]:
        """The columns per word or grid step."""
        return (*self.frame_names, *["voiced_share"] * self.has_voicing, *(f"{n}_std" for n in self.spread))

    @property
    def parts(self) -> list[StreamRecipe]:
        """The extractors that it joins, or else itself."""
        if self.kind != JOINED:
            return [self]
        parts = []
        for name, entry in self.options["parts"].items():
            prefix, options = of_part(name, ""), {key: value for key, value in entry.items() if key != "kind"}
            backend = {k.removeprefix(prefix): v for k, v in self.backend.items() if k.startswith(prefix)}
            columns = tuple(column for column in self.columns if column.name.startswith(prefix))
            parts.append(
                StreamRecipe(
                    extractor=name, kind=entry["kind"], options=options, backend=backend, columns=columns
                )
            )
        return parts


class CorpusRecipe(_Frozen):
    """What the reader found."""

    reader: str
    target: Target
    known_as: str | None = None
    """The corpus that a set of feature files was recognised as, such as `mosei`. Defaults follow it."""
    precut: bool = False
    """The features came already cut into words, so their times are no clock and there is no grid."""
    notes: dict[str, str] = {}
    """The layout, the label mapping, how the folds were made, and the like."""


class Recipe(_Frozen):
    corpus: CorpusRecipe
    streams: dict[Modality, StreamRecipe]
    """The modalities that the store has, in the order text, audio, vision."""
    timing: dict[str, Any] = {}
    face: FaceChoice = "largest"
    grid_step: float | None
    """Seconds per step of the text-free grid. None where the features came already cut into words."""
