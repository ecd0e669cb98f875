"""`affectflow predict`: scoring new recordings by the recipe in a model's folder."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from affectflow.errors import AffectflowError
from affectflow.features.api import loaded, run_here
from affectflow.features.attempt import is_missing
from affectflow.features.extractor import Extractor
from affectflow.features.pooling.alignment import align_row, at_word_times
from affectflow.features.registry import EXTRACTORS
from affectflow.features.timing.chain import TimingOptions, time_words
from affectflow.pipeline.execution.job import Job
from affectflow.pipeline.stages.clips import as_clip, refuse_long_texts
from affectflow.pipeline.stages.transcription import transcribe
from affectflow.records import Clip, Frames, Media, Problem, Utterance
from affectflow.store.aligned import write_aligned
from affectflow.store.frames import write_frames
from affectflow.store.layout import Layout
from affectflow.store.recipe import Recipe, StreamRecipe
from affectflow.store.store import Store
from affectflow.training.fitting.checkpoint import CARD_FILE, read_card
from affectflow.training.predict import predict, read_recipe


def predict_media(
    model_dir: Path, media: Sequence[Path], texts: Sequence[str], recogniser: str, allow: Sequence[str]
) -> list[dict[str, Any]]:
    """One answer for each file. One with none of the model's modalities has `error` in place of `prediction`.

    `texts` has a transcript for each file, or is empty.
    """
    recipe = read_recipe(model_dir)
    _refuse_untrusted(model_dir, recipe, allow)
    extractors = {modality: _extractor(stream) for modality, stream in recipe.streams.items()}
    rows = [_row(recipe, number, path, texts[number] if texts else "") for number, path in enumerate(media)]
    refuse_long_texts(rows)
    if not texts and "text" in recipe.streams:
        rows = transcribe(
            rows, {"model": recogniser, "language": TimingOptions(**recipe.timing).language}, run_here
        )
    with TemporaryDirectory() as folder:
        problems = _build_store(Layout(Path(folder)), recipe, extractors, rows)
        results = predict(model_dir, Store(folder), allow=allow)
    answers = []
    for path, row, result, found in zip(media, rows, results, problems, strict=True):
        scored = {key: value for key, value in asdict(result).items() if key != "id" and value is not None}
        if not result.modalities:
            failures = (problem.reason for problem in found if is_missing(problem))
            scored = {"error": next(failures, "it has none of the model's modalities")}
        notes = [f"{problem.modality}: {problem.reason}" for problem in found]
        answers.append({"media": str(path), **scored, "text": row.text, "problems": notes})
    return answers


def _row(recipe: Recipe, number: int, path: Path, text: str) -> Utterance:
    media = Media(str(path.absolute()), face=recipe.face)
    unused_label = next(iter(recipe.corpus.target.classes), 0.0)
    return Utterance(str(number), unused_label, text, text, audio=media, video=media)


def _refuse_untrusted(model_dir: Path, recipe: Recipe, allow: Sequence[str]) -> None:
    """A model's folder must not choose what code or program runs. All that it asks for is named at once."""
    kinds = [read_card(path.parent).kind for path in model_dir.rglob(CARD_FILE)]
    kinds += [stream.kind for stream in recipe.streams.values()]
    asked = {kind for kind in kinds if ":" in kind}
    programs = {
        str(stream.options["binary"]) for stream in recipe.streams.values() if "binary" in stream.options
    }
    asked |= programs - {EXTRACTORS.load("openface").Options.model_fields["binary"].default}
    if lacking := sorted(asked - set(allow)):
        options = shlex.join(word for name in lacking for word in ("--allow", name))
        raise AffectflowError(
            f"This model runs code that is not affectflow's. If you trust it, add: {options}"
        )


def _extractor(stream: StreamRecipe) -> tuple[type[Extractor], dict[str, Any]]:
    """The class and options that made a stream, with its model at the same revision."""
    if stream.kind.startswith("published_"):
        raise AffectflowError(
            "This model was trained on published features, which cannot be made from a recording."
        )
    extractor, options = EXTRACTORS.load(stream.kind), dict(stream.options)
    if "revision" in options and "revision" in stream.backend:
        options["revision"] = stream.backend["revision"]
    now = Job.create(stream.extractor, stream.kind, options).backend
    for name, then in stream.backend.items():
        # Only a user's class has a `source` now. A recipe with one for a built-in is an earlier release's.
        if now.get(name, None if name == "source" else then) != then:
            was = "other code" if name == "source" else f"{name} {then}, and this is {now[name]}"
            print(f"Note: this model's {stream.extractor} features were made with {was}.", file=sys.stderr)
    return extractor, options


def _build_store(
    layout: Layout,
    recipe: Recipe,
    extractors: Mapping[Any, tuple[type[Extractor], dict[str, Any]]],
    rows: Sequence[Utterance],
) -> list[list[Problem]]:
    clips = [as_clip(row) for row in rows]
    timings = time_words(clips, TimingOptions(**recipe.timing), run_here)
    streams = {}
    for modality, stream in recipe.streams.items():
        frames = _frames(stream, *extractors[modality], clips)
        streams[modality] = list(map(at_word_times, frames, timings)) if modality == "text" else frames
        write_frames(
            layout.features(stream.extractor),
            stream,
            zip((row.id for row in rows), streams[modality], strict=True),
        )
    aligned = [
        align_row(recipe, row, None, timing, dict(zip(streams, frames, strict=True)))
        for row, timing, *frames in zip(rows, timings, *streams.values(), strict=True)
    ]
    write_aligned(layout.aligned, recipe, (row for row, _ in aligned))
    return [problems for _, problems in aligned]


def _frames(
    stream: StreamRecipe, extractor: type[Extractor], options: dict[str, Any], clips: Sequence[Clip]
) -> list[Frames]:
    found = run_here(extractor, options, clips)
    if loaded(extractor, options).columns != stream.columns:
        raise AffectflowError(f"'{stream.extractor}' now gives other columns than this model was trained on.")
    return [frames.named(stream.frame_names) for frames in found]
