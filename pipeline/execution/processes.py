"""Leaving no process behind."""

import os
import time
from contextlib import suppress
from threading import Thread

import psutil

WATCH_SECONDS = 0.25
SHELLS = {"sh", "bash", "dash", "zsh", "fish", "ksh", "csh", "tcsh"}


def end_process_tree(pid: int) -> None:
    """Kill a process, which may be this one, and all that it started."""
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in [*root.children(recursive=True), root]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def end_with_parent() -> None:
    """End this process when the program that started it is killed, which DVC does not see to."""
    parent = next((process for process in psutil.Process().parents() if process.name() not in SHELLS), None)

    def watch(parent: psutil.Process) -> None:
        with suppress(psutil.NoSuchProcess):
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(WATCH_SECONDS)
        end_process_tree(os.getpid())

    if parent:
        Thread(target=watch, args=(parent,), daemon=True).start()
