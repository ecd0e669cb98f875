"""`late_fusion` with no option set, on acted speech whose voices and faces carry the label."""

import pytest

from affectflow.store.tables import read_table
from tests.builders.workspace import affectflow, make_workspace, set_params

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def workspace(tmp_path_factory, real_data):
    faces = {
        "kind": "feature_table",
        "modality": "vision",
        "path": str(real_data / "ravdess/action_units.csv"),
    }
    arguments = ["--corpus", f"table={real_data / 'ravdess'}", "--method", "late_fusion"]
    params = {"train.seeds": [0, 1, 2], "extractors.faces": faces}
    return make_workspace(tmp_path_factory.mktemp("ravdess") / "ws", *arguments, params=params)


@pytest.mark.parametrize(
    ("audio", "vision", "least"), [("egemaps", "none", 49), ("whisper", "none", 72), ("whisper", "faces", 81)]
)
def test_the_usual_baselines_are_reached(workspace, audio, vision, least):
    set_params(workspace, {"streams": {"text": "none", "audio": audio, "vision": vision}})
    affectflow(workspace, "run", "train")
    found = read_table(workspace / "results/table/late_fusion/predictions.parquet")
    found = found[found.condition == ("a" if vision == "none" else "av")]
    assert len(found) == 3 * 1440
    by_seed = 100 * (found.truth == found.prediction).groupby(found.seed).mean()
    print(f"RAVDESS, {audio} and {vision}: {by_seed.mean():.1f}, by seed {by_seed.round(1).tolist()}")
    assert by_seed.mean() >= least
