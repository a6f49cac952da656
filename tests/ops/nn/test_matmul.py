"""matmul beside NumPy. tests/targets/ holds it to the live runtimes."""

from itertools import product

import numpy as np
import pytest

import xnnq

from ...support.checks import random_integers, same

# Of a and of b, as they are multiplied. They cross a panel, a band and a piece of the depth.
SHAPES = [
    ((1, 1), (1, 1)),
    ((5, 0), (0, 3)),
    ((2, 0, 4), (4, 3)),
    ((3, 7, 70), (70, 67)),
    ((2, 1, 3, 18), (3, 18, 33)),
    ((9, 35), (2, 2, 35, 16)),
    ((2, 1, 2, 300, 5), (2, 3, 1, 5, 9)),
    ((2, 1, 70), (3, 1, 70, 67)),  # one row, for which b is not packed
    ((1, 128), (128, 64)),
]


def transposed(tensor):
    codes = np.ascontiguousarray(getattr(tensor, "codes", tensor).swapaxes(-1, -2))
    if isinstance(tensor, np.ndarray):
        return codes
    axis = None if tensor.axis is None else codes.ndim - 2
    return xnnq.QTensor(codes, tensor.scale, tensor.zero_point, axis=axis)


def spellings(a, b, **options):
    """With b computed, with both sides transposed, and with b a constant."""
    yield xnnq.matmul(a, b, **options)
    yield xnnq.matmul(transposed(a), transposed(b), transpose_a=True, transpose_b=True, **options)
    for swaps in (False, True):
        graph, shape = xnnq.Graph(), [None] * len(a.shape)
        if isinstance(a, np.ndarray):
            x = graph.input("a", shape)
        else:
            x = graph.input("a", shape, a.dtype, scale=a.scale, zero_point=a.zero_point)
        graph.output(
            "y", xnnq.matmul(x, transposed(b) if swaps else b, transpose_b=swaps, **options)
        )
        yield graph.compile().run(a)["y"]


@pytest.mark.parametrize(("left", "right"), SHAPES)
def test_floats(kernels, normal, left, right):
    a, b = normal(*left), normal(*right)
    for y in spellings(a, b):
        np.testing.assert_allclose(y, np.float64(a) @ b, atol=3e-5)


@pytest.mark.parametrize(
    ("first", "second", "shift"),
    [("i1", "i1", 9), ("u1", "u1", 9), ("u1", "i1", 9), ("i2", "i1", 9), ("i2", "i2", 17)],
)
def test_codes_with_zero_points_on_both_sides(kernels, rng, first, second, shift):
    for left, right in SHAPES:
        a = xnnq.QTensor(random_integers(rng, np.dtype(first), left), 1.0, 100)
        b = xnnq.QTensor(random_integers(rng, np.dtype(second), right), 1.0, 17)
        sums = (a.codes.astype(np.int64) - 100) @ (b.codes.astype(np.int64) - 17)
        steps = (sums + 2 ** (shift - 1)) >> shift  # 16 bits round once, with ties up
        if first != "i2":  # bytes are halved with ties up, and then shifted with ties away
            halves = (sums + 1) >> 1
            steps = (halves + 2 ** (shift - 2) - (halves < 0)) >> (shift - 1)
        limits = np.iinfo(first)
        for y in spellings(a, b, scale=2.0**shift, zero_point=5):
            same(y, np.clip(steps + 5, limits.min, limits.max).astype(first))


@pytest.mark.parametrize(("depth", "columns"), [(1, 64), (7, 2051), (130, 4111)])
def test_a_row_of_floats_has_the_same_bits_alone_as_among_others(kernels, normal, depth, columns):
    a, b = normal(2, depth), normal(depth, columns)
    same(xnnq.matmul(a[:1], b), xnnq.matmul(a, b)[:1])


def test_the_largest_sum_of_one_row_that_fits_int32(kernels):
    a = xnnq.QTensor(np.full((1, 2**15), 127, np.int8), 1.0, -128)
    b = xnnq.QTensor(np.full((3, 2**15), -128, np.int8), 1.0, 127)
    same(xnnq.matmul(a, b, scale=255.0**2 * 2**9, transpose_b=True), np.int8([[-64] * 3]))


