"""Make the demo corpus: `python -m affectflow.pipeline.demo.generate [FOLDER]`. Needs `espeak-ng`.

Each clip has a sentiment. Its words, its voice and its smile each show that sentiment with an error of
their own, so no one modality tells it all.
"""

import csv
import io
import shutil
import subprocess
import wave
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import av
import numpy as np
import typer
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d
from scipy.signal import resample_poly

from affectflow.errors import AffectflowError
from affectflow.features.media.audio import SAMPLE_RATE
from affectflow.pipeline.demo import CORPUS
from affectflow.pipeline.demo.face import Look, draw_face
from affectflow.pipeline.demo.sentences import SENTENCES
from affectflow.records import Split

SEED = 0
SIZE = (320, 240)  # pixels
FPS = 25
LIMIT = 3.0  # of the score's scale
WORDS_ERROR, VOICE_ERROR, SMILE_ERROR = 0.6, 0.9, 0.9  # standard deviations, in points of the score
LEAD_SECONDS = 0.2  # of silence before the speech, and at least as much after it
MIN_SECONDS = 2.0
ROOM_NOISE = 0.002  # of full scale: recordings are never digitally silent
BLINK_SECONDS = 0.06
# Without `cpu-independent`, x264 does not always give the same bytes for the same pictures.
VIDEO_OPTIONS = {"crf": "26", "preset": "slow", "threads": "1", "x264-params": "cpu-independent=1"}
AUDIO_BIT_RATE = 40_000


@dataclass(frozen=True)
class Speaker:
    split: Split
    voice: str
    """One of eSpeak NG's formant voices, which are rules and not recordings."""
    look: Look


SPEAKERS = (
    Speaker("train", "en-us+klatt", Look()),
    Speaker(
        "train",
        "en-us+f2",
        Look((240, 200, 175), (150, 80, 35), (60, 110, 70), (150, 60, 70), (215, 205, 185), 0.72, True),
    ),
    Speaker(
        "train",
        "en-us+m3",
        Look((165, 115, 80), (25, 20, 20), (60, 40, 25), (70, 120, 90), (190, 205, 190), 0.77),
    ),
    Speaker(
        "train",
        "en-us+klatt2",
        Look((205, 155, 115), (35, 28, 30), (80, 55, 30), (200, 160, 60), (175, 190, 215), 0.73, True),
    ),
    Speaker(
        "train",
        "en-us+m1",
        Look((235, 195, 165), (120, 115, 110), (90, 120, 150), (80, 80, 90), (205, 195, 205), 0.78),
    ),
    Speaker(
        "train",
        "en-us+f5",
        Look((150, 100, 70), (30, 22, 20), (50, 35, 25), (120, 80, 150), (220, 215, 200), 0.74, True),
    ),
    Speaker(
        "valid",
        "en-us+m6",
        Look((215, 165, 125), (50, 35, 25), (85, 60, 35), (170, 90, 50), (185, 200, 205), 0.75),
    ),
    Speaker(
        "valid",
        "en-us+f1",
        Look((232, 188, 160), (165, 130, 70), (80, 120, 140), (50, 130, 140), (210, 200, 195), 0.73, True),
    ),
    Speaker(
        "test",
        "en-us+klatt4",
        Look((185, 135, 100), (40, 30, 25), (65, 45, 30), (45, 65, 100), (210, 215, 195), 0.76),
    ),
    Speaker(
        "test",
        "en-us+klatt3",
        Look((222, 175, 140), (85, 45, 35), (90, 100, 60), (180, 100, 120), (195, 200, 220), 0.72, True),
    ),
)


@dataclass(frozen=True)
class Take:
    """One clip to make. `voice` and `smile` are the sentiment that each shows, from -1 to 1."""

    id: str
    speaker: int
    text: str
    label: float
    voice: float
    smile: float


def plan() -> list[Take]:
    """Every speaker gets one sentence of each score, and no sentence is said twice."""
    rng = np.random.default_rng(SEED)
    dealt = {score: rng.permutation(len(sentences)) for score, sentences in SENTENCES.items()}
    takes = []
    for speaker in range(len(SPEAKERS)):
        for number, score in enumerate(rng.permutation(list(SENTENCES)), start=1):
            label = round(float(np.clip(rng.normal(score, WORDS_ERROR), -LIMIT, LIMIT)), 1)
            voice, smile = np.clip(rng.normal(label, [VOICE_ERROR, SMILE_ERROR]) / LIMIT, -1, 1)
            text = SENTENCES[score][dealt[score][speaker]]
            takes.append(Take(f"{_name(speaker)}_{number}", speaker, text, label, voice, smile))
    return takes


