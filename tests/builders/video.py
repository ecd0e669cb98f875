"""Video files whose every frame says which one it is, and videos of a drawn face."""

from fractions import Fraction

import av
import numpy as np

from affectflow.pipeline.demo.face import Look, draw_face
from affectflow.records import Clip, Media

BITS = 12
SOUND_RATE = 16_000
OTHER_LOOK = Look(skin=(190, 140, 105), hair=(30, 25, 20), shirt=(150, 60, 60))


def write_video(
    path,
    images,
    *,
    rate=25,
    times=None,
    codec="libx264",
    options=None,
    container_options=None,
    pixels="yuv420p",
    adjust=None,
    sound=None,
):
    """Encode RGB `images` or frames at `rate`, or at `times`. `adjust` may change the stream first."""
    defaults = {"preset": "veryfast", "crf": "16"} if codec == "libx264" else {"qmin": "2", "qmax": "2"}
    with av.open(f"file:{path}", "w", container_options=container_options or {}) as container:
        stream = container.add_stream(codec, rate, options={**defaults, **(options or {})})
        stream.codec_context.pix_fmt, stream.codec_context.thread_count = pixels, 1
        tick = 1 / Fraction(rate) if times is None else Fraction(1, 1000)
        stream.codec_context.time_base = tick
        if sound is not None:
            track = container.add_stream("aac", SOUND_RATE, layout="mono")
        if adjust:
            adjust(stream)
        for index, image in enumerate(images):
            frame = image if isinstance(image, av.VideoFrame) else av.VideoFrame.from_ndarray(image, "rgb24")
            if index == 0:
                stream.codec_context.width, stream.codec_context.height = frame.width, frame.height
            frame.pts, frame.time_base = index if times is None else round(times[index] * 1000), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if sound is not None:
            frame = av.AudioFrame.from_ndarray(np.float32(sound)[None], "fltp", "mono")
            frame.sample_rate, frame.pts = SOUND_RATE, 0
            container.mux([*track.encode(frame), *track.encode()])
    return path


def numbered(count):
    """Images that show their own number as black and white bars."""
    for number in range(count):
        bars = (number >> np.arange(BITS) & 1).astype(np.uint8) * 255
        yield np.ascontiguousarray(np.broadcast_to(bars.repeat(8)[None, :, None], (32, 8 * BITS, 3)))


def number_on(picture):
    return int((picture.rgb()[16, 4::8, 1] > 127) @ (1 << np.arange(BITS)))


def backdrop(size=(320, 240)):
    return np.full((size[1], size[0], 3), Look().background, np.uint8)


def appearing_face(path, appears=1.0, seconds=2.0, rate=25):
    """An empty picture, and from `appears` on a face."""
    face = draw_face()
    images = (face if index / rate >= appears else backdrop() for index in range(round(seconds * rate)))
    return write_video(path, images, rate=rate)


def syllables(index):
    """The jaw's opening in a frame, at four syllables a second and 25 frames a second."""
    return 0.4 - 0.4 * np.cos(2 * np.pi * 4 * index / 25)


def voice(seconds, since=0.0, until=np.inf):
    time = np.arange(round(seconds * SOUND_RATE)) / SOUND_RATE
    return 0.3 * np.sin(2 * np.pi * 200 * time) * ((time >= since) & (time < until))


def two_faces(left_jaw=0.0, right_jaw=0.0):
    """A large face on the left and a smaller one on the right, 640 by 240."""
    left = draw_face((640, 240), centre=(0.25, 0.5), height=0.75, jaw=left_jaw)
    return draw_face(onto=left, centre=(0.75, 0.5), height=0.5, jaw=right_jaw, look=OTHER_LOOK)


def clip_of(path, **settings):
    return Clip(video=Media(str(path), **settings), audio=Media(str(path)))
