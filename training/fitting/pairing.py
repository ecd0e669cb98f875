"""Whether a method can be trained on a store, decided before any work."""

from collections.abc import Mapping, Sequence
from typing import Any

from affectflow.errors import AffectflowError, first_few
from affectflow.options import parse_options
from affectflow.records import SPLITS, Modality, Target
from affectflow.training.data.dialogues import Dialogues
from affectflow.training.data.store_data import StoreData
from affectflow.training.fitting.options import TrainOptions
from affectflow.training.methods.registry import METHODS
from affectflow.training.tasks.learnable import check_labels
from affectflow.training.tasks.registry import task_of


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


def check_corpus(kind: str, options: Mapping[str, Any], target: Target, dialogues: Dialogues) -> None:
    """Refuse a method that has no meaning for a corpus's labels, or cannot read its dialogues."""
    method, task = METHODS.load(kind), task_of(target)
    if method.needs_one_class and not task.class_names:
        raise AffectflowError(
            f"The method '{kind}' goes by each row's one class, or by the sign of its one score, and this "
            f"corpus has {task.noun} a row. Remove the method, or choose another `target`."
        )
    if method.reads_context(parse_options(method.Options, dict(options), kind)):
        dialogues.check(kind)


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
    check_labels(dict(zip(store.ids, store.labels, strict=True)), store.folds, target)
    check_corpus(kind, options, target, data.dialogues)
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
