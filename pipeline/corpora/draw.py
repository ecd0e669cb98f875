"""A draw: the record of a drawn split, with a line for each row that it has ever placed."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from affectflow.errors import AffectflowError
from affectflow.files import value_digest, write_whole
from affectflow.pipeline.corpora import splits
from affectflow.records import Split, Utterance, media_of

CONTENT_DIGITS = 16

Parts = tuple[Split | None, ...]
"""A row's part in each fold."""
Hashed = Callable[[Sequence[Utterance]], Sequence[Utterance]]
"""Fills in the hashes of the rows' files."""


@dataclass(frozen=True)
class Line:
    id: str
    parts: Parts
    speaker: str | None = None
    recording: str | None = None
    content: str | None = None
    """By which the row is known under another id."""


@dataclass(frozen=True)
class Header:
    may_share: tuple[splits.SplitUnit, ...]
    """What was in several parts from the start, such as the speaker of a corpus that has only one."""


@dataclass(frozen=True)
class Draw:
    way: splits.Way
    count: int
    """Of folds."""
    may_share: tuple[splits.SplitUnit, ...]
    lines: Sequence[Line]

    @classmethod
    def of(cls, way: splits.Way, rows: Sequence[Utterance], folds: Sequence[Mapping[str, Split]]) -> Draw:
        dealt = [drawn_part(way, fold) for fold in folds]
        may_share = tuple(unit for unit in splits.UNITS if splits.ever_shared(rows, dealt, unit))
        return cls(way, len(folds), may_share, lines_of(rows, folds))

    @classmethod
    def read(cls, path: Path, way: splits.Way, count: int) -> Draw:
        advice = "Mend it, restore it from git, or delete it to draw anew."
        header, *texts = path.read_bytes().split(b"\n")
        lines: dict[str, Line] = {}
        number, adapter = 1, TypeAdapter(Line)
        try:
            may_share = TypeAdapter(Header).validate_json(header).may_share
            for number, text in enumerate(texts, 2):
                if text.strip():
                    line = adapter.validate_json(text)
                    if fault := "occurs twice" if line.id in lines else _fault(line.parts, way, count):
                        raise AffectflowError(f"{path}, line {number}: '{line.id}' {fault}. {advice}")
                    lines[line.id] = line
        except ValidationError:
            raise AffectflowError(f"{path}, line {number}, cannot be read. {advice}") from None
        return cls(way, count, may_share, list(lines.values()))

    def write(self, path: Path) -> None:
        """Sorted, and a line a row, so that git shows and merges each change by itself."""
        records = [asdict(Header(self.may_share)), *map(vars, sorted(self.lines, key=lambda line: line.id))]
        content = "".join(f"{json.dumps(record, ensure_ascii=False)}\n" for record in records).encode()
        if not path.exists() or path.read_bytes() != content:
            write_whole(path, content)

    def match(self, rows: Sequence[Utterance], hashed: Hashed) -> tuple[dict[str, Line], list[Line]]:
        """The line of each row that was placed before, and the lines of the rows that have left.

        Ids may have been renamed, or numbered anew, so an id alone is the last thing that is trusted.
        """
        by_id = {line.id: line for line in self.lines}
        apart = [unit for unit in splits.UNITS if unit not in self.may_share]
        # These need no hashing: whichever clip the id means now, it belongs with the same rows.
        found = {
            row.id: by_id[row.id]
            for row in rows
            if row.id in by_id
            and _names(row) == _names(by_id[row.id])
            and any(getattr(row, u) for u in apart)
        }
        doubtful = [row for row in rows if row.id not in found] if len(found) < len(by_id) else []
        contents = {row.id: _content(row) for row in hashed(doubtful)}
        found |= {id_: by_id[id_] for id_ in contents if id_ in by_id and by_id[id_].content == contents[id_]}
        free = {id_: line for id_, line in by_id.items() if id_ not in found}
        by_content = defaultdict(list)
        for line in free.values():
            by_content[line.content].append(line)
        telling = {key: same for key, same in by_content.items() if key and len({s.parts for s in same}) == 1}
        for id_ in sorted(contents.keys() - found.keys()):
            if same := telling.get(contents[id_] or ""):
                found[id_] = free.pop(same.pop().id)
        for row in doubtful:
            own = by_id.get(row.id)
            if own and row.id not in found and (free.pop(row.id, None) or _names(row) == _names(own)):
                found[row.id] = own
        ids = {row.id for row in rows}
        # A row may have left and its id have gone to another. Its line then waits under a name of its own.
        departed = (
            replace(line, id=f"{line.id}~{line.content or value_digest(_names(line))}")
            if line.id in ids
            else line
            for line in free.values()
        )
        return found, list({line.id: line for line in departed}.values())


def lines_of(rows: Sequence[Utterance], folds: Sequence[Mapping[str, Split]]) -> list[Line]:
    return [
        Line(row.id, tuple(fold.get(row.id) for fold in folds), row.speaker, row.recording, _content(row))
        for row in rows
    ]


def drawn_part(way: splits.Way, fold: Mapping[str, Split]) -> dict[str, Split]:
    """The fold without the rows whose part the corpus gives."""
    return {id_: part for id_, part in fold.items() if way != "validation" or part != "test"}


def _fault(parts: Parts, way: splits.Way, count: int) -> str | None:
    if len(parts) != count or (way != "validation" and None in parts):
        return f"needs one part for each fold, {count} in all"
    return "must be tested in exactly one fold" if way == "grouped" and parts.count("test") != 1 else None


def _names(row: Utterance | Line) -> tuple[str | None, str | None]:
    return row.speaker, row.recording


def _content(row: Utterance) -> str | None:
    clips = [
        (media.digest, float(media.start), media.end and float(media.end), media.entry)
        for media in media_of(row)
    ]
    if not clips and not row.original_text:
        return None
    return value_digest(clips or [row.original_text, row.speaker])[:CONTENT_DIGITS]
