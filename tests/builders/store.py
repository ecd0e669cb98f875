"""Generated stores in which each modality holds its own noisy view of the label, and a tiny text model."""

import math
import shutil
from collections import deque
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from affectflow import open_store
from affectflow.records import MODALITIES, Column, Frames, Target, Utterance, Word
from affectflow.store.aligned import AlignedRow, Steps, write_aligned
from affectflow.store.frames import write_frames
from affectflow.store.layout import Layout
from affectflow.store.recipe import CorpusRecipe, Recipe, StreamRecipe
from affectflow.store.tables import read_table, write_folds, write_problems

SCORE = Target("sentiment", bounds=(-3.0, 3.0))
CLASSES = Target("sentiment", classes=("negative", "neutral", "positive"))
DIMENSIONS = Target("dimensions", outputs=("valence", "arousal"), scales=((1.0, 5.0), (0.0, 100.0)))
FLAGS = Target("emotions", outputs=("happy", "sad", "moved"), flags=True)
WIDTHS = {"text": 12, "audio": 6, "vision": 8}
MOODS = ("awful", "bad", "fine", "good", "great")
FILLERS = ("it", "was", "the", "film", "films")
STEP = 0.3  # seconds
MOSEI_WIDTHS = {"text": 768, "audio": 74, "vision": 35}
MOSEI_SECONDS = 7.5  # of an average row
PER_SECOND = {"words": 2.7, "grid": 1 / STEP, "text": 2.7, "audio": 100, "vision": 25}
NOISE_STEPS = 20_000


@dataclass(frozen=True)
class Row:
    """One row. `steps` maps a modality and a rate (words, grid or frames) to its stream."""

    id: str
    label: float | str | tuple
    split: str
    words: tuple[str, ...]
    steps: dict = field(repr=False)
    extras: dict = field(default_factory=dict)
    speaker: str | None = ""
    """Unless given, every four rows have another."""
    recording: str | None = None
    position: int | None = None

    def without(self, *modalities):
        """The row as a store holds it when it lacks these modalities."""
        words = () if "text" in modalities else self.words
        steps = {}
        for (modality, rate), old in self.steps.items():
            cut = len(words) if rate == "words" or modality == "text" else None
            kept = modality not in modalities
            steps[modality, rate] = Steps(old.values[:cut] * kept, old.valid[:cut] & kept)
        return replace(self, words=words, steps=steps)


def make_rows(sizes=(24, 8, 8), target=SCORE, seed=0, longest=6, noise=0.8):
    """Training, validation and test rows. The first has one word."""
    generator = np.random.default_rng(seed)
    directions = {m: np.random.default_rng(width).normal(size=width) for m, width in WIDTHS.items()}
    rows = []
    for number, split in enumerate(np.repeat(["train", "valid", "test"], sizes).tolist()):
        score = generator.uniform(-3, 3)
        views = {modality: score + noise * generator.normal() for modality in MODALITIES}
        count = int(generator.integers(1, longest + 1)) if number else 1
        mood = MOODS[int(np.clip(round(views["text"] / 1.2), -2, 2)) + 2]
        lengths = {"words": count, "grid": generator.integers(1, longest + 1)}
        steps = {}
        for modality, direction in directions.items():
            frames = count if modality == "text" else generator.integers(2, 3 * longest)
            for rate, length in {**lengths, "frames": frames}.items():
                values = views[modality] * direction + generator.normal(size=(length, len(direction))) + 5
                valid = np.ones(length, bool)
                valid[1:-1] = (generator.random(length) > 0.2)[1:-1] | (modality != "vision")
                steps[modality, rate] = Steps((values * valid[:, None]).astype(np.float32), valid)
        words = (*generator.choice(FILLERS, count - 1).tolist(), mood)
        rows.append(Row(f"clip_{number}", _label(score, target), split, words, steps))
    return rows


def _label(score, target):
    if target.outputs:
        flags = float(score > 1), float(score < -1), float(score > -2)
        return flags if target.flags else (3 + score / 1.5, 50 - 15 * score)
    return target.classes[int((score + 3) / 6 * len(target.classes))] if target.classes else score


def with_gaps(rows):
    """Every split gets rows that lack text, audio, vision, all but vision, and everything."""
    gaps = [("text",), ("audio",), ("vision",), ("text", "audio"), MODALITIES]
    return [row.without(*gaps[n % 8 - 3]) if n % 8 >= 3 else row for n, row in enumerate(rows)]


def make_mosei_sized_rows(sizes):
    """Noise with MOSEI's widths and lengths. Rows are views of one array, so they take no memory."""
    generator = np.random.default_rng(0)
    noise = {m: generator.standard_normal((NOISE_STEPS, n), np.float32) for m, n in MOSEI_WIDTHS.items()}
    valid, rows = np.ones(NOISE_STEPS, bool), []
    for number, split in enumerate(np.repeat(["train", "valid", "test"], sizes).tolist()):
        seconds, steps = generator.gamma(3, MOSEI_SECONDS / 3), {}
        for modality, rate in product(MODALITIES, ("words", "grid", "frames")):
            length = math.ceil(seconds * PER_SECOND[modality if rate == "frames" else rate])
            first = generator.integers(NOISE_STEPS - length)
            steps[modality, rate] = Steps(noise[modality][first : first + length], valid[:length])
        words = ("it",) * len(steps["text", "words"].valid)
        rows.append(Row(f"clip_{number}", generator.uniform(-3, 3), split, words, steps))
    return rows