def test_a_sum_beyond_int32_and_a_scale_for_each_column(kernels):
    a = xnnq.QTensor(np.full((1, 40000), 127, np.int8), 1.0, -128)
    b = xnnq.QTensor(np.full((40000, 2), 127, np.int8), 1.0, -128)
    same(xnnq.matmul(a, b, scale=255.0**2 * 400), np.int8([[100, 100]]))
    columns = xnnq.QTensor(np.int8([[1, 1], [2, 2]]), [1.0, 4.0], axis=1)
    for y in spellings(xnnq.QTensor(np.int8([[3, 4]]), 1.0), columns, scale=1.0):
        same(y, np.int8([[11, 44]]))


def test_each_float_row_is_quantized_by_its_own_range(kernels, normal):
    for (left, right), dtype in product(SHAPES[3:], ("qint8", "qcint8")):
        a = normal(*left) * np.exp(normal(*left[:-1], 1))
        axis = len(right) - 1 if dtype == "qcint8" else None
        b = xnnq.quantize(normal(*right), dtype, symmetric=True, axis=axis)
        expected = np.float64(xnnq.quantize(a, "qdint8").dequantize()) @ b.dequantize()
        for y in spellings(a, b):
            np.testing.assert_allclose(y, expected, atol=1e-6 * np.abs(expected).max())


@pytest.mark.parametrize(("left", "right"), [((4,), (4,)), ((4,), (2, 4, 3)), ((2, 3, 4), (4,))])
def test_vectors_are_taken_as_numpy_takes_them(normal, left, right):
    a, b, graph = normal(*left), normal(*right), xnnq.Graph()
    graph.output("y", xnnq.matmul(graph.input("a", left), b, name="product"))
    assert graph.outputs["y"].name == "product"
    for y in (xnnq.matmul(a.tolist(), b), graph.compile().run(a)["y"]):
        assert y.shape == (a @ b).shape
        np.testing.assert_allclose(y, a @ b, atol=1e-5)


def test_a_second_call_sees_that_b_has_changed(normal):
    a, b = normal(3, 4), normal(4, 5)
    xnnq.matmul(a, b)
    b *= 2
    np.testing.assert_allclose(xnnq.matmul(a, b), a @ b, atol=1e-5)


def test_a_trace_has_the_sums(rng):
    graph, codes = xnnq.Graph(), random_integers(rng, np.int8, (2, 3, 4))
    x = graph.input("x", codes.shape, "qint8", scale=0.5, zero_point=3)
    graph.output("y", xnnq.matmul(x, x, transpose_b=True, scale=100.0))
    (layer,) = graph.compile().trace(xnnq.QTensor(codes, 0.5, 3)).layers
    centred = codes.astype(np.int64) - 3
    assert (layer.accumulator == centred @ centred.swapaxes(1, 2)).all()


ONES, CODES = np.ones((2, 3), np.float32), xnnq.QTensor(np.ones((3, 3), np.int8), 1.0, 1)
DEEP = xnnq.QTensor(np.ones((1, 40000), np.int16), 1.0)


@pytest.mark.parametrize(
    ("a", "b", "options", "message"),
    [
        (ONES, ONES, {}, "3 columns for b's 2 rows"),
        (np.ones((2, 3, 3), "f"), np.ones((4, 3, 3), "f"), {}, "must broadcast"),
        (2.0, ONES, {}, "must have at least 2 axes"),
        (CODES, CODES, {}, "needs the output's scale"),
        (CODES, ONES.T, {"scale": 1.0}, "the dtype of b is fp32"),
        (ONES, CODES, {}, "zero point 1.*must be symmetric"),
        (ONES, xnnq.QTensor(CODES.codes, [1, 2, 3], axis=0), {}, "along the result's columns"),
        (DEEP, DEEP, {"scale": 1.0, "transpose_b": True}, "depth is 40000.*32768"),
    ],
)
def test_bad_arguments_are_named(a, b, options, message):
    with pytest.raises(xnnq.XnnqError, match=message):
        xnnq.matmul(a, b, **options)


def test_the_work_of_broadcasting_is_limited():
    graph = xnnq.Graph()
    a, b = graph.input("a", (None, 1, 1, 1)), graph.input("b", (None, 1, 1))
    graph.output("y", xnnq.matmul(a, b))
    with pytest.raises(xnnq.UnsupportedError, match="max_workspace"):
        graph.compile().run(np.ones((10**6, 1, 1, 1), "f"), np.ones((10**6, 1, 1), "f"))
