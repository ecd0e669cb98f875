import csv
import shutil
from collections import defaultdict

import av
import numpy as np
import pytest

from affectflow.features import extract
from affectflow.features.media.audio import read_audio
from affectflow.features.timing.hmm.aligner import HmmAligner
from affectflow.pipeline.demo import CORPUS
from affectflow.pipeline.demo.generate import generate, plan
from affectflow.records import Clip, Media
from affectflow.words import split_words

with (CORPUS / "labels.csv").open() as file:
    ROWS = list(csv.DictReader(file))
LABELS = [float(row["label"]) for row in ROWS]


def media(row):
    return Media(str(CORPUS / row["media"]))


def correlation(first, second):
    return np.corrcoef(first, second)[0, 1]


def test_the_corpus_is_sixty_short_clips_under_four_megabytes():
    assert len(ROWS) == 60
    assert {path.name for path in CORPUS.iterdir()} == {"labels.csv", *(row["media"] for row in ROWS)}
    assert sum(path.stat().st_size for path in CORPUS.iterdir()) < 4e6
    for row in ROWS:
        with av.open(media(row).path) as container:
            assert [stream.codec_context.name for stream in container.streams] == ["h264", "aac"]
            assert 2 <= container.duration / av.time_base <= 3


def test_splits_share_no_speaker_or_sentence_and_each_has_both_signs():
    splits, labels = defaultdict(set), defaultdict(list)
    for row, label in zip(ROWS, LABELS, strict=True):
        splits[row["speaker"]].add(row["split"])
        labels[row["split"]].append(label)
    assert all(len(found) == 1 for found in splits.values())
    assert len({row["text"] for row in ROWS}) == len({row["id"] for row in ROWS}) == len(ROWS)
    assert set(labels) == {"train", "valid", "test"}
    assert all(-3 <= min(found) < 0 < max(found) <= 3 for found in labels.values())


def test_the_default_aligner_times_every_clip_without_doubt():
    aligner = HmmAligner(HmmAligner.Options())
    for row in ROWS:
        frames = aligner.extract(Clip(split_words(row["text"]), media(row)))
        assert not frames.problems, row["id"]
        assert frames.start[0] == pytest.approx(0.2, abs=0.1), row["id"]


def test_the_face_is_always_found_its_smile_shows_the_label_and_its_jaw_the_speech():
    smiles = []
    for row in ROWS[::3]:
        frames = extract("facemesh", media(row))
        columns = dict(zip(frames.names, frames.values.T, strict=True))
        assert frames.valid.all(), row["id"]
        samples = read_audio(media(row)).samples
        loudness = samples[: len(frames.values) * 640].reshape(-1, 640).std(axis=1)
        assert correlation(columns["jaw_drop"], loudness) > 0.7, row["id"]
        smiles.append(columns["smile_left"].mean())
    assert 0.7 < correlation(smiles, LABELS[::3]) < 0.98


def test_each_speakers_pitch_shows_the_label_but_not_exactly():
    pitches = []
    for row in ROWS:
        frames = extract("opensmile", media(row))
        pitches.append(
            np.median(frames.values[frames.voiced, frames.names.index("F0semitoneFrom27.5Hz_sma3nz")])
        )
    by_speaker = np.reshape(pitches, (10, 6))
    assert 0.6 < correlation((by_speaker - by_speaker.mean(axis=1, keepdims=True)).ravel(), LABELS) < 0.98


def test_the_shipped_labels_are_the_generators():
    planned = [(take.id, take.text, take.label) for take in plan()]
    assert planned == [(row["id"], row["text"], float(row["label"])) for row in ROWS]


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs the program espeak-ng")
def test_the_generator_gives_the_same_clip_each_time(tmp_path):
    for folder in "first", "second":
        generate(tmp_path / folder, plan()[:1])
    first, second = (tmp_path / folder / ROWS[0]["media"] for folder in ("first", "second"))
    assert first.read_bytes() == second.read_bytes()
    assert read_audio(Media(str(first))).duration == pytest.approx(
        read_audio(media(ROWS[0])).duration, abs=0.3
    )
