import os
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from affectflow.errors import ClipError, MediaError
from affectflow.features.media import video_decoder
from affectflow.features.media.video import Timeline, Video
from affectflow.records import Media
from tests.builders.video import number_on, numbered, voice, write_video

GOP = {"g": "100", "bf": "2", "sc_threshold": "1000000000"}
X264_GOP = {"x264-params": "keyint=100:scenecut=0:bframes=3:b-adapt=0"}
KINDS = {
    "h264.mp4": {"options": X264_GOP},
    "open_gop.mp4": {"options": {"x264-params": "keyint=100:scenecut=0:bframes=3:b-adapt=0:open-gop=1"}},
    "h264.mkv": {"options": X264_GOP},
    "h264.ts": {"options": X264_GOP},
    "h264.flv": {"options": X264_GOP},
    "h264.avi": {"options": X264_GOP},
    "divx.avi": {"codec": "mpeg4", "options": GOP},
    "mpeg2.mpg": {"codec": "mpeg2video", "options": GOP},
}


@pytest.fixture(scope="module")
def long_files(tmp_path_factory):
    """Twenty seconds at 25 frames a second, with reordered frames and a key frame every four seconds."""
    folder = tmp_path_factory.mktemp("long")
    return {name: write_video(folder / name, numbered(500), **kind) for name, kind in KINDS.items()}


def read(path, fps=25, **span):
    video = Video(Media(str(path), **span), fps)
    shown = [(number_on(picture), picture.start, picture.end) for picture in video]
    return *np.array(shown).T, video.problems


@pytest.mark.parametrize("kind", KINDS)
def test_every_frame_has_its_own_time(long_files, kind):
    numbers, start, end, problems = read(long_files[kind])
    assert numbers.tolist() == list(range(500))
    assert start == pytest.approx(numbers / 25)
    assert end == pytest.approx((numbers + 1) / 25)
    assert problems == ()


