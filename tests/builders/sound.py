"""Sounds whose right values are known, and files that hold them."""

from fractions import Fraction

import av
import numpy as np

from affectflow.records import Clip, Media

RATE = 16_000


def tone(seconds, hertz=440.0, *, rate=RATE, level=0.25):
    return (level * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def buzz(seconds, hertz=150.0, *, level=0.15):
    """A tone with falling harmonics, which pitch trackers take for a voice."""
    harmonics = range(1, int(4000 / hertz))
    return sum(tone(seconds, hertz * harmonic, level=level / harmonic) for harmonic in harmonics)


def noise(seconds, *, level=0.1, seed=0):
    return np.random.default_rng(seed).normal(0, level, round(seconds * RATE)).astype(np.float32)


def placed(sound, at, seconds, *, rate=RATE):
    """`sound` from `at` on, in `seconds` of silence."""
    whole = np.zeros(round(seconds * rate), np.float32)
    whole[round(at * rate) :][: len(sound)] = sound
    return whole


def energy_centre(samples):
    """The time, in seconds, around which a sound's energy lies."""
    return np.average(np.arange(len(samples)), weights=samples.astype(float) ** 2) / RATE


def write_sound(
    path, samples, *, rate=RATE, codec="pcm_f32le", layout="mono", picture=None, pieces=None, **opening
):
    """Write `samples` [N] or [channels, N], and return the file as `Media`.

    `pieces` is a list of (start in seconds, samples), in place of `samples`. `picture` adds so many
    seconds of black video from time zero, or "cover" for cover art.
    """
    with av.open(f"file:{path}", "w", **opening) as container:
        video = None if picture is None else _add_picture(container, picture)
        stream = container.add_stream(codec, rate, layout=layout)
        if video:
            black = np.zeros((32, 32, 3), np.uint8)
            for _ in range(1 if picture == "cover" else round(picture * 25)):
                container.mux(video.encode(av.VideoFrame.from_ndarray(black, "rgb24")))
            container.mux(video.encode())
        for start, piece in pieces or [(0, samples)]:
            interleaved = np.atleast_2d(piece).T.astype(np.float32)
            for first in range(0, len(interleaved), 1024):
                block = np.ascontiguousarray(interleaved[first : first + 1024]).reshape(1, -1)
                frame = av.AudioFrame.from_ndarray(block, "flt", layout)
                frame.rate, frame.time_base, frame.pts = rate, Fraction(1, rate), round(start * rate) + first
                container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return Media(str(path))


def sound_clip(folder, samples, name="sound"):
    return Clip(audio=write_sound(folder / f"{name}.wav", samples))


def _add_picture(container, picture):
    if picture != "cover":
        return container.add_stream("libx264", 25, width=32, height=32)
    stream = container.add_stream("png", width=32, height=32, pix_fmt="rgb24")
    stream.disposition = av.stream.Disposition.attached_pic
    return stream
