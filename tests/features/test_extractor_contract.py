"""What the pipeline relies on in every extractor of recordings or text."""

import subprocess
import sys
from dataclasses import replace
from itertools import repeat

import numpy as np
import pandas as pd
import pytest

from affectflow.features.attempt import attempt
from affectflow.features.media.audio import read_audio
from affectflow.features.media.container import MAX_CLIP_SECONDS, clip_length
from affectflow.features.registry import EXTRACTORS
from affectflow.pipeline.demo import CORPUS
from affectflow.pipeline.demo.face import draw_face
from affectflow.pipeline.demo.generate import plan
from affectflow.records import MODALITIES, Clip, Column, Media
from affectflow.words import split_words
from tests.builders.openface import stand_in
from tests.builders.sound import RATE, buzz, noise, placed, sound_clip, tone, write_sound
from tests.builders.video import appearing_face, backdrop, clip_of, write_video
from tests.conftest import REPOSITORY

TABLE = "feature_table"
ENTRIES = {kind: {"kind": kind} for kind in EXTRACTORS if not kind.startswith("published_")} | {
    "functionals": {"kind": "opensmile", "level": "functionals"},
    "whisper": {"kind": "hf_audio", "model": "openai/whisper-tiny"},
    "joined": {"kind": "joined", "parts": {"a": {"kind": "opensmile"}, "b": {"kind": "librosa"}}},
    TABLE: {"kind": TABLE, "modality": "audio", "path": "frames.csv"},
}
KINDS = list(ENTRIES)
SPOKEN = [replace(clip_of(CORPUS / f"{take.id}.mp4"), words=split_words(take.text)) for take in plan()[::33]]
# The odd clips, and the modalities that each lacks.
LACKS = {
    "empty": MODALITIES,
    "absent": MODALITIES,
    "soundless": ["audio"],
    "pictureless": ["vision"],
    "silent": [],
    "faceless": ["vision"],
    "0.08 s": [],
}


def kinds_of(modality):
    """Those that give frames."""
    kinds = {name: parsed(name) for name in KINDS if name != "functionals"}
    return [name for name, (kind, options) in kinds.items() if kind.modality_of(options) == modality]


def parsed(name, **options):
    options = ENTRIES[name] | options
    kind = EXTRACTORS.load(options.pop("kind"))
    return kind, kind.Options(**options)


