"""Self-MM on the real MOSI transcripts, through the commands that a user types."""

import numpy as np
import pandas as pd
import pytest

from tests.builders.workspace import affectflow, make_workspace


@pytest.mark.long
def test_self_mm_on_text_alone_comes_near_the_published_scores(real_data, tmp_path):
    workspace = make_workspace(
        tmp_path / "ws",
        *("--corpus", f"mosi={real_data / 'mosi_text'}", "--method", "self_mm"),
        params={"streams.audio": "none", "streams.vision": "none", "train.seeds": [0, 1, 2]},
    )
    affectflow(workspace, "run", AFFECTFLOW_DEVICE="")

    scores = []
    for seed, rows in pd.read_parquet(workspace / "results/mosi/self_mm/predictions.parquet").groupby("seed"):
        signed = rows[rows.truth != 0]
        accuracy = 100 * ((signed.truth > 0) == (signed.prediction > 0)).mean()
        scores.append(
            (rows.truth.corr(rows.prediction), accuracy, (rows.truth - rows.prediction).abs().mean())
        )
        print(f"seed {seed}, {len(rows)} rows: Corr, non-0 Acc-2 and MAE are {np.round(scores[-1], 3)}")
    correlation, accuracy, _ = np.mean(scores, 0)
    assert len(scores) == 3
    assert correlation >= 0.77
    assert accuracy >= 83.5
