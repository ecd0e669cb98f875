"""The accuracy of `late_fusion` on RAVDESS by each route, through the real commands.

    python -m benchmarks.ravdess DATA WORKSPACE [ROUTE]...

The workspace is made if it is not there. It keeps the features and fits, so a run can be taken up again.
"""

import sys
from pathlib import Path

import pandas as pd

from affectflow import open_store
from tests.builders.workspace import affectflow, make_workspace, set_params

SMALL = {"kind": "hf_audio", "model": "openai/whisper-small"}
SMALL_FACES = {"streams.audio": "small", "streams.vision": "faces"}
ROUTES = {
    **{name: {"streams.audio": name} for name in ("egemaps", "functionals", "compare", "mfcc", "covarep")},
    **{name: {"streams.audio": name} for name in ("wav2vec2", "whisper", "small")},
    "faces": {"streams.audio": "none", "streams.vision": "faces"},
    "egemaps+faces": {"streams.vision": "faces"},
    "whisper+faces": {"streams.audio": "whisper", "streams.vision": "faces"},
    "small+faces": SMALL_FACES,
    "small+faces+longer": SMALL_FACES
    | {"methods.late_fusion": {"kind": "late_fusion", "epochs": 100, "patience": 30}},
    "small+faces+refit": SMALL_FACES | {"train.refit": True},
    "small+faces+speaker": SMALL_FACES | {"train.standardise": "speaker"},
}


def accuracy(path: Path) -> str:
    rows = pd.read_parquet(path)
    rows = rows[rows.condition == max(rows.condition.unique(), key=len)]
    by_seed = 100 * (rows.truth == rows.prediction).groupby(rows.seed).mean()
    return f"{by_seed.mean():.1f} ({', '.join(f'{each:.1f}' for each in by_seed)})"


def svm(workspace: Path) -> float:
    """scikit-learn's default on the standardised functionals, trained on all rows outside the test fold."""
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    store, hits = open_store(workspace / "data/table"), 0
    values, labels = store.stream("audio", "frames").values, pd.Series(store.column("label"))
    for fold in range(len(store.folds)):
        tested = labels.index.isin(store.rows("test", fold))
        model = make_pipeline(StandardScaler(), SVC()).fit(values[~tested], labels[~tested])
        hits += (model.predict(values[tested]) == labels[tested]).sum()
    return 100 * hits / len(labels)


def main(data: Path, workspace: Path, routes: list[str]) -> None:
    if not workspace.exists():
        make_workspace(workspace, "--corpus", f"table={data / 'ravdess'}", "--method", "late_fusion")
    faces = {"kind": "feature_table", "modality": "vision", "path": str(data / "ravdess/action_units.csv")}
    usual = {
        "streams": {"text": "none", "audio": "egemaps", "vision": "none"},
        "extractors.faces": faces,
        "extractors.small": SMALL,
        "methods.late_fusion": {"kind": "late_fusion"},
        "train": {"seeds": [0, 1, 2]},
    }
    print("| Route | Validation | Test |\n|---|---|---|")
    for route in routes or ROUTES:
        set_params(workspace, usual)
        set_params(workspace, ROUTES[route])
        affectflow(workspace, "run", "train")
        files = (
            workspace / f"results/table/late_fusion/{name}.parquet" for name in ("validation", "predictions")
        )
        print(f"| `{route}` | {' | '.join(map(accuracy, files))} |", flush=True)
        if route == "functionals":
            print(f"| The same into an SVM | | {svm(workspace):.1f} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve(), sys.argv[3:])
