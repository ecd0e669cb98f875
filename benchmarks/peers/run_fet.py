"""Run MMSA-FET's fastest aligned set-up over clips, in the peers' own environment.

Takes a JSON file of [path, text] pairs, and prints for each clip its CPU seconds, or null if it crashed.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import MSA_FET
import numpy as np
import torch
from MSA_FET.extractors import VIDEO_EXTRACTOR_MAP
from transformers import Wav2Vec2CTCTokenizer

CTC_MODEL = "facebook/wav2vec2-base-960h"


def cpu_seconds() -> float:
    return sum(os.times()[:4])


def make_tool(scratch: Path) -> MSA_FET.FeatureExtractionTool:
    presets = Path(MSA_FET.__file__).with_name("example_configs")
    config = json.loads((presets / "aligned.json").read_text())
    config["video"] = json.loads((presets / "mediapipe.json").read_text())["video"]
    config["text"] |= {"device": "cpu", "pretrained": "google-bert/bert-base-uncased"}
    config["align"] |= {"device": "cpu", "args": {"model_name": CTC_MODEL}}

    # As released, its MediaPipe extractor cannot be used with alignment.
    class TimedMesh(VIDEO_EXTRACTOR_MAP["mediapipe"]):
        def extract(self, folder: Path, name: str, tool_output: bool = False) -> np.ndarray:
            values = super().extract(folder, name)
            self._times = np.arange(len(values)) / config["video"]["fps"]
            return values

        def get_timestamps(self) -> np.ndarray:
            return self._times

    VIDEO_EXTRACTOR_MAP["mediapipe"] = TimedMesh
    tool = MSA_FET.FeatureExtractionTool(config, tmp_dir=scratch / "tmp", log_dir=scratch / "log", verbose=0)
    tool._init_extractors()
    tool.aligner.tokenizer = Wav2Vec2CTCTokenizer.from_pretrained(CTC_MODEL, do_lower_case=True)
    return tool


def main() -> None:
    torch.set_num_threads(1)  # Its least CPU time.
    costs: list[float | None] = []
    with tempfile.TemporaryDirectory() as scratch:
        tool = make_tool(Path(scratch))
        for path, text in json.loads(Path(sys.argv[1]).read_text()):
            tool.tmp_dir.mkdir(exist_ok=True)  # It deletes this after an error.
            before = cpu_seconds()
            try:
                tool.run_single(path, text=text)
                costs.append(cpu_seconds() - before)
            except Exception:
                costs.append(None)
    print(json.dumps(costs))


if __name__ == "__main__":
    main()
