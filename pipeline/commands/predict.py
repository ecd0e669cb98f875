"""`affectflow predict`: scoring new recordings by the recipe in a model's folder."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from affectflow.errors import AffectflowError
from affectflow.features.attempt import is_missing
from affectflow.features.registry import EXTRACTORS
from affectflow.features.timing.chain import TimingOptions
from affectflow.options import suggestion
from affectflow.pipeline.execution.job import Job
from affectflow.pipeline.stages.align import build_aligned
from affectflow.pipeline.stages.clips import refuse_long_texts
from affectflow.pipeline.stages.extract import build_features
from affectflow.pipeline.stages.runners import in_this_process
from affectflow.pipeline.stages.timing import build_timing
from affectflow.pipeline.stages.transcription import transcribe
from affectflow.records import Media, Utterance
from affectflow.store.frames import read_stream_recipe
from affectflow.store.layout import Layout
from affectflow.store.recipe import FEATURE_TABLE, JOINED, Recipe, StreamRecipe
from affectflow.store.store import Store
from affectflow.training.data.normalisers import NEEDS_SPEAKERS
from affectflow.training.fitting.checkpoint import CARD_FILE, read_card
from affectflow.training.predict import predict, read_recipe


def predict_media(
    model_dir: Path,
    media: Sequence[Path],
    texts: Sequence[str],
    recogniser: str,
    allow: Sequence[str],
    tables: Mapping[str, str] | None = None,
) -> list[dict[str, Any]]:
    """One answer for each file. One with none of the model's modalities has `error` in place of `prediction`.

    `texts` has a transcript for each file, or is empty. `tables` has the path of each feature table that the
    model reads, by its name. A file is found there by its name without the suffix.
    """
    recipe = read_recipe(model_dir)
    _refuse_untrusted(model_dir, recipe, allow)
    if any(read_card(path.parent).spec.by_speaker for path in model_dir.rglob(CARD_FILE)):
        raise AffectflowError(NEEDS_SPEAKERS)
    tables = tables or {}
    _require_tables(recipe, tables, media)
    jobs = [(stream, _job(stream, tables)) for stream in recipe.streams.values()]
    timing = TimingOptions(**recipe.timing)
    rows = [
        _row(recipe, path.stem if tables else str(number), path, texts[number] if texts else "")
        for number, path in enumerate(media)
    ]
    refuse_long_texts(rows)
    if not texts and "text" in recipe.streams:
        rows = transcribe(rows, {"model": recogniser, "language": timing.language}, in_this_process)
    with TemporaryDirectory() as folder:
        store = Layout(Path(folder))
        build_timing(store, rows, timing, in_this_process)
        for stream, job in jobs:
            build_features(store, rows, job, in_this_process)
            if read_stream_recipe(store.features(job.name)).columns != stream.columns:
                raise AffectflowError(f"'{job.name}' now gives other columns than this model was trained on.")
        problems = build_aligned(store, rows, recipe).values()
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


def _row(recipe: Recipe, id_: str, path: Path, text: str) -> Utterance:
    media = Media(str(path.absolute()), face=recipe.face)
    return Utterance(id_, recipe.corpus.target.placeholder, text, text, audio=media, video=media)


def _refuse_untrusted(model_dir: Path, recipe: Recipe, allow: Sequence[str]) -> None:
    """A model's folder must not choose what code or program runs. All that it asks for is named at once."""
    kinds = [read_card(path.parent).kind for path in model_dir.rglob(CARD_FILE)]
    parts = [part for stream in recipe.streams.values() for part in stream.parts]
    kinds += [part.kind for part in parts]
    asked = {kind for kind in kinds if ":" in kind}
    programs = {str(part.options["binary"]) for part in parts if "binary" in part.options}
    asked |= programs - {EXTRACTORS.load("openface").Options.model_fields["binary"].default}
    if lacking := sorted(asked - set(allow)):
        options = shlex.join(word for name in lacking for word in ("--allow", name))
        raise AffectflowError(
            f"This model runs code that is not affectflow's. If you trust it, add: {options}"
        )


def _require_tables(recipe: Recipe, tables: Mapping[str, str], media: Sequence[Path]) -> None:
    """The table that trained the model is never read: it may have other clips under these files' names."""
    parts = (part for stream in recipe.streams.values() for part in stream.parts)
    needed = [part.extractor for part in parts if part.kind == FEATURE_TABLE]
    if unknown := [name for name in tables if name not in needed]:
        raise AffectflowError(f"This model reads no table '{unknown[0]}'. {suggestion(unknown[0], needed)}")
    if lacking := [name for name in needed if name not in tables]:
        raise AffectflowError(
            f"This model reads the feature table '{lacking[0]}', which cannot be made from a recording.\n"
            f"Add --table {lacking[0]}=PATH, with each file's name, less its suffix, as its id."
        )
    if tables and len({path.stem for path in media}) < len(media):
        raise AffectflowError("Two of these files have one name, so a feature table cannot tell them apart.")


def _options(stream: StreamRecipe, tables: Mapping[str, str]) -> dict[str, Any]:
    """Those that made a stream, with its model at the same revision."""
    if stream.kind.startswith("published_"):
        raise AffectflowError(
            "This model was trained on published features, which cannot be made from a recording."
        )
    if stream.kind == JOINED:
        return {
            "parts": {part.extractor: {"kind": part.kind, **_options(part, tables)} for part in stream.parts}
        }
    options = dict(stream.options)
    if "revision" in options and "revision" in stream.backend:
        options["revision"] = stream.backend["revision"]
    if stream.kind == FEATURE_TABLE:
        options |= {"path": tables[stream.extractor], "zeros": stream.backend["zeros"]}
    return options


def _job(stream: StreamRecipe, tables: Mapping[str, str]) -> Job:
    job = Job.create(stream.extractor, stream.kind, _options(stream, tables))
    now = job.backend
    for name, then in stream.backend.items():
        # Only a user's class has a `source` now. A recipe with one for a built-in is an earlier release's.
        if now.get(name, None if name == "source" else then) != then and not name.endswith("content"):
            was = "other code" if name == "source" else f"{name} {then}, and this is {now[name]}"
            print(f"Note: this model's {stream.extractor} features were made with {was}.", file=sys.stderr)
    return job
