"""Reading a pickle of arrays and plain containers without running anything that it names.

NumPy's own rebuilders are not called either: they trust the file, and can be made to read its bytes
as pointers. Large arrays are views of the mapped file, so every worker shares one copy of a 13 GB pickle.
"""

import mmap
import pickle
import struct
from collections import OrderedDict
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from affectflow.errors import AffectflowError

MAPPED_ABOVE_BYTES = 1 << 20
PLAIN_KINDS = "biufSU"


class _Dtype:
    def __init__(self, code: str, *_: Any) -> None:
        self.dtype = np.dtype(str(code))

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    """Stands for an ndarray until the whole pickle has been read."""

    def __init__(self, shape: Any = 0, dtype: Any = "b", data: Any = b"", order: str = "C") -> None:
        kind = dtype.dtype if isinstance(dtype, _Dtype) else np.dtype(str(dtype))
        if kind == np.dtype(object) and isinstance(data, list):
            flat = np.fromiter(data, object, len(data))
            order = "C"  # objects are listed in this order whatever the array's
        elif kind.kind in PLAIN_KINDS:
            flat = np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, kind)
        else:
            raise ValueError(f"it has an array of the type {kind}")
        self.array: NDArray[Any] = flat.reshape(shape, order="F" if order == "F" else "C")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, fortran, data = state[-4:]
        self.array = _Array(shape, dtype, data, "F" if fortran else "C").array


def _scalar(dtype: _Dtype, data: Any) -> Any:
    if not dtype.dtype.itemsize:
        return ""
    value = _Array(1, dtype, data).array[0]
    return value if dtype.dtype.kind == "f" else value.item()


def _from_buffer(data: Any, dtype: _Dtype, shape: Any, order: str, axes: Any = None) -> _Array:
    stand_in = _Array(shape, dtype, data, order)
    if axes is not None:
        stand_in.array = stand_in.array.transpose(axes)
    return stand_in


_NUMPY = {
    "multiarray._reconstruct": lambda *_: _Array(),
    "multiarray.scalar": _scalar,
    "numeric._frombuffer": _from_buffer,
}
ADMITTED: dict[str, Any] = {
    **{f"numpy.{core}.{name}": stand_in for core in ("core", "_core") for name, stand_in in _NUMPY.items()},
    "numpy.ndarray": _Array,
    "numpy.dtype": _Dtype,
    "collections.OrderedDict": OrderedDict,
    # How protocol 2 writes bytes.
    "_codecs.encode": lambda text, _: text.encode("latin1"),
    **dict.fromkeys(("__builtin__.bytes", "builtins.bytes"), lambda: b""),
}


class _MappedFile:
    def __init__(self, content: mmap.mmap) -> None:
        self._content, self.readline = content, content.readline

    def read(self, size: int) -> Any:
        if size <= MAPPED_ABOVE_BYTES:
            return self._content.read(size)
        start = self._content.tell()
        self._content.seek(start + size)
        return memoryview(self._content)[start : start + size]


class _Unpickler(pickle._Unpickler):
    """The Python unpickler, since the C one copies whatever it reads."""

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in ADMITTED:
            raise pickle.UnpicklingError(
                f"it names {module}.{name}, and only arrays and plain containers are admitted"
            )
        return ADMITTED[f"{module}.{name}"]

    def _load_buffer(self: Any) -> None:
        self.append(self.read(struct.unpack("<Q", self.read(8))[0]))

    def _load_state(self: Any) -> None:
        state = self.stack.pop()
        if isinstance(self.stack[-1], _Array | _Dtype):
            self.stack[-1].__setstate__(state)
        elif state:
            raise pickle.UnpicklingError("it sets attributes on something that is not an array")

    dispatch: ClassVar[dict[int, Any]] = {
        **pickle._Unpickler.dispatch,
        pickle.BYTEARRAY8[0]: _load_buffer,
        pickle.BUILD[0]: _load_state,
    }


def load_plain(path: Path) -> Any:
    """The pickle's content. Its arrays are read-only."""
    with path.open("rb") as file:
        try:
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            source: Any = _MappedFile(content)
            return _resolved(_Unpickler(source, encoding="latin1").load(), {})
        except pickle.UnpicklingError as error:
            raise AffectflowError(f"{path.name} is refused: {error}.") from None
        except OSError:
            raise
        except Exception as error:  # a damaged pickle can raise almost anything
            cause = f"{type(error).__name__}: {str(error)[:80]}"
            raise AffectflowError(
                f"{path.name} is cut short, damaged or no pickle of arrays ({cause})."
            ) from None


def _resolved(value: Any, done: dict[int, Any]) -> Any:
    """`value` with real arrays. `done` keeps a container that is referred to many times from being redone."""
    if isinstance(value, memoryview):
        return bytes(value)
    if not isinstance(value, _Array | dict | list | tuple):
        return value
    if id(value) not in done:
        result: Any
        if isinstance(value, dict):
            result = {key: _resolved(item, done) for key, item in value.items()}
        elif isinstance(value, list | tuple):
            result = [_resolved(item, done) for item in value]
        elif value.array.dtype == object:
            items = (_resolved(item, done) for item in value.array.flat)
            result = np.fromiter(items, object, value.array.size).reshape(value.array.shape)
        else:
            result = value.array
        done[id(value)] = result
    return done[id(value)]
