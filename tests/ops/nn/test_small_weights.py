"""Weights that are small enough to be summed in 16 bits, with the inputs that fill those most."""

import numpy as np
import pytest

import xnnq
from xnnq import _kernels

from ...oracle.convolution import convolve
from ...support.checks import random_integers, same
from .test_convolution import centred


def check(x, weights, bias, kernel, **options):
    """The sums are right, and came from `kernel` on a CPU that has use for it."""
    graph = xnnq.Graph()
    source = graph.input("x", x.shape, x.dtype, scale=x.scale, zero_point=x.zero_point)
    graph.output("y", xnnq.conv2d(source, weights, bias, scale=1e4, **options))
    runtime = graph.compile()
    geometry = options.get("stride", (1, 1)), options["padding"], options.get("dilation", (1, 1))
    expected = convolve(centred(x), centred(weights), *geometry) + bias
    same(runtime.trace(x).layers[0].accumulator, expected)
    if _kernels.has("shortcuts.small_weights"):
        assert runtime.profile(x, seconds=1e-6).rows[0]["steps"] == kernel


NO_PADDING = ((0, 0), (0, 0))


@pytest.mark.parametrize("rows", [1, 10])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("size", [1, 32, 33, 64])
def test_groups_and_couples_at_their_limit(kernels, size, sign, rows):
    codes = np.full((64, 1, 1, 136), sign * size, np.int8)
    codes[3, 0, 0, 8:12] = 127 if sign > 0 else -128  # a group that must be halved
    codes[40, 0, 0, -2:] = 64 * sign, 65 * sign  # and one that only just must
    codes[50, 0, 0, ::8] += sign * (size == 32)  # and couples that only just do not fit
    x = xnnq.QTensor(np.full((1, rows, 1, 136), 255, np.uint8), 1.0, 0)
    kernel = "SmallRow" if rows == 1 else "SmallGemm"
    check(x, xnnq.QTensor(codes, 1.0), np.zeros(64, np.int32), kernel, padding=NO_PADDING)


@pytest.mark.parametrize(
    "seed", [*range(8), *(pytest.param(k, marks=pytest.mark.slow) for k in range(8, 200))]
)
def test_mostly_small_weights_in_any_window(kernels, seed):
    rng, dtype = np.random.default_rng(seed), ("qint8", "quint8")[seed % 2]
    height, width, depth, panels = rng.integers([1, 1, 56, 1], [3, 4, 80, 3])
    shape = 64 * panels - rng.integers(4), height, width, depth
    codes = np.rint(rng.laplace(0, rng.choice([2, 5, 8]), shape)).clip(-128, 127)
    codes[:2, -1, -1, rng.integers(depth)] = 127, -128
    if dtype == "quint8":
        weights = xnnq.QTensor((codes + 128).astype(np.uint8), 1.0, 128)
    else:
        weights = xnnq.QTensor(codes.astype(np.int8), 1.0)
    bias = rng.integers(-9999, 9999, shape[0]).astype(np.int32)
    options = {
        "stride": tuple(rng.integers(1, 3, 2).tolist()),
        "padding": tuple(map(tuple, rng.integers(0, 3, (2, 2)).tolist())),
        "dilation": tuple(rng.integers(1, 3, 2).tolist()),
    }
    image = 2, *rng.integers(7, 12, 2), depth
    x = xnnq.QTensor(random_integers(rng, dtype, image), 1.0, 101)
    check(x, weights, bias, "SmallGemm", **options)
    one = xnnq.QTensor(random_integers(rng, dtype, (1, *shape[1:])), 1.0, 101)
    is_one_run = height == 1 or width * depth % 4 == 0
    check(one, weights, bias, "SmallRow" if is_one_run else "SmallGemm", padding=NO_PADDING)


@pytest.mark.parametrize(
    ("code", "zero_point", "bias"), [(100, 0, 0), (1, 0, 2**31 - 1), (-128, 1, 0), (127, -1, 0)]
)
def test_other_layers_take_the_ordinary_product(kernels, code, zero_point, bias):
    codes = np.zeros((128, 1, 1, 64), np.int8)
    codes[64:, :, :, : 64 if code == 100 else 1] = code  # beyond the channels that are tried first
    x = xnnq.QTensor(np.full((1, 5, 1, 64), 127, np.int8), 1.0, -128)
    weights = xnnq.QTensor(codes, 1.0, zero_point)
    check(x, weights, np.full(128, bias, np.int32), "Gemm", padding=NO_PADDING)
