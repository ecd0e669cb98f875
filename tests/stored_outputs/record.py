"""Record the outputs and defaults of versions that have no record yet. No record is ever replaced.

python -m tests.stored_outputs.record
"""

import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from affectflow.identity import declared_versions
from tests.stored_outputs.cases import CASES, REQUIRED

FOLDER = Path(__file__).parents[1] / "fixtures" / "stored_outputs"
DEFAULTS = "defaults.json"
BUILT_INS = list(dict.fromkeys(case.covers for case in CASES.values() if case.covers))


def versioned(name, versions):
    return f"{name}-{'.'.join(map(str, versions))}"


def record_file(name, folder=FOLDER):
    return folder / f"{versioned(name, CASES[name].versions)}.json"


def outputs(name):
    with TemporaryDirectory() as scratch, patch.dict(os.environ, AFFECTFLOW_DEVICE="cpu"):
        return json.loads(json.dumps(CASES[name].outputs(Path(scratch))))


def defaults(kind):
    """The name under which a class's defaults are recorded, and those that it has now."""
    required = REQUIRED.get(kind.__name__, {})
    values = kind.Options(**required).model_dump(mode="json", exclude=set(required))
    return versioned(kind.__name__, declared_versions(kind)), values


def record(folder=FOLDER, names=CASES):
    for name in names:
        if not (file := record_file(name, folder)).exists():
            file.write_text(json.dumps(outputs(name), indent=1) + "\n")
            print(f"Recorded {file.name}")
    file = folder / DEFAULTS
    known = json.loads(file.read_text()) if file.exists() else {}
    for name, present in map(defaults, BUILT_INS):
        known[name] = present | known.get(name, {})  # A new option needs no new version.
    file.write_text(json.dumps(known, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    record()
    print("Versions that had a record keep it.")
