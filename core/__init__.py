"""Raw video to word-aligned feature stores, trained models and missing-modality metrics."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from affectflow.store.store import Store

__all__ = ["open_store"]

# These libraries report usage unless told not to, and read the setting when they are imported.
for _name, _value in {
    "DVC_NO_ANALYTICS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}.items():
    os.environ.setdefault(_name, _value)


def open_store(folder: str | os.PathLike[str]) -> Store:
    """Open the feature store of one corpus, such as `data/mosi`."""
    from affectflow.store.store import Store

    return Store(folder)
