"""What a model knows of its data. All of it comes from the store's description and the training rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from affectflow.records import Modality, Target
from affectflow.store.recipe import Recipe

SCORE_LIMIT = 3.0  # methods see scores on MOSI's scale, for which their defaults were set


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Normaliser(_Record):
    mean: tuple[float, ...]
    scale: tuple[float, ...]


class TextSource(_Record):
    """The pretrained model behind a text stream."""

    model: str
    revision: str
    layer: int = -1
    """The hidden state that is read: 0 is the embeddings and -1 the last layer."""

    @classmethod
    def of(cls, info: Recipe) -> "TextSource | None":
        stream = info.streams.get("text")
        if stream is None or not {"model", "revision"} <= stream.backend.keys():
            return None
        layer = stream.options.get("layer")
        return cls.model_validate({**stream.backend, "layer": layer if isinstance(layer, int) else -1})


class LabelCoding(_Record):
    """Between a store's labels and what a method sees: class indices, or scores within ±3."""

    classes: tuple[str, ...] = ()
    neutral: float = 0.0
    unit: float = 1.0
    """A score is `neutral + unit * output`."""
    prior: tuple[float, ...]
    """The output for a row with no modality: the median score, or the classes' log shares."""

    @classmethod
    def fit(cls, target: Target, labels: Sequence[Any]) -> "LabelCoding":
        if target.classes:
            # Half a count keeps the logarithm finite for a class that no training row has.
            counts = np.array([labels.count(name) or 0.5 for name in target.classes])
            return cls(classes=target.classes, prior=np.log(counts / counts.sum()).tolist())
        scores = np.array(labels, float)
        low, high = target.bounds or (scores.min(), scores.max())
        neutral = 0.0 if low < 0 < high else (low + high) / 2 if target.bounds else scores.mean()
        unit = max(high - neutral, neutral - low) / SCORE_LIMIT or 1.0
        return cls(neutral=neutral, unit=unit, prior=((np.median(scores) - neutral) / unit,))

    def encode(self, labels: Sequence[Any]) -> NDArray[Any]:
        if self.classes:
            return np.array([self.classes.index(label) for label in labels], np.int64)
        return ((np.array(labels, float) - self.neutral) / self.unit).astype(np.float32)

    def decode(self, outputs: NDArray[Any]) -> NDArray[Any]:
        """Outputs [N, K] as N scores or class names."""
        if self.classes:
            return np.array(self.classes, object)[outputs.argmax(1)]
        return self.neutral + self.unit * outputs[:, 0].astype(float)


class Spec(_Record):
    """All that a method's constructor needs besides its options."""

    widths: dict[Modality, int]
    """Columns per modality that the training rows have, in the store's order. Fine-tuned text has none."""
    labels: LabelCoding
    training_ids: tuple[str, ...]
    normalisers: dict[Modality, Normaliser]
    """A modality that no training row has gets none, and is absent for this model."""
    text_model: TextSource | None = None
    """Given where it is fine-tuned."""
    vocabulary: tuple[int, ...] = ()
    """The word pieces of the training rows."""
    prepared: dict[str, Any] = {}
    """What `Method.prepare` returned."""

    @property
    def modalities(self) -> tuple[Modality, ...]:
        return tuple(self.widths)

    @property
    def outputs(self) -> int:
        """One per class, or one for a score."""
        return len(self.labels.classes) or 1
