"""What stands for affectflow's own code in the fingerprint of a stage."""

import json
from importlib.metadata import distribution

# Raise one when its stage would write something else from the same inputs and cached rows.
# `manifest` stands for the built-in readers too.
STAGE_VERSIONS = {"manifest": 2, "timing": 1, "extract": 2, "align": 3, "train": 1, "report": 1}


def stage_version(stage: str) -> list[int | str | None]:
    """With the release, and the commit of an install from git.

    These stages only rebuild their outputs from caches, so it is cheap to rerun them after every upgrade.
    """
    installed = distribution("affectflow")
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    return [STAGE_VERSIONS[stage], installed.version, origin.get("vcs_info", {}).get("commit_id")]
