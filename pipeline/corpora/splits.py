"""Drawing folds for the first time, and checking that they keep their promise."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from affectflow.errors import AffectflowError
from affectflow.files import value_digest
from affectflow.records import SPLITS, Split, Utterance

SplitUnit = Literal["speaker", "recording"]
UNITS: tuple[SplitUnit, ...] = ("speaker", "recording")
TiedRows = list[Utterance]
Way = Literal["held-out", "grouped", "validation"]
"""What is drawn: one split, several folds, or only the validation rows of a given split."""
Copies = Sequence[tuple[str, str]]
"""Pairs of ids whose rows have the same clip."""

DEFAULT_FOLDS = 5
VALID_SHARE = 0.125  # of the rows outside the test part; a tenth of all rows with five folds
SPLIT_NAMES: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("valid", "validation", "val", "dev", "devel", "development"), "valid"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class Folds:
    folds: list[dict[str, Split]]
    """Per fold, the part that each id is in."""
    apart: tuple[SplitUnit, ...]
    """What is promised never to be in two parts of a fold."""
    description: str
    official: bool | None = None
    """Papers use this split as it is. Unless set, that holds if the listing has published sizes."""
    drawn: Way | None = None
    asked_for: bool = False
    """The option `split` chose these test rows, and not the corpus."""

    @property
    def way(self) -> Way | None:
        """None if the corpus gives every row's part."""
        return self.drawn or ("validation" if all(isinstance(f, Validated) for f in self.folds) else None)


class Validated(dict[str, Split]):
    """A fold whose validation rows were drawn. The type tells a workspace to keep them."""


def grouped(rows: Sequence[Utterance], count: int, copies: Copies = ()) -> Folds:
    """Folds in which every row is tested once, and no speaker, else no recording, is in two parts."""
    # Of two folds, each trains and validates on the other's test part, so that needs two groups.
    needed = 4 if count == 2 else count
    groups, apart = _groups(rows, needed)
    if len(groups) < needed:
        raise AffectflowError(
            f"{count} grouped folds need at least {needed} {_noun(apart)}, and there are {len(groups)}."
            + (f" Set `folds: {len(groups)}`." if len(groups) >= len(SPLITS) else "")
        )
    return drawn("grouped", _deal(_with_copies(groups, copies, needed), count), apart)


def held_out(rows: Sequence[Utterance], copies: Copies = ()) -> Folds:
    """One split for a corpus that has none: about 70, 10 and 20 per cent of the rows."""
    groups, apart = enough_groups(rows, len(SPLITS))
    groups = _with_copies(groups, copies, len(SPLITS))
    return drawn("held-out", _deal(groups, min(DEFAULT_FOLDS, len(groups)))[:1], apart)


def with_validation(
    rows: Sequence[Utterance], parts: Mapping[str, Split], copies: Copies = ()
) -> dict[str, Split]:
    """A split of training and test rows, with some of the training speakers moved to validation."""
    groups, _ = enough_groups([row for row in rows if parts.get(row.id) == "train"], 2)
    chosen = validation_rows(sorted(_with_copies(groups, copies, 2), key=_shuffled))
    return Validated({**parts, **{row.id: "valid" for row in chosen}})


def drawn(way: Way, folds: list[dict[str, Split]], apart: tuple[SplitUnit, ...]) -> Folds:
    what = f"{len(folds)} folds that" if way == "grouped" else "about 70/10/20 per cent, drawn to"
    return Folds(folds, apart, f"{what} keep {_noun(apart)} apart", drawn=way)


def described_way(description: str) -> Way | None:
    """The way of a split of which a store has only the description."""
    patterns: dict[Way, str] = {
        "held-out": "^about 70/10/20 per cent",
        "grouped": r"^\d+ folds that keep",
        "validation": "validation rows drawn",
    }
    return next((way for way, pattern in patterns.items() if re.search(pattern, description)), None)


