"""The real MOSI word features, as a workspace."""

import pickle

import numpy as np

from affectflow.features.published.layouts import ID_SEPARATOR
from affectflow.pipeline.corpora.splits import SPLIT_NAMES
from affectflow.records import MODALITIES, SPLITS
from affectflow.words import split_words
from tests.builders.workspace import make_workspace


def write_pickle(path, real_data):
    """In MMSA's layout, with a step for every word of the transcript and GloVe as the text."""
    data = dict(np.load(real_data / "mosi_features" / "words.npz"))
    data["text"] = data["glove"][data["word_index"]]
    counts = np.array([len(split_words(str(text))) for text in data["raw_text"]])
    columns = {
        "id": np.array([ID_SEPARATOR.join(id_.rsplit("_", 1)) for id_ in data["id"]]),
        "raw_text": data["raw_text"],
        "regression_labels": data["label"],
    }
    for modality in MODALITIES:
        # The file has a row's last 20 words, padded in front. Earlier words were not measured.
        earlier = counts.max() - data[modality].shape[1]
        columns[modality] = np.pad(data[modality], ((0, 0), (earlier, 0), (0, 0)))
        columns[f"{modality}_lengths"] = counts
    splits = np.array([SPLIT_NAMES[name] for name in data["split"]])
    parts = {split: {key: values[splits == split] for key, values in columns.items()} for split in SPLITS}
    path.write_bytes(pickle.dumps(parts))
    return path


def mosi_workspace(folder, real_data, *methods):
    """`folder/ws`, whose corpus is `mosi`. Its text is GloVe until `streams.text` is set to `bert`."""
    corpus = {"reader": "mmsa_pickle", "root": str(write_pickle(folder / "mosi.pkl", real_data))}
    arguments = ["--corpus", f"mmsa_pickle={corpus['root']}", "--method", ",".join(methods)]
    return make_workspace(folder / "ws", *arguments, params={"corpora": {"mosi": corpus}})
