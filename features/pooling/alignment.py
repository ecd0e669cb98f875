"""One row of the aligned store, from its word times and frames."""

from collections.abc import Mapping
from dataclasses import replace

from affectflow.features.pooling.windows import grid, pool
from affectflow.features.spans import CLOCK, stretched
from affectflow.features.timing.chain import as_words
from affectflow.records import Frames, Modality, Problem, Split, Utterance
from affectflow.store.aligned import AlignedRow, Steps
from affectflow.store.recipe import Recipe
from affectflow.words import split_words


def at_word_times(text: Frames, timing: Frames) -> Frames:
    """A text extractor's frames, one per word, with the words' times."""
    return replace(text, start=timing.start, end=timing.end) if len(text.values) else text


def align_row(
    recipe: Recipe,
    row: Utterance,
    split: Split | None,
    timing: Frames,
    streams: Mapping[Modality, Frames],
) -> tuple[AlignedRow, list[Problem]]:
    """The row, and all that is wrong with it."""
    problems = [*row.problems, *timing.problems]
    # The grid's extent comes from the streams alone, so that it says nothing of the words.
    measured = [frames for modality, frames in streams.items() if modality != "text" and len(frames.end)]
    ends = [
        frames.end[-1] for frames in [each for each in measured if each.info.get(CLOCK) != "none"] or measured
    ]
    steps = grid(max(ends, default=0.0))
    by_word: dict[Modality, Steps] = {}
    by_grid: dict[Modality, Steps] = {}
    for modality, frames in streams.items():
        problems += frames.problems
        stream = recipe.streams[modality]
        if modality == "text" and len(frames.values) == len(timing.values):
            by_word[modality] = Steps(frames.values, frames.valid)
            continue
        # With no recording, the words' times or the frames' are made up, and both stand for the whole row.
        clock = frames.info.get(CLOCK)
        is_loose = clock == "none" or (clock and timing.info["aligner"] == "even")
        timed = stretched(frames, timing.info["duration"]) if is_loose else frames
        by_word[modality] = pool(timed, stream.columns, timing.start, timing.end, stream.spread)
        if modality != "text" and recipe.grid_step is not None:
            timed = stretched(frames, max(ends)) if clock == "none" else frames
            by_grid[modality] = pool(timed, stream.columns, *steps, stream.spread)
        elif frames.valid.any() and not len(timing.start):
            problems.append(Problem(modality, "absent", "no words and no grid to pool the frames into"))
        if frames.valid.any() and (lacking := int((~by_word[modality].valid).sum())):
            reason = f"words with no valid frame: {lacking} of {len(timing.start)}"
            problems.append(Problem(modality, "absent", reason))
        if stream.has_voicing and frames.valid.any() and (frames.voiced is None or not frames.voiced.any()):
            problems.append(Problem(modality, "suspect", "no voiced frame, so the voiced columns are zero"))
    aligned = AlignedRow(
        row,
        split,
        timing.info["duration"],
        as_words(split_words(row.text), timing),
        timing.info["aligner"],
        timing.info["fit"],
        by_word,
        by_grid,
    )
    return aligned, list(dict.fromkeys(problems))
