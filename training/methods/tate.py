"""TATE. Zeng, Liu and Zhou: Tag-assisted Multimodal Sentiment Analysis under Uncertain Missing
Modalities. SIGIR 2022.

Every step carries a tag that says which modalities are absent. The Transformer's encoding is held near a
teacher's, and a decoder has to give back both the input and the tag.
"""

from typing import Literal

from pydantic import NonNegativeFloat
from torch import Tensor

from affectflow.training.batch import Batch, Lesson
from affectflow.training.method import Losses
from affectflow.training.methods.common_space import TAG_WIDTH, CommonSpace, CommonSpaceOptions, tags
from affectflow.training.nn.losses import task_loss


def tag_error(tag: Tensor, vectors: Tensor) -> Tensor:
    """mean |g − σ(r)|, where r is the last four channels of `vectors` [B, D]."""
    return (tag - vectors[:, -TAG_WIDTH:].sigmoid()).abs().mean()


class TATE(CommonSpace):
    version = 1

    class Options(CommonSpaceOptions):
        tag_weight: NonNegativeFloat = 0.1
        tag_from: Literal["decoder", "encoder"] = "decoder"
        """Recover the tag from the time-averaged reconstruction, or from the pooled encoding."""

    tagged = True

    def forward(self, batch: Batch) -> Tensor:
        return self.head(self.pool(self.trunk(batch).states))

    def student_losses(self, lesson: Lesson) -> Losses:
        encoded = self.trunk(lesson.batch)
        pooled, reconstruction = self.pool(encoded.states), self.decoder(encoded.states)
        carrier = reconstruction.mean() if self.options.tag_from == "decoder" else pooled
        return {
            "task": task_loss(self.head(pooled), lesson.labels),
            "forward": self.forward_loss(lesson, encoded),
            "backward": self.backward_loss(lesson, encoded, reconstruction),
            "tag": self.options.tag_weight * tag_error(tags(lesson.batch), carrier),
        }
