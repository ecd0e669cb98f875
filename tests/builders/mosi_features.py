"""A store of the real MOSI word features, with BERT's states of the whole transcripts as its text."""

import numpy as np

from affectflow.features.text.hf_text import HfText
from affectflow.pipeline.corpora.parsing.spelling import as_written
from affectflow.pipeline.corpora.splits import SPLIT_NAMES
from affectflow.records import Clip
from affectflow.store.aligned import Steps
from affectflow.words import split_words
from tests.builders.store import Row, write_store


def write_bert_store(folder, real_data):
    data = dict(np.load(real_data / "mosi_features" / "words.npz"))
    clips = [Clip(words=split_words(as_written(str(text)))) for text in data["raw_text"]]
    rows = []
    for number, text in enumerate(HfText(HfText.Options()).extract_batch(clips)):
        streams = {"text": Steps(text.values, text.valid)}
        for modality in ("audio", "vision"):
            # The file has a row's last 20 words, padded in front. Earlier words were not measured.
            values = np.pad(data[modality][number], ((len(text.valid), 0), (0, 0)))[-len(text.valid) :]
            streams[modality] = Steps(values.astype(np.float32), values.any(axis=1))
        steps = {(m, rate): streams[m] for m in streams for rate in ("words", "grid", "frames")}
        id_, label, split = (data[key][number].item() for key in ("id", "label", "split"))
        rows.append(Row(id_, label, SPLIT_NAMES[split], clips[number].words, steps))
    return write_store(folder, rows, grid=False)
