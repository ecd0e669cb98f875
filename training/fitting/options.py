"""The `train:` block of params.yaml: what all methods of a workspace share."""

import re
from typing import Annotated, Literal

from pydantic import Field, field_validator

from affectflow.options import Options
from affectflow.training.evaluation.conditions import Condition
from affectflow.training.tasks.options import TaskOptions

RatedProtocol = Literal["P2-single", "P2-multiple", "P3", "P4"]
Share = Annotated[float, Field(ge=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]

HIGHEST_TENTH: dict[RatedProtocol, int] = {"P2-single": 5, "P2-multiple": 5, "P3": 7, "P4": 9}
DAMAGE_PATTERN = re.compile(r"(P2-single|P2-multiple|P3)@(0(\.\d+)?|1(\.0+)?)")


class TrainOptions(Options):
    seeds: tuple[Seed, ...] = Field((0,), min_length=1)
    """One model is trained for each seed and fold."""
    streams: Literal["words", "frames"] = "words"
    """Word-aligned streams, or each extractor's own rate."""
    protocols: tuple[Literal["P1", "P2", "P2-single", "P2-multiple", "P3", "P4"], ...] = ("P1",)
    """How test rows lose input. P1 is always scored; `P2` stands for both of its variants."""
    rates: tuple[Share, ...] | None = Field(None, min_length=1)
    """The missing rates of P2 to P4. Null gives each protocol its usual ones."""
    train_under: str | None = None
    """A condition such as `P2-multiple@0.3` that damages the training and validation rows for good.
    The test rows are scored under it too."""
    refit: bool = False
    """Test a model that is trained anew on the training and validation rows, for the chosen epochs."""
    standardise: Literal["training_rows", "speaker"] = "training_rows"
    """`speaker` scales audio and vision by each speaker's own rows, a test speaker's too."""
    precision: Literal["auto", "float32"] = "auto"
    """`auto` trains the large layers in bfloat16 where the hardware has it. Every metric is in float32."""
    task: TaskOptions = TaskOptions()

    @field_validator("seeds", "rates")
    @classmethod
    def _distinct(cls, values: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if values and len(set(values)) < len(values):
            raise ValueError("a value is listed twice.")
        return values

    @field_validator("train_under")
    @classmethod
    def _names_a_condition(cls, name: str | None) -> str | None:
        if name is not None and not DAMAGE_PATTERN.fullmatch(name):
            raise ValueError(f"give P2-single, P2-multiple or P3 with a rate, as in 'P3@0.3', not '{name}'.")
        return name

    @property
    def by_speaker(self) -> bool:
        return self.standardise == "speaker"

    @property
    def own_condition(self) -> Condition | None:
        return Condition.parse(self.train_under) if self.train_under else None

    def rated_conditions(self) -> list[Condition]:
        """Every protocol and rate that is asked for, P1 aside: that of `train_under`, then rising rates."""
        return list(dict.fromkeys(filter(None, [self.own_condition, *self.listed_conditions()])))

    def listed_conditions(self) -> list[Condition]:
        """Those of `protocols` and `rates`."""
        return [
            Condition.rated(protocol, rate)
            for protocol, highest in HIGHEST_TENTH.items()
            if protocol in self.protocols or protocol[:2] in self.protocols
            for rate in sorted(self.rates or [tenth / 10 for tenth in range(highest + 1)])
        ]
