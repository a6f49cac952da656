"""Arrays of more than 2**31 elements.

Each is one small block over and over, and so is the result. No power of two is a multiple of the
block's size, so an offset that wraps reads or writes the wrong place.
"""

import numpy as np
import pytest

import xnnq
from xnnq import fixedpoint

from ..support.checks import random_integers, unsupported

pytestmark = pytest.mark.huge

RNG = np.random.default_rng(31)
BLOCK = random_integers(RNG, np.int8, (1, 31, 33, 63))
REPEATS = 2**31 // BLOCK.size + 50


def quantized(codes):
    return xnnq.QTensor(codes, 0.05, 3)


def weights(*shape):
    return xnnq.QTensor(random_integers(RNG, np.int8, shape), 0.001)


def as_one_image(x):
    return quantized(x.codes.reshape(1, -1, *x.shape[2:]))


def elements(tensor):
    return tensor.codes if isinstance(tensor, xnnq.QTensor) else tensor


def assert_repeats(result, block):
    rows, row = elements(result).reshape(REPEATS, -1), elements(block).reshape(-1)
    assert len(np.unique(row)) > 1
    for start in range(0, REPEATS, 16):
        assert (rows[start : start + 16] == row).all(), f"from block {start} on"


@pytest.fixture(scope="module")
def huge():
    return np.repeat(BLOCK, REPEATS, 0)


MATRIX, FILTERS, TAPS = weights(63, 63), weights(63, 1, 2, 63), weights(1, 3, 3, 63)
CALLS = {
    "add": lambda x: xnnq.add(x, x, scale=0.07),
    "broadcast": lambda x: xnnq.multiply(x, quantized(BLOCK[..., :1]), scale=0.3),
    "table": xnnq.tanh,
    "requantize": lambda x: xnnq.quantize(x, "quint8", scale=0.07, target="tflite"),
    "slice": lambda x: xnnq.slice(x, (0, 0, 0, 1), (0, 0, 0, 62)),
    "narrow slice": lambda x: xnnq.reshape(x, (-1, 3))[:, :2],
    "concatenate": lambda x: xnnq.concatenate([x, x[..., :2]], -1),
    "pad": lambda x: xnnq.pad(x, [(0, 0), (1, 0), (0, 1), (0, 0)]),
    "transpose": lambda x: xnnq.transpose(x, (0, 3, 1, 2)),
    "mean": lambda x: xnnq.mean(x, (1, 2), scale=0.002),
    "argmax": lambda x: xnnq.argmax(x, -1),
    "softmax": xnnq.softmax,
    "fully_connected": lambda x: xnnq.fully_connected(x, MATRIX, scale=0.05),
    "conv2d": lambda x: xnnq.conv2d(as_one_image(x), FILTERS, padding="same", scale=0.1),
    "depthwise_conv2d": lambda x: xnnq.depthwise_conv2d(x, TAPS, padding="same", scale=0.02),
    "max_pool2d": lambda x: xnnq.max_pool2d(as_one_image(x), (1, 2), stride=1, padding="same"),
    "resize_nearest_neighbor": lambda x: xnnq.resize_nearest_neighbor(x, (32, 33)),
    "resize_bilinear": lambda x: xnnq.resize_bilinear(x, (32, 33)),
}


@pytest.mark.parametrize("name", CALLS)
def test_operators(huge, name):
    assert_repeats(CALLS[name](quantized(huge)), CALLS[name](quantized(BLOCK)))


def test_run_many(huge):
    graph = xnnq.Graph()
    graph.output("y", xnnq.tanh(graph.input("x", BLOCK.shape[1:], "qint8", scale=0.05)))
    runtime = graph.compile()
    assert_repeats(runtime.run_many(huge)["y"], runtime.run(BLOCK[0])["y"])


def test_fixed_point(huge):
    def sums(x):
        return fixedpoint.row_sum_accumulate(None, x.reshape(-1, 63), 3)

    assert_repeats(fixedpoint.cwise_clip(huge, 100), np.clip(BLOCK, -100, 100))
    assert_repeats(sums(huge), 3 * BLOCK.sum(-1))
    assert fixedpoint.row_sum_accumulate(None, huge.reshape(1, -1), 1).item() == np.clip(
        REPEATS * int(BLOCK.sum()), -(2**31), 2**31 - 1
    )


def test_dequantize_and_back(huge):
    reals = xnnq.dequantize(quantized(huge))
    assert_repeats(reals, quantized(BLOCK).dequantize())
    huge[...] = 0  # there is no room for a third array
    xnnq.quantize(reals, scale=0.05, zero_point=3, out=huge)
    assert_repeats(huge, BLOCK)


def test_a_scale_is_chosen_from_every_element():
    halves = np.zeros(2**31 + 77, np.float16)
    halves[-2:] = -128, 127
    q = xnnq.quantize(halves)
    assert (q.scale, q.zero_point, q.codes[-3:].tolist()) == (1, 0, [0, -128, 127])


def test_reductions_that_int32_cannot_hold_are_refused(huge):
    row = quantized(huge.reshape(-1))
    with unsupported(f"{huge.size} elements", str(2**31 - 64)):
        xnnq.argmax(row, 0)
    with unsupported(f"{huge.size} elements", "8388607"):
        xnnq.mean(row, 0)
