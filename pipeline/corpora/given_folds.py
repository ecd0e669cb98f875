"""Folds for a corpus that names each row's test fold, and leaves validation to us."""

import re
from collections import Counter
from collections.abc import Sequence
from unicodedata import normalize

from affectflow.errors import AffectflowError, first_few
from affectflow.files import value_digest
from affectflow.pipeline.corpora.splits import Folds, TiedRows, Validated, enough_groups, validation_rows
from affectflow.records import SPLITS, Split, Utterance

MOST_SPEAKERS = 200  # each is a fold, which lists every row


def given_folds(rows: Sequence[Utterance], names: Sequence[str], source: str) -> Folds:
    """One fold for each of the rows' `names`. Labels play no part, so correcting one moves no row."""
    order = sorted(set(names), key=_natural)
    tested_in = {row.id: order.index(name) for row, name in zip(rows, names, strict=True)}
    validated: Counter[str] = Counter()

    def turn(group: TiedRows, number: int) -> tuple[int, int, str]:
        """Speakers who have validated least go first, and of those the ones who are tested next."""
        ahead = min((tested_in[row.id] - number) % len(order) for row in group)
        name = min(row.speaker or row.recording or row.id for row in group)
        return (
            max(validated[row.id] for row in group),
            ahead,
            value_digest(normalize("NFKC", name).casefold()),
        )

    folds: list[dict[str, Split]] = []
    for number in range(len(order)):
        groups, _ = enough_groups([row for row in rows if tested_in[row.id] != number], 2)
        valid = [row.id for row in validation_rows(sorted(groups, key=lambda group: turn(group, number)))]
        validated.update(valid)
        fold: dict[str, Split] = {row.id: "test" if tested_in[row.id] == number else "train" for row in rows}
        fold.update(dict.fromkeys(valid, "valid"))
        folds.append(Validated(fold))
    description = f"{len(order)} folds that test {', '.join(order)} of {source} in turn"
    return Folds(folds, (), f"{description}, with validation rows drawn from the others")


def speaker_folds(rows: Sequence[Utterance], count: int | None) -> Folds:
    """Each speaker is tested once, alone. `count` is the option `folds`."""
    where = "`split: leave_one_speaker_out`"
    if unknown := [row.id for row in rows if row.speaker is None]:
        raise AffectflowError(
            f"{where} needs every row's speaker, and these have none: {first_few(unknown, 3)}."
        )
    speakers = [str(row.speaker) for row in rows]
    if not len(SPLITS) <= (found := len(set(speakers))) <= MOST_SPEAKERS:
        raise AffectflowError(
            f"{where} needs {len(SPLITS)} to {MOST_SPEAKERS} speakers, and there are {found:,}."
            + " Set `split: grouped`." * (found > MOST_SPEAKERS)
        )
    if count not in (None, found):
        raise AffectflowError(f"{where} makes {found} folds, one for each speaker. Remove `folds`.")
    description = f"{found} folds that each test one speaker, with validation rows drawn from the others"
    return Folds(
        given_folds(rows, speakers, "").folds, ("speaker",), description, official=False, asked_for=True
    )


def _natural(name: str) -> list[str | int]:
    """Puts `fold 2` before `fold 10`."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", name))]
