"""Quantize, dequantize and add, on 2**20 elements."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import xnnq
from tests.support.models import add_model, convert_model

from .harness import Contender, Race
from .peers import litert_kernels, onnx_runtime, pytorch

SHAPE = (1024, 1024)
SCALES = tuple(np.float32([0.02137, 0.03391, 0.04733]))
# One sum in eight is a tie, which costs xnnq its shortcut.
ROUND_SCALES = tuple(np.float32([0.05, 0.04, 0.08]))
ZERO_POINTS = (3, -7, 5)
TARGETS = ("reference", "tflite", "xnnpack")


def random_codes(seed: int, shape: tuple[int, ...] = SHAPE) -> np.ndarray:
    return np.random.default_rng(seed).integers(-128, 128, shape, np.int8)


def to_torch(torch: Any, q: xnnq.QTensor) -> Any:
    reals = torch.from_numpy(q.dequantize())
    return torch.quantize_per_tensor(reals, float(q.scale), q.zero_point, torch.qint8)


def add(target: str, scales: tuple[np.float32, ...] = SCALES) -> Race:
    a, b = (xnnq.QTensor(random_codes(i), scales[i], ZERO_POINTS[i]) for i in range(2))
    scale, zero_point, out = float(scales[2]), ZERO_POINTS[2], np.empty(SHAPE, np.int8)
    model = add_model(np.int8, [SHAPE, SHAPE], scales, ZERO_POINTS)
    operands = [item for q in (a, b) for item in (q.codes, q.scale, np.int8(q.zero_point))]
    operands += [scales[2], np.int8(zero_point)]
    return Race(
        Contender(
            lambda: xnnq.add(a, b, scale=scale, zero_point=zero_point, target=target, out=out)
        ),
        litert_kernels(model, [a.codes, b.codes], target)
        | onnx_runtime("QLinearAdd", operands, {0, 3}, out, domain="com.microsoft")
        | pytorch(
            lambda t: partial(
                t.ops.quantized.add, to_torch(t, a), to_torch(t, b), scale, zero_point
            )
        ),
    )


def quantize(target: str) -> Race:
    x = np.random.default_rng(0).standard_normal(SHAPE, np.float32)
    scale, zero_point, out = float(SCALES[0]), ZERO_POINTS[0], np.empty(SHAPE, np.int8)
    model = convert_model(SHAPE, (np.float32,), (np.int8, scale, zero_point))
    return Race(
        Contender(
            lambda: xnnq.quantize(x, scale=scale, zero_point=zero_point, target=target, out=out)
        ),
        litert_kernels(model, [x], target)
        | onnx_runtime("QuantizeLinear", [x, SCALES[0], np.int8(zero_point)], {0}, out)
        | pytorch(
            lambda t: partial(t.quantize_per_tensor, t.from_numpy(x), scale, zero_point, t.qint8)
        ),
    )


def dequantize() -> Race:
    q, out = xnnq.QTensor(random_codes(0), SCALES[0], ZERO_POINTS[0]), np.empty(SHAPE, np.float32)
    model = convert_model(SHAPE, (np.int8, q.scale, q.zero_point), (np.float32,))
    operands = [q.codes, q.scale, np.int8(q.zero_point)]
    return Race(
        Contender(lambda: xnnq.dequantize(q, out=out)),
        litert_kernels(model, [q.codes], "xnnpack", 1e-5)
        | onnx_runtime("DequantizeLinear", operands, {0}, out, 1e-5)
        | pytorch(lambda t: to_torch(t, q).dequantize, 1e-5),
    )


RACES: dict[str, Callable[[], Race]] = {
    **{f"qint8 add, {target}": partial(add, target) for target in TARGETS},
    **{f"qint8 add with ties, {t}": partial(add, t, ROUND_SCALES) for t in TARGETS},
    **{f"quantize, {target}": partial(quantize, target) for target in TARGETS},
    "dequantize": dequantize,
}
