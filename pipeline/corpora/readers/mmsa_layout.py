"""MMSA's layout of a raw corpus: a table of labels, and clips at `Raw/<video_id>/<clip_id>.mp4`."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from affectflow.pipeline.corpora.parsing.spelling import as_written
from affectflow.pipeline.corpora.parsing.tree import AUDIO_SUFFIXES, VIDEO_SUFFIXES, Shelf, Tree
from affectflow.pipeline.corpora.reader import Counts, Listing, Reader
from affectflow.pipeline.corpora.splits import SPLIT_NAMES, Folds
from affectflow.records import Media, Target, Utterance
from affectflow.sheets.sheet import column_name, read_sheet
from affectflow.words import is_unspaced

CLIP_NUMBER = re.compile(r"-?\d+([._]\d+)?")  # Some copies have the start time, as in 82_7645.
PADDED_DIGITS = 4  # of CH-SIMS's clip ids, whose zeros a spreadsheet drops


class Footage:
    """The clips and full videos under a root, in CMU's layout or MMSA's."""

    def __init__(self, tree: Tree, videos: Iterable[str]) -> None:
        known = set(videos)

        def key(path: Path) -> str:
            in_own_folder = path.parent.name in known and not path.stem.startswith(path.parent.name)
            return f"{path.parent.name}_{path.stem}" if in_own_folder else path.stem

        self._video, self._audio = Shelf(tree, VIDEO_SUFFIXES, key), Shelf(tree, AUDIO_SUFFIXES, key)

    def name(self, video: str, clip: str) -> str:
        """A segment's id, with the zeros that its file has and its table may have lost."""
        written, padded = f"{video}_{clip}", f"{video}_{clip.zfill(PADDED_DIGITS)}"
        has = {name: name in self._video or name in self._audio for name in (written, padded)}
        return padded if has[padded] and not has[written] else written

    def find(
        self, name: str, start: float = 0.0, end: float | None = None
    ) -> tuple[Media | None, Media | None]:
        """The audio and video of a file that holds one segment, or of a span in a full video."""
        audio, video = self._audio.media(name, start, end), self._video.media(name, start, end)
        # A video's own sound track is sure to share its clock.
        return video or audio, video

    def unmatched(self) -> list[str]:
        return self._video.unmatched() + self._audio.unmatched()


def read_labels(
    reader: Reader,
    path: Path,
    target: Target,
    usual: Counts,
    extras: Mapping[str, str] | None = None,
    own_split: bool = True,
) -> Listing:
    """`extras` names further labels, each with the letter that ends its header, as in `label_T`."""
    columns = ["video_id", "clip_id", "text", "label"]
    sheet = read_sheet(path, columns, aliases={"split": "mode"}, encoding=reader.options.encoding)
    videos = [row.identifier("video_id") for row in sheet.rows]
    clips = [row.identifier("clip_id") for row in sheet.rows]
    if all(clip.endswith((".0", ",0")) for clip in clips):  # whole numbers that were saved as floats
        clips = [clip[:-2] for clip in clips]
    footage = Footage(reader.tree, videos)
    rows = sheet.keyed(map(footage.name, videos, clips, strict=True))
    headers = {name: column_name(f"label_{letter}") for name, letter in (extras or {}).items()}
    listed = []
    for (id_, row), recording, clip in zip(rows.items(), videos, clips, strict=True):
        audio, video = footage.find(id_)
        text = row["text"]
        listed.append(
            Utterance(
                id_,
                row.value("label", target.bounds),
                # In Chinese, the few Latin letters say nothing of how the text was typed.
                " ".join(text.split()) if any(map(is_unspaced, text)) else as_written(text),
                text,
                recording=recording,
                position=float(clip.replace("_", ".")) if CLIP_NUMBER.fullmatch(clip) else None,
                audio=audio,
                video=video,
                extras={
                    name: row.value(header, target.bounds) for name, header in headers.items() if row[header]
                },
            )
        )
    split = None
    if "mode" in sheet.columns and reader.options.split == "standard" and own_split:
        fold = {id_: row.choice("mode", SPLIT_NAMES) for id_, row in rows.items()}
        split = Folds([fold], ("recording",), f"by video, from {path.name}")
    notes = {"layout": f"MMSA's, with labels from {reader.tree.relative(path)}"}
    return Listing(target, listed, split, notes, usual, footage.unmatched())
