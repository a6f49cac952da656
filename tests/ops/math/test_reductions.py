"""Reductions and the other operators along an axis, beside NumPy."""

from itertools import combinations

import numpy as np
import pytest

import xnnq

from ...support.checks import only, random_integers, refused, same, unsupported

SHAPES = [(3, 2, 5, 67), (96, 3), (70, 1, 130), (2, 9000), (2, 9, 515), (19, 2051)]


def every_axes(shape):
    return [a for n in range(len(shape) + 1) for a in combinations(range(len(shape)), n)]


@pytest.mark.parametrize("dtype", ["f4", "i1", "u1", "i2", "i4", "i8"])
def test_any_axes(kernels, rng, dtype):
    for shape in SHAPES:
        x = (
            rng.normal(size=shape).astype(dtype)
            if dtype == "f4"
            else random_integers(rng, dtype, shape)
        )
        for axes in every_axes(shape):
            assert xnnq.max(x, axes).dtype == dtype
            same(xnnq.max(x, axes), x.max(axes))
            same(xnnq.min(x, axes, keepdims=True), x.min(axes, keepdims=True))
            if dtype == "f4":
                near_one = 1 + x / 64
                np.testing.assert_allclose(xnnq.sum(x, axes), x.sum(axes, "f8"), atol=2e-4)
                np.testing.assert_allclose(
                    xnnq.prod(near_one, axes), near_one.prod(axes, "f8"), 2e-4
                )
            elif dtype in ("i4", "i8"):
                same(xnnq.sum(x, axes), x.sum(axes, dtype))
                same(xnnq.prod(x | 1, axes), (x | 1).prod(axes, dtype))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2"])
def test_sums_of_codes(kernels, rng, dtype):
    for shape in SHAPES[:3]:
        codes, limits = random_integers(rng, dtype, shape), np.iinfo(dtype)
        for axes in every_axes(shape):
            y = xnnq.sum(xnnq.QTensor(codes, 0.5, 7), axes, scale=16.0, zero_point=9)
            exact = (((codes.astype(int) - 7).sum(axes) + 1) // 2) / 16  # it rounds twice
            rounded = np.copysign(np.floor(np.abs(exact) + 0.5), exact)
            same(y, np.clip(rounded + 9, limits.min, limits.max))


def test_products_of_codes_are_near_the_real_ones(rng):
    q = xnnq.quantize(rng.uniform(0.7, 1.3, (4, 5, 2)), "qint16")
    y = xnnq.prod(q, (0, 2), scale=2**-12)
    np.testing.assert_allclose(y.dequantize(), q.dequantize().prod((0, 2)), atol=2e-3)
    with refused("prod", "output scale ** (1 / 4)", "2**7"):
        xnnq.prod(q, 0, scale=1e-37)


def test_any_and_all(kernels, rng):
    for shape in SHAPES[:3]:
        x = rng.random(shape) < 0.02
        for axes in every_axes(shape):
            same(xnnq.any(x, axes), x.any(axes))
            same(xnnq.all(~x, axes), (~x).all(axes))


@pytest.mark.parametrize("columns", [3, 17, 64, 130, 2600])
def test_nan_and_the_signs_of_zeros_among_many_rows(kernels, rng, columns):
    x = rng.normal(size=(19, columns)).astype(np.float32)
    x[rng.random(x.shape) < 0.2] = np.nan
    x[:, 0], x[0, 1:] = np.nan, np.nan
    for axis in (0, 1):
        same(xnnq.max(x, axis), np.fmax.reduce(x, axis, initial=-np.inf))
        same(xnnq.min(x, axis), np.fmin.reduce(x, axis, initial=np.inf))
    zeros = np.where(rng.random(x.shape) < 0.9, np.float32(-0.0), np.float32(0))
    same(np.signbit(xnnq.sum(zeros, 0)), np.signbit(zeros).all(0))
    same(np.signbit(xnnq.max(zeros, 0)), np.signbit(zeros[0]))


def test_nan_infinity_and_nothing(kernels):
    x = np.float32([[np.nan, 1, -2], [-np.inf] * 3])
    for rows, axis in (x, 1), (x.T.copy(), 0):
        same(xnnq.max(rows, axis), [1, -np.inf])
        same(xnnq.min(rows, axis), [-2, -np.inf])
    empty = np.zeros((2, 0), np.int32)
    found = [f(empty, 1).tolist() for f in (xnnq.sum, xnnq.prod, xnnq.max, xnnq.min)]
    assert found == [[n] * 2 for n in (0, 1, -(2**31), 2**31 - 1)]
    assert xnnq.all(empty > 0) and not xnnq.any(empty > 0)
    assert xnnq.sum(np.full(999, 255, np.uint8)) == 999 * 255


@pytest.mark.parametrize("dtype", ["f4", "i1", "u1", "i2", "i4", "i8"])
def test_places_with_ties(rng, dtype):
    for length in (1, 7, 70, 600):
        x = rng.integers(-4, 5, (3, length)).astype(dtype)
        for axis in (0, -1):
            same(xnnq.argmin(x, axis), x.argmin(axis))
        for k in {0, 1, length // 2, length}:
            values, places = xnnq.top_k(x, k)
            same(places, np.argsort(-x.astype(float), kind="stable")[:, :k])
            same(values, np.take_along_axis(x, places, -1))
    assert xnnq.top_k([np.nan, -0.0, -np.inf, 0.0], 4)[1].tolist() == [1, 3, 2, 0]


@pytest.mark.parametrize("dtype", ["f4", "i4", "i8"])
def test_running_sums(rng, dtype):
    x = rng.integers(-99, 99, (3, 9, 5)).astype(dtype)
    for axis in range(-1, 2):
        same(xnnq.cumsum(x, axis), x.cumsum(axis))
        after = x.sum(axis, keepdims=True) - x.cumsum(axis)
        same(xnnq.cumsum(x, axis, exclusive=True, reverse=True), after)


def test_lengths_stay_known_through_products_and_casts():
    graph = xnnq.Graph()
    x = graph.input("x", (None, 3, 4))
    lengths = xnnq.cast(xnnq.shape(x, dtype="int64"), "int32")
    y = xnnq.reshape(x, [xnnq.max(lengths[:1]), xnnq.prod(lengths[1:])])
    assert y.shape == (None, 12)
    half = xnnq.cast(xnnq.multiply(xnnq.cast(xnnq.prod(lengths), "fp32"), 0.5), "int32")
    graph.output("y", xnnq.reshape(y, [2, half]))
    assert only(graph.compile().run(np.ones((5, 3, 4), np.float32))).shape == (2, 30)


def test_refusals():
    x = np.ones((2, 3), np.float32)
    with refused("sum", "scale is None"):
        xnnq.sum(xnnq.quantize(x))
    with refused("max", "(1, -1)", "differ"):
        xnnq.max(x, (1, -1))
    with refused("prod", "axis", "2"):
        xnnq.prod(x, 2)
    with refused("top_k", "k is 4", "(2, 3)"):
        xnnq.top_k(x, 4)
    with unsupported("any", "fp32", "bool"):
        xnnq.any(x)
