"""Whether a method can be trained on a store, decided before any work."""

from collections.abc import Mapping, Sequence
from typing import Any

from affectflow.errors import AffectflowError, first_few
from affectflow.options import parse_options
from affectflow.records import SPLITS, Modality
from affectflow.training.data.store_data import StoreData
from affectflow.training.fitting.options import TrainOptions
from affectflow.training.methods.registry import METHODS
from affectflow.training.tasks.learnable import check_labels


def check_pairing(
    kind: str, options: Mapping[str, Any], train: TrainOptions, modalities: Sequence[Modality]
) -> None:
    """Validate a method's options and refuse what cannot work."""
    method = METHODS.load(kind)
    parsed = parse_options(method.Options, dict(options), kind)
    streams = ", ".join(modalities) or "none"
    if len(modalities) < method.min_modalities:
        raise AffectflowError(
            f"The method '{kind}' needs at least {method.min_modalities} of text, audio and vision, "
            f"but the streams are: {streams}."
        )
    if method.needs_aligned and train.streams == "frames":
        raise AffectflowError(
            f"The method '{kind}' needs streams of equal length. Set train.streams to words."
        )
    removes = any(each.protocol != "P4" for each in train.rated_conditions())
    if removes and len(modalities) == 1:
        raise AffectflowError(
            f"P2 and P3 remove whole modalities, but the only stream is {streams}. "
            "Take them out of train.protocols and train.train_under."
        )
    for path in method.files(parsed):
        if not path.is_file():
            raise AffectflowError(f"The method '{kind}' reads {path}, which does not exist.")


def require_speakers(speakers: Mapping[str, str | None]) -> None:
    """`speakers` is by id."""
    if unknown := [id_ for id_, speaker in speakers.items() if speaker is None]:
        raise AffectflowError(
            f"`standardise: speaker` needs every row's speaker, and these have none: {first_few(unknown, 3)}."
        )


def check_trainable(data: StoreData, kind: str, options: Mapping[str, Any], train: TrainOptions) -> None:
    """Refuse what cannot work on the rows that a store really has."""
    store, coverage, target = data.store, data.coverage, data.store.info.corpus.target
    check_pairing(kind, options, train, coverage.modalities)
    for number, fold in enumerate(store.folds or [{}]):
        if lacking := [split for split in SPLITS if split not in fold.values()]:
            raise AffectflowError(
                f"Fold {number} has no {' or '.join(lacking)} rows, and training needs all three parts."
            )
    check_labels(dict(zip(store.ids, store.column("label"), strict=True)), store.folds, target)
    if train.by_speaker:
        require_speakers(dict(zip(store.ids, data.speakers, strict=True)))
    absent = " or ".join(modality for modality in coverage.modalities if modality not in coverage.tested)
    cause = f"The training or test rows have no {absent}; problems.parquet says why."
    if not coverage.tested:
        raise AffectflowError(cause)
    try:
        check_pairing(kind, options, train, coverage.tested)
    except AffectflowError as error:
        raise AffectflowError(f"{cause}\n{error}") from None
