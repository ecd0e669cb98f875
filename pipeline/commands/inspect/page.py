"""Gathering what the page shows."""

import base64
import io
import wave
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from jinja2 import Environment, StrictUndefined
from PIL import Image

from affectflow.errors import AffectflowError, ClipError
from affectflow.features.media.audio import SAMPLE_RATE, read_audio
from affectflow.features.media.pcm import as_pcm
from affectflow.files import write_whole
from affectflow.pipeline.commands.inspect.tracks import MOST_TRACKS, Track, feature_tracks, waveform
from affectflow.pipeline.stages.clips import as_clip, located_rows
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.records import Clip
from affectflow.store.frames import read_frames_at
from affectflow.store.parquet import ParquetFile
from affectflow.store.recipe import FEATURE_TABLE
from affectflow.store.store import Store

PIXELS_PER_SECOND = 260
WIDTH_RANGE = (1000, 30_000)  # pixels
CROP_PIXELS = 64
JPEG_PIXELS = 2 * CROP_PIXELS  # sharp on a dense screen
PLAIN_COLUMNS = (
    "id",
    "label",
    "split",
    "speaker",
    "transcript",
    "original_text",
    "duration",
    "aligner",
    "fit",
)
WORD_COLUMNS = ("words", "word_start", "word_end", "word_score")


@dataclass(frozen=True)
class Thumbnail:
    time: float
    address: str
    has_face: bool
    """If not, the whole picture is shown, since that tells why."""


def write_page(workspace: Workspace, corpus: str, id_: str) -> Path:
    store = workspace.open_store(corpus)
    if id_ not in store.ids:
        close = get_close_matches(id_, store.ids, n=1)
        hint = f"Did you mean '{close[0]}'?" if close else f"Its ids look like '{store.ids[0]}'."
        raise AffectflowError(f"{corpus} has no row '{id_}'. {hint}")
    rows = ParquetFile(store.layout.aligned).rows([*PLAIN_COLUMNS, *WORD_COLUMNS])
    row = next(row for row in rows if row["id"] == id_)
    duration = row["duration"] or 1.0
    width = int(np.clip(duration * PIXELS_PER_SECOND, *WIDTH_RANGE))
    problems = [problem for problem in ParquetFile(store.layout.problems).rows() if problem["id"] == id_]
    page = {
        "corpus": corpus,
        "row": row | {"label": store.info.corpus.target.shown(row["label"])},
        "duration": duration,
        "width": width,
        "crop": CROP_PIXELS,
        "ticks": np.arange(0, duration, max(0.5, round(100 * duration / width))),
        "words": zip(*(row[name] for name in WORD_COLUMNS), strict=True),
        "problems": problems,
        "streams": _streams(store, id_, width / duration),
        **_recording(workspace, store, corpus, id_, width / duration),
    }
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    path = workspace.folder / "inspect" / corpus / f"{quote(id_, safe='')}.html"
    write_whole(path, template.render(page))
    return path


def _streams(store: Store, id_: str, scale: float) -> dict[str, list[Track]]:
    streams = {}
    for modality, stream in store.info.streams.items():
        if modality != "text":
            path = store.layout.features(stream.extractor)
            found, frames = read_frames_at(path, store.ids.index(id_))
            if found != id_:
                raise AffectflowError(f"{path} has other rows than aligned.parquet. Run `affectflow run`.")
            some = f", {MOST_TRACKS} of {len(stream.columns)} columns" * (len(stream.columns) > MOST_TRACKS)
            streams[f"{modality}: {stream.extractor}{some}"] = feature_tracks(frames, stream.columns, scale)
    return streams


def _recording(workspace: Workspace, store: Store, corpus: str, id_: str, scale: float) -> dict[str, Any]:
    """What comes from the raw files. Without them, the page says so and shows the rest."""
    shown: dict[str, Any] = {"sound": None, "waveform": "", "faces": [], "notes": []}
    try:
        clip = as_clip(next(row for row in located_rows(workspace, corpus) if row.id == id_))
    except AffectflowError as error:
        return shown | {"notes": [f"No sound or faces are shown. {error}"]}
    try:
        if clip.audio and not clip.audio.entry:
            samples = read_audio(clip.audio).samples
            shown |= {"sound": _address("audio/wav", _wav(samples)), "waveform": waveform(samples, scale)}
    except ClipError as error:
        shown["notes"].append(f"No sound is shown: {error}.")
    try:
        if clip.video and not clip.video.entry:
            vision = store.info.streams.get("vision")
            trackers = (
                part.options for part in (vision.parts if vision else ()) if part.kind != FEATURE_TABLE
            )
            shown["faces"] = _faces(clip, next(trackers, {}), scale)
    except ClipError as error:
        shown["notes"].append(f"No faces are shown: {error}.")
    return shown


def _faces(clip: Clip, options: dict[str, Any], scale: float) -> list[Thumbnail]:
    from affectflow.features.vision.face.options import FaceOptions
    from affectflow.features.vision.face.tracking import FaceTracker, levelled

    tracker = FaceTracker(
        FaceOptions(**{key: options[key] for key in FaceOptions.model_fields if key in options})
    )
    step = CROP_PIXELS / scale
    thumbnails: list[Thumbnail] = []
    for picture, face in tracker.pictures(clip, tracker.track(clip)):
        time = (picture.start + picture.end) / 2
        if not thumbnails or time >= thumbnails[-1].time + step:
            image = levelled(picture, face.square, JPEG_PIXELS) if face else picture.rgb()
            thumbnails.append(Thumbnail(time, _jpeg(image), face is not None))
    return thumbnails


def _jpeg(pixels: np.ndarray) -> str:
    content, image = io.BytesIO(), Image.fromarray(pixels)
    image.thumbnail((JPEG_PIXELS, JPEG_PIXELS))
    image.save(content, "jpeg")
    return _address("image/jpeg", content.getvalue())


def _wav(samples: np.ndarray) -> bytes:
    content = io.BytesIO()
    with wave.open(content, "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes(as_pcm(samples))
    return content.getvalue()


def _address(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
