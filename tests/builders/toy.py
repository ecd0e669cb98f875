"""A corpus of tones and a user's own extractor that misbehaves on request, for testing the runner."""

import signal
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import STDOUT, Popen

import numpy as np
import psutil

from tests.builders.sound import write_sound
from tests.builders.workspace import environment, make_workspace

MARK = "AFFECTFLOW_TEST_MARK"

# A file `faults/<clip>` beside the module holds what to do on meeting that clip. Each visit is logged.
EXTRACTOR = """
import ctypes, errno, os, resource, time
from pathlib import Path

from affectflow.features.extractor import Extractor
from affectflow.features.media.audio import read_audio
from affectflow.records import Column

HERE = Path(__file__).parent
GAIN = 1


class Level(Extractor):
    modality = "audio"
    batch_size = 2
    columns = (Column("level"),)

    def extract(self, clip):
        sound = read_audio(clip.audio)
        name = Path(clip.audio.path).stem
        with (HERE / "visits").open("a") as log:
            log.write(f"{name} {os.getpid()}\\n")
        fault = HERE / "faults" / name
        match fault.read_text() if fault.exists() else "":
            case "crash": ctypes.string_at(0)
            case "killed": os.kill(os.getpid(), 9)
            case "hang": time.sleep(3600)
            case "memory": raise MemoryError
            case "bug": 1 / 0
            case "mount": raise OSError(errno.EIO, "Input/output error")
            case "full": resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))  # as a full disk
            case "chatty": print("hello")
            case "wait":
                while fault.exists():
                    time.sleep(0.05)
        return self.frames([[GAIN * sound.samples.max()]], [0], [sound.duration])
"""


def level(number):
    return (number + 1) / 64


def add_clip(root, number):
    root.mkdir(exist_ok=True)
    table = root / "labels.csv"
    if not table.exists():
        table.write_text("id,media,text,label,split\n")
    split = ("train", "train", "valid", "test")[number % 4]
    with table.open("a") as file:
        file.write(f"c{number:02},c{number:02}.wav,,{number % 5 - 2}.5,{split}\n")
    return Path(write_sound(root / f"c{number:02}.wav", np.full(8000, level(number))).path)


def write_extractor(folder, module="toy"):
    (folder / "faults").mkdir()
    (folder / f"{module}.py").write_text(EXTRACTOR)


def toy_workspace(folder, clips=12):
    for number in range(clips):
        add_clip(folder / "corpus", number)
    params = {
        "streams": {"text": "none", "audio": "level", "vision": "none"},
        "extractors.level": {"kind": "toy:Level"},
        "methods.late_fusion.epochs": 2,
    }
    arguments = ["--corpus", f"table={folder / 'corpus'}", "--method", "late_fusion"]
    workspace = make_workspace(folder / "ws", *arguments, params=params)
    write_extractor(workspace)
    return workspace


def visits(folder):
    """Each clip that the extractor has met, in order."""
    log = folder / "visits"
    return [line.split()[0] for line in log.read_text().splitlines()] if log.exists() else []


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return found


def descendants(mark):
    """The living processes that a `started` command has led to, however they were detached."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK) == str(mark) and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


@contextmanager
def started(folder, *command, log="log", **settings):
    """A command in the background, in a process group of its own. Its output goes to `folder/../log`."""
    mark = Path(folder).parent / log
    # A suite that a shell runs in the background would hand on an ignored Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with mark.open("w") as output:
        process = Popen(
            command,
            cwd=folder,
            env=environment(**{MARK: str(mark), "PYTHONUNBUFFERED": "1"}, **settings),
            stdout=output,
            stderr=STDOUT,
            process_group=0,
        )
    process.log = mark
    try:
        yield process
    finally:
        for left in descendants(mark):
            with suppress(psutil.Error):
                left.kill()
        process.wait()
