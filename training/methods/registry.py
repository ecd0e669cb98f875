"""The methods by name."""

from typing import TYPE_CHECKING

from affectflow.registry import Registry

if TYPE_CHECKING:
    from affectflow.training.method import Method

METHODS: Registry[Method] = Registry(
    "method",
    "affectflow.training.method:Method",
    {
        "robust": "affectflow.training.methods.robust:Robust",
        "self_mm": "affectflow.training.methods.self_mm:SelfMM",
        "mmin": "affectflow.training.methods.mmin:MMIN",
        "if_mmin": "affectflow.training.methods.if_mmin:IFMMIN",
        "tate": "affectflow.training.methods.tate:TATE",
        "emmr": "affectflow.training.methods.emmr:EMMR",
        "ctfn": "affectflow.training.methods.ctfn:CTFN",
        "missmodal": "affectflow.training.methods.missmodal:MissModal",
        "mran": "affectflow.training.methods.mran:MRAN",
        "late_fusion": "affectflow.training.methods.late_fusion:LateFusion",
        "tfn": "affectflow.training.methods.tfn:TFN",
        "lmf": "affectflow.training.methods.lmf:LMF",
        "mfn": "affectflow.training.methods.mfn:MFN",
        "mult": "affectflow.training.methods.mult:MulT",
        "misa": "affectflow.training.methods.misa:MISA",
        "gcnet": "affectflow.training.methods.gcnet:GCNet",
        "momke": "affectflow.training.methods.momke:MoMKE",
        "sdt": "affectflow.training.methods.sdt:SDT",
    },
)
