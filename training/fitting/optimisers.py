"""The optimiser of an update, and its learning rate in each epoch."""

import torch

from affectflow.training.method import Phase, Update


def make_optimiser(update: Update) -> torch.optim.Adam:
    groups = [
        {"params": parameters, "initial_lr": group.learning_rate, "weight_decay": group.weight_decay}
        for group in update.groups
        if (parameters := [p for p in group.parameters if p.requires_grad])
    ]
    return torch.optim.Adam(groups, betas=(update.beta1, 0.999), fused=True)


def set_rate(optimiser: torch.optim.Adam, phase: Phase, epoch: int) -> None:
    """A rate that decays still has some in the last epoch."""
    share = min(1.0, (phase.epochs - epoch + 1) / (phase.epochs // 2 + 1)) if phase.decays else 1.0
    for group in optimiser.param_groups:
        group["lr"] = group["initial_lr"] * share
