"""Export, metrics, the report and the inspect page, on generated stores and results of two sizes.

python -m benchmarks.outputs [WORD]...
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from unittest.mock import patch

import numpy as np

from affectflow.features.audio.covarep.extractor import COLUMNS as COVAREP_COLUMNS
from affectflow.pipeline.commands.export.mmsa import export_pickle
from affectflow.pipeline.commands.inspect.page import write_page
from affectflow.pipeline.demo.face import draw_face
from affectflow.records import Frames
from affectflow.store.aligned import Steps
from affectflow.store.frames import write_frames
from affectflow.store.store import Store
from affectflow.training.evaluation.summary import write_metrics
from affectflow.training.fitting.options import TrainOptions
from affectflow.training.report import Result, write_report
from affectflow.words import split_words
from benchmarks.readers import MOSEI, MOSI, REAL_WIDTHS, SMALL, TEXTS
from benchmarks.scaling import Case, Work, print_table
from tests.builders import store as stores
from tests.builders.corpora import workspace_around
from tests.builders.results import build_run, build_store, made_up_predictions
from tests.builders.video import syllables, voice, write_video

SMALL_TEST, MOSEI_TEST = 60, 4659  # rows
ROWS_A_SPEAKER = 7
METHODS, SEEDS = 8, 3
AUDIO_HZ, VIDEO_HZ = 100, 25
CLIP_SECONDS = 4


def spoken_store(folder: Path, sentences: Sequence[Sequence[str]], widths: dict[str, int]) -> Store:
    """A row for each sentence. The rows share their values."""
    with patch.dict(stores.WIDTHS, widths):
        models = stores.make_rows((8, 1, 1))
        longest, random = max(map(len, sentences)), np.random.default_rng(0)
        values = {name: random.random((longest, width), np.float32) for name, width in widths.items()}
        rows = []
        for number, (words, model) in enumerate(zip(sentences, cycle(models))):
            valid = np.ones(len(words), bool)
            steps = {(name, "words"): Steps(values[name][: len(words)], valid) for name in widths}
            rows.append(replace(model, id=f"clip_{number}", words=tuple(words), steps=model.steps | steps))
        return stores.write_store(folder, rows)


def sentences(count: int) -> list[tuple[str, ...]]:
    return list(islice(cycle(map(split_words, TEXTS)), count))


def exporting(folder: Path, rows: int, widths: dict[str, int]) -> Work:
    store = spoken_store(folder / "store", sentences(rows), widths)
    return lambda: export_pickle(store, folder / "out.pkl")


def made_up_results(folder: Path, rows: int, methods: int) -> list[Result]:
    """Made-up predictions under every protocol and rate."""
    store = build_store(folder / "store", rows=2 * rows, speakers=2 * (rows // ROWS_A_SPEAKER))
    rates: dict[str, list[float]] = {}
    for condition in TrainOptions(protocols=("P2", "P3", "P4")).rated_conditions():
        protocol, rate = condition.protocol, condition.rate
        rates.setdefault(protocol, []).append(rate)
    predictions = made_up_predictions(store, 0.5, range(SEEDS), rates=rates)
    errors = predictions["prediction"] - predictions["truth"]
    return [
        build_run(
            folder / f"method{number}",
            store,
            f"method{number}",
            predictions.assign(prediction=predictions["prediction"] + errors * number / 20),
            phases=["train"],
            generated=number == 0,
        )
        for number in range(methods)
    ]


def scoring(folder: Path, rows: int) -> Work:
    (result,) = made_up_results(folder, rows, 1)
    return partial(write_metrics, result.folder, Store(result.store).info.corpus.target)


def reporting(folder: Path, rows: int) -> Work:
    return partial(write_report, made_up_results(folder, rows, METHODS), folder / "report")


def inspecting(folder: Path, rows: int, seconds: int) -> Work:
    """The page of a store's last row. Every row is the same clip, with frames of COVAREP's size."""
    faces = [draw_face(jaw=syllables(frame)) for frame in range(VIDEO_HZ)]
    pictures = islice(cycle(faces), seconds * VIDEO_HZ)
    write_video(folder / "clip.mp4", pictures, options={"preset": "ultrafast"}, sound=voice(seconds))
    words = list(islice(cycle(TEXTS[0].split()), round(seconds / stores.STEP)))
    widths = {"text": 1, "audio": len(COVAREP_COLUMNS), "vision": REAL_WIDTHS["vision"]}
    store = spoken_store(folder / "data" / "own", [words] * rows, widths)
    for stream, rate in ((store.info.streams["audio"], AUDIO_HZ), (store.info.streams["vision"], VIDEO_HZ)):
        edges = np.arange(seconds * rate + 1) / rate
        values = np.random.default_rng(0).random((seconds * rate, len(stream.columns)), np.float32)
        frames = Frames(values, edges[:-1], edges[1:], np.ones(len(values), bool), stream.frame_names)
        write_frames(store.layout.features(stream.extractor), stream, ((id_, frames) for id_ in store.ids))
    return partial(write_page, workspace_around(store, folder / "clip.mp4"), "own", store.ids[-1])


CASES = [
    Case("Export, 877 columns", partial(exporting, widths=REAL_WIDTHS), SMALL, MOSI),
    Case("Export, 26 columns", partial(exporting, widths=stores.WIDTHS), SMALL, MOSEI),
    Case(f"Metrics of {SEEDS} seeds in 37 conditions", scoring, SMALL_TEST, MOSEI_TEST, "test rows"),
    Case(f"Report of {METHODS} such methods", reporting, SMALL_TEST, MOSEI_TEST, "test rows"),
    Case("Inspect a clip", lambda folder, seconds: inspecting(folder, 1, seconds), CLIP_SECONDS, 300, "s"),
    Case("Inspect a store's last row", partial(inspecting, seconds=CLIP_SECONDS), SMALL, MOSI),
]

if __name__ == "__main__":
    print_table(CASES)
