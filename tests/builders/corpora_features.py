"""Feature files as the CMU Multimodal SDK, MMSA, MulT and MAG-BERT write them."""

import json
import pickle

import h5py
import numpy as np

from affectflow.features.registry import EXTRACTORS
from affectflow.pipeline.stages.clips import as_clip


def write_csd(path, root, entries, **metadata):
    """`entries` maps a video to its features and intervals."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for key, (features, intervals) in entries.items():
            file[f"{root}/data/{key}/features"], file[f"{root}/data/{key}/intervals"] = features, intervals
        for key, value in metadata.items():
            file[f"{root}/metadata/{key.replace('_', ' ')}"] = np.array([json.dumps(value)], object)
    return path


def ticks(count, step):
    return np.column_stack([np.arange(count), np.arange(1, count + 1)]) * step


CSD_VIDEOS = ("0train", "1train", "Xvalid", "ztest")
CSD_TOKENS = ("sp", "its", "good", "sp", "not", "bad")  # half a second each


def csd_folder(root):
    """Two segments a video, 0.5 to 1.5 s and 2 to 3 s. Vector k is all k; a face frame holds its start time.

    The voice is at 200 Hz in the first half of each word and unvoiced, at a spurious 50 Hz, in the second.
    """
    covarep = np.ones((300, 74), np.float32)
    covarep[:, 1] = np.arange(300) % 50 < 25
    covarep[:, 0] = np.where(covarep[:, 1], 200, 50)
    covarep[60:62, 7] = -np.inf
    streams = {
        "Opinion_Labels": (np.float32([[2.4], [0.0]]), np.float32([[0.5, 1.5], [2.0, 3.0]])),
        "TimestampedWords": (np.array(CSD_TOKENS, "S12")[:, None], ticks(6, 0.5)),
        "TimestampedPhones": (np.array(["sp"], "S12")[:, None], ticks(1, 3.0)),
        "TimestampedWordVectors": (np.arange(6.0)[:, None].repeat(4, axis=1), ticks(6, 0.5)),
        "COVAREP": (covarep, ticks(300, 0.01)),
        "Visual_Facet_42": (ticks(30, 0.1), ticks(30, 0.1)),
    }
    for name, entry in streams.items():
        names = {"dimension_names": ["Joy", "Anger"]} if "Facet" in name else {}
        write_csd(root / f"CMU_MOSI_{name}.csd", name, dict.fromkeys(CSD_VIDEOS, entry), **names)
    return root


PICKLE_TEXT = "IT WAS UNWATCHABLE"
PICKLE_TOKENS = (101, 2009, 2001, 4895, 18866, 3085, 102)  # [CLS] it was un ##watch ##able [SEP]


def mmsa_content(aligned=True, rows=2, steps=10):
    """Step k of every stream holds k, plus 100 for audio and 200 for vision."""

    def block(first, stop, length, width, offset):
        values = np.zeros((rows, length, width))
        values[:, first:stop] = np.arange(first, stop)[:, None] + offset
        return values

    bert = np.zeros((rows, 3, steps))
    bert[:, 0, :7], bert[:, 1, :7] = PICKLE_TOKENS, 1
    content = {}
    for part in ("train", "valid", "test"):
        content[part] = {
            "id": np.array([f"-{part}_x$_${number}" for number in range(rows)]),
            "raw_text": np.array([PICKLE_TEXT] * rows, object),
            "text": block(0, steps, steps, 6, 0),
            "text_bert": bert.copy(),
            "audio": block(1, 6, steps, 5, 100) if aligned else block(0, 24, 40, 5, 100),
            "vision": block(1, 6, steps, 3, 200) if aligned else block(0, 30, 50, 3, 200),
            "regression_labels": np.resize(np.float32([-1.4, 2.2]), rows),
            **({} if aligned else {"audio_lengths": [np.int64(24)] * rows, "vision_lengths": [30] * rows}),
        }
    return content


def labelled_content(sizes, labels, **more):
    """An MMSA pickle with parts of these sizes, whose rows go round `labels` and each list in `more`."""
    columns = {"regression_labels": labels, **more}
    return {
        part: {
            "id": [f"{part}$_${number}" for number in range(size)],
            "raw_text": ["fine"] * size,
            "text": np.ones((size, 1, 1), np.float32),
            **{key: np.resize(np.float32(values), size) for key, values in columns.items()},
        }
        for part, size in zip(("train", "valid", "test"), sizes, strict=True)
    }


def mult_content(frames=None, id_type="S32"):
    """Two rows a part, of three words. Word k holds k + 1, plus 100 for audio and 200 for vision.

    With `frames`, audio has twice that many steps and vision that many, and they count likewise.
    """

    def block(steps, length, width, offset):
        values = np.zeros((2, length, width), np.float32)
        values[:, -steps:] = np.arange(1, steps + 1)[:, None] + offset
        return values

    return {
        part: {
            "text": block(3, 8, 6, 0),
            "audio": block(2 * frames, 70, 5, 100) if frames else block(3, 8, 5, 100),
            "vision": block(frames, 40, 3, 200) if frames else block(3, 8, 3, 200),
            "labels": np.float32([[[-1.4]], [[2.2]]]),
            "id": np.array([[part.encode(), b"0.5", b"2.0"], [part.encode(), b"2.0", b"4.25"]], id_type),
        }
        for part in ("train", "valid", "test")
    }


def mag_bert_content(words=("its", "not", "bad")):
    """Two rows a part. Word k holds k + 1, plus 100 for audio and 200 for vision."""
    steps = np.arange(1.0, len(words) + 1)[:, None]
    return {
        part: [
            ((list(words), steps.repeat(3, 1) + 200, steps.repeat(5, 1) + 100), label, f"{part}[{number}]")
            for number, label in enumerate([np.float32([[-1.4]]), np.float32(2.2)])
        ]
        for part in ("train", "dev", "test")
    }


def write_pickle(path, content, protocol=4):
    path.write_bytes(pickle.dumps(content, protocol))
    return path


def published(modality, utterance):
    """One stream of a row of a feature file, and its columns."""
    kind = EXTRACTORS.load(f"published_{modality}")
    extractor = kind(kind.Options())
    return extractor.extract(kind.inputs(as_clip(utterance))), extractor.columns
