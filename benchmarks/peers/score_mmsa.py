"""Train one of MMSA's models on a pickle, in the peers' own environment, and print its scores as JSON.

python score_mmsa.py PICKLE MODEL SEED [CONFIG_AS_JSON]
"""

import json
import sys
from typing import Any

import torch
from MMSA import MMSA_run
from MMSA.trains import ATIO


def main(pickle: str, model: str, seed: int, config: dict[str, Any]) -> None:
    scores: dict[str, list[dict[str, float]]] = {"VAL": [], "TEST": []}
    make_trainer = ATIO.getTrain

    def recording(self: ATIO, arguments: object) -> object:
        trainer = make_trainer(self, arguments)
        test = trainer.do_test

        def recorded(*given: object, mode: str) -> dict[str, float]:
            found = test(*given, mode=mode)
            scores[mode].append({name: float(value) for name, value in found.items()})
            return found

        trainer.do_test = recorded
        return trainer

    ATIO.getTrain = recording
    torch.cuda.set_device = lambda device: None
    torch.set_flush_denormal(True)  # Gradients fade over a long row, and a CPU is slow on such numbers.
    folders = {"model_save_dir": "models", "res_save_dir": "results", "log_dir": "logs"}
    MMSA_run(
        model,
        "mosi",
        config=config,
        custom_feature=pickle,
        seeds=[seed],
        gpu_ids=[],
        num_workers=0,
        **folders,
    )
    chosen = min(scores["VAL"], key=lambda epoch: epoch["Loss"])
    print(json.dumps({"epochs": len(scores["VAL"]), "valid": chosen, "test": scores["TEST"][-1]}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), json.loads(sys.argv[4]) if sys.argv[4:] else {})
