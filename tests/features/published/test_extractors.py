import numpy as np
import pytest

from affectflow.errors import ClipError, MediaError
from affectflow.features.api import run_here
from affectflow.features.pooling.windows import pool
from affectflow.features.published.extractors import PublishedAudio
from affectflow.features.timing.chain import TimingOptions, time_words
from affectflow.pipeline.stages.clips import as_clip
from affectflow.records import Clip, Media
from tests.builders.corpora import load
from tests.builders.corpora_features import (
    csd_folder,
    mmsa_content,
    published,
    ticks,
    write_csd,
    write_pickle,
)


def first_row(tmp_path, content):
    return load("mmsa_pickle", write_pickle(tmp_path / "f.pkl", content)).utterances[0]


@pytest.mark.parametrize(("modality", "offset"), [("text", 0), ("audio", 100), ("vision", 200)])
def test_the_tokens_of_an_aligned_pickle_are_averaged_into_words(tmp_path, modality, offset):
    frames, _ = published(modality, first_row(tmp_path, mmsa_content()))
    assert (frames.values[:, 0] - offset).tolist() == [1, 2, 4]
    assert frames.problems == ()


@pytest.mark.parametrize("steps", [slice(0, 3), slice(7, 10)])
def test_a_stream_with_a_step_per_word_is_found_wherever_the_padding_is(tmp_path, steps):
    content = mmsa_content()
    content["train"]["audio"][0] = 0
    content["train"]["audio"][0, steps] = [[5], [6], [7]]
    frames, _ = published("audio", first_row(tmp_path, content))
    assert (frames.values[:, 0].tolist(), frames.problems) == ([5, 6, 7], ())


def test_words_that_the_pickle_cut_off_are_masked_and_counted(tmp_path):
    content = mmsa_content(steps=7)
    content["train"]["raw_text"][0] += " TO ME"
    frames, _ = published("text", first_row(tmp_path, content))
    assert frames.values[:, 0].tolist() == [1, 2, 4, 0, 0]
    assert frames.valid.tolist() == [True] * 3 + [False] * 2
    assert frames.problems[0].reason == "words that the pickle cut off: 2 of 5"


def test_tokens_of_another_tokenizer_are_spread_over_the_words_and_that_is_said(tmp_path):
    content = mmsa_content()
    content["train"]["text_bert"][0, 0, 1:6] += 1
    frames, _ = published("text", first_row(tmp_path, content))
    assert frames.values[:, 0] == pytest.approx([1.4, 3, 4.6])
    assert frames.problems[0].reason.endswith("5 steps, 3 words")


def test_an_infinity_in_one_token_does_not_reach_its_word(tmp_path):
    content = mmsa_content()
    content["train"]["audio"][0, 5, 2] = -np.inf
    frames, _ = published("audio", first_row(tmp_path, content))
    assert frames.values[2].tolist() == [103.5] * 5
    assert "infinity masked: 1 of" in frames.problems[0].reason


def test_an_aligned_row_with_no_transcript_keeps_each_step_as_an_unknown_word(tmp_path):
    content = mmsa_content()
    content["train"]["raw_text"][0] = ""
    content["train"]["text_bert"][0, :2] = [101, 102] + [0] * 8, [1, 1] + [0] * 8
    row = first_row(tmp_path, content)
    assert (row.text.split(), len(row.word_times), len(row.problems)) == (["[UNK]"] * 5, 5, 1)
    assert published("audio", row)[0].values[:, 0].tolist() == [101, 102, 103, 104, 105]
    assert not published("text", row)[0].valid.any()


def test_unaligned_streams_keep_their_frames_and_share_a_clock(tmp_path):
    row = first_row(tmp_path, mmsa_content(aligned=False))
    (audio, _), (vision, _) = published("audio", row), published("vision", row)
    assert audio.values[:, 0].tolist() == list(range(100, 124))
    assert (len(vision.values), vision.end[-1], audio.end[-1]) == (30, 2.0, 2.0)


def with_no_face(frames):
    """The first row has no face in these frames, and the length that MMSA's files then state."""
    content = mmsa_content(aligned=False)
    content["train"]["vision"][0, frames] = 0
    content["train"]["vision_lengths"][0] = max(1, frames.start)
    return content


@pytest.mark.parametrize("lost", [slice(0, 1), slice(0, 20), slice(5, 8), slice(12, 30)])
def test_frames_with_no_face_cost_no_other_frame_and_move_none(tmp_path, lost):
    row = first_row(tmp_path, with_no_face(lost))
    (audio, _), (vision, _) = published("audio", row), published("vision", row)
    kept = np.delete(np.arange(30), lost)
    assert vision.values[vision.valid, 0].tolist() == (kept + 200).tolist()
    assert vision.start[vision.valid] == pytest.approx(kept / 15)
    assert audio.start == pytest.approx(np.arange(24) / 12)


def test_a_silent_audio_frame_does_not_end_the_audio(tmp_path):
    content = mmsa_content(aligned=False)
    content["train"]["audio"][0, 3] = 0
    content["train"]["audio_lengths"][0] = 3
    audio, _ = published("audio", first_row(tmp_path, content))
    assert (np.flatnonzero(~audio.valid).tolist(), audio.values[-1, 0]) == ([3], 123)


def test_the_words_of_an_unaligned_row_are_spread_over_all_its_frames(tmp_path):
    row = first_row(tmp_path, mmsa_content(aligned=False))
    timing = time_words([as_clip(row)], TimingOptions(), run_here)[0]
    words = pool(*published("vision", row), timing.start, timing.end)
    assert words.values[:, 0] == pytest.approx([204.5, 214.5, 224.5])


def test_published_covarep_is_pooled_over_voiced_frames_with_infinities_masked(tmp_path):
    row = load("csd", csd_folder(tmp_path)).utterances[0]
    frames, columns = published("audio", row)
    words = pool(frames, columns, *np.array(row.word_times).T)
    assert words.values[:, 0].tolist() == [200, 200]
    assert words.values[:, -1] == pytest.approx([23 / 48, 0.5])
    assert frames.problems[0].reason == "frames with NaN or infinity masked: 2 of 100"


def test_a_csd_segment_gets_the_vectors_of_its_words_and_the_frames_of_its_span(tmp_path):
    row = load("csd", csd_folder(tmp_path)).utterances[1]
    (text, _), (vision, _) = published("text", row), published("vision", row)
    assert text.values[:, 0].tolist() == [4, 5]
    assert vision.names == ("Joy", "Anger")
    assert vision.values[:, 0] == pytest.approx(np.arange(20, 30) / 10)
    assert vision.start == pytest.approx(np.arange(10) / 10)


def test_a_video_of_another_width_loses_that_stream_only(tmp_path):
    widths = {"0train": 43, "1train": 74, "ztest": 74}
    entries = {video: (np.ones((300, width)), ticks(300, 0.01)) for video, width in widths.items()}
    write_csd(csd_folder(tmp_path) / "CMU_MOSI_COVAREP.csd", "COVAREP", entries)
    rows = load("csd", tmp_path).utterances
    with pytest.raises(ClipError, match="43, not 74"):
        published("audio", rows[0])
    assert [row.id for row in rows if row.audio is None] == ["Xvalid_1", "Xvalid_2"]


def test_a_recording_is_not_taken_for_a_feature_file():
    with pytest.raises(MediaError, match="choose another extractor"):
        PublishedAudio(PublishedAudio.Options()).extract(Clip(audio=Media("clip.mp4")))
