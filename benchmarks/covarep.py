"""The CPU time of `covarep` against openSMILE's eGeMAPSv02 descriptors, and its agreement with the original.

    python benchmarks/covarep.py FOLDER

FOLDER holds WAV files. Agreement is reported for each NAME.wav that has the original's NAME.covarep.csv.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import opensmile
from numpy.typing import NDArray

from affectflow.features.audio.covarep.extractor import Covarep
from affectflow.features.media.audio import SAMPLE_RATE, read_audio
from affectflow.records import Clip, Frames, Media

ROUNDS = 5
LARGEST_RATIO = 6
UNCOMPARED = {"creak", "HMPDM_0", "HMPDM_1", "HMPDM_2", "HMPDM_3"}  # all zeros here


def correlations(frames: Frames, original: NDArray[np.float64]) -> dict[str, float]:
    """Per column. Phases are compared as unit phasors, and HMPDD without its two rows of rounding noise."""
    inner = np.delete(np.arange(len(original)), np.flatnonzero(original[:, 0])[[0, -1]])
    result = {}
    for name, ours, theirs in zip(frames.names, frames.values.T, original.T, strict=True):
        pair = np.array([ours, theirs])
        if name.startswith("HMPDM"):
            pair = np.exp(1j * pair)
        elif name.startswith("HMPDD"):
            pair = pair[:, inner]
        if name not in UNCOMPARED and np.ptp(theirs) > 0:
            result[name] = float(np.corrcoef(pair)[0, 1].real)
    return result


def report_agreement(paths: list[Path]) -> None:
    extractor = Covarep(Covarep.Options(quirks=True))
    lowest: dict[str, float] = {}
    for path in paths:
        if path.with_suffix(".covarep.csv").exists():
            original = np.loadtxt(path.with_suffix(".covarep.csv"), delimiter=",", skiprows=1)
            for name, r in correlations(extractor.extract(Clip(audio=Media(str(path)))), original).items():
                group = name if name == "HMPDM_24" else name.rstrip("0123456789") if "_" in name else name
                lowest[group] = min(r, lowest.get(group, r))
    for group, r in lowest.items():
        print(f"{group.rstrip('_'):10} lowest r in any recording {r:.5f}")


def cpu_seconds(job: Callable[[], object]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


def speed_ratio(paths: list[Path]) -> float:
    """Our time includes decoding, and openSMILE's does not. The first round warms both up."""
    clips = [Clip(audio=Media(str(path))) for path in paths]
    sounds = [read_audio(clip.audio) for clip in clips]
    ours = Covarep(Covarep.Options())
    peer = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02, opensmile.FeatureLevel.LowLevelDescriptors)
    rounds = [
        (
            cpu_seconds(lambda: ours.extract_batch(clips)),
            cpu_seconds(lambda: [peer.process_signal(sound.samples, SAMPLE_RATE) for sound in sounds]),
        )
        for _ in range(1 + ROUNDS)
    ]
    seconds = sum(sound.duration for sound in sounds)
    own_cost, peer_cost = np.median(rounds[1:], axis=0) / seconds
    print(f"CPU s per audio s, on {seconds:.1f} s: covarep {own_cost:.4f}, eGeMAPSv02 {peer_cost:.4f}")
    print(f"ratio {own_cost / peer_cost:.2f} (at most {LARGEST_RATIO})")
    return own_cost / peer_cost


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    recordings = sorted(parser.parse_args().folder.glob("*.wav"))
    if not recordings:
        parser.error("the folder has no WAV file")
    report_agreement(recordings)
    raise SystemExit(int(speed_ratio(recordings) > LARGEST_RATIO))
