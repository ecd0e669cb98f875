"""The `train.task` block of params.yaml. Each option has a meaning for some kinds of label."""

from typing import Literal

from affectflow.options import Options


class TaskOptions(Options):
    class_weights: bool = False
    """For classes and flags: weigh the loss by the inverse of each one's share of the training rows."""
    loss: Literal["mae", "ccc"] = "mae"
    """For several scores: what training minimises. `ccc` is one less each batch's concordance."""
    criterion: Literal["ccc", "mae"] = "ccc"
    """For several scores: what chooses the checkpoint."""
    thresholds: Literal["f1", "weighted_accuracy"] = "f1"
    """For flags: what each threshold maximises on the validation rows. Its mean chooses the checkpoint."""