@pytest.mark.parametrize("kind", KINDS)
@given(spans=st.lists(st.tuples(st.integers(0, 1900), st.integers(1, 100)), min_size=1, max_size=3))
def test_a_span_is_exact_whatever_was_read_before(long_files, kind, spans):
    for first, length in spans:  # in hundredths of a second
        numbers, start, end, problems = read(
            long_files[kind], 240, start=first / 100, end=(first + length) / 100
        )
        assert numbers.tolist() == list(range(first // 4, -(-(first + length) // 4)))
        assert start == pytest.approx(np.maximum(0, numbers / 25 - first / 100), abs=1e-6)
        assert end[-1] == pytest.approx(length / 100)
        assert problems == ()


@pytest.fixture
def decoded(monkeypatch):
    """Gets an entry for each frame that is decoded."""
    frames, record = [], video_decoder.Decoded
    monkeypatch.setattr(video_decoder, "_idle", [])
    monkeypatch.setattr(video_decoder, "Decoded", lambda *fields: frames.append(1) or record(*fields))
    return frames


@pytest.mark.parametrize("kind", ["h264.mp4", "h264.mkv", "divx.avi"])
@pytest.mark.parametrize("length", [0.7, 2.0, 2.5], ids=["apart", "touching", "overlapping"])
def test_segments_in_order_decode_the_file_once(long_files, decoded, kind, length):
    for start in range(0, 18, 2):
        read(long_files[kind], start=start + 0.1, end=start + 0.1 + length)
    assert 150 < len(decoded) <= 500


@pytest.mark.parametrize("kind", ["h264.mp4", "h264.mkv", "divx.avi"])
def test_a_late_segment_is_not_decoded_from_the_top(long_files, decoded, kind):
    read(long_files[kind], start=17, end=18)
    assert 25 <= len(decoded) <= 60


def test_a_replaced_file_is_read_anew(tmp_path):
    path = write_video(tmp_path / "a.mp4", numbered(50))
    read(path, end=0.2)
    write_video(tmp_path / "b.mp4", list(numbered(100))[50:]).replace(path)
    assert read(path, start=0.2, end=0.28)[0].tolist() == [55, 56]


@pytest.mark.parametrize(
    ("rate", "fps", "expected"),
    [(30, 25, [0, 1, 2, 3, 4, 6, 7, 8, 9, 10]), (60, 10, [0, 6]), (10, 25, range(12)), (30, 30, range(12))],
)
def test_sampling_keeps_true_times_and_repeats_nothing(tmp_path, rate, fps, expected):
    numbers, start, end, _ = read(write_video(tmp_path / "a.mkv", numbered(12), rate=rate), fps)
    assert numbers.tolist() == list(expected)
    assert start == pytest.approx(numbers / rate, abs=1e-3)
    assert end == pytest.approx([*start[1:], 12 / rate], abs=2e-3)


def test_a_variable_rate_keeps_the_frame_that_stays_on_screen(tmp_path):
    times = [0, 0.01, 0.02, 1.5, 1.6, 3.0, 3.04]
    path = write_video(tmp_path / "a.mkv", numbered(7), times=times)
    numbers, start, _, _ = read(path)
    assert numbers.tolist() == [0, 2, 3, 4, 5, 6]
    assert start == pytest.approx([0, 0.02, 1.5, 1.6, 3.0, 3.04])
    assert [part.tolist() for part in read(path, start=2, end=2.5)[:3]] == [[4], [0], [0.5]]
    assert Timeline.of(path).edges[:-1] == pytest.approx(times)


def test_frames_dropped_from_an_avi_leave_later_ones_in_place(tmp_path):
    times = [0, 0.04, 0.08, 0.4, 0.44]
    path = write_video(tmp_path / "a.avi", numbered(5), times=times, codec="mpeg4")
    assert read(path)[1] == pytest.approx(times)


def test_video_that_starts_after_the_sound_starts_late(tmp_path):
    path = write_video(tmp_path / "a.mp4", numbered(25), times=0.6 + np.arange(25) / 25, sound=voice(1.6))
    numbers, start, _, _ = read(path)
    assert start == pytest.approx(0.6 + numbers / 25, abs=1e-3)


@pytest.mark.parametrize("name", ["a.mp4", "a.avi", "a.mkv"])
def test_a_cut_off_file_keeps_its_times_and_says_so(tmp_path, name):
    noise = np.random.default_rng(0)
    images = [image // 2 + noise.integers(100, size=image.shape, dtype=np.uint8) for image in numbered(100)]
    extra = {"container_options": {"movflags": "faststart"}} if name == "a.mp4" else {}
    path = write_video(tmp_path / name, images, options={"bf": "0"}, **extra)
    os.truncate(path, path.stat().st_size // 2)
    numbers, start, end, (problem,) = read(path)
    assert 1.5 < end[-1] < 2.3
    assert start[:35] == pytest.approx(numbers[:35] / 25)
    assert problem.reason == f"media is cut short: {end[-1]:.2f} s of 4.00 s"


def test_damage_is_reported_for_the_span_that_it_touches(tmp_path, long_files):
    content = bytearray(long_files["h264.mp4"].read_bytes())
    with av.open(long_files["h264.mp4"]) as container:
        packet = list(container.demux())[225]
    content[packet.pos : packet.pos + packet.size] = b"\xff" * packet.size
    path = tmp_path / "a.mp4"
    path.write_bytes(content)
    assert read(path, start=6, end=7.9)[3] == ()
    assert read(path, start=8, end=11.9)[3][0].reason.startswith("file has damaged video")
    numbers, _, _, problems = read(path, start=12, end=13)
    assert (numbers.tolist(), problems) == (list(range(300, 325)), ())


def test_a_span_past_the_end_is_reported(long_files):
    assert (
        read(long_files["h264.mp4"], start=19, end=22)[3][0].reason == "media is cut short: 1.00 s of 3.00 s"
    )
    with pytest.raises(MediaError, match="no picture"):
        read(long_files["h264.mp4"], start=21, end=22)


@pytest.mark.parametrize("name", ["-a b.mp4", "é: ü.mp4", "concat:a|b.mp4", "100%d.mp4"])
def test_odd_names_are_plain_files(tmp_path, monkeypatch, name):
    write_video(tmp_path / name, numbered(3))
    monkeypatch.chdir(tmp_path)
    assert read(name)[0].tolist() == [0, 1, 2]


@pytest.mark.parametrize("cover", [False, True])
def test_sound_with_or_without_cover_art_has_no_video_track(tmp_path, cover):
    with av.open(tmp_path / "a.flac", "w") as container:
        sound = container.add_stream("flac", 16000, layout="mono")
        if cover:
            art = container.add_stream("png", width=96, height=32, pix_fmt="rgb24")
            art.disposition = av.stream.Disposition.attached_pic
            container.mux([*art.encode(av.VideoFrame.from_ndarray(next(numbered(1)))), *art.encode()])
        frame = av.AudioFrame.from_ndarray(np.ones((1, 8000), np.int16), "s16", "mono")
        frame.sample_rate = 16000
        container.mux([*sound.encode(frame), *sound.encode()])
    with av.open(tmp_path / "a.flac") as container:
        assert len(container.streams.video) == cover
    with pytest.raises(ClipError, match="no video track") as caught:
        read(tmp_path / "a.flac")
    assert not isinstance(caught.value, MediaError)


@pytest.mark.parametrize(
    ("content", "reason"), [(None, "absent"), (b"", "empty"), (b"text" * 99, "unreadable")]
)
def test_a_file_that_is_no_video_is_refused(tmp_path, content, reason):
    if content is not None:
        (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(MediaError, match=reason):
        read(tmp_path / "a.mp4")


def test_input_past_the_limits_is_refused_before_decoding(tmp_path, decoded):
    (tmp_path / "a.y4m").write_bytes(b"YUV4MPEG2 W10000 H10000 F25:1 Ip A1:1 C420jpeg\nFRAME\n")
    with pytest.raises(MediaError, match="frames are too large: 10000 x 10000"):
        read(tmp_path / "a.y4m")
    with pytest.raises(MediaError, match="too long"):
        read(write_video(tmp_path / "a.mp4", numbered(200), rate=Fraction(1, 10)))
    assert not decoded


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=8)
@given(seed=st.integers(0, 10_000), start=st.sampled_from([0, 9]))
def test_random_damage_gives_ordered_frames_or_a_clean_error(long_files, kind, seed, start):
    content = np.fromfile(long_files[kind], np.uint8)
    random = np.random.default_rng(seed)
    content[random.integers(len(content), size=30)] = random.integers(256, size=30)
    path = long_files[kind].with_stem(f"damaged{seed}")
    content.tofile(path)
    try:
        spans = [(picture.start, picture.end) for picture in Video(Media(str(path), start, start + 5), 25)]
    except ClipError as error:
        assert "/" not in str(error)
    else:
        assert np.all(np.diff([0, *np.ravel(spans), 5]) >= 0)