def write_store(
    folder,
    rows,
    target=SCORE,
    modalities=MODALITIES,
    text_model=None,
    grid=True,
    reader="table",
    folds=None,
    text_options=None,
):
    """`text_model` is the folder of the model that the text stream claims to come from."""
    layout = Layout(folder)
    widths = {modality: rows[0].steps[modality, "words"].values.shape[1] for modality in modalities}
    streams = {
        modality: StreamRecipe(
            extractor=modality,
            kind="generated",
            options=text_options if text_options and modality == "text" else {},
            backend={"model": str(text_model), "revision": "0"} if text_model and modality == "text" else {},
            columns=tuple(Column(f"{modality}_{column}") for column in range(widths[modality])),
        )
        for modality in modalities
    }
    corpus = CorpusRecipe(reader=reader, target=target, precut=not grid)
    info = Recipe(corpus=corpus, streams=streams, grid_step=STEP if grid else None)
    write_aligned(
        layout.aligned,
        info,
        (_aligned(row, number, modalities) for number, row in enumerate(rows)),
        list(rows[0].extras),
    )
    for modality, stream in streams.items():
        frames = ((row.id, _frames(row.steps[modality, "frames"], stream)) for row in rows)
        write_frames(layout.features(modality), stream, frames)
    write_folds(layout.folds, folds or [{row.id: row.split for row in rows}])
    write_problems(layout.problems, [])
    return open_store(folder)


def _aligned(row, number, modalities):
    words = [Word(text, STEP * place, STEP * (place + 1), 1.0) for place, text in enumerate(row.words)]
    return AlignedRow(
        Utterance(
            row.id,
            row.label,
            " ".join(row.words),
            speaker=f"speaker_{number // 4}" if row.speaker == "" else row.speaker,
            recording=row.recording,
            position=row.position,
            extras=row.extras,
        ),
        row.split,
        STEP * max(len(words), 1),
        words,
        "corpus",
        None,
        {modality: row.steps[modality, "words"] for modality in modalities},
        {modality: row.steps[modality, "grid"] for modality in modalities if modality != "text"},
    )


def _frames(steps, stream):
    starts = np.arange(len(steps.valid)) * STEP / 3
    return Frames(steps.values, starts, starts + STEP / 3, steps.valid, stream.frame_names)


def write_text_model(folder, architecture="bert", positions=16):
    """A randomly initialised two-layer model that knows the generated words and the classes' names."""
    import torch
    from transformers import AutoConfig, AutoModel, BertTokenizer

    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "##s", *MOODS, *FILLERS[:-1], *CLASSES.classes]
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    BertTokenizer(vocab=vocabulary, model_max_length=positions).save_pretrained(folder)
    config = AutoConfig.for_model(
        architecture,
        vocab_size=len(pieces),
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=positions + 2,
        pad_token_id=0,
        initializer_range=0.2,
    )
    torch.manual_seed(0)
    AutoModel.from_config(config).save_pretrained(folder)
    return folder


def write_glove(path, width=5):
    """Random vectors for the classes' names, after a line that is no concern of ours."""
    generator = np.random.default_rng(0)
    lines = [" ".join([word, *map(str, generator.normal(size=width))]) for word in ("the", *CLASSES.classes)]
    path.write_text("\n".join(lines) + "\n")
    return path


def run_here(work, units, finished):
    """In place of a flow and its workers, so that a test can watch and patch what a fit does."""
    from affectflow.pipeline.execution.work import UnitFailed

    worker, waiting = SimpleNamespace(ask=work.start(), closed=False), deque(units)
    while waiting:
        try:
            answer = work.perform(worker, waiting.popleft())
        except UnitFailed as failure:
            answer = failure
        waiting += finished(answer) or ()
    worker.ask.__self__._watch.active = False  # A worker's would end with its process.


def train_entries(folder, store, entries, runner=run_here, **train):
    """Run the train stage for the last entry, with `models`, `results` and `state` under `folder`."""
    from affectflow.pipeline.stages import train as stage
    from affectflow.pipeline.workspace.own_files.ledger import Places
    from affectflow.training.fitting.entry import MethodEntry, lineage
    from affectflow.training.fitting.options import TrainOptions

    parsed = {name: MethodEntry(**entry) for name, entry in entries.items()}
    folders = [folder / name for name in ("models", "results", "state")]
    for output in folders[:2]:
        shutil.rmtree(output, ignore_errors=True)  # As DVC does.
    own, places = lineage(parsed, list(parsed)[-1]), Places(Path.cwd(), Path.cwd())
    stage.train(store.layout.folder, own, TrainOptions(**train), *folders, places, runner)
    return read_table(folder / "results" / "predictions.parquet")


def train_into(folder, store, kind, options=None, **train):
    """Gives the predictions."""
    return train_entries(folder, store, {"mine": {"kind": kind, **(options or {})}}, **train)


def trainer_of(store, kind, options=None, **train):
    from affectflow.training.data.store_data import StoreData
    from affectflow.training.fitting.options import TrainOptions
    from affectflow.training.fitting.trainer import Trainer

    parsed = TrainOptions(**train)
    return Trainer(StoreData(store, parsed.streams), kind, options or {}, parsed)
