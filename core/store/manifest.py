"""`manifest.parquet`: a corpus's rows. Later stages see this and never the corpus's own files."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import pyarrow as pa

from affectflow.records import MEDIA_FIELDS, Media, Problem, Target, Utterance
from affectflow.store.parquet import ParquetFile, write_rows
from affectflow.store.recipe import CorpusRecipe
from affectflow.store.tables import PROBLEM

MEDIA = pa.struct(
    [
        ("path", pa.string()),
        ("start", pa.float64()),
        ("end", pa.float64()),
        ("crop", pa.list_(pa.float64())),
        ("face", pa.string()),
        ("entry", pa.string()),
        ("digest", pa.string()),
    ]
)


def annotation_fields(target: Target) -> list[tuple[str, pa.DataType]]:
    """The columns that pass unchanged from the manifest to the aligned store."""
    return [
        ("id", pa.string()),
        ("label", target.column_type),
        ("speaker", pa.string()),
        ("recording", pa.string()),
        ("position", pa.int32()),
        ("original_text", pa.string()),
        ("text_source", pa.string()),
    ]


def write_manifest(path: Path, corpus: CorpusRecipe, rows: Sequence[Utterance]) -> None:
    schema = pa.schema(
        [
            *annotation_fields(corpus.target),
            ("text", pa.string()),
            *((key, MEDIA) for key in MEDIA_FIELDS),
            ("word_times", pa.list_(pa.list_(pa.float64()))),
            ("extras", pa.map_(pa.string(), pa.float64())),
            ("problems", pa.list_(PROBLEM)),
        ]
    )
    write_rows(path, schema, map(asdict, rows), corpus.model_dump(mode="json"))


def read_manifest(path: Path) -> tuple[CorpusRecipe, list[Utterance]]:
    file = ParquetFile(path)
    corpus, rows = CorpusRecipe.model_validate(file.about), []
    for row in file.rows():
        row["label"] = corpus.target.from_cell(row["label"])
        for key in MEDIA_FIELDS:
            row[key] = row[key] and Media(**{**row[key], "crop": tuple(row[key]["crop"])})
        if row["word_times"] is not None:
            row["word_times"] = tuple(map(tuple, row["word_times"]))
        row["extras"] = dict(row["extras"])
        row["problems"] = tuple(Problem(**problem) for problem in row["problems"])
        rows.append(Utterance(**row))
    return corpus, rows
