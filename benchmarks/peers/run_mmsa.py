"""Print the CPU seconds of MMSA's first Self-MM epoch on a pickle, in the peers' own environment."""

import sys
import time

import torch
from MMSA import MMSA_run
from MMSA.trains.multiTask.SELF_MM import SELF_MM


def main(pickle: str, rows: int) -> None:
    train = SELF_MM.do_train

    def timed(self: SELF_MM, *arguments: object, **settings: object) -> None:
        began = time.process_time()

        def stop(*_: object, **__: object) -> None:
            print(time.process_time() - began, flush=True)
            sys.exit()

        self.do_test = stop  # Validation follows the epoch.
        train(self, *arguments, **settings)

    SELF_MM.do_train = timed
    torch.cuda.set_device = lambda device: None
    config = {"train_samples": rows, "pretrained": "google-bert/bert-base-uncased"}
    folders = {"model_save_dir": "models", "res_save_dir": "results", "log_dir": "logs"}
    MMSA_run(
        "self_mm",
        "mosi",
        config=config,
        custom_feature=pickle,
        seeds=[1],
        gpu_ids=[],
        num_workers=0,
        **folders,
    )


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
