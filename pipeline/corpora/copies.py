"""Finding rows that have the same clip, under any name, and the parts that such rows are in."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import inf

from affectflow.errors import MediaError
from affectflow.features.spans import overlap
from affectflow.pipeline.corpora.splits import Copies
from affectflow.records import SPLITS, Media, Split, Utterance, media_of

MIN_OVERLAP = 0.25  # of the shorter span; neighbours that were cut with a margin share less
MIN_DIALOG_OVERLAP = 0.9  # of the longer span, for two speakers' rows: people do talk over each other


@dataclass(frozen=True)
class _Cut:
    row: Utterance
    media: Media

    @property
    def span(self) -> tuple[float, float]:
        return self.media.start, inf if self.media.end is None else self.media.end

    @property
    def crop(self) -> tuple[float, ...] | None:
        return self.row.video.crop if self.row.video else None


def find_copies(rows: Sequence[Utterance], digests: Mapping[str, str]) -> Copies:
    """`digests` has the hash of each file that may equal another. Rows of one clip pair with the first."""
    by_content: dict[tuple[str, str | None], list[_Cut]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.id):
        for media in {(m.path, m.entry, m.start, m.end): m for m in media_of(row)}.values():
            by_content[digests.get(media.path, media.path), media.entry].append(_Cut(row, media))
    copies = set()
    for cuts in by_content.values():
        pairs = {(a.row.id, b.row.id) for a, b in _pairs(cuts) if a.row is not b.row}
        if pairs and _holds_a_clip(cuts[0].media):
            copies |= pairs
    return sorted(copies)


def parted(copies: Copies, folds: Sequence[Mapping[str, Split]]) -> list[str]:
    """In words, each pair that some fold has in two parts."""
    found = []
    for pair in copies:
        for number, fold in enumerate(folds):
            if len({fold[id_] for id_ in pair if id_ in fold}) > 1:
                first, second = sorted(pair, key=lambda id_: SPLITS.index(fold[id_]))
                where = f" in fold {number}" * (len(folds) > 1)
                found.append(f"'{first}' ({fold[first]}) and '{second}' ({fold[second]}){where}")
                break
    return found


def _pairs(cuts: Sequence[_Cut]) -> Iterator[tuple[_Cut, _Cut]]:
    distinct: dict[object, _Cut] = {}
    still_open: list[_Cut] = []
    for cut in sorted(cuts, key=lambda cut: cut.span):
        if cut.span[1] <= cut.span[0]:
            continue
        if (first := distinct.setdefault((cut.span, cut.crop), cut)) is not cut:
            yield first, cut
            continue
        still_open = [other for other in still_open if other.span[1] > cut.span[0]]
        yield from ((other, cut) for other in still_open if _same_clip(other, cut))
        still_open.append(cut)


def _same_clip(earlier: _Cut, later: _Cut) -> bool:
    if earlier.crop and later.crop and earlier.crop != later.crop:
        return False
    shared = float(overlap(*earlier.span, *later.span))
    shorter, longer = sorted(cut.span[1] - cut.span[0] for cut in (earlier, later))
    speakers = {earlier.row.speaker, later.row.speaker} - {None}
    if len(speakers) > 1 and earlier.row.recording == later.row.recording:
        return shared >= MIN_DIALOG_OVERLAP * longer
    return shared >= MIN_OVERLAP * shorter


def _holds_a_clip(media: Media) -> bool:
    """Empty files and other placeholders equal each other, and give a model nothing to remember."""
    if media.entry is not None:
        return True
    from affectflow.features.media.container import open_media

    try:
        with open_media(media) as container:
            return any(packet.size for packet in container.demux())
    except MediaError:
        return False
