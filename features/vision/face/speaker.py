"""Which face is the speaker's: in each shot, the one whose lips move while there is speech."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import cv2
import numpy as np
from numpy.typing import NDArray

from affectflow.errors import ClipError
from affectflow.features.media.audio import SAMPLE_RATE, read_audio
from affectflow.features.vision.face.follower import Trail, similar_size
from affectflow.features.vision.face.geometry import HeadShape
from affectflow.records import Media, Problem

STEP_SECONDS = 0.04  # lips and loudness are compared on a grid with this step
SPEECH_RANGE_DB = 15  # below the clip's loud level
LOUD_PERCENTILE = 95
LIP_LEAD_STEPS = 2  # lips move a little before and after the sound
SYLLABLE_BAND_SECONDS = 0.028, 0.1  # two smoothings; their difference has no jitter and no slow smile
MIN_FPS = 12  # below this, syllables fall between the frames
MIN_SPEECH_SECONDS = 0.3  # a face that is seen for less cannot be judged
# Nor can one that is seen for under this share of another's time in the shot, unless that is still long.
# Such a face is mostly turned away, and its points jitter as if it spoke.
GLIMPSE, LONG_LOOK_SECONDS = 0.25, 1.0
TRUST_SECONDS = 0.5  # the movement of a face that is seen for this long counts half
# Movement is the mean deviation of the mouth's opening in that band, as a share of the span of the eyes.
# In MELD, listeners mostly stay under 0.0055, and speakers reach from 0.0025 to 0.03.
STILL, TALKING = 0.002, 0.007
SHARE_OF_BEST = 0.6  # between the two, a face needs this share of the movement of the clip's best


@dataclass(frozen=True)
class _Lips:
    trail: Trail
    movement: float
    seconds: float
    """For how long the face was seen during speech."""

    @property
    def rank(self) -> float:
        return self.movement * self.seconds / (self.seconds + TRUST_SECONDS)


def choose_speaker(
    trails: Sequence[Trail], start: NDArray[np.float64], end: NDArray[np.float64], audio: Media | None
) -> tuple[list[Trail], list[Problem]]:
    """The trails that show the speaker, given the times of the clip's pictures. None overlaps another."""
    grid = np.arange(0, end[-1], STEP_SECONDS)
    problems = []
    try:
        speech = _speech(read_audio(audio).samples, len(grid))
    except ClipError:
        speech = np.ones(len(grid), bool)
        problems.append(_suspect("speaker's face chosen without sound"))
    if np.median(end - start) > 1 / MIN_FPS:
        problems.append(_suspect(f"speaker's face chosen at under {MIN_FPS} frames a second"))

    shown = np.searchsorted(start, grid + STEP_SECONDS / 2) - 1
    lips = [_lips(trail, start, grid, speech & np.isin(shown, list(trail.faces))) for trail in trails]
    longest = {face.trail.shot: face.seconds for face in sorted(lips, key=lambda face: face.seconds)}
    judged = [
        face
        for face in lips
        if face.seconds >= np.clip(GLIMPSE * longest[face.trail.shot], MIN_SPEECH_SECONDS, LONG_LOOK_SECONDS)
    ]
    if not judged and speech.sum() * STEP_SECONDS < 2 * MIN_SPEECH_SECONDS:
        if len(trails) > 1:
            problems.append(_suspect("too little speech to tell the speaker: the most visible face is used"))
        return [max(trails, key=lambda trail: len(trail.faces) * trail.usual_side)], problems

    best = max(judged, key=lambda face: face.rank).movement if judged else 0.0
    talking = [face for face in judged if face.movement >= np.clip(SHARE_OF_BEST * best, STILL, TALKING)]
    talking.sort(key=lambda face: (face.trail.shot, -face.rank))
    chosen = [
        trail
        for _, faces in groupby(talking, key=lambda face: face.trail.shot)
        for trail in _one_person([face.trail for face in faces])
    ]
    seen, used = ({index for trail in group for index in trail.faces} for group in (trails, chosen))
    if not chosen:
        problems.append(Problem("vision", "absent", "no speaking face found"))
    elif seen - used:
        problems.append(
            _suspect(f"only a listener's face is shown: {len(seen - used)} of {len(start)} frames")
        )
    return chosen, problems


def _one_person(trails: list[Trail]) -> list[Trail]:
    """The first trail, and those that can be the same face after it was lost."""
    person = trails[:1]
    for trail in trails[1:]:
        apart = all(trail.faces.keys().isdisjoint(other.faces) for other in person)
        if apart and similar_size(trail.usual_side, person[0].usual_side):
            person.append(trail)
    return person


def _speech(samples: NDArray[np.float32], steps: int) -> NDArray[np.bool_]:
    width = round(STEP_SECONDS * SAMPLE_RATE)
    padded = np.pad(samples, (0, max(0, steps * width - len(samples))))
    power = padded[: steps * width].reshape(steps, width).var(axis=1)
    loud = power > np.percentile(power, LOUD_PERCENTILE) * 10 ** (-SPEECH_RANGE_DB / 10)
    if not loud.any():
        raise ClipError("sound is digital silence")
    return np.convolve(loud, np.ones(2 * LIP_LEAD_STEPS + 1))[LIP_LEAD_STEPS:-LIP_LEAD_STEPS] > 0


def _lips(
    trail: Trail, start: NDArray[np.float64], grid: NDArray[np.float64], counted: NDArray[np.bool_]
) -> _Lips:
    if not counted.any():
        return _Lips(trail, 0.0, 0.0)
    head = HeadShape(np.array([face.points for face in trail.faces.values()]))
    opening = np.interp(grid, start[list(trail.faces)], head.measure("mouth_opening"))[None]
    fine, coarse = (
        cv2.GaussianBlur(opening, (0, 1), seconds / STEP_SECONDS, borderType=cv2.BORDER_REPLICATE)[0]
        for seconds in SYLLABLE_BAND_SECONDS
    )
    return _Lips(trail, float(np.abs(fine - coarse)[counted].mean()), counted.sum() * STEP_SECONDS)


def _suspect(reason: str) -> Problem:
    return Problem("vision", "suspect", reason)
