"""Numba kernels, compiled once per machine and kept in the user's cache."""

import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock
from platformdirs import user_cache_path

from affectflow.files import file_digest, value_digest

# Sums may be reordered so that they vectorise, but NaN and infinity keep their meaning.
NUMBA_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
CONFIG: Any = numba.config  # its attributes are made when it is imported


def subroutine(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that only kernels call. It is compiled into them and cached with them."""
    options = {**NUMBA_OPTIONS, "no_cpython_wrapper": True}
    return numba.njit(**options)(function)


def kernel(signature: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A function that Python calls. One process compiles it while the others wait, and then load it."""

    def build(function: Callable[..., Any]) -> Callable[..., Any]:
        before = CONFIG.CACHE_DIR
        try:
            with FileLock(_cache_folder() / "lock"):
                CONFIG.CACHE_DIR = str(_cache_folder())
                return numba.njit(signature, cache=True, **NUMBA_OPTIONS)(function)
        except OSError as error:
            warnings.warn(f"covarep is compiled on every run; set NUMBA_CACHE_DIR. {error}", stacklevel=1)
            return numba.njit(signature, **NUMBA_OPTIONS)(function)
        finally:
            CONFIG.CACHE_DIR = before

    return build


@cache
def _cache_folder() -> Path:
    # Numba notices an edit to a kernel's own file, but not to a subroutine or constant in another.
    sources = value_digest([file_digest(path) for path in sorted(Path(__file__).parent.glob("*.py"))])
    folder = Path(CONFIG.CACHE_DIR or user_cache_path("affectflow")) / "covarep" / sources
    folder.mkdir(parents=True, exist_ok=True)
    return folder
