"""Running an extractor so that a bad clip costs only that clip."""

import gc
import re
from collections.abc import Sequence
from dataclasses import dataclass

from affectflow.errors import (
    MEDIA_ABSENT,
    NOT_IN_TABLE,
    UNKNOWN_TEXT,
    AffectflowError,
    ClipError,
    MediaError,
    PassingError,
)
from affectflow.features.extractor import Extractor
from affectflow.records import Clip, Frames, Problem, ProblemKind

# torch's words for a GPU that is full or broken. That is no clip's fault: others share the GPU.
GPU_FAULT = re.compile(
    r"CUDA (out of memory|error|driver error)|CUBLAS_STATUS|CUDNN_STATUS|MPS backend out of"
)


@dataclass(frozen=True)
class ClipOutcome:
    frames: Frames
    lasting: bool = True
    """Whether the same input would give this again. A crash or a lack of memory might not."""

    @classmethod
    def failure(cls, modality: str, reason: str) -> ClipOutcome:
        return cls(Frames.empty((), Problem(modality, "failed", reason)), lasting=False)


def attempt(extractor: Extractor, clips: Sequence[Clip]) -> list[ClipOutcome]:
    """Extract a chunk. A fault that is not a clip's own, such as a lost mount, is raised."""
    if len(clips) > 1 and type(extractor).extract_batch is not Extractor.extract_batch:
        try:
            found = extractor.extract_batch(clips)
            return [_checked(extractor, clip, frames) for clip, frames in zip(clips, found, strict=True)]
        except Exception:
            pass  # One by one, the clip at fault shows itself.
    return [_alone(extractor, clip) for clip in clips]


def _alone(extractor: Extractor, clip: Clip) -> ClipOutcome:
    try:
        return _checked(extractor, clip, extractor.extract(clip))
    except PassingError as error:
        return ClipOutcome.failure(extractor.modality, str(error))
    except ClipError as error:
        kind: ProblemKind = (
            "failed" if isinstance(error, MediaError) and not _is_counted(str(error)) else "absent"
        )
        return ClipOutcome(Frames.empty((), extractor.problem(kind, str(error))))
    except OSError, AffectflowError:
        raise
    except MemoryError:
        return ClipOutcome.failure(extractor.modality, "the extractor ran out of memory")
    except Exception as error:
        if isinstance(error, RuntimeError) and GPU_FAULT.search(str(error)):
            raise AffectflowError(
                f"The GPU failed: {str(error).splitlines()[0]}\nThe finished clips are kept. Free the GPU, "
                "lower AFFECTFLOW_WORKERS, or name another device in AFFECTFLOW_DEVICE, and run again."
            ) from None
        return ClipOutcome.failure(
            extractor.modality, f"the extractor raised {type(error).__name__}: {error}"
        )
    finally:
        gc.collect(1)  # PyAV's objects form cycles that hold megabytes, but are too few to set this off.


def _checked(extractor: Extractor, clip: Clip, frames: Frames) -> ClipOutcome:
    if not isinstance(frames, Frames):
        raise TypeError("`extract` must return `self.frames(...)`")
    if extractor.modality == "text" and clip.words and len(frames.values) != len(clip.words):
        raise ValueError(f"{len(frames.values)} frames for {len(clip.words)} words")
    return ClipOutcome(frames)


def is_missing(problem: Problem) -> bool:
    """Whether a problem counts towards `max_missing`. A readable clip with no face or sound does not."""
    return problem.kind == "failed" or _is_counted(problem.reason)


def _is_counted(reason: str) -> bool:
    return reason.partition(":")[0] in (MEDIA_ABSENT, NOT_IN_TABLE, UNKNOWN_TEXT)