def generate(folder: Path, takes: list[Take]) -> None:
    if not shutil.which("espeak-ng"):
        raise AffectflowError("Making the demo corpus needs the program 'espeak-ng'.")
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "labels.csv").open("w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["id", "media", "text", "label", "split", "speaker"])
        for index, take in enumerate(takes):
            rng = np.random.default_rng([SEED, index])
            samples = _speak(take, rng)
            media = f"{take.id}.mp4"
            _write_clip(folder / media, _animate(take, samples, rng), samples)
            split = SPEAKERS[take.speaker].split
            table.writerow([take.id, media, take.text, take.label, split, _name(take.speaker)])


def _name(speaker: int) -> str:
    return f"speaker{speaker + 1:02}"


def _speak(take: Take, rng: np.random.Generator) -> NDArray[np.float32]:
    """A glad voice is higher, faster and louder. The sound lasts a whole number of video frames."""
    pitch, words_a_minute, amplitude = 60 + 25 * take.voice, 165 + 10 * take.voice, 70 + 25 * take.voice
    options = ["-p", f"{pitch:.0f}", "-s", f"{words_a_minute:.0f}", "-a", f"{amplitude:.0f}"]
    command = ["espeak-ng", "--stdout", "-z", "-v", SPEAKERS[take.speaker].voice, *options, take.text]
    with wave.open(io.BytesIO(subprocess.run(command, capture_output=True, check=True).stdout)) as file:
        steps = np.frombuffer(file.readframes(file.getnframes()), np.int16)
        speech = resample_poly(np.trim_zeros(steps) / 32768, SAMPLE_RATE, file.getframerate())
    frames = int(np.ceil(FPS * max(MIN_SECONDS, len(speech) / SAMPLE_RATE + 2 * LEAD_SECONDS)))
    samples = rng.normal(0, ROOM_NOISE, frames * SAMPLE_RATE // FPS)
    samples[round(LEAD_SECONDS * SAMPLE_RATE) :][: len(speech)] += speech
    return samples.astype(np.float32)


def _animate(
    take: Take, samples: NDArray[np.float32], rng: np.random.Generator
) -> Iterator[NDArray[np.uint8]]:
    """The jaw follows the speech's loudness, while the head sways and the eyes blink once."""
    loudness = gaussian_filter1d(samples.reshape(-1, SAMPLE_RATE // FPS).std(axis=1), 0.6)
    times = np.arange(len(loudness)) / FPS
    x, y, roll, waver = np.sin(rng.uniform(1, 3, (4, 1)) * times + rng.uniform(0, 2 * np.pi, (4, 1)))
    blink = np.exp(-(((times - rng.uniform(0, times[-1])) / BLINK_SECONDS) ** 2))
    across, height = rng.uniform(0.44, 0.56), rng.uniform(0.58, 0.68)
    for frame, jaw in enumerate(0.7 * loudness / loudness.max()):
        yield draw_face(
            SIZE,
            centre=(across + 0.012 * x[frame], 0.48 + 0.008 * y[frame]),
            height=height,
            look=SPEAKERS[take.speaker].look,
            smile=0.9 * take.smile + 0.1 * waver[frame],
            jaw=jaw,
            blink=blink[frame],
            roll=3 * roll[frame],
        )


def _write_clip(path: Path, pictures: Iterator[NDArray[np.uint8]], samples: NDArray[np.float32]) -> None:
    with av.open(path, "w", options={"movflags": "faststart", "fflags": "bitexact"}) as container:
        video = container.add_stream("libx264", FPS, VIDEO_OPTIONS, width=SIZE[0], height=SIZE[1])
        audio = container.add_stream("aac", SAMPLE_RATE, layout="mono", bit_rate=AUDIO_BIT_RATE)
        for picture in pictures:
            container.mux(video.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        sound = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
        sound.rate, sound.pts = SAMPLE_RATE, 0
        container.mux([*video.encode(), *audio.encode(sound), *audio.encode()])


def main(folder: Annotated[Path, typer.Argument()] = CORPUS) -> None:
    """Write the demo's clips and labels.csv into FOLDER."""
    try:
        generate(folder, plan())
    except AffectflowError as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    typer.run(main)
