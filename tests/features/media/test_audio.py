import socket
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.io import wavfile

from affectflow.errors import ClipError, MediaError
from affectflow.features.media import audio
from affectflow.features.media.audio import read_audio
from affectflow.pipeline.demo import CORPUS
from affectflow.records import Media
from tests.builders.sound import RATE, energy_centre, noise, placed, tone, write_sound

TONE = tone(1)
INNER = slice(200, -200)  # clear of the resampler's edges


def reasons(sound):
    return [problem.reason.split(":")[0] for problem in sound.problems]


def in_channels(count, *filled):
    channels = np.zeros((count, len(TONE)), np.float32)
    channels[list(filled)] = TONE
    return channels


@pytest.mark.parametrize(
    ("layout", "channels"),
    [
        ("mono", in_channels(1, 0)),
        ("stereo", in_channels(2, 0, 1)),
        ("2.1", in_channels(3, 0, 1, 2)),
        ("quad", in_channels(4, 0, 1)),
        ("5.1", in_channels(6, 2)),
        ("5.1(side)", in_channels(6, 2, 3)),
        ("5.1", in_channels(6, 0, 1)),
        ("7.1", in_channels(8, 2)),
        ("7.1.4", in_channels(12, 2)),
    ],
)
def test_speech_in_the_centre_or_the_front_pair_is_as_loud_as_in_mono(tmp_path, layout, channels):
    sound = read_audio(write_sound(tmp_path / "a.wav", channels, layout=layout))
    np.testing.assert_allclose(sound.samples, TONE, atol=1e-6)
    assert not sound.problems


@pytest.mark.parametrize(("layout", "count"), [("5.1", 6), ("7.1", 8)])
def test_compressed_surround_sound_keeps_its_loudness(tmp_path, layout, count):
    media = write_sound(tmp_path / "a.mp4", in_channels(count, 2), layout=layout, codec="aac")
    assert read_audio(media).samples[:RATE].std() == pytest.approx(TONE.std(), rel=0.03)


@pytest.mark.parametrize(
    "channels",
    [in_channels(2, 0, 1), in_channels(6, 2), in_channels(8, 2), in_channels(11, *range(11))],
    ids=len,
)
def test_unlabelled_channels_are_the_usual_surround_layout_or_else_averaged(tmp_path, channels):
    wavfile.write(tmp_path / "a.wav", RATE, channels.T)
    np.testing.assert_allclose(read_audio(Media(str(tmp_path / "a.wav"))).samples, TONE, atol=1e-6)


@pytest.mark.parametrize("rate", [4000, 8000, 11025, 22050, 44100, 44101, 48000, 192000])
def test_any_sample_rate_gives_the_same_wave_at_the_same_time(tmp_path, rate):
    sound = read_audio(write_sound(tmp_path / "a.wav", tone(3, rate=rate), rate=rate))
    assert len(sound.samples) == 3 * RATE
    np.testing.assert_allclose(sound.samples[INNER], tone(3)[INNER], atol=1e-3)


def test_sound_above_8_kilohertz_does_not_fold_down(tmp_path):
    media = write_sound(tmp_path / "a.wav", tone(1, 12000, rate=48000), rate=48000)
    assert np.abs(read_audio(media).samples[INNER]).max() < 1e-3


@pytest.mark.parametrize(
    ("name", "codec", "step"),
    [
        ("a.wav", "pcm_u8", 2**-7),
        ("a.wav", "pcm_s16le", 2**-15),
        ("a.wav", "pcm_s24le", 2**-22),
        ("a.wav", "pcm_f64le", 2**-22),
        ("a.aiff", "pcm_s16be", 2**-15),
        ("a.flac", "flac", 2**-15),
        ("a.m4a", "alac", 2**-15),
    ],
)
def test_every_sample_format_has_full_scale_at_one(tmp_path, name, codec, step):
    media = write_sound(tmp_path / name, in_channels(2, 0, 1), layout="stereo", codec=codec)
    np.testing.assert_allclose(read_audio(media).samples, TONE, atol=step)


