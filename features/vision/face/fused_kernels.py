"""Face Mesh's layers as Numba loops over AVX-512 registers.

A feature map is [groups, height + 2, width + 2, 16]: channels in groups of one register, inside a border of
zeros. A tile is one group of twelve neighbouring pixels, held in twelve registers. Numba's own vectoriser
does not keep sums in registers, so the operations on tiles are spelled out for LLVM. All that is compiled is
in this one file, because Numba's cache notices no change in another.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic, models, register_model
from numpy.typing import NDArray

LANES = 16  # float32 values in a register
TILE = 12  # pixels; enough independent sums to hide the latency of a multiply-add
COLOURS = 3

Array = NDArray[np.float32]
_REGISTER = ir.VectorType(ir.FloatType(), LANES)
_TILE = ir.ArrayType(_REGISTER, TILE)


class _TileType(types.Type):
    def __init__(self) -> None:
        super().__init__("tile")


@register_model(_TileType)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _TILE)


def _tile_of(builder: Any, registers: list[Any]) -> Any:
    tile = _TILE(None)
    for pixel, register in enumerate(registers):
        tile = builder.insert_value(tile, register, pixel)
    return tile


def _addresses(context: Any, builder: Any, signature: Any, array: Any, first: Any, step: Any) -> list[Any]:
    start = builder.gep(context.make_array(signature.args[0])(context, builder, array).data, [first])
    return [builder.gep(start, [builder.mul(step, step.type(pixel))]) for pixel in range(TILE)]


def _reader(read: Callable[[Any, Any], Any]) -> Any:
    """A function `(array, first, step)` that reads one register per pixel, `step` values apart."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = _addresses(context, builder, signature, *arguments)
        return _tile_of(builder, [read(builder, address) for address in addresses])

    return intrinsic(lambda _, array, first, step: (_TileType()(array, types.intp, types.intp), generate))


def _arithmetic(compute: Callable[[Any, Any, Any], Any]) -> Any:
    """A function of two tiles that works register by register."""

    def generate(_context: Any, builder: Any, _signature: Any, tiles: Any) -> Any:
        pairs = [[builder.extract_value(tile, pixel) for tile in tiles] for pixel in range(TILE)]
        return _tile_of(builder, [compute(builder, *pair) for pair in pairs])

    return intrinsic(lambda _, one, other: (one(one, other), generate))


def _in_every_lane(builder: Any, address: Any) -> Any:
    register = builder.insert_element(_REGISTER(None), builder.load(address), ir.IntType(32)(0))
    return builder.shuffle_vector(register, register, ir.VectorType(ir.IntType(32), LANES)(None))


def _write(_typing: Any, array: Any, first: Any, tile: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values, start, registers = arguments
        addresses = _addresses(context, builder, signature, values, start, start.type(LANES))
        for pixel, address in enumerate(addresses):
            register = builder.extract_value(registers, pixel)
            builder.store(register, builder.bitcast(address, _REGISTER.as_pointer()), align=4)

    return types.none(array, types.intp, tile), generate


_store: Any = intrinsic(_write)
_load = _reader(lambda b, address: b.load(b.bitcast(address, _REGISTER.as_pointer()), align=4))
_spread = _reader(_in_every_lane)
_add = _arithmetic(lambda b, x, y: b.fadd(x, y, flags=["contract"]))
_times = _arithmetic(lambda b, x, y: b.fmul(x, y, flags=["contract"]))
_larger = _arithmetic(lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))
_prelu = _arithmetic(lambda b, x, y: b.select(b.fcmp_ordered("<", x, _REGISTER(None)), b.fmul(x, y), x))


@njit(cache=True)
def to_unit_range(image: NDArray[np.uint8], out: Array) -> None:
    """Copy rows of bytes to the start of `out`'s longer rows."""
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            out[y, x] = np.float32(image[y, x]) * np.float32(1 / 255)


@njit(cache=True, error_model="numpy")
def stem(image: Array, weights: Array, bias: Array, slopes: Array, out: Array) -> None:
    """A 3 x 3 convolution at stride 2, and PReLU. `image` is [H + 1, 3 (W + 1)]; `weights` is [27, 16]."""
    side, row = out.shape[1] - 2, image.shape[1]
    for y in range(side):
        for x in range(0, side, TILE):
            total = _load(bias, 0, 0)
            for down in range(3):
                first = (2 * y + down) * row + 2 * x * COLOURS
                for tap in range(3 * COLOURS):
                    weight = _load(weights, (down * 3 * COLOURS + tap) * LANES, 0)
                    total = _add(total, _times(_spread(image, first + tap, 2 * COLOURS), weight))
            _store(out, ((y + 1) * (side + 2) + x + 1) * LANES, _prelu(total, _load(slopes, 0, 0)))


@njit(inline="always")
def _depthwise(source: Array, corner: int, stride: int, taps: Array, group: int) -> Any:
    row = source.shape[2] * LANES
    total = _load(taps, (group * 10 + 9) * LANES, 0)
    for down in range(3):
        for across in range(3):
            values = _load(source, corner + down * row + across * LANES, stride * LANES)
            total = _add(total, _times(values, _load(taps, (group * 10 + down * 3 + across) * LANES, 0)))
    return total


@njit(cache=True, error_model="numpy")
def block(
    source: Array, taps: Array, weights: Array, bias: Array, slopes: Array, out: Array, work: Array
) -> None:
    """PReLU(pointwise(depthwise(source)) + source). If `out` is half the size, the shortcut is max-pooled.

    `taps` is [groups, 9 + bias, 16], `weights` [output groups, channels, 16], `work` [groups, 12, 16].
    """
    groups, side = source.shape[0], out.shape[1] - 2
    row = source.shape[2] * LANES
    plane, out_plane = source.shape[1] * row, out.shape[1] * out.shape[2] * LANES
    halves = source.shape[1] != out.shape[1]
    for y in range(side):
        for x in range(0, side, TILE):
            place = ((y + 1) * (side + 2) + x + 1) * LANES
            # At stride 2 the model pads only below and to the right.
            corner = (2 * y + 1) * row + (2 * x + 1) * LANES if halves else y * row + x * LANES
            for group in range(groups):
                if halves:
                    filtered = _depthwise(source, group * plane + corner, 2, taps, group)
                else:
                    filtered = _depthwise(source, group * plane + corner, 1, taps, group)
                _store(work, group * TILE * LANES, filtered)
            for output in range(out.shape[0]):
                total = _load(bias, output * LANES, 0)
                if not halves:
                    total = _add(total, _load(source, output * plane + place, LANES))
                elif output < groups:
                    at, step = output * plane + corner, 2 * LANES
                    upper = _larger(_load(source, at, step), _load(source, at + LANES, step))
                    lower = _larger(_load(source, at + row, step), _load(source, at + row + LANES, step))
                    total = _add(total, _larger(upper, lower))
                for group in range(groups):
                    for lane in range(LANES):
                        weight = _load(weights, ((output * groups + group) * LANES + lane) * LANES, 0)
                        values = _spread(work, group * TILE * LANES + lane, LANES)
                        total = _add(total, _times(values, weight))
                _store(out, output * out_plane + place, _prelu(total, _load(slopes, output * LANES, 0)))
