"""The methods by name."""

from typing import TYPE_CHECKING

from affectflow.registry import Registry

if TYPE_CHECKING:
    from affectflow.training.method import Method

METHODS: "Registry[Method]" = Registry(
    "method",
    "affectflow.training.method:Method",
    {
        "self_mm": "affectflow.training.methods.self_mm:SelfMM",
        "late_fusion": "affectflow.training.methods.late_fusion:LateFusion",
    },
)
