"""A corpus's further labels as its target."""

from dataclasses import replace

from affectflow.errors import AffectflowError, first_few
from affectflow.pipeline.corpora.reader import Listing
from affectflow.records import Target

MOST_LEFT_OUT = 0.05  # of the rows; with more, the labels are not those of this corpus


def from_extras(listing: Listing, target: Target, note: str, advice: str = "") -> Listing:
    """`note` says how they were made. A row that lacks a rating is left out, and named."""
    rows, lacking = [], []
    for row in listing.utterances:
        if set(target.outputs) <= row.extras.keys():
            rows.append(replace(row, label=target.from_ratings(row.extras)))
        else:
            lacking.append(row.id)
    if len(lacking) > max(1, MOST_LEFT_OUT * len(listing.utterances)):
        raise AffectflowError(
            f"{len(lacking):,} of {len(listing.utterances):,} rows lack a rating of "
            f"{', '.join(target.outputs)}: {first_few(lacking, 3)}. {advice}".strip()
        )
    notes = {**listing.notes, "labels": note}
    if lacking:
        notes["left out, as a rating is lacking"] = f"{len(lacking):,} ({', '.join(lacking)})"
    split, kept = listing.split, {row.id for row in rows}
    if split and lacking:
        split = replace(split, folds=[{i: part for i, part in f.items() if i in kept} for f in split.folds])
    return replace(listing, target=target, utterances=rows, split=split, notes=notes)
