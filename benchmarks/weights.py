"""4-bit and dynamic types: converting 2**20 elements, and products with 2048 x 2048 weights."""

from collections.abc import Callable
from functools import partial

import gguf
import numpy as np

import xnnq

from .elementwise import SHAPE
from .harness import Contender, Race
from .peers import onnx_runtime, pytorch

SIZE = 2048
Q4_0 = gguf.GGMLQuantizationType.Q4_0


def reals(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def quantize_blocks(method: str) -> Race:
    x = reals(*SHAPE)
    peer = Contender(lambda: gguf.quantize(x, Q4_0), tolerance=None)
    return Race(Contender(lambda: xnnq.quantize(x, "qbint4", method=method)), {"gguf": peer})


def dequantize_blocks() -> Race:
    x, out = reals(*SHAPE), np.empty(SHAPE, np.float32)
    q, theirs = xnnq.quantize(x, "qbint4"), gguf.quantize(x, Q4_0)
    peer = Contender(lambda: gguf.dequantize(theirs, Q4_0))
    peer.tolerance = float(np.abs(x).max() / 4)  # each is within a step of x
    return Race(Contender(lambda: xnnq.dequantize(q, out=out)), {"gguf": peer})


def quantize_channels() -> Race:
    x, out = reals(*SHAPE), np.empty(SHAPE, np.int8)
    scales, zeros = np.abs(x).max(1) / 127, np.zeros(len(x), np.int8)
    return Race(
        Contender(lambda: xnnq.quantize(x, "qcint8", scale=scales, axis=0, out=out)),
        onnx_runtime("QuantizeLinear", [x, scales, zeros], {0}, out, axis=0)
        | pytorch(
            lambda t: partial(
                t.quantize_per_channel, *map(t.from_numpy, (x, scales, zeros)), 0, t.qint8
            )
        ),
    )


def quantize_dynamically() -> Race:
    x = reals(*SHAPE)
    peers = pytorch(
        lambda t: partial(t.quantize_per_tensor_dynamic, t.from_numpy(x), t.qint8, False), None
    )
    return Race(Contender(lambda: xnnq.quantize(x, "qdint8")), peers)


def block_product(rows: int) -> Race:
    x, weights = reals(rows, SIZE), xnnq.quantize(reals(SIZE, SIZE) / SIZE**0.5, "qbint4")
    out = np.empty((rows, SIZE), np.float32)
    packed = np.frombuffer(weights.tobytes(), np.uint8).reshape(SIZE, SIZE // 32, 16)
    attributes = {"K": SIZE, "N": SIZE, "bits": 4, "block_size": 32, "accuracy_level": 4}
    operands = [x, packed, weights.scale.astype(np.float32).ravel()]
    return Race(
        Contender(lambda: xnnq.fully_connected(x, weights, out=out)),
        # The two quantize x differently.
        onnx_runtime("MatMulNBits", operands, {0}, out, 0.1, "com.microsoft", **attributes),
    )


RACES: dict[str, Callable[[], Race]] = {
    "quantize to qcint8": quantize_channels,
    "quantize to qdint8": quantize_dynamically,
    **{f"quantize to qbint4, {m}": partial(quantize_blocks, m) for m in ("minmax", "mse")},
    "dequantize qbint4": dequantize_blocks,
    "qbint4 product, 1 row": partial(block_product, 1),
    "qbint4 product, 64 rows": partial(block_product, 64),
}
