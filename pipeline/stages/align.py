"""Pool every stream into words and grid steps: `aligned.parquet` and `problems.parquet`."""

from collections.abc import Iterator, Mapping, Sequence

from affectflow.errors import AffectflowError
from affectflow.features.pooling.alignment import align_row
from affectflow.features.pooling.windows import GRID_STEP
from affectflow.pipeline.execution.console import say
from affectflow.pipeline.stages.missing import MissingRows
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.records import Modality, Problem, Utterance
from affectflow.store.aligned import AlignedRow, write_aligned
from affectflow.store.frames import read_frames, read_stream_recipe
from affectflow.store.layout import Layout
from affectflow.store.manifest import read_manifest
from affectflow.store.recipe import CorpusRecipe, Recipe
from affectflow.store.tables import Fold, read_folds, write_problems


def run(workspace: Workspace, corpus: str) -> None:
    store = workspace.store(corpus)
    (described, rows), folds = read_manifest(store.manifest), read_folds(store.folds)
    recipe = recipe_of(store, described, rows, workspace.params.used)
    problems = build_aligned(
        store, rows, recipe, folds, MissingRows.of(workspace.params, corpus, rows, folds)
    )
    say(f"{corpus}: {len(rows)} rows aligned, {sum(map(bool, problems.values()))} listed in problems.parquet")


def recipe_of(
    store: Layout, corpus: CorpusRecipe, rows: Sequence[Utterance], extractors: Mapping[Modality, str]
) -> Recipe:
    """How the store's word times and features were made."""
    return Recipe(
        corpus=corpus,
        streams={modality: read_stream_recipe(store.features(name)) for modality, name in extractors.items()},
        timing=read_stream_recipe(store.timing).options,
        face=next((row.video.face for row in rows if row.video), "largest"),
        grid_step=None if corpus.precut else GRID_STEP,
    )


def build_aligned(
    store: Layout,
    rows: Sequence[Utterance],
    recipe: Recipe,
    folds: Sequence[Fold] = (),
    missing: MissingRows | None = None,
) -> dict[str, list[Problem]]:
    """Gives the problems of each row, by its id."""
    problems: dict[str, list[Problem]] = {}

    def aligned_rows() -> Iterator[AlignedRow]:
        files = [store.timing, *(store.features(stream.extractor) for stream in recipe.streams.values())]
        for position, (row, *cells) in enumerate(zip(rows, *map(read_frames, files), strict=True)):
            if any(id_ != row.id for id_, _ in cells):
                raise AffectflowError(
                    f"The files in {store.folder} have different rows. Run `affectflow run`."
                )
            timing, *frames = (frames for _, frames in cells)
            streams = dict(zip(recipe.streams, frames, strict=True))
            split = folds[0].get(row.id) if len(folds) == 1 else None
            aligned, problems[row.id] = align_row(recipe, row, split, timing, streams)
            if missing:
                missing.add_streams(position, streams)
            yield aligned
        if missing:
            missing.check_streams([problem for found in problems.values() for problem in found])

    extras = dict.fromkeys(name for row in rows for name in row.extras)
    write_aligned(store.aligned, recipe, aligned_rows(), list(extras))
    write_problems(store.problems, ((id_, problem) for id_, found in problems.items() for problem in found))
    return problems
