"""Opening a local media file, and the clock that its streams share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
from av.container import InputContainer

from affectflow import lfs
from affectflow.errors import MEDIA_ABSENT, MediaError
from affectflow.records import Media, Problem

MAX_CLIP_SECONDS = 1800
CUT_SHORT_SECONDS = 0.25  # a stream may end this much before its stated end without being called cut off

# Playlists and concatenation scripts make FFmpeg open other files or addresses, so only these are read.
FORMATS = (
    "mov,mp4,matroska,webm,avi,flv,mpeg,mpegts,mxf,asf,ogg,wav,w64,flac,mp3,aac,ac3,aiff,caf,au,"
    "nistsphere,amr,dv,gif,nut,yuv4mpegpipe"
)


@contextmanager
def open_media(media: Media | None, *, for_pictures: bool = False) -> Iterator[InputContainer]:
    """Open a file. Bad content raises `MediaError`; a passing fault, such as a lost mount, `OSError`."""
    if media is None:
        raise MediaError(MEDIA_ABSENT)
    path = Path(media.path).absolute()
    try:
        # Python reports a fault of the disk or of permissions better than FFmpeg's probing does.
        with path.open("rb") as file:
            if not (head := file.read(len(lfs.POINTER_START))):
                raise MediaError("media file is empty")
            if lfs.is_pointer(head):
                raise MediaError(f"media file is a Git LFS pointer: {lfs.REMEDY}")
    except FileNotFoundError, IsADirectoryError:
        if media.digest:  # It was there when it was hashed, so its mount has gone.
            raise
        raise MediaError(MEDIA_ABSENT) from None
    # On opening, FFmpeg decodes some pictures to learn their order and times, which an MP4's index states.
    skips = head[4:8] == b"ftyp" and not for_pictures
    container = None
    try:
        with av.open(
            f"file:{path}",
            container_options={"protocol_whitelist": "file", "format_whitelist": FORMATS},
            options={"skip_frame": "all"} if skips else {},
        ) as container:
            yield container
    except av.FFmpegError as error:
        # While opening, a lack of memory is FFmpeg's answer to an absurd size in a damaged header.
        if isinstance(error, MemoryError) and container is not None:
            raise
        if isinstance(error, OSError):
            # FFmpeg also answers EIO to some damaged files. Reading it through tells the two apart.
            _read_through(path)
        raise MediaError(f"media file is unreadable: {error.strerror}") from None


def _read_through(path: Path) -> None:
    with path.open("rb") as file:
        while file.read(1 << 24):
            pass


def origin(container: InputContainer) -> float:
    """The time stamp, in seconds, that a player shows as zero."""
    return (container.start_time or 0) / av.time_base


def stated_length(container: InputContainer, media: Media) -> float | None:
    """The clip's length by the file's header. Refuses a clip past the limit before anything is decoded."""
    ends = [end for end in (container.duration and container.duration / av.time_base, media.end) if end]
    if not ends:
        return None
    length = max(0.0, min(ends) - media.start)
    refuse_if_long(length)
    return length


def refuse_if_long(seconds: float) -> None:
    if seconds > MAX_CLIP_SECONDS:
        raise MediaError(f"clip is too long: {seconds:.0f} s, and the limit is {MAX_CLIP_SECONDS} s")


def stream_end(container: InputContainer, stream: av.stream.Stream) -> float | None:
    """Where a stream ends by the file's header, on a player's clock."""
    if stream.duration and stream.time_base:
        return float(((stream.start_time or 0) + stream.duration) * stream.time_base) - origin(container)
    return container.duration / av.time_base if container.duration else None


def cut_short(
    modality: str, media: Media, stated_end: float | None, decoded_end: float
) -> tuple[Problem, ...]:
    """Say so if a stream ends before the span, or the header, promises. Times are the file's."""
    promised = media.end if media.end is not None else stated_end
    if promised is None or decoded_end >= promised - CUT_SHORT_SECONDS:
        return ()
    found, length = max(0.0, decoded_end - media.start), promised - media.start
    return (Problem(modality, "suspect", f"media is cut short: {found:.2f} s of {length:.2f} s"),)


def clip_length(media: Media | None) -> float | None:
    """The length of a clip by its file's header."""
    with open_media(media) as container:
        assert media is not None
        return stated_length(container, media)
