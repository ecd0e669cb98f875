"""Each neural extractor on a GPU and on four CPU threads: wall seconds, and how far the values differ.

    python -m benchmarks.gpu DATA [NAME]...

Text is MOSI's 2,199 transcripts, and the sound is the demo's 60 clips. Decoding is included.
"""

import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

from affectflow.features.registry import EXTRACTORS
from affectflow.features.vision.hf_vision import CROPS_AT_ONCE, HfVision
from affectflow.features.vision.image_model import ImageModel
from affectflow.pipeline.demo import CORPUS
from affectflow.pipeline.demo.generate import plan
from affectflow.pipeline.execution.resources import TORCH_THREADS
from affectflow.records import Clip, Media
from affectflow.words import split_words

Job = Callable[[], np.ndarray]
FACES, HEARD = 256, 8


def extraction(kind: str, clips: list[Clip], field: str = "values", **options: str) -> Job:
    extractor = EXTRACTORS.load(kind)
    made, size = extractor(extractor.Options(**options)), extractor.batch_size

    def run() -> np.ndarray:
        found = [f for n in range(0, len(clips), size) for f in made.extract_batch(clips[n : n + size])]
        if field == "text":
            return np.array([frames.info["text"] for frames in found])
        return np.concatenate([getattr(frames, field) for frames in found])

    return run


def faces() -> Job:
    """The face tracker runs on the CPU in either case, so this is the model alone."""
    model = ImageModel(HfVision.Options().pretrained, "model")
    shape = FACES // CROPS_AT_ONCE, CROPS_AT_ONCE, model.size, model.size, 3
    crops = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    return lambda: np.concatenate([model.embed(list(batch)) for batch in crops])


def cases(data: Path) -> dict[str, Callable[[], Job]]:
    texts = np.load(data / "mosi_features/words.npz")["raw_text"]
    spoken = [Clip(split_words(take.text), Media(str(CORPUS / f"{take.id}.mp4"))) for take in plan()]
    recogniser = "affectflow.features.speech.recogniser:Whisper"
    return {
        "bert": partial(extraction, "hf_text", [Clip(split_words(str(text).lower())) for text in texts]),
        "wav2vec2": partial(extraction, "hf_audio", spoken),
        "whisper": partial(extraction, "hf_audio", spoken, model="openai/whisper-base"),
        "face_embedding": faces,
        "ctc": partial(extraction, "affectflow.features.timing.ctc:CtcAligner", spoken, "start"),
        "recogniser": partial(extraction, recogniser, spoken[:HEARD], "text", model="openai/whisper-base"),
    }


def measure(make: Callable[[], Job], device: str) -> tuple[list[float], np.ndarray]:
    os.environ["AFFECTFLOW_DEVICE"] = device
    job, seconds = make(), []
    for _ in range(2 if device == "cuda" else 1):
        began = time.perf_counter()
        values = job()
        seconds.append(time.perf_counter() - began)
    return seconds, values


def main(data: Path, names: list[str]) -> None:
    torch.set_num_threads(TORCH_THREADS)
    print("| | GPU, first call | GPU, again | CPU | Largest difference |\n|---|---|---|---|---|")
    for name in names or cases(data):
        (gpu, found), (cpu, expected) = (measure(cases(data)[name], device) for device in ("cuda", "cpu"))
        is_text = found.dtype.kind == "U"
        apart = f"{(found != expected).sum()} texts" if is_text else f"{abs(found - expected).max():.1e}"
        print(f"| `{name}` | {' | '.join(f'{each:.2f}' for each in gpu + cpu)} | {apart} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:])