@pytest.mark.parametrize(
    ("name", "codec", "picture"),
    [
        ("a.m4a", "aac", None),
        ("a.mp4", "aac", 2),
        ("a.mkv", "aac", 2),
        ("a.mp3", "libmp3lame", None),
        ("a.mp3", "libmp3lame", "cover"),
        ("a.mp4", "aac", "cover"),
        ("a.flac", "flac", "cover"),
        ("a.ogg", "libopus", None),
        ("a.webm", "libopus", None),
        ("a.avi", "pcm_s16le", 2),
    ],
)
def test_an_encoders_priming_and_cover_art_do_not_move_the_sound(tmp_path, name, codec, picture):
    burst = placed(tone(0.2, rate=48000), 0.9, 2, rate=48000)
    sound = read_audio(write_sound(tmp_path / name, burst, rate=48000, codec=codec, picture=picture))
    assert energy_centre(sound.samples) == pytest.approx(1.0, abs=0.002)
    assert sound.duration == pytest.approx(2, abs=0.025)
    assert not sound.problems


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "pcm_s16le"), ("a.mp4", "aac"), ("a.ts", "aac")])
def test_sound_that_starts_after_the_picture_keeps_its_time(tmp_path, name, codec):
    late = [(0.7, placed(tone(0.2), 0.4, 1.3))]
    sound = read_audio(write_sound(tmp_path / name, None, pieces=late, codec=codec, picture=2))
    assert energy_centre(sound.samples) == pytest.approx(1.2, abs=0.002)
    assert not sound.samples[: RATE // 2].any()


def test_a_gap_is_silence_and_is_reported_for_the_spans_that_hold_it(tmp_path):
    media = write_sound(tmp_path / "a.mkv", None, pieces=[(0, TONE), (1.5, TONE)])
    sound = read_audio(media)
    np.testing.assert_array_equal(sound.samples, np.r_[TONE, np.zeros(RATE // 2), TONE])
    assert sound.problems == (audio.GAP,)
    assert not read_audio(replace(media, start=1.6, end=2.4)).problems


def test_time_stamps_that_go_back_are_reported(tmp_path):
    parts = [write_sound(tmp_path / f"{n}.ts", tone(n), codec="aac") for n in (1, 2)]
    (tmp_path / "joined.ts").write_bytes(b"".join(Path(part.path).read_bytes() for part in parts))
    sound = read_audio(Media(str(tmp_path / "joined.ts")))
    assert audio.OVERLAP in sound.problems
    assert sound.duration == pytest.approx(2, abs=0.15)


def test_a_change_of_rate_and_layout_within_a_file_is_followed(tmp_path):
    write_sound(tmp_path / "1.ts", None, pieces=[(1, tone(1, rate=48000))], rate=48000, codec="aac")
    write_sound(tmp_path / "2.ts", None, pieces=[(2.1, in_channels(2, 0, 1))], layout="stereo", codec="aac")
    (tmp_path / "a.ts").write_bytes((tmp_path / "1.ts").read_bytes() + (tmp_path / "2.ts").read_bytes())
    samples = read_audio(Media(str(tmp_path / "a.ts"))).samples
    for part in samples[RATE // 4 :][: RATE // 2], samples[-3 * RATE // 4 :][: RATE // 2]:
        assert 2 * np.abs(np.fft.rfft(part)).argmax() == 440
        assert part.std() == pytest.approx(TONE.std(), rel=0.05)


@pytest.fixture(scope="module")
def long_file(tmp_path_factory):
    samples = noise(120)
    return samples, write_sound(tmp_path_factory.mktemp("long") / "a.wav", samples)


@given(first=st.integers(0, 100 * RATE), count=st.integers(1, 20 * RATE))
def test_a_span_of_a_long_file_is_cut_to_the_sample(long_file, first, count):
    samples, media = long_file
    sound = read_audio(replace(media, start=first / RATE, end=(first + count) / RATE))
    np.testing.assert_array_equal(sound.samples, samples[first : first + count])
    assert not sound.problems


def test_a_span_of_compressed_sound_is_at_its_time(tmp_path):
    samples = placed(tone(0.2, rate=44100), 17.4, 20, rate=44100)
    media = write_sound(tmp_path / "a.mp4", samples, rate=44100, codec="aac")
    sound = read_audio(replace(media, start=17.123, end=18.123))
    assert len(sound.samples) == RATE
    assert energy_centre(sound.samples) == pytest.approx(17.5 - 17.123, abs=0.001)


def test_a_span_past_the_end_is_reported_or_refused(long_file):
    _, media = long_file
    sound = read_audio(replace(media, start=119, end=122))
    assert (sound.duration, reasons(sound)) == (1, ["media is cut short"])
    with pytest.raises(MediaError, match="no sound in the clip's span"):
        read_audio(replace(media, start=121, end=122))


def test_neither_a_callers_edit_nor_an_old_version_of_the_file_is_served_again(tmp_path):
    media = write_sound(tmp_path / "a.wav", TONE)
    read_audio(media).samples[:] = 0
    np.testing.assert_array_equal(read_audio(media).samples, TONE)
    write_sound(tmp_path / "a.wav", -TONE)
    np.testing.assert_array_equal(read_audio(media).samples, -TONE)


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "aac", {"movflags": "faststart"}),
        ("a.mkv", "aac", {}),
        ("a.flac", "flac", {}),
        ("a.mp3", "libmp3lame", {}),
        ("a.wav", "pcm_s16le", {}),
    ],
)
def test_a_cut_off_file_with_an_intact_header_gives_what_is_left_and_says_so(tmp_path, name, codec, options):
    media = write_sound(tmp_path / name, noise(6), codec=codec, options=options)
    whole = read_audio(media).samples
    content = Path(media.path).read_bytes()
    Path(media.path).write_bytes(content[: len(content) // 2])
    sound = read_audio(media)
    assert 2 < sound.duration < 3.2
    np.testing.assert_array_equal(sound.samples[: 2 * RATE], whole[: 2 * RATE])
    # FFmpeg takes a WAV file's length from its size, so there only the last packet shows the cut.
    assert (audio.DAMAGED.reason if name == "a.wav" else "media is cut short") in reasons(sound)


def test_damage_in_the_middle_is_reported_and_moves_nothing_after_it(tmp_path):
    media = write_sound(tmp_path / "a.mp4", noise(4, level=0.001) + placed(tone(0.2), 3.4, 4), codec="aac")
    with av.open(media.path) as container:
        packet = list(container.demux())[20]
        position, size = packet.pos, packet.size
    with Path(media.path).open("r+b") as file:
        file.seek(position)
        file.write(b"\x21" * size)
    sound = read_audio(media)
    assert audio.DAMAGED in sound.problems
    assert energy_centre(sound.samples) == pytest.approx(3.5, abs=0.003)


@pytest.mark.parametrize(
    "name", ["two words.wav", "café ñ 語.wav", "12:30.wav", "-i.wav", "pipe:0", "concat:a|b.wav", "a%03d.wav"]
)
def test_an_odd_name_is_just_a_file_name(tmp_path, monkeypatch, name):
    Path(write_sound(tmp_path / "a.wav", TONE).path).rename(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    np.testing.assert_array_equal(read_audio(Media(name)).samples, TONE)


def test_urls_and_playlists_are_never_followed(tmp_path):
    write_sound(tmp_path / "real.ts", TONE, codec="aac")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/real.ts"
        for path in url, f"file:{tmp_path}/real.ts", f"concat:{tmp_path}/real.ts":
            with pytest.raises(MediaError, match="absent"):
                read_audio(Media(path))
        for target in url, "real.ts":
            hls = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{target}\n#EXT-X-ENDLIST\n"
            script = f"ffconcat version 1.0\nfile '{target}'\n"
            for name, text in ("a.m3u8", hls), ("a.mp4", hls), ("b.mp4", script):
                (tmp_path / name).write_text(text)
                with pytest.raises(MediaError, match="unreadable"):
                    read_audio(Media(str(tmp_path / name)))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_video_without_sound_is_not_counted_as_broken(tmp_path):
    media = write_sound(tmp_path / "a.mp4", np.zeros(0), codec="aac", picture=1)
    with pytest.raises(ClipError, match="no audio track") as caught:
        read_audio(media)
    assert not isinstance(caught.value, MediaError)


def test_digital_silence_is_kept_and_flagged(tmp_path):
    sound = read_audio(write_sound(tmp_path / "a.wav", np.zeros(RATE)))
    assert (sound.duration, sound.problems) == (1, (audio.SILENT,))


def test_broken_files_are_refused_with_a_reason_that_holds_no_path(tmp_path):
    good = Path(write_sound(tmp_path / "good.wav", TONE, codec="pcm_s16le").path).read_bytes()
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.mp4").write_text("not a recording")
    (tmp_path / "unknown_codec.wav").write_bytes(good[:20] + b"\x77\x77" + good[22:])
    wavfile.write(tmp_path / "no_samples.wav", RATE, np.zeros(0, np.int16))
    wavfile.write(tmp_path / "nan.wav", RATE, np.r_[TONE, np.float32("nan")])
    for name in "absent.wav", "empty.wav", "text.mp4", "unknown_codec.wav", "no_samples.wav", "nan.wav":
        with pytest.raises(MediaError, match=r"^media file is (absent|empty|unreadable)[^/]*$"):
            read_audio(Media(str(tmp_path / name)))


@pytest.mark.parametrize("options", [{}, {"live": "1"}], ids=["stated", "unstated"])
def test_clips_and_files_past_the_limits_are_refused(tmp_path, options):
    long = write_sound(tmp_path / "a.mkv", None, pieces=[(0, TONE), (1801, TONE)], options=options)
    with pytest.raises(MediaError, match="clip is too long"):
        read_audio(long)
    np.testing.assert_array_equal(read_audio(replace(long, start=1801, end=1802)).samples, TONE)
    days = write_sound(tmp_path / "b.mkv", None, pieces=[(0, TONE), (200_000, TONE)], options=options)
    with pytest.raises(MediaError, match="file is too long"):
        read_audio(replace(days, end=1))


def test_real_clips_decode_whole_and_without_problems(real_data):
    for corpus in "mosi", "meld":
        for path in sorted((real_data / corpus).rglob("*.mp4"))[:8]:
            sound = read_audio(Media(str(path)))
            with av.open(path) as container:
                assert sound.duration == pytest.approx(container.duration / av.time_base, abs=0.1)
            assert not sound.problems


@pytest.fixture(scope="module")
def whole_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    forms = {"a.mp4": "aac", "a.mkv": "aac", "a.ts": "aac", "a.wav": "pcm_s16le", "a.mp3": "libmp3lame"}
    return [Path(write_sound(folder / name, tone(0.5), codec=codec).path) for name, codec in forms.items()]


@example(seed=470, count=10)  # gives the MPEG-TS file a new stream in its middle
@given(seed=st.integers(0, 2**32), count=st.integers(1, 30))
def test_a_file_with_random_damage_gives_sound_or_a_clip_error(whole_files, seed, count):
    rng = np.random.default_rng(seed)
    for whole in whole_files:
        content = np.fromfile(whole, np.uint8)
        content[rng.integers(0, min(len(content), 4000), count)] = rng.integers(0, 256, count)
        damaged = whole.with_stem(f"{seed}_{count}")
        content.tofile(damaged)
        with suppress(ClipError):
            samples = read_audio(Media(str(damaged))).samples
            assert len(samples) and np.isfinite(samples).all()


def test_an_mp4_s_sound_has_its_stated_length_even_with_a_tag_that_is_not_utf_8(tmp_path):
    content = (CORPUS / "speaker01_1.mp4").read_bytes()
    (tmp_path / "tagged.mp4").write_bytes(content.replace(b"SoundHandler", b"\xe9oundHandler", 1))
    assert b"SoundHandler" in content
    assert (
        len(read_audio(Media(str(tmp_path / "tagged.mp4"))).samples) == 52 * RATE // 25
    )  # It has 52 pictures.
