"""What torch is told for a GPU. None is needed: the settings exist in every build."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from affectflow.training.data.normalisers import fit_normalisers
from affectflow.training.data.streams import Streams
from affectflow.training.evaluation.passes import run_subsets
from affectflow.training.fitting.trainer import repeatable
from affectflow.training.method import Method
from tests.builders.methods import SMALL, Untrained

CUDA = torch.device("cuda")
# From the documentation of `torch.use_deterministic_algorithms`.
REFUSED = ("nll_loss", "adaptive_", "avg_pool3d", "unpool", "upsample", "reflection_pad", "grid_sampler")
REFUSED += ("ctc_loss", "embedding_bag", "put", "histc", "bincount", "median", "cumsum", "scatter_reduce")


def uses_tf32():
    return "tf32" in (torch.backends.cudnn.conv.fp32_precision, torch.backends.cudnn.rnn.fp32_precision)


@pytest.mark.parametrize("deterministic", [True, False])
def test_training_on_a_gpu_is_strictly_deterministic_and_has_no_tf32(monkeypatch, deterministic):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":16:8")
    method = Method if deterministic else SimpleNamespace(deterministic=False)
    with repeatable(method, CUDA):
        assert torch.are_deterministic_algorithms_enabled() == deterministic
        assert not torch.is_deterministic_algorithms_warn_only_enabled()
        assert not uses_tf32()
    assert uses_tf32() and not torch.are_deterministic_algorithms_enabled()


def test_validation_testing_and_prediction_on_a_gpu_have_no_tf32(score_store, monkeypatch):
    untrained, seen = Untrained(score_store, "late_fusion"), []
    feed = untrained.valid.feed
    batch = feed.batch(np.arange(len(feed)), np.ones(3, bool))
    monkeypatch.setattr(feed, "batch", lambda *_: batch)
    monkeypatch.setattr(feed.source, "device", CUDA)
    monkeypatch.setattr("affectflow.training.evaluation.passes.own_draws", nullcontext)
    untrained.model.register_forward_pre_hook(lambda *_: seen.append(uses_tf32()))
    run_subsets(untrained.model, feed, untrained.keep("avt"))
    assert seen == [False]


@pytest.mark.parametrize("kind", SMALL)
def test_no_method_uses_an_operation_that_a_deterministic_gpu_refuses(class_store, kind):
    used = set()

    class Recording(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            used.add(func.__name__.replace("index_put", "index_set"))
            return func(*args, **kwargs or {})

    untrained = Untrained(class_store, kind)
    for phase in untrained.model.train().phases():
        for update in phase.updates:
            with Recording():
                sum(update.losses(untrained.lesson("avt", "at", "v", "avt")).values()).backward()
    assert any("backward" in name for name in used)
    assert [name for name in used if any(part in name for part in REFUSED)] == []


class Elsewhere(torch.Tensor):
    """Like a tensor on a GPU, it cannot be added to one on the CPU."""

    def cpu(self):
        return self.as_subclass(torch.Tensor)

    def __add__(self, other):
        assert type(other) is not torch.Tensor, "two devices"
        return super().__add__(other)

    __radd__ = __add__


def test_normalisers_join_a_table_on_the_gpu_with_one_that_did_not_fit(score_store):
    source, rows = Streams(score_store, "words", None, torch.device("cpu")), score_store.rows("train")
    keep = np.ones((len(rows), 3), bool)
    keep[::2, 0] = False
    expected = fit_normalisers(source, rows, keep)
    table = source._without_text["audio"]
    table._values = table._values.as_subclass(Elsewhere)
    assert fit_normalisers(source, rows, keep) == expected
