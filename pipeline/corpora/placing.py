"""Laying a draw over today's rows: each row keeps its parts, and new rows are given theirs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from affectflow.errors import first_few
from affectflow.pipeline.corpora import splits
from affectflow.pipeline.corpora.draw import Draw, Line, Parts, drawn_part
from affectflow.records import Split, Utterance

ROWS_SHOWN = 3
TEST_SHARE = 1 / splits.DEFAULT_FOLDS
UNTESTED_SHARES: dict[Split, float] = {"train": 1 - splits.VALID_SHARE, "valid": splits.VALID_SHARE}
HELD_OUT_SHARES: dict[Split, float] = {
    **{part: share * (1 - TEST_SHARE) for part, share in UNTESTED_SHARES.items()},
    "test": TEST_SHARE,
}


def lay(
    draw: Draw,
    rows: Sequence[Utterance],
    split: splits.Folds,
    found: Mapping[str, Line],
    departed: Sequence[Line],
    copies: splits.Copies,
) -> splits.Folds:
    """`split` is what the reader gave; `found` and `departed` are from `Draw.match`."""
    apart = _apart(draw, rows)

    def place(
        pool: Sequence[Utterance], view: Callable[[Line], Parts | None], count: int
    ) -> dict[str, Parts]:
        placed = {row.id: parts for row in pool if row.id in found and (parts := view(found[row.id]))}
        absent = [(line, parts) for line in departed if (parts := view(line))]
        _join_relatives(pool, placed, apart, copies)
        sizes = [Counter(parts[number] for parts in placed.values()) for number in range(count)]
        for group, home in _new_groups(pool, placed, absent, apart, copies):
            parts = home or _neediest(draw.way, sizes, len(group))
            for size, part in zip(sizes, parts, strict=True):
                size[part] += len(group)
            placed |= {row.id: parts for row in group}
        return placed

    def unfolded(placed: Mapping[str, Parts], number: int) -> dict[str, Split]:
        return {row.id: part for row in rows if row.id in placed and (part := placed[row.id][number])}

    if draw.way != "validation":
        placed = place(rows, lambda line: line.parts, draw.count)
        return splits.drawn(draw.way, [unfolded(placed, number) for number in range(draw.count)], apart)
    folds = []
    for number, fold in enumerate(split.folds):

        def untested(line: Line, number: int = number) -> Parts | None:
            return (line.parts[number],) if line.parts[number] in UNTESTED_SHARES else None

        pool = [row for row in rows if fold.get(row.id) in UNTESTED_SHARES]
        folds.append(fold | unfolded(place(pool, untested, 1), 0))
    return replace(split, folds=folds)


def has_relatives(draw: Draw, rows: Sequence[Utterance]) -> bool:
    """Whether the draw has placed a speaker or a recording of these rows."""
    return any(
        {getattr(line, unit) for line in draw.lines} & {getattr(row, unit) for row in rows} - {None}
        for unit in splits.UNITS
    )


def broken_promise(
    draw: Draw, rows: Sequence[Utterance], folds: Sequence[Mapping[str, Split]]
) -> tuple[splits.SplitUnit, str] | None:
    """The first speaker or recording that is now in two parts, with some of its rows in each."""
    for unit in _apart(draw, rows):
        for number, fold in enumerate(folds):
            for name, parts in splits.shared(rows, drawn_part(draw.way, fold), unit).items():
                own = [row.id for row in rows if getattr(row, unit) == name]
                ids = {part: [id_ for id_ in own if fold.get(id_) == part] for part in parts}
                sides = (f"{part} ({first_few(ids[part], ROWS_SHOWN)})" for part in parts)
                where = f" of fold {number}" * (len(folds) > 1)
                return unit, f"the {unit} '{name}' is now in {' and '.join(sides)}{where}"
    return None


def _apart(draw: Draw, rows: Sequence[Utterance]) -> tuple[splits.SplitUnit, ...]:
    return tuple(unit for unit in splits.known_units(rows) if unit not in draw.may_share)


def _join_relatives(
    rows: Sequence[Utterance],
    placed: dict[str, Parts],
    apart: Sequence[splits.SplitUnit],
    copies: splits.Copies,
) -> None:
    """A new row that shares a speaker, a recording or a clip with a placed one goes where that is."""
    for group in splits.joined(rows, apart, copies):
        if relative := min((row.id for row in group if row.id in placed), default=None):
            placed |= {row.id: placed[relative] for row in group if row.id not in placed}


def _new_groups(
    rows: Sequence[Utterance],
    placed: Mapping[str, Parts],
    absent: Sequence[tuple[Line, Parts]],
    apart: Sequence[splits.SplitUnit],
    copies: splits.Copies,
) -> list[tuple[splits.TiedRows, Parts | None]]:
    """The unplaced rows in groups, each with the parts that its speaker or recording has had, if any.

    Even where the draw lets speakers be shared, one that is not yet in several parts stays in one.
    """
    homes: dict[tuple[splits.SplitUnit, str], set[Parts]] = defaultdict(set)
    for who, parts in [*absent, *((row, placed[row.id]) for row in rows if row.id in placed)]:
        for unit in splits.UNITS:
            homes[unit, getattr(who, unit)].add(parts)

    def binding(row: Utterance, unit: splits.SplitUnit) -> str | None:
        name = getattr(row, unit)
        return name if unit in apart or len(homes[unit, name]) <= 1 else None

    new = [
        replace(row, speaker=binding(row, "speaker"), recording=binding(row, "recording"))
        for row in rows
        if row.id not in placed
    ]
    units: tuple[splits.SplitUnit, ...] = ("speaker", *apart)
    groups = [
        (
            group,
            min((p for row in group for link in splits.links(row, units) for p in homes[link]), default=None),
        )
        for group in splits.in_dealing_order(splits.joined(new, units, copies))
    ]
    return sorted(groups, key=lambda pair: pair[1] is None)


def _neediest(way: splits.Way, sizes: Sequence[Counter[Split | None]], rows: int) -> Parts:
    """Where so many more rows do most to keep the shares."""

    def shortest(size: Counter[Split | None], shares: Mapping[Split, float]) -> Split:
        total = rows + sum(size[part] for part in shares)
        return max(shares, key=lambda part: shares[part] * total - size[part])

    if way != "grouped":
        return (shortest(sizes[0], HELD_OUT_SHARES if way == "held-out" else UNTESTED_SHARES),)
    tested = min(range(len(sizes)), key=lambda number: sizes[number]["test"])
    return tuple("test" if n == tested else shortest(size, UNTESTED_SHARES) for n, size in enumerate(sizes))
