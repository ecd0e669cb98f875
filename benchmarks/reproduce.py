"""Each method on MOSI's word features with its defaults and three seeds, beside the published figure.

    python -m benchmarks.reproduce DATA FOLDER [TEXT | METHOD | TEXT/METHOD]...

TEXT is `glove`, `stored` or `tuned`. FOLDER keeps the workspace with its features and fits, so a run that was
stopped goes on where it was. The table is printed, and written to `table.md` there.
"""

import shutil
import sys
from pathlib import Path

import pandas as pd

from affectflow.pipeline.corpora.sentiment import SENTIMENT
from affectflow.training.methods.registry import METHODS
from affectflow.training.metrics import score
from tests.builders.mosi_features import mosi_workspace
from tests.builders.workspace import affectflow, set_params

TEXTS = {"glove": "GloVe", "stored": "Stored BERT", "tuned": "Fine-tuned BERT"}
COMPLETE = "avt"
# MAE and non-0 Acc-2 on complete rows. BERT's are MMSA's table, and GloVe's are the papers' of MFN and LMF.
PUBLISHED = {
    "glove/tfn": ("1.040", "74.6"),
    "glove/lmf": ("0.912", "76.4"),
    "glove/mfn": ("0.965", "77.4"),
    "stored/late_fusion": ("0.955", "78.6"),
    "stored/tfn": ("0.947", "79.1"),
    "stored/lmf": ("0.950", "79.2"),
    "stored/mfn": ("0.927", "78.9"),
    "stored/mult": ("0.880", "81.0"),
    "tuned/misa": ("0.777", "83.5"),
    "tuned/self_mm": ("0.708", "85.5"),
}
CASES = [
    *(f"glove/{kind}" for kind in ("late_fusion", "tfn", "lmf", "mfn", "robust")),
    *(f"stored/{kind}" for kind in METHODS),
    *(f"tuned/{kind}" for kind in ("misa", "self_mm", "missmodal", "robust")),
]
TITLES = ("Text", "Method", "MAE", "Published", "Non-0 Acc-2", "Published", "Incomplete: MAE", "P4: MAE")


def by_seed(predictions: pd.DataFrame) -> pd.DataFrame:
    """The figures of the table, with a row for each seed."""
    scores = predictions.groupby(["seed", "protocol", "condition"]).apply(
        lambda rows: pd.Series(score(rows.truth.to_numpy(), rows.prediction.to_numpy(), SENTIMENT))
    )
    complete, fixed = scores.xs(("P1", COMPLETE), level=[1, 2]), scores.mae.xs("P1", level=1)
    return pd.DataFrame(
        {
            "mae": complete.mae,
            "acc2": 100 * complete.non0_acc2,
            "incomplete": fixed.drop(COMPLETE, level=1).groupby("seed").mean(),
            "p4": scores.mae.xs("P4", level=1).groupby("seed").mean(),
        }
    )


def measure(data: Path, folder: Path, case: str) -> pd.DataFrame:
    text, _, kind = case.partition("/")
    if not (ready := folder / "ready").exists():
        shutil.rmtree(folder / "ws", ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        mosi_workspace(folder, data, kind)
        ready.touch()
    frozen = text == "stored" and "fine_tune" in METHODS.load(kind).Options.model_fields
    params = {
        "streams.text": "published_text" if text == "glove" else "bert",
        "methods": {kind: {"kind": kind} | ({"fine_tune": False} if frozen else {})},
        "train": {"seeds": [0, 1, 2], "protocols": ["P1", "P4"]},
    }
    set_params(folder / "ws", params)
    affectflow(folder / "ws", "run", "train")
    return by_seed(pd.read_parquet(folder / f"ws/results/mosi/{kind}/predictions.parquet"))


def line(case: str, found: pd.DataFrame) -> str:
    def cell(values: pd.Series, digits: int) -> str:
        return f"{values.mean():.{digits}f} ({', '.join(f'{each:.{digits}f}' for each in values)})"

    text, _, kind = case.partition("/")
    mae, accuracy = PUBLISHED.get(case, ("", ""))
    spreads = (f"{found[name].mean():.3f} ± {found[name].std():.3f}" for name in ("incomplete", "p4"))
    cells = TEXTS[text], f"`{kind}`", cell(found.mae, 3), mae, cell(found.acc2, 1), accuracy, *spreads
    return f"| {' | '.join(cells)} |"


def main(data: Path, folder: Path, names: list[str]) -> None:
    chosen = {name: [case for case in CASES if name in (case, *case.split("/"))] for name in names}
    if unknown := [name for name, cases in chosen.items() if not cases]:
        sys.exit(f"There is no '{unknown[0]}'. Known: {', '.join(CASES)}.")
    print(*(lines := [f"| {' | '.join(TITLES)} |\n{'|---' * len(TITLES)}|"]))
    for case in dict.fromkeys(case for cases in chosen.values() for case in cases) or CASES:
        lines.append(line(case, measure(data, folder, case)))
        print(lines[-1], flush=True)
        (folder / "table.md").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve(), sys.argv[3:])
