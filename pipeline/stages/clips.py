"""Between a manifest's rows, whose paths are relative to the corpus, and the clips that extractors read."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace

from affectflow.errors import AffectflowError
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.records import MEDIA_FIELDS, Clip, Media, Utterance
from affectflow.store.manifest import read_manifest
from affectflow.words import MAX_WORDS, split_words


def change_media(row: Utterance, change: Callable[[Media], Media]) -> Utterance:
    present = [field for field in MEDIA_FIELDS if getattr(row, field)]
    return replace(row, **{field: change(getattr(row, field)) for field in present})  # type: ignore[arg-type]


def as_clip(row: Utterance) -> Clip:
    return Clip(split_words(row.text), row.audio, row.video, row.text_features)


def located_rows(workspace: Workspace, corpus: str) -> list[Utterance]:
    """The manifest's rows, with the whole path of each file."""
    root = workspace.reader(corpus).root

    def locate(media: Media) -> Media:
        return replace(media, path=os.path.normpath(root / media.path))

    return [change_media(row, locate) for row in read_manifest(workspace.store(corpus).manifest)[1]]


def refuse_long_texts(rows: Sequence[Utterance]) -> None:
    for row in rows:
        if (count := len(split_words(row.text))) > MAX_WORDS:
            raise AffectflowError(f"{row.id} has {count} words, and the limit is {MAX_WORDS}. Split the row.")