def with_copies_together(rows: Sequence[Utterance], split: Folds, copies: Copies) -> Folds:
    """A drawn split, drawn again with the knowledge of which rows have the same clip."""
    if split.way == "grouped":
        return grouped(rows, len(split.folds), copies)
    if split.way == "held-out":
        return held_out(rows, copies)
    given: list[dict[str, Split]] = [
        {id_: "train" if part == "valid" else part for id_, part in fold.items()} for fold in split.folds
    ]
    return replace(split, folds=[with_validation(rows, fold, copies) for fold in given])


def by_pair(rows: Sequence[Utterance], session: Callable[[str], str], whole_sessions: bool) -> Folds:
    """Folds for actors recorded in pairs. `session` gives a speaker's session.

    With whole sessions, one is tested and the next validates. Otherwise one actor is tested and the
    partner validates, as in MMIN.
    """
    sessions = {row.speaker: session(row.speaker) for row in rows if row.speaker}
    order = sorted(set(sessions.values()))
    if whole_sessions:
        turns = zip(order, [*order[1:], order[0]], strict=True)
        held = [[{s for s in sessions if sessions[s] == name} for name in names] for names in turns]
        how = "one session is tested and the next validates"
    else:
        actors = sorted(sessions, key=lambda actor: (sessions[actor], actor))
        held = [[{a}, {s for s in sessions if sessions[s] == sessions[a]} - {a}] for a in actors]
        how = "one actor is tested and the partner validates"
    folds: list[dict[str, Split]] = [
        {r.id: "test" if r.speaker in test else "valid" if r.speaker in valid else "train" for r in rows}
        for test, valid in held
    ]
    return Folds(folds, UNITS if whole_sessions else ("speaker",), f"{len(folds)} folds; {how}")


def ever_shared(
    rows: Sequence[Utterance], folds: Sequence[Mapping[str, Split]], unit: SplitUnit
) -> list[str]:
    """The speakers or recordings that some fold has in several parts."""
    return sorted({name for fold in folds for name in shared(rows, fold, unit)})


def shared(rows: Sequence[Utterance], fold: Mapping[str, Split], unit: SplitUnit) -> dict[str, list[Split]]:
    """The speakers or recordings that are in several parts of a fold, with those parts."""
    parts: dict[str, set[Split]] = defaultdict(set)
    for row in rows:
        if getattr(row, unit) is not None and row.id in fold:
            parts[getattr(row, unit)].add(fold[row.id])
    return {name: [s for s in SPLITS if s in found] for name, found in parts.items() if len(found) > 1}


def faults(
    rows: Sequence[Utterance], folds: Sequence[Mapping[str, Split]], apart: Sequence[SplitUnit]
) -> list[str]:
    """A sentence for each empty part and each broken promise."""
    found = []
    for number, fold in enumerate(folds):
        name = f"fold {number}" if len(folds) > 1 else "the split"
        for unit in apart:
            for who, parts in shared(rows, fold, unit).items():
                found.append(f"the {unit} '{who}' is in both {parts[0]} and {parts[1]} of {name}.")
        used = {fold.get(row.id) for row in rows}
        if empty := [part for part in SPLITS if part not in used]:
            found.append(f"{name} has no {' or '.join(empty)} rows.")
    return found


def known_units(rows: Sequence[Utterance]) -> tuple[SplitUnit, ...]:
    return tuple(unit for unit in UNITS if any(getattr(row, unit) is not None for row in rows))


def _noun(apart: Sequence[SplitUnit]) -> str:
    return " and ".join(f"{unit}s" for unit in apart) or "rows"


def _groups(rows: Sequence[Utterance], needed: int) -> tuple[list[TiedRows], tuple[SplitUnit, ...]]:
    """Speakers who share a recording stay together, unless that joins most of the corpus into one."""
    known = known_units(rows)
    groups = joined(rows, known)
    if known == UNITS and (len(groups) < needed or max(map(len, groups)) > len(rows) / 2):
        by_speaker = joined(rows, known[:1])
        if len(by_speaker) > len(groups):
            return by_speaker, known[:1]
    return groups, known


