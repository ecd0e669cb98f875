"""What a model knows of its data. All of it comes from the store's description and the training rows."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, SerializeAsAny

from affectflow.records import Modality
from affectflow.store.recipe import Recipe
from affectflow.training.tasks.base import LabelCoding
from affectflow.training.tasks.registry import read_coding


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Normaliser(_Record):
    mean: tuple[float, ...]
    scale: tuple[float, ...]
    gain: float = 1.0
    """The deviation that the standardised columns are then given."""


class TextSource(_Record):
    """The pretrained model behind a text stream."""

    model: str
    revision: str
    layer: int = -1
    """The hidden state that is read: 0 is the embeddings and -1 the last layer."""

    @classmethod
    def of(cls, recipe: Recipe) -> TextSource | None:
        stream = recipe.streams.get("text")
        if stream is None or not {"model", "revision"} <= stream.backend.keys():
            return None
        layer = stream.options.get("layer")
        return cls.model_validate({**stream.backend, "layer": layer if isinstance(layer, int) else -1})


class Spec(_Record):
    """All that a method's constructor needs besides its options."""

    widths: dict[Modality, int]
    """Columns per modality that the training rows have, in the store's order. Fine-tuned text has none."""
    labels: Annotated[SerializeAsAny[LabelCoding], BeforeValidator(read_coding)]
    training_ids: tuple[str, ...]
    normalisers: dict[Modality, Normaliser]
    """A modality that no training row has gets none, and is absent for this model."""
    by_speaker: bool = False
    """Whether audio and vision are standardised by each speaker's own rows instead."""
    text_model: TextSource | None = None
    """Given where it is fine-tuned."""
    vocabulary: tuple[int, ...] = ()
    """The word pieces of the training rows."""
    most_speakers: int = 1
    """Of one training dialogue, for a method that reads dialogues."""
    prepared: dict[str, Any] = {}
    """What `Method.prepare` returned."""

    @property
    def modalities(self) -> tuple[Modality, ...]:
        return tuple(self.widths)

    @property
    def outputs(self) -> int:
        """One for each class, score or flag."""
        return len(self.labels.prior)

    def with_labels(self, labels: LabelCoding) -> Spec:
        return self.model_copy(update={"labels": labels})
