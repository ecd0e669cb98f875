"""Small models of every method, and batches for them."""

import numpy as np
import torch

from affectflow.training.batch import Stream
from affectflow.training.fitting.epoch import make_lesson
from tests.builders.store import trainer_of

_REPAIR = {"width": 8, "teacher_epochs": 1}
SMALL = {
    "robust": {"width": 8, "first_epochs": 2},
    "self_mm": {},
    "mmin": {**_REPAIR, "blocks": 2},
    "if_mmin": {**_REPAIR, "blocks": 2},
    "tate": {"width": 8, "teacher_epochs": 1},
    "emmr": {"width": 8, "teacher_epochs": 1, "blocks": 2},
    "ctfn": {"width": 8},
    "missmodal": {},
    "mran": _REPAIR,
    "late_fusion": {},
    "tfn": {"text_width": 4},
    "lmf": {},
    "mfn": {"text_width": 4},
    "mult": {"width": 8, "layers": 1},
    "misa": {"width": 8},
    "gcnet": {"width": 8},
    "momke": {"width": 8, "layers": 1},
    "sdt": {"width": 8},
}
LETTERS = {"text": "t", "audio": "a", "vision": "v"}


def small(kind, **options):
    return {"epochs": 2, **SMALL[kind], **options}


class Untrained:
    """A small model in evaluation mode, with its training rows."""

    def __init__(self, store, kind, settings=None, **options):
        trainer = trainer_of(store, kind, small(kind, **options), **settings or {})
        self.model, self.train, self.valid = trainer.set_up(0, 0)
        self.model.eval()

    def keep(self, *conditions):
        """[conditions, M] for names such as `av`."""
        return np.array([[LETTERS[m] in name for m in self.model.spec.modalities] for name in conditions])

    def batch(self, *conditions):
        """The first training rows, one under each condition."""
        return self.lesson(*conditions).batch

    def lesson(self, *conditions, epoch=1, places=None):
        places = np.arange(len(conditions)) if places is None else np.array(places)
        available = self.train.feed.available[places]
        return make_lesson(self.train, places, available, self.keep(*conditions), epoch)

    def last_phase(self):
        """Skips through the phases, which makes the teacher."""
        return list(self.model.phases())[-1]

    def reached_by(self, loss):
        """The names of the parameters that get a gradient."""
        self.model.zero_grad()
        if loss.requires_grad:
            loss.backward(retain_graph=True)
        return {name for name, p in self.model.named_parameters() if p.grad is not None and p.grad.any()}


def disturb(module):
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.add_(torch.randn_like(parameter))


def zero(module):
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.zero_()


def random_stream(lengths, width):
    mask = torch.arange(max(*lengths, 1)) < torch.tensor(lengths)[:, None]
    return Stream(torch.randn(*mask.shape, width) * mask[..., None], mask)


def inputs_of(module):
    """A list that fills with the first argument of each call."""
    seen = []
    module.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0]))
    return seen