class Tabulated:
    """A feature table of librosa's frames, which is written anew for the clips that are asked for."""

    modality = "audio"

    def __init__(self, maker, path):
        self._maker, self._path, self.names = maker, path, maker.names
        self.columns = tuple(map(Column, maker.names))

    def of(self, clips):
        rows = [("another", second, second + 1, *np.ones(len(self.names))) for second in range(2)]
        for number, frames in enumerate(run(self._maker, *clips)):
            rows += [(number, *each) for each in np.column_stack([frames.start, frames.end, frames.values])]
        pd.DataFrame(rows, columns=["id", "start", "end", *self.names]).to_csv(self._path, index=False)
        kind, options = parsed(TABLE, path=str(self._path))
        return kind(options), [replace(clip, id=str(number)) for number, clip in enumerate(clips)]


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    loaded = {}

    def load(kind, **options):
        if kind == "openface":
            options["binary"] = str(stand_in(tmp_path_factory.getbasetemp()))
        if kind == TABLE:
            return Tabulated(load("librosa"), tmp_path_factory.getbasetemp() / "frames.csv")
        chosen, options = parsed(kind, **options)
        if (key := (kind, options.model_dump_json())) not in loaded:
            chosen.prepare(options)
            loaded[key] = chosen(options)
        return loaded[key]

    return load


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    folder = tmp_path_factory.mktemp("odd")
    (folder / "empty.mp4").touch()

    def video(name, images, sound):
        return replace(clip_of(write_video(folder / f"{name}.mp4", images, sound=sound)), words=("So.",))

    face = draw_face()
    return {
        "empty": clip_of(folder / "empty.mp4"),
        "absent": Clip(),
        "soundless": video("soundless", [face] * 10, None),
        "pictureless": replace(clip_of(sound_clip(folder, buzz(0.4)).audio.path), words=("So.",)),
        "silent": video("silent", [face] * 10, np.zeros(RATE * 2 // 5)),
        "faceless": video("faceless", [backdrop()] * 10, buzz(0.4)),
        "0.08 s": replace(
            video("short", [face] * 2, None), audio=sound_clip(folder, buzz(0.08), "short").audio
        ),
    }


def run(extractor, *clips):
    """Frames for each clip, as the pipeline gets them. No clip may crash the extractor."""
    if isinstance(extractor, Tabulated):
        extractor, clips = extractor.of(clips)
    outcomes = attempt(extractor, [extractor.inputs(clip) for clip in clips])
    assert all(outcome.lasting for outcome in outcomes), [outcome.frames.problems for outcome in outcomes]
    return [outcome.frames for outcome in outcomes]


def assert_well_formed(extractor, clip, frames):
    count = len(frames.values)
    assert frames.values.dtype == np.float32 and np.isfinite(frames.values).all()
    assert frames.values.shape == (count, len(extractor.columns)) and frames.names == extractor.names
    assert frames.start.shape == frames.end.shape == frames.valid.shape == (count,)
    assert not frames.values[~frames.valid].any()
    assert frames.start[0] >= 0 and (frames.start < frames.end).all()
    assert (frames.start[1:] >= frames.end[:-1] - 1e-9).all()
    assert not any("NaN" in problem.reason for problem in frames.problems)
    if any(column.pooling == "voiced" for column in extractor.columns):
        assert frames.voiced.shape == (count,)
    if extractor.modality == "text":
        assert count == len(clip.words)
    else:
        length = read_audio(clip.audio).duration if extractor.modality == "audio" else clip_length(clip.video)
        assert length - 0.1 < frames.end[-1] <= length + 1e-9


def test_importing_the_extractors_imports_no_heavy_library():
    heavy = {"torch", "transformers", "pandas", "numba", "librosa", "opensmile", "ai_edge_litert"}
    code = (
        "import sys; from affectflow.features.registry import EXTRACTORS;"
        f"[EXTRACTORS.load(kind) for kind in EXTRACTORS]; print(*{heavy} & set(sys.modules))"
    )
    assert not subprocess.check_output([sys.executable, "-c", code], text=True).split()


@pytest.mark.parametrize("kind", KINDS)
def test_speech_gives_named_finite_columns_in_order_inside_the_clip(load, kind):
    extractor = load(kind)
    assert extractor.modality in MODALITIES
    assert all(extractor.names) and len(set(extractor.names)) == len(extractor.names)
    [frames] = run(extractor, SPOKEN[0])
    assert_well_formed(extractor, SPOKEN[0], frames)
    assert frames.valid.mean() > 0.9 and not frames.problems
    assert frames.values.std(axis=0 if len(frames.values) > 1 else 1).any()


@pytest.mark.parametrize("kind", KINDS)
def test_a_clip_gives_the_same_alone_and_in_any_batch(load, odd, kind):
    extractor = load(kind)
    clips = [*SPOKEN, odd["0.08 s"]]
    alone = [run(extractor, clip)[0] for clip in clips]
    backwards = run(extractor, *clips[::-1])[::-1]
    after_a_failure = run(extractor, odd["empty"], clips[0])[1]
    for expected, found in zip([*alone, alone[0]], [*backwards, after_a_failure], strict=True):
        np.testing.assert_allclose(found.values, expected.values, atol=1e-4)
        for name in "start", "end", "valid", "voiced", "problems":
            assert np.array_equal(getattr(found, name), getattr(expected, name)), name


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("case", LACKS)
def test_an_odd_clip_gives_valid_frames_or_a_reason(load, odd, kind, case):
    extractor = load(kind)
    [frames] = run(extractor, odd[case])
    if len(frames.values):
        assert_well_formed(extractor, odd[case], frames)
    kinds = {problem.kind for problem in frames.problems}
    if extractor.modality in LACKS[case]:
        assert not frames.valid.any() and kinds & {"absent", "failed"}
    elif (case, extractor.modality) == ("silent", "audio") and kind != TABLE:
        assert len(frames.values) and any("silence" in problem.reason for problem in frames.problems)
    else:
        assert frames.valid.any() and kinds <= {"repaired", "suspect"}


def span_of(frames, chosen):
    return frames.start[chosen][0], frames.end[chosen][-1]


# A transformer's later layers mix the whole clip, so the burst's place is read from its input.
LOCAL_OPTIONS = {kind: {"layers": (0,)} for kind in ("hf_audio", "whisper")}
# By their definitions, these COVAREP columns span 40 ms or more. Its own tests see that they are centred.
SLOW_COLUMNS = ("HMPD", "peakSlope")


@pytest.mark.parametrize("kind", kinds_of("audio"))
@pytest.mark.parametrize("at", [0.413, 1.207])
def test_a_tone_burst_is_placed_within_20_ms(load, tmp_path, kind, at):
    clip = sound_clip(tmp_path, noise(2, level=0.001) + placed(tone(0.3, 440), at, 2))
    [frames] = run(load(kind, **LOCAL_OPTIONS.get(kind, {})), clip)
    time = (frames.start + frames.end) / 2
    # Each frame is scored from 0, like the background, to 1, like the burst's core, by the columns that
    # tell the two apart. The burst's place is the centre of that score.
    core = frames.values[np.abs(time - at - 0.15) < 0.08]
    background = frames.values[(np.abs(time - at - 0.15) > 0.3) & frames.valid]
    contrast = core.mean(axis=0) - background.mean(axis=0)
    telling = np.abs(contrast) > 2 * (core.std(axis=0) + background.std(axis=0)) + 1e-6
    telling &= [not name.startswith(SLOW_COLUMNS) for name in frames.names]
    score = np.median((frames.values - background.mean(axis=0))[:, telling] / contrast[telling], axis=1)
    start, end = span_of(frames, (score > 0.5) & frames.valid)
    assert (start + end) / 2 == pytest.approx(at + 0.15, abs=0.02)
    # Whisper's first frames each hear 65 ms, which widens a burst on both sides.
    assert (start, end) == pytest.approx((at, at + 0.3), abs=0.0325 if kind == "whisper" else 0.02)


@pytest.mark.parametrize("kind", kinds_of("audio"))
def test_voicing_is_placed_within_the_pitch_window(load, tmp_path, kind):
    extractor = load(kind)
    [frames] = run(extractor, sound_clip(tmp_path, noise(2, level=0.001) + placed(buzz(0.4), 0.813, 2)))
    if not any(column.pooling == "voiced" for column in extractor.columns):
        assert frames.voiced is None
        return
    half_window = 0.05 if kind == "covarep" else 0.03
    start, end = span_of(frames, frames.voiced)
    assert (start, end) == pytest.approx((0.813, 1.213), abs=half_window)
    assert (start + end) / 2 == pytest.approx(1.013, abs=0.02)


@pytest.mark.parametrize("kind", kinds_of("vision"))
@pytest.mark.parametrize(("appears", "rate"), [(0.52, 25), (1.1, 30)])
def test_a_faces_appearance_is_placed_within_one_frame(load, tmp_path, kind, appears, rate):
    [frames] = run(load(kind), clip_of(appearing_face(tmp_path / "a.mp4", appears, 1.6, rate)))
    assert span_of(frames, frames.valid) == pytest.approx((appears, 1.6), abs=1 / 25 + 1e-6)
    assert frames.valid[frames.valid.argmax() :].all()


def speech(seconds):
    return np.resize(np.concatenate([read_audio(clip.audio).samples for clip in SPOKEN]), int(seconds * RATE))


@pytest.fixture(scope="module")
def five_minutes(tmp_path_factory):
    sound = speech(300)
    path = write_video(tmp_path_factory.mktemp("long") / "a.mp4", repeat(draw_face(), 300 * 25), sound=sound)
    return Clip(SPOKEN[0].words * 130, Media(str(path)), Media(str(path)))


@pytest.mark.long
@pytest.mark.parametrize("kind", KINDS)
def test_a_five_minute_clip_is_extracted_to_its_end(load, five_minutes, kind):
    extractor = load(kind, fps=1) if kind == "hf_vision" else load(kind)
    [frames] = run(extractor, five_minutes)
    assert_well_formed(extractor, five_minutes, frames)
    assert frames.valid.mean() > 0.99


@pytest.mark.long
@pytest.mark.parametrize("kind", ["covarep", "librosa", "opensmile"])
def test_the_longest_clip_fits_the_declared_memory(tmp_path, kind):
    media = write_sound(tmp_path / "a.wav", speech(MAX_CLIP_SECONDS))
    code = (
        "import sys; from affectflow.features import extract; from benchmarks.extractors import peak_gb;"
        "print(extract(*sys.argv[1:]).end[-1], peak_gb())"
    )
    output = subprocess.check_output([sys.executable, "-c", code, kind, media.path], cwd=REPOSITORY)
    end, peak = map(float, output.split())
    print(f"{kind} peaks at {peak:.2f} GB")
    assert end == MAX_CLIP_SECONDS
    assert peak < EXTRACTORS.load(kind).memory_gb
