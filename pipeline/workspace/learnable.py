"""Refusing labels that cannot be learnt before any extraction, unless the run trains nothing."""

import os

from affectflow.pipeline.corpora.reader import Corpus
from affectflow.pipeline.workspace.params import Params
from affectflow.training.tasks.learnable import check_labels

NO_TRAINING = "AFFECTFLOW_NO_TRAINING"  # set by a command that is asked only for the store


def refuse_unlearnable(params: Params, corpus: Corpus) -> None:
    if params.methods and not os.environ.get(NO_TRAINING):
        check_labels({row.id: row.label for row in corpus.utterances}, corpus.folds, corpus.info.target)
