"""The caller's arrays touch a page that faults, so a call that strays by one byte crashes."""

import numpy as np
import pytest

import xnnq
from xnnq import fixedpoint

from ..support.checks import TARGETS, random_integers, same
from .fences import fenced

LENGTHS = (1, 7, 63, 64, 65, 130, 2049, 4200)


@pytest.fixture(params=["start", "end"])
def check(request, kernels):
    def fence(x):
        if isinstance(x, xnnq.QTensor):
            return xnnq.QTensor(fence(x.codes), x.scale, x.zero_point, axis=x.axis)
        return fenced(x, request.param)

    def check(function, *tensors, **options):
        expected = function(*tensors, **options)
        stored = expected.codes if isinstance(expected, xnnq.QTensor) else expected
        same(function(*map(fence, tensors), out=fence(np.zeros_like(stored)), **options), expected)

    return check


@pytest.mark.parametrize("length", LENGTHS)
def test_elementwise_kernels(check, rng, length):
    x = rng.standard_normal((3, length), np.float32)
    for dtype in ("qint8", "qint16", "qint32"):
        check(xnnq.quantize, x, dtype=dtype, scale=0.1)
        check(xnnq.dequantize, xnnq.quantize(x, dtype))
    check(xnnq.quantize, x, dtype="qcint8", axis=1)
    q = xnnq.quantize(x)
    for target in TARGETS:
        check(xnnq.quantize, q, scale=0.3, target=target)
        for other in (q, q[0], q[:, :1], q[0, 0]):
            check(xnnq.add, q, other, scale=0.03141, target=target)
    check(xnnq.add, x, x[0])
    words = random_integers(rng, np.int32, length)
    check(fixedpoint.multiply_by_quantized_multiplier, words, words, words % 8)


@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 33, 5), (13, 64, 65), (5, 131, 24)])
def test_products(check, rng, shape):
    rows, depth, channels = shape
    x, weights = (rng.standard_normal((n, depth), np.float32) for n in (rows, channels))
    check(xnnq.fully_connected, x, weights)
    check(xnnq.fully_connected, xnnq.quantize(x), xnnq.quantize(weights), scale=0.2)


@pytest.mark.parametrize("length", LENGTHS)
def test_fixed_point_kernels(check, rng, length):
    x, weights = (
        random_integers(rng, np.int16, (3, length)),
        random_integers(rng, np.int8, (5, length)),
    )
    check(fixedpoint.tanh, x)
    check(fixedpoint.count_leading_zeros, x.astype(np.int64))
    check(fixedpoint.cwise_product_accumulate, x, x[0], x, multiplier=2**30, shift=-15)
    check(fixedpoint.layer_norm, x, x[0], bias=7, multiplier=2**30, shift=-14)
    check(fixedpoint.row_sum_accumulate, np.arange(5, dtype=np.int32), weights, scalar=3)
    acc = np.zeros((5, 5), np.int16)
    check(
        fixedpoint.matmul_accumulate, acc, weights, weights, bias=None, multiplier=2**30, shift=-5
    )


@pytest.mark.parametrize("length", LENGTHS)
def test_binary_kernels(check, rng, length):
    x = rng.standard_normal(length)
    for tensor in (x.astype(np.float16), (99 * x).astype(np.int32), xnnq.quantize(x)):
        check(xnnq.modulus, tensor, tensor)
    check(xnnq.multiply, xnnq.quantize(x, "qint16"), xnnq.quantize(x, "qint16"))


@pytest.mark.parametrize("width", [1, 2, 3, 5, 8, 15, 16, 31, 70, 200])
def test_copies(check, rng, width):
    x = xnnq.QTensor(random_integers(rng, np.int8, (3, 1024, width + 1)), 1.0)
    for offset in (0, 1):
        check(xnnq.slice, x, offsets=(1, 0, offset), sizes=(2, 0, width))
    check(
        lambda *tensors, **out: xnnq.concatenate(tensors, -1, **out), x, x[..., :width], x[..., :1]
    )

    def reverse(x, out=None):
        return x[::-1, ::-1, :width]

    check(reverse, x)


@pytest.mark.parametrize("length", LENGTHS)
def test_packed_types(kernels, rng, length):
    x = rng.standard_normal((5, length)).astype(np.float16)
    for side in ("start", "end"):
        for dtype, axis in (("qcint4", 0), ("qdint8", None), ("qpint8", None), ("qcint8", 0)):
            options = {"axis": axis, "method": "minmax" if axis is None else "mse"}
            expected = xnnq.quantize(x, dtype, **options)
            out = (
                np.zeros(expected.nbytes, np.uint8)
                if dtype[2:] == "int4" or dtype == "qpint8"
                else expected.codes.copy()
            )
            q = xnnq.quantize(fenced(x, side), dtype, out=fenced(out, side), **options)
            same(xnnq.dequantize(q, out=fenced(np.float32(x), side)), expected.dequantize())
            if axis == 0:
                y = fenced(np.zeros((5, 5), np.float32), side)
                same(
                    xnnq.fully_connected(fenced(x, side), q, out=y),
                    xnnq.fully_connected(x, expected),
                )
