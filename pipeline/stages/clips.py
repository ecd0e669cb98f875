"""Between a manifest's rows, whose paths are relative to the corpus, and the clips that extractors read."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace

from affectflow.errors import AffectflowError
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.records import MEDIA_FIELDS, Clip, Media, Utterance
from affectflow.store.manifest import read_manifest
from affectflow.words import MAX_WORDS, split_words


def change_media(utterance: Utterance, change: Callable[[Media], Media]) -> Utterance:
    present = [field for field in MEDIA_FIELDS if getattr(utterance, field)]
    return replace(utterance, **{field: change(getattr(utterance, field)) for field in present})  # type: ignore[arg-type]


def as_clip(utterance: Utterance) -> Clip:
    return Clip(split_words(utterance.text), utterance.audio, utterance.video, utterance.text_features)


def located_utterances(workspace: Workspace, corpus: str) -> list[Utterance]:
    """The manifest's rows, with the whole path of each file."""
    root = workspace.reader(corpus).root

    def locate(media: Media) -> Media:
        return replace(media, path=os.path.normpath(root / media.path))

    return [
        change_media(utterance, locate) for utterance in read_manifest(workspace.store(corpus).manifest)[1]
    ]


def refuse_long_texts(utterances: Sequence[Utterance]) -> None:
    for utterance in utterances:
        if (count := len(split_words(utterance.text))) > MAX_WORDS:
            raise AffectflowError(
                f"{utterance.id} has {count} words, and the limit is {MAX_WORDS}. Split the row."
            )
