"""Running the user's `FeatureExtraction` on pictures that were decoded here."""

import re
import shutil
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

from affectflow.errors import AffectflowError, PassingError
from affectflow.features.vision.face.options import RgbImage

# OpenCV reads Motion JPEG in AVI even where it was built without FFmpeg.
VIDEO, TABLE, LOG = "clip.avi", "clip.csv", "log.txt"
JPEG_QUANTISER = 2  # FFmpeg's finest usual one
HOW_TO_GET = (
    "Build it from https://github.com/TadasBaltrusaitis/OpenFace and set `binary` to its path, "
    "or set `csv_dir` to output that you already have."
)


def find_program(binary: str) -> Path:
    found = shutil.which(Path(binary).expanduser() if binary.startswith("~") else binary)
    if found is None:
        raise AffectflowError(f"OpenFace's program '{binary}' is not found, or cannot be run.\n{HOW_TO_GET}")
    # OpenFace looks for its models beside the path that it was started by.
    return Path(found).resolve()


def write_video(folder: Path, images: Iterable[RgbImage], rate: float) -> None:
    """One frame for each image, so that a row's number tells its true time."""
    import av

    with av.open(f"file:{folder / VIDEO}", "w", format="avi") as container:
        stream = container.add_stream("mjpeg", Fraction(rate).limit_denominator(1001))
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.pix_fmt, stream.codec_context.thread_count = "yuvj420p", 1
        stream.codec_context.qmin = stream.codec_context.qmax = JPEG_QUANTISER
        for index, image in enumerate(images):
            if index == 0:
                stream.codec_context.height, stream.codec_context.width = image.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())


def run_program(program: Path, folder: Path, landmarks: bool, seconds: float, au_static: bool = True) -> Path:
    """Run it on the video in `folder`, and return its CSV."""
    import psutil

    command = [str(program), "-f", str(folder / VIDEO), "-out_dir", str(folder), "-pose", "-aus", "-gaze"]
    command += ["-2Dfp", "-3Dfp"] if landmarks else []
    command += ["-au_static"] if au_static else []
    with (
        (folder / LOG).open("wb") as log,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as process,
    ):
        try:
            process.wait(seconds)
        except subprocess.TimeoutExpired:
            raise PassingError(f"OpenFace ran past its time limit: {seconds:g} s") from None
        finally:
            if process.returncode is None:
                # The program may be a script around the real one.
                for child in psutil.Process(process.pid).children(recursive=True):
                    with suppress(psutil.NoSuchProcess):
                        child.kill()
                process.kill()
    # The video is our own, so the fault is the installation's or the machine's, and may be mended.
    if process.returncode or not (folder / TABLE).exists():
        outcome = "failed" if process.returncode else "wrote no CSV"
        raise PassingError(f"OpenFace {outcome}: exit status {process.returncode}{_last_words(folder)}")
    return folder / TABLE


def _last_words(folder: Path) -> str:
    """The last line that the program wrote, with file names in place of paths."""
    lines = (folder / LOG).read_text(errors="replace").strip().splitlines()
    return ", after '{}'".format(re.sub(r"\S*[/\\]", "", lines[-1])[:160]) if lines else ""
