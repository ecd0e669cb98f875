"""Whether the labels of a user's table are scores or classes."""

import re
from collections.abc import Sequence
from math import isclose

from affectflow.errors import AffectflowError
from affectflow.pipeline.corpora.readers.table.cells import categories, given, some
from affectflow.pipeline.corpora.readers.table.options import TableOptions
from affectflow.records import Label, Target
from affectflow.sheets.remedies import offer
from affectflow.sheets.sheet import Sheet

PADDED = re.compile(r"(?<![\d.,])0\d+\W*$")
# A short run of whole numbers is how classes get coded, and also how ratings are given.
# These ranges are nearly always ratings, and so is one that has zero as its middle.
RATING_SCALES = ((1, 5), (1, 7), (1, 9), (1, 10), (0, 4), (0, 5), (0, 10))
HIGHEST_DIGIT = 9
MOST_CODES = 30
RUN_FILLED = 0.75  # a corpus may leave out some codes of its scheme
CLASS_HEADER = re.compile(r"class|categor|code|emotion", re.IGNORECASE)
SCORE_HEADER = re.compile(r"score|rating|intensity|strength|valence|arousal", re.IGNORECASE)
ROUNDING = 0.05  # of a mean that is shown with one decimal
ROWS_PER_CODE = 3  # fewer rows than this show nothing about their scale


def read_labels(sheet: Sheet, options: TableOptions) -> tuple[Target, Sequence[Label]]:
    rows = sheet.rows
    for row in rows:
        if not given(row["label"]):
            raise row.error(f"label is '{row['label']}', and every row needs one.")
    if options.target != "classes":
        numeric = [row for row in rows if row.is_number("label") or not any(map(str.isalpha, row["label"]))]
        if options.target or options.bounds or len(numeric) > len(rows) / 2:
            bounds = options.scale_of("label")
            scores = [row.value("label", bounds) for row in rows]
            refuse_total(sheet, scores)
            if not options.target and not options.bounds:
                _refuse_codes(sheet, scores, options)
            return Target("score", bounds=bounds), scores
        if odd := next((row for row in rows if row.is_number("label")), None):
            raise odd.error(
                f"label is the number {odd['label']}, and others are names."
                + offer(("If it is a class too", options.as_classes()))
            )
    labels = categories(rows, "label")
    if len(set(labels)) < 2:
        raise rows[0].error(f"every row has the label '{labels[0]}', so there is nothing to learn.")
    return Target("class", tuple(sorted(set(labels)))), labels


def sign_advice(scores: Sequence[float], options: TableOptions) -> str:
    """What to set where `binary` or `three_class` meets scores that are all on one side."""
    low, high = (int(end) if end.is_integer() else end for end in (f(scores) for f in (min, max)))
    middle = (low + high) / 2
    scale = (
        f"If they are a scale on which {middle:g} is neutral and less is negative",
        {"bounds": [low, high]},
    )
    return offer(("If the numbers stand for classes", options.as_classes()), *[scale] * (0 <= low < high))


def refuse_total(sheet: Sheet, scores: Sequence[float]) -> None:
    """A spreadsheet's closing line has a name and a number, in any language, and no clip or transcript."""
    empty = [row for row in sheet.rows if not row["media"] and not row["text"]]
    if len(scores) > 1 and len(empty) == 1 and empty[0] is sheet.rows[-1]:
        total = sum(scores[:-1])
        if any(isclose(scores[-1], total / count, abs_tol=ROUNDING) for count in (1, len(scores) - 1)):
            raise empty[0].error("it holds only the sum or the mean of the labels above it. Remove the row.")


def _refuse_codes(sheet: Sheet, scores: Sequence[float], options: TableOptions) -> None:
    if not all(score.is_integer() for score in scores):
        return
    low, high, count = min(scores), max(scores), len(set(scores))
    run = (low in (0, 1) and high <= HIGHEST_DIGIT) or RUN_FILLED * (high - low + 1) <= count <= MOST_CODES
    usual = (low, high) in RATING_SCALES or low == -high
    counted = run and not usual and len(scores) >= ROWS_PER_CODE * count
    header = sheet.headers["label"]
    named = CLASS_HEADER.search(header) and not SCORE_HEADER.search(header)
    cells = [row["label"] for row in sheet.rows]
    if any(map(PADDED.search, cells)) or (count > 1 and (counted or named)):
        raise AffectflowError(
            f"{sheet.path}: the labels ({some(sorted(cells))}) could be the codes of classes, or scores."
            + offer(
                ("If they are classes", options.as_classes()), ("If they are scores", {"target": "score"})
            )
        )
