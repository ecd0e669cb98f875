"""Extraction of single clips in the caller's own process."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from affectflow.errors import AffectflowError, ClipError, MediaError
from affectflow.features.attempt import attempt
from affectflow.features.extractor import Extractor
from affectflow.features.pooling.alignment import at_word_times
from affectflow.features.registry import EXTRACTORS
from affectflow.features.timing.chain import TimingOptions, as_words, time_words
from affectflow.options import parse_options
from affectflow.records import Clip, Frames, Media, Word
from affectflow.words import split_words

Recording = str | os.PathLike[str] | Media


def extract(kind: str, media: Recording | None = None, *, text: str | None = None, **options: Any) -> Frames:
    """Run one extractor on one clip. The model stays loaded for later calls with the same options.

    Gives `.values` [T, D], `.start`, `.end` and `.valid` [T], `.names` [D] and `.problems`. A text
    extractor needs `text`, and its frames have the words' times if `media` is given too. A clip that
    has no such stream gives no frames, with the reason; one that cannot be read raises `MediaError`.
    """
    extractor = loaded(EXTRACTORS.load(kind), options)
    if extractor.modality == "text" and text is None:
        raise AffectflowError(f"'{kind}' reads a transcript: call extract('{kind}', text='...').")
    clip = _clip(media, text or "")
    if clip.audio and not extractor.in_workers:
        clip = replace(clip, id=Path(clip.audio.path).stem)
    try:
        frames = extractor.extract(extractor.inputs(clip))
    except MediaError as error:
        raise MediaError(f"{clip.audio.path if clip.audio else kind}: {error}") from None
    except ClipError as error:
        return Frames.empty(extractor.names, extractor.problem("absent", str(error)))
    if extractor.modality != "text" or media is None:
        return frames
    timing = time_words([clip], TimingOptions(), run_here)[0]
    return replace(at_word_times(frames, timing), problems=frames.problems + timing.problems)


def align_words(media: Recording, text: str, **options: Any) -> list[Word]:
    """The words of `text`, each with `.text`, `.start`, `.end` and `.score`. `options` are `timing`'s.

    Where the clip has no sound or cannot be aligned, the words are spread evenly and score 0.
    """
    from affectflow.features.media.container import clip_length

    clip = _clip(media, text)
    clip_length(clip.audio)  # An unreadable file is an error here, and not a row to keep.
    return as_words(clip.words, time_words([clip], parse_options(TimingOptions, options, ""), run_here)[0])


def loaded(extractor: type[Extractor], options: Mapping[str, Any]) -> Extractor:
    """The process's one instance of an extractor with these options."""
    parsed = parse_options(extractor.Options, options, "")
    # A table is looked at each time, since it may have been edited.
    return _load(extractor, parsed.model_dump_json()) if extractor.in_workers else extractor(parsed)


@cache
def _load(extractor: type[Extractor], options: str) -> Extractor:
    parsed = extractor.Options.model_validate(json.loads(options))
    extractor.prepare(parsed)
    return extractor(parsed)


def run_here(extractor: type[Extractor], options: Mapping[str, Any], clips: Sequence[Clip]) -> list[Frames]:
    outcomes = attempt(loaded(extractor, options), [extractor.inputs(clip) for clip in clips])
    return [outcome.frames for outcome in outcomes]


def _clip(media: Recording | None, text: str) -> Clip:
    if media is not None and not isinstance(media, Media):
        media = Media(str(Path(media).expanduser()))
    if media is not None and not Path(media.path).is_file():
        raise MediaError(f"{media.path}: there is no such file")
    return Clip(split_words(text), media, media)
