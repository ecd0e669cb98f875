"""The CPU time of each extractor, aligner and the recogniser, called as a user calls them, on one thread.

    python -m benchmarks.extractors DATA [NAME]...

The short input is one MOSI clip. The long one is the recordings of `alignment/` joined into one, or for
vision half a minute of MOSI's longest clip. Each name runs in a new process, and decoding is included.
"""

import csv
import json
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from uuid import uuid4

from benchmarks.clock import measure

SHORT_CLIP, LONG_CLIP = "03bSnISJMiM_9", "2WGyTLYerpo_44"
LONG_VIDEO_SECONDS = 30
NOT_TIMED = ("none", "openface", "published_")  # These need a program or files that DATA lacks.
MORE_ENTRIES = {
    "whisper_small": {"kind": "hf_audio", "model": "openai/whisper-small"},
    "joined": {"kind": "joined", "parts": {"egemaps": {"kind": "opensmile"}, "mfcc": {"kind": "librosa"}}},
    "feature_table": {"kind": "feature_table", "modality": "vision"},
}
SERVICES = {
    "hmm": "Word times, `hmm`",
    "ctc": "Word times, `ctc`",
    "recogniser": "Speech recognition",
    "pooling": "Pooling `covarep` into words",
}


@dataclass(frozen=True)
class Input:
    path: str
    text: str
    seconds: float


def job(name: str, entry: dict[str, str], given: Input) -> Callable[[], object]:
    """The call to time. Imports are part of the first call's cost, so they are made here."""
    from affectflow.features import align_words, extract
    from affectflow.records import Media

    media = Media(given.path, end=given.seconds)
    if name in ("hmm", "ctc"):
        return partial(align_words, media, given.text, aligner=name)
    if name == "recogniser":
        return partial(extract, "affectflow.features.speech.recogniser:Whisper", media, text="")
    if name == "pooling":
        import numpy as np

        from affectflow.features.audio.covarep.extractor import COLUMNS
        from affectflow.features.pooling.windows import pool

        edges = np.linspace(0, given.seconds, len(given.text.split()) + 1)
        return partial(pool, extract("covarep", media, quirks=True), COLUMNS, edges[:-1], edges[1:])
    if name == "feature_table":
        entry = entry | {"path": timed_table(given)}
    return partial(extract, media=None if name == "bert" else media, text=given.text, **entry)


def timed_table(given: Input) -> str:
    """35 columns at 30 frames a second, as OpenFace's action units are. Each call reads the whole file."""
    import numpy as np

    path, times = Path(gettempdir(), f"{uuid4().hex}.csv"), np.arange(0, given.seconds, 1 / 30)
    values = np.column_stack([times, np.random.default_rng(0).random((len(times), 35))])
    header = ",".join(["id", "time", *(f"unit_{number}" for number in range(35))])
    np.savetxt(path, values, Path(given.path).stem + ",%.4f" * 36, header=header, comments="")
    return str(path)


def time_calls(name: str, entry: dict[str, str], inputs: list[dict]) -> None:
    """Runs in the new process, whose CPU time after the first call is that call's with start-up."""
    costs: list[float] = []
    for given in inputs:
        call = job(name, entry, Input(**given))
        began = time.process_time() if costs or name == "pooling" else 0
        call()
        costs.append(time.process_time() - began)
    print(json.dumps([*costs, peak_gb()]))


def peak_gb() -> float:
    """This process's own. `ru_maxrss` starts at the peak of the process that started it."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e9


def short_input(data: Path) -> Input:
    from affectflow.features.media.container import clip_length
    from affectflow.records import Media

    path = str(next((data / "mosi").rglob(f"{SHORT_CLIP}.mp4")))
    with (data / "mosi_text/label.csv").open() as file:
        texts = {f"{row['video_id']}_{row['clip_id']}": row["text"] for row in csv.DictReader(file)}
    return Input(path, texts[SHORT_CLIP].lower(), clip_length(Media(path)))


def long_speech(data: Path, scratch: Path) -> Input:
    import numpy as np

    from affectflow.features.media.audio import SAMPLE_RATE, read_audio
    from affectflow.records import Media
    from tests.builders.sound import write_sound

    paths = sorted((data / "alignment").glob("*.wav"))
    samples = np.concatenate([read_audio(Media(str(path))).samples for path in paths])
    tables = (path.with_suffix(".words.csv").read_text().splitlines() for path in paths)
    text = " ".join(row["word"] for table in tables for row in csv.DictReader(table))
    return Input(write_sound(scratch / "long.wav", samples).path, text, len(samples) / SAMPLE_RATE)


def main(data: Path, names: list[str], scratch: Path) -> None:
    from affectflow.features.registry import EXTRACTORS
    from affectflow.pipeline.commands.init.params import EXTRACTOR_ENTRIES

    short, speech = short_input(data), long_speech(data, scratch)
    again = replace(short, path=str(shutil.copy(short.path, scratch)))  # The last file's sound is kept.
    video = Input(str(next((data / "mosi").rglob(f"{LONG_CLIP}.mp4"))), "", LONG_VIDEO_SECONDS)
    print(
        f"| | First call with start-up, CPU s | Later call on {short.seconds:.1f} s, CPU s per s "
        f"| {speech.seconds:.0f} s of speech or {video.seconds} s of video, CPU s per s | Peak memory, GB |\n"
        "|---|---|---|---|---|"
    )
    entries = EXTRACTOR_ENTRIES | MORE_ENTRIES
    for name in names or [*(name for name in entries if not name.startswith(NOT_TIMED)), *SERVICES]:
        entry = {} if name in SERVICES else entries[name]
        kind = entry and EXTRACTORS.load(entry["kind"])
        long = video if entry.get("modality", getattr(kind, "modality", "")) == "vision" else speech
        arguments = name, entry, [vars(given) for given in (short, again, long)]
        command = [sys.executable, "-c", f"import benchmarks.extractors as b; b.time_calls(*{arguments!r})"]
        output = measure(command, Path(__file__).parents[1], OMP_NUM_THREADS="1", TMPDIR=str(scratch)).output
        first, later, large, memory = json.loads(output.splitlines()[-1])
        label = SERVICES.get(name, f"`{name}`")
        rates = f"{later / short.seconds:.4f} | {large / long.seconds:.4f}"
        print(f"| {label} | {first:.2f} | {rates} | {memory:.2f} |", flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), sys.argv[2:], Path(folder))
