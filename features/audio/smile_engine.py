"""openSMILE's native library, running only the part of a stock config that gives low-level frames."""

import re
from ctypes import string_at
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any
from weakref import finalize

import numpy as np
from numpy.typing import NDArray

SOURCE, SINK = "extsource", "extsink"  # the components' names in the package's configs
FLOAT_SAMPLES = 33  # openSMILE's `nBits` for float32

_INCLUDE = re.compile(r"^\\\{(.+)\}\s*$", re.MULTILINE)
_OPTION = re.compile(r"\\cm\[(\w+)(?:\{([^}]*)\})?[^\]]*\]")
_COMMENT = re.compile(r"/\*.*?\*/|^\s*(?:;|//)[^\n]*", re.DOTALL | re.MULTILINE)
_SECTION = re.compile(r"^\[(\w+):(\w+)\]([^\n]*(?:\n(?!\[)[^\n]*)*)", re.MULTILINE)
_LEVELS = re.compile(r"^\s*(\w+)\.dmLevel\s*=\s*(\S+)", re.MULTILINE)


class SmileEngine:
    """`config` is a path within the `opensmile` package's folder of configs."""

    def __init__(self, config: str, sample_rate: int) -> None:
        package = find_spec("opensmile")
        assert package is not None and package.origin is not None
        core = Path(package.origin).parent / "core"
        # Importing the package would import pandas and audinterface; its bindings need only NumPy.
        spec = spec_from_file_location("_opensmile_bindings", core / "lib.py")
        assert spec is not None and spec.loader is not None
        self._bindings = module_from_spec(spec)
        spec.loader.exec_module(self._bindings)

        shared = core / "config" / "shared"
        options = {
            "source": str(shared / "standard_external_wave_input.conf.inc"),
            "sink": str(shared / "standard_external_data_output_single.conf.inc"),
            "sinkLevel": "lld",
            "sampleRate": str(sample_rate),
            "nBits": str(FLOAT_SAMPLES),
        }
        self._smile = smile = self._bindings.OpenSMILE()
        with TemporaryDirectory() as folder:
            path = Path(folder) / "frames.conf"
            path.write_text(_pruned(_expanded(core / "config" / config, options)))
            smile.initialize(str(path), {})
        finalize(self, smile.free)
        count = smile.external_sink_get_num_elements(SINK)
        self.names = tuple(smile.external_sink_get_element_name(SINK, index) for index in range(count))
        self._lock = Lock()

    def run(self, samples: NDArray[np.float32]) -> NDArray[np.float32]:
        """Samples [N] to frames [T, D]. Row k holds the windows that start at k hops."""
        # The package truncates to 16 bits, which openSMILE divides by 32767. The same steps in floating
        # point give the same values, and no wrap-around at or above full scale.
        steps = np.trunc(samples * np.float32(32768)) / np.float32(32767)
        rows = bytearray()

        # One frame a call, since with larger blocks the sink loses the last frames. The package's own
        # callback would build an array for each.
        @self._bindings.ExternalSinkCallback
        def keep(row: Any, width: int, _: Any) -> bool:
            rows.extend(string_at(row, width * steps.itemsize))
            return True

        smile = self._smile
        with self._lock:
            try:
                self._bindings.smileapi.smile_extsink_set_data_callback(
                    smile._smileobj, SINK.encode(), keep, None
                )
                if not smile.external_audio_source_write_data(SOURCE, steps.tobytes()):
                    raise RuntimeError("openSMILE did not take the samples")
                smile.external_audio_source_set_eoi(SOURCE)
                smile.run()
            finally:
                smile.reset()
        return np.frombuffer(rows, np.float32).reshape(-1, len(self.names))


def _expanded(path: Path, options: dict[str, str]) -> str:
    """A config with its options and includes filled in. An option's first default holds from then on."""

    def option(match: re.Match[str]) -> str:
        name, default = match.groups()
        if name not in options:
            options[name] = str(path.parent / default) if name.endswith("Conf") else default
        return options[name]

    text = _OPTION.sub(option, _COMMENT.sub("", path.read_text("latin-1")))
    return _INCLUDE.sub(lambda match: _expanded(path.parent / match[1], options), text)


def _pruned(config: str) -> str:
    """Keep the components that the sink depends on, in their order."""
    sections = {name: (kind, body) for name, kind, body in _SECTION.findall(config)}
    writers: dict[str, str] = {}
    reads: dict[str, list[str]] = {name: [] for name in sections}
    for name, (_, body) in sections.items():
        for role, levels in _LEVELS.findall(body):
            if role == "writer":
                writers[levels] = name
            else:
                reads[name] += levels.split(";")
    needed = [SINK]
    for name in needed:
        needed += [writers[level] for level in reads[name] if writers[level] not in needed]
    kept = {name: section for name, section in sections.items() if name in needed}
    return "\n".join(
        [
            "[componentInstances:cComponentManager]",
            "instance[dataMemory].type=cDataMemory",
            "printLevelStats=0",
            *(f"instance[{name}].type={kind}" for name, (kind, _) in kept.items()),
            *(f"[{name}:{kind}]{body}" for name, (kind, body) in kept.items()),
            "",
        ]
    )
