"""Pool every stream into words and grid steps: `aligned.parquet` and `problems.parquet`."""

from collections import Counter
from collections.abc import Iterator

from affectflow.errors import AffectflowError
from affectflow.features.pooling.alignment import align_row
from affectflow.features.pooling.windows import GRID_STEP
from affectflow.pipeline.execution.console import say
from affectflow.pipeline.stages.missing import MissingRows
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.records import Modality, Problem
from affectflow.store.aligned import AlignedRow, write_aligned
from affectflow.store.frames import read_frames, read_stream_info
from affectflow.store.manifest import read_manifest
from affectflow.store.recipe import Recipe
from affectflow.store.tables import read_folds, write_problems


def run(workspace: Workspace, corpus: str) -> None:
    store = workspace.store(corpus)
    corpus_info, utterances = read_manifest(store.manifest)
    folds = read_folds(store.folds)
    files = {modality: store.features(name) for modality, name in workspace.params.used.items()}
    info = Recipe(
        corpus=corpus_info,
        streams={modality: read_stream_info(file) for modality, file in files.items()},
        timing=read_stream_info(store.timing).options,
        face=next((row.video.face for row in utterances if row.video), "largest"),
        grid_step=None if corpus_info.precut else GRID_STEP,
    )
    missing = MissingRows(workspace.params, corpus, utterances, folds)
    problems: list[tuple[str, Problem]] = []

    def rows() -> Iterator[AlignedRow]:
        lacking: dict[Modality, dict[int, str]] = {modality: {} for modality in files}
        sources = map(read_frames, [store.timing, *files.values()])
        for position, (utterance, *cells) in enumerate(zip(utterances, *sources, strict=True)):
            if any(id_ != utterance.id for id_, _ in cells):
                raise AffectflowError(
                    f"The files in {store.folder} have different rows. Run `affectflow run`."
                )
            timing, *streams = (frames for _, frames in cells)
            split = folds[0].get(utterance.id) if len(folds) == 1 else None
            row, found = align_row(info, utterance, split, timing, dict(zip(files, streams, strict=True)))
            missing.add({position: [problem for frames in streams for problem in frames.problems]})
            problems.extend((utterance.id, problem) for problem in found)
            for modality, frames in zip(files, streams, strict=True):
                if not frames.valid.any():
                    reasons = (problem.reason for problem in frames.problems)
                    lacking[modality][position] = next(reasons, "nothing was measured")
            yield row
        if all(len(found) == len(utterances) for found in lacking.values()):
            reason = Counter(problem.reason for _, problem in problems).most_common(1)[0][0]
            raise AffectflowError(f"{corpus}: no row has any features. The commonest reason: {reason}.")
        for modality, by_position in lacking.items():
            missing.check_coverage(modality, by_position)

    extras = dict.fromkeys(name for utterance in utterances for name in utterance.extras)
    write_aligned(store.aligned, info, rows(), list(extras))
    write_problems(store.problems, problems)
    say(f"{corpus}: {len(utterances)} rows aligned, {len(dict(problems))} listed in problems.parquet")
