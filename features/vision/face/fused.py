"""The first twelve layers of Face Mesh, which are nine tenths of its work, each as one pass over memory.

LiteRT makes four passes for a layer: two convolutions, a sum and an activation. The weights and the float32
arithmetic are the same here.
"""

from math import prod
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert.schema_py_generated import BuiltinOperator, ModelT

from affectflow.features.media.picture import Image
from affectflow.features.vision.face.fused_kernels import (
    COLOURS,
    LANES,
    TILE,
    Array,
    block,
    stem,
    to_unit_range,
)

LAYERS = 12  # later ones are narrower than a tile


class FusedLayers:
    def __init__(self, content: bytes) -> None:
        """`content` is the model file. Its hash has been checked, so its structure is known."""
        self._model = ModelT.InitFromPackedBuf(content, 0)
        self._graph = graph = self._model.subgraphs[0]
        widening = self._operators(BuiltinOperator.DEQUANTIZE)
        self._stored = {step.outputs[0]: step.inputs[0] for step in widening}
        activations = self._operators(BuiltinOperator.PRELU)[:LAYERS]
        depthwise = iter(self._operators(BuiltinOperator.DEPTHWISE_CONV_2D))

        side = graph.tensors[graph.inputs[0]].shape[1]
        self._image = source = _zeros(side + 1, (side + 1) * COLOURS)
        self._calls: list[tuple[Any, tuple[Array, ...]]] = []
        maps: dict[tuple[int, int], Array] = {}
        convolutions = self._operators(BuiltinOperator.CONV_2D)
        for layer, (convolution, activation) in enumerate(zip(convolutions, activations, strict=False)):
            _, side, _, channels = graph.tensors[activation.outputs[0]].shape
            # Layers of one size write to two maps in turn, which then stay in the CPU's cache.
            out = maps.setdefault((side, layer % 2), _zeros(channels // LANES, side + 2, side + 2, LANES))
            weights, bias = self._constants(convolution)
            weights = weights.reshape(channels // LANES, LANES, -1).transpose(0, 2, 1)
            shared = *map(_aligned, (weights, bias, *self._constants(activation))), out
            if layer == 0:
                self._calls.append((stem, (source, *shared)))
            else:
                taps = np.concatenate(self._constants(next(depthwise))).reshape(10, -1, LANES)
                work = _zeros(len(source), TILE, LANES)
                self._calls.append((block, (source, _aligned(taps.transpose(1, 0, 2)), *shared, work)))
            source = out
        self._result = source[:, 1:-1, 1:-1].transpose(1, 2, 0, 3)

        later = graph.operators[graph.operators.index(activations[-1]) + 1 :]
        graph.operators = [step for step in widening if step not in later] + later
        graph.inputs = list(activations[-1].outputs)
        builder = flatbuffers.Builder(len(content))
        builder.Finish(self._model.Pack(builder), b"TFL3")
        self.rest = bytes(builder.Output())
        """A model file of the layers that follow."""

    def _operators(self, kind: int) -> list[Any]:
        codes = [max(code.builtinCode, code.deprecatedBuiltinCode) for code in self._model.operatorCodes]
        return [step for step in self._graph.operators if codes[step.opcodeIndex] == kind]

    def _constants(self, step: Any) -> list[Array]:
        """An operator's weights, flat. The file holds them as float16."""
        tensors = [self._graph.tensors[self._stored[index]] for index in step.inputs[1:]]
        return [self._model.buffers[t.buffer].data.view(np.float16).astype(np.float32) for t in tensors]

    def run(self, image: Image, out: Array) -> None:
        """From the RGB crop to the input of `rest`."""
        to_unit_range(image.reshape(len(image), -1), self._image)
        for kernel, arguments in self._calls:
            kernel(*arguments)
        out.reshape(self._result.shape)[:] = self._result


def _zeros(*shape: int) -> Array:
    """An array that starts on a cache line, so that no register's values lie across two."""
    memory = np.zeros(prod(shape) + LANES, np.float32)
    first = -(memory.ctypes.data // memory.itemsize) % LANES
    return memory[first : first + prod(shape)].reshape(shape)


def _aligned(values: Array) -> Array:
    copy = _zeros(values.size)
    copy[:] = values.ravel()
    return copy
