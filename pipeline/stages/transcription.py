"""Speech recognition for rows that have sound and no transcript."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from affectflow.features.speech.recogniser import Whisper
from affectflow.pipeline.execution.job import Job
from affectflow.pipeline.stages.clips import as_clip
from affectflow.pipeline.stages.runners import Extract
from affectflow.records import Problem, Utterance


def transcribe(given: Sequence[Utterance], options: Mapping[str, str], extract: Extract) -> list[Utterance]:
    rows = list(given)
    lacking = [
        position for position, row in enumerate(rows) if not row.text and row.audio and not row.audio.entry
    ]
    if not lacking:
        return rows
    _, heard = extract(Job.of(Whisper, options), [as_clip(rows[position]) for position in lacking], None)
    for position, frames in zip(lacking, heard, strict=True):
        row = replace(rows[position], problems=rows[position].problems + frames.problems)
        if text := frames.info.get("text"):
            note = Problem("text", "repaired", f"transcript is from speech recognition: {options['model']}")
            row = replace(
                row, text=text, text_source="recognised", word_times=None, problems=(*row.problems, note)
            )
        rows[position] = row
    return rows