def enough_groups(rows: Sequence[Utterance], needed: int) -> tuple[list[TiedRows], tuple[SplitUnit, ...]]:
    """As `_groups`, but by recording, and then by row, where there are too few speakers."""
    groups, apart = _groups(rows, needed)
    for weaker in (UNITS[1:], ()):
        if len(groups) < needed:
            groups, apart = joined(rows, weaker), weaker
    if len(groups) < needed:
        raise AffectflowError(f"There are too few rows to split into train, valid and test: {len(rows)}.")
    return groups, apart


def _with_copies(groups: list[TiedRows], copies: Copies, needed: int) -> list[TiedRows]:
    """Groups that share a clip become one, unless that leaves too few or joins most of the corpus."""
    if not copies:
        return groups
    rows = [row for group in groups for row in group]
    merged = joined(rows, (), [*copies, *((group[0].id, row.id) for group in groups for row in group)])
    lopsided = max(map(len, merged)) > max(len(rows) / 2, *map(len, groups))
    return groups if lopsided or len(merged) < needed else merged


def links(row: Utterance, units: Sequence[SplitUnit]) -> Iterator[tuple[SplitUnit, str]]:
    """The names through which a row is tied to others."""
    # A row of an unknown speaker at least stays with the other such rows of its recording.
    for unit in units if row.speaker is not None or not units else UNITS:
        if (name := getattr(row, unit)) is not None:
            yield unit, name


def joined(rows: Sequence[Utterance], units: Sequence[SplitUnit], copies: Copies = ()) -> list[TiedRows]:
    """The sets of rows that are linked through any of `units`, or as copies."""
    parent: dict[tuple[str, str], tuple[str, str]] = {}

    def top(key: tuple[str, str]) -> tuple[str, str]:
        while parent.setdefault(key, key) != key:
            parent[key] = parent[parent[key]]
            key = parent[key]
        return key

    for row in rows:
        for link in links(row, units):
            parent[top(("id", row.id))] = top(link)
    for first, second in copies:
        parent[top(("id", first))] = top(("id", second))
    groups: dict[tuple[str, str], TiedRows] = defaultdict(list)
    for row in rows:
        groups[top(("id", row.id))].append(row)
    return list(groups.values())


def _shuffled(group: TiedRows) -> str:
    return value_digest(min(row.id for row in group))


def in_dealing_order(groups: Sequence[TiedRows]) -> list[TiedRows]:
    """Largest first evens the piles. Groups of one size go round by label, which evens the labels."""
    return sorted(groups, key=lambda g: (-len(g), sorted(r.label for r in g), _shuffled(g)))


def _deal(groups: Sequence[TiedRows], count: int) -> list[dict[str, Split]]:
    piles: list[list[TiedRows]] = [[] for _ in range(count)]
    sizes = [0] * count
    for group in in_dealing_order(groups):
        lightest = sizes.index(min(sizes))
        piles[lightest].append(group)
        sizes[lightest] += len(group)
    if count == 2 and len(fewer := min(piles, key=len)) == 1:
        fewer.append(max(piles, key=len).pop())
    folds = []
    for number, test in enumerate(piles):
        rest = [g for pile in piles[number + 1 :] + piles[:number] for g in sorted(pile, key=_shuffled)]
        fold: dict[str, Split] = {row.id: "train" for group in groups for row in group}
        fold.update({row.id: "valid" for row in validation_rows(rest)})
        fold.update({row.id: "test" for group in test for row in group})
        folds.append(fold)
    return folds


def validation_rows(groups: Sequence[TiedRows]) -> TiedRows:
    """The first groups that come nearest to the validation share. At least one group is left to train."""
    wanted = VALID_SHARE * sum(map(len, groups))
    # A large group is the last to be spent on validation.
    order = sorted(groups, key=lambda group: len(group) if len(group) > 2 * wanted else 0)
    chosen: TiedRows = []
    for group in order[:-1]:
        if not chosen or len(chosen) + len(group) / 2 <= wanted:
            chosen += group
    return chosen
