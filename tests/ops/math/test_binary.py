import inspect
import pickle
from functools import cache

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import xnnq

from ...oracle import binary as oracle
from ...oracle.operators import codes
from ...support.checks import (
    all_codes,
    edge_values,
    parameters,
    random_integers,
    refused,
    same,
    tensor,
    unsupported,
)

SPECIAL = [0, 1, 0.5, 2, 3, 7.5, 1e-45, 1e-38, 6e-8, 65504, 2.0**24, 2.0**24 - 1, 3e38, np.inf]
TYPES = [
    [codes("qint8", 0.25, 3), codes("qint8", 0.125, -1), codes("qint8", 0.5, 1)],
    [codes("quint8", 0.02137, 0), codes("quint8", 0.03391, 200), codes("quint8", 0.04733, 99)],
]


def grid(formula, a, b):
    return np.array([[formula(x, y) for y in b.tolist()] for x in a.tolist()])


@cache
def float_case(name, dtype):
    rng = np.random.default_rng(0)
    spread = rng.standard_normal(50) * 10.0 ** rng.integers(-6, 6, 50)
    values = np.float32([*SPECIAL, *np.negative(SPECIAL), np.nan, *rng.uniform(-4, 4, 50), *spread])
    with np.errstate(over="ignore", invalid="ignore"):
        x = values.astype(dtype)
        wide = x.astype(np.float32)
        return x, np.float32(grid(lambda a, b: oracle.on_floats(name, a, b), wide, wide))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("name", oracle.REAL)
def test_floats(kernels, name, dtype):
    x, expected = float_case(name, dtype)
    actual = getattr(xnnq, name)(x[:, None], x)
    assert actual.dtype == dtype
    with np.errstate(over="ignore", invalid="ignore"):
        same(actual, expected.astype(dtype))


def test_bf16_may_be_truncated(kernels):
    x, expected = float_case("multiply", ml_dtypes.bfloat16)
    truncated = (expected.view(np.uint32) & 0xFFFF0000).view(np.float32)
    same(xnnq.multiply(x[:, None], x, target="reference_2024"), truncated)


def test_every_half_converts(kernels):
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    for factor in np.float16([1, 1.001, 0.5, 3e-4]):
        with np.errstate(all="ignore"):
            same(xnnq.multiply(x, factor), (x.astype(np.float32) * factor).astype(np.float16))


@cache
def int32_case(name):
    x = np.int32(
        [*edge_values(np.int32), -7, 7, *random_integers(np.random.default_rng(0), np.int32, 20)]
    )
    return x, grid(lambda a, b: oracle.on_int32(name, a, b), x, x)


@pytest.mark.parametrize("name", oracle.INT32)
def test_int32(kernels, name):
    x, expected = int32_case(name)
    same(getattr(xnnq, name)(x[:, None], x), expected)


@cache
def codes_case(formula, name, types, *rest):
    a = all_codes(types[0].dtype)[:: 257 if types[0].dtype == "qint16" else 1]
    b = a[3::7]
    named = (name,) if name else ()
    return a, b, grid(lambda x, y: formula(*named, x, y, *types, *rest), a, b)


def check_codes(name, types, target, case):
    (a, b, expected), (qa, qb, qy) = case, types
    function, options = getattr(xnnq, name), {"target": target, **parameters(qy)}
    same(function(tensor(a[:, None], qa), tensor(b, qb), **options), expected)
    large = tensor(np.tile(a[:, None], (15, 1, 1)), qa)  # enough for a table
    same(function(large, tensor(b, qb), **options), [expected] * 15)


@pytest.mark.parametrize("target", ["reference", "reference_2024"])
@pytest.mark.parametrize("types", TYPES, ids=lambda types: types[0].dtype)
@pytest.mark.parametrize("name", oracle.REAL)
def test_codes_through_float(kernels, name, types, target):
    check_codes(name, types, target, codes_case(oracle.through_float, name, tuple(types), target))


@pytest.mark.parametrize("target", ["tflite", "xnnpack"])
@pytest.mark.parametrize("name", ["maximum", "copysign", "atan2"])
def test_what_a_runtime_lacks_follows_the_reference(name, target):
    check_codes(
        name, TYPES[0], target, codes_case(oracle.through_float, name, tuple(TYPES[0]), "reference")
    )


@pytest.mark.parametrize("rounding", ["double", "single"])
@pytest.mark.parametrize("name", ["add", "subtract", "multiply"])
@pytest.mark.parametrize(
    "types",
    [
        *TYPES,
        [codes("qint8", 3.0, 0), codes("qint8", 5.0, 9), codes("qint8", 7.0, -100)],
        [codes("qint16", 0.003), codes("qint16", 0.004), codes("qint16", 0.25)],
        [codes("qint16", 0.5), codes("qint16", 0.5), codes("qint16", 1)],
    ],
    ids=lambda types: types[0].dtype,
)
def test_tflites_rules(kernels, name, types, rounding):
    case = codes_case(oracle.tflite, name, tuple(types), rounding)
    check_codes(name, types, xnnq.Target("tflite", elementwise=rounding), case)


@pytest.mark.parametrize("types", TYPES, ids=lambda types: types[0].dtype)
def test_xnnpacks_product(kernels, types):
    check_codes(
        "multiply", types, "xnnpack", codes_case(oracle.xnnpack_product, None, tuple(types))
    )


@given(
    mutually_broadcastable_shapes(num_shapes=2, max_dims=6, min_side=0, max_side=6),
    st.sampled_from([np.float16, np.int32, np.int8]),
)
def test_every_width_broadcasts_as_in_numpy(kernels, shapes, dtype):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-60, 60, shape).astype(dtype) for shape in shapes.input_shapes)
    if dtype == np.int8:
        same(xnnq.subtract(xnnq.QTensor(a, 1.0), xnnq.QTensor(b, 1.0), scale=1.0), a - b)
    else:
        same(xnnq.subtract(a, b), a - b)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8])
def test_columns_of_every_width(kernels, rng, dtype):
    for width in (*range(1, 36), 64, 100, 255, 256, 301, 2100):
        a, b = (rng.integers(-60, 60, (5000 // width, n)).astype(dtype) for n in (width, 1))
        sides = [xnnq.QTensor(x, 1.0) for x in (a, b)] if dtype == np.int8 else [a, b]
        same(xnnq.subtract(*sides, scale=1.0 if dtype == np.int8 else None), a - b)


def test_long_rows_beside_a_value_each_at_any_alignment(kernels, rng):
    a, memory = rng.normal(size=(3, 2, 5, 259)).astype(np.float32), np.empty(8000, np.float32)
    for shape in (3, 2, 5, 1), (3, 1, 5, 1), (2, 1, 1), (3, 1, 1, 1):
        b = rng.normal(size=shape).astype(np.float32)
        for start in (0, 1, 7):
            same(xnnq.subtract(a, b, out=memory[start : start + a.size].reshape(a.shape)), a - b)


def test_numbers_and_lists_follow_the_other_side():
    x, q = np.float16([1, 2]), xnnq.QTensor(np.int8([4, 8]), 0.5)
    assert xnnq.subtract(5, x).dtype == xnnq.subtract(x, [1, 2]).dtype == np.float16
    same(xnnq.subtract(5, x), [4, 3])
    same(xnnq.divide(8, q, scale=1.0), [4, 2])
    same(xnnq.subtract(10, q, scale=1.0, target="xnnpack"), [8, 6])
    assert [xnnq.divide(x, zero)[0] for zero in (0.0, -0.0)] == [np.inf, -np.inf]
    assert (xnnq.divide(7, 2), xnnq.divide([7], 2), xnnq.shift_left(1, 4)) == (3.5, 3, 16)
    same(xnnq.add(np.int32([0]), 2**31 - 1), [2**31 - 1])


@pytest.mark.parametrize("name", sorted(set(oracle.REAL) - {"divide", "pow"}))
def test_the_default_output_just_covers_every_result(name):
    a, b = (
        xnnq.QTensor(all_codes("qint8")[:, None], 0.03, -100),
        xnnq.QTensor(all_codes("qint8"), 0.01, 7),
    )
    y, exact = getattr(xnnq, name)(a, b), getattr(xnnq, name)(a.dequantize(), b.dequantize())
    assert np.abs(y.dequantize() - exact).max() <= y.scale
    assert 255 * y.scale == pytest.approx(max(exact.max(), 0) - min(exact.min(), 0))


def test_activations_on_other_types():
    same(xnnq.subtract(np.int32([-5, 1, 9]), 0, activation=(-1.5, 2.5)), [-1, 1, 2])
    same(xnnq.multiply(np.float16([-5, 1, 9]), 1, activation="relu6"), [0, 1, 6])
    q = xnnq.quantize([-5.0, 1.0, 9.0], "qint16", scale=0.5)
    same(xnnq.multiply(q, q, scale=0.5, activation="relu6").dequantize(), [6, 1, 6])


def test_the_functions_look_like_plain_ones():
    assert pickle.loads(pickle.dumps(xnnq.prelu)) is xnnq.prelu
    assert list(inspect.signature(xnnq.prelu).parameters)[:3] == ["a", "b", "scale"]


def test_refusals():
    x, q, wide = np.int32([1]), xnnq.quantize([1.0]), xnnq.quantize([1.0], "qint16")
    with unsupported("bitwise_and", "fp32", "int32"):
        xnnq.bitwise_and(np.float32([1]), 1)
    with unsupported("atan2", "int32"):
        xnnq.atan2(x, x)
    with unsupported("maximum", "qint16", "0.5"):
        xnnq.maximum(wide, wide, scale=0.5)
    with unsupported("(0, 0, 3)"):
        xnnq.add(wide, wide, scale=1.0, zero_point=3)
    with refused("divide", "b holds a zero"):
        xnnq.divide(x, x - x, target="tflite")
    with refused("fp16", "fp32"):
        xnnq.add(np.float16([1]), np.float32([1]))
    for function in (xnnq.divide, xnnq.pow):
        with refused("scale is None"):
            function(q, q)
    for number in (1.5, 2**31, np.nan):
        with refused(str(number), "whole number"):
            xnnq.add(x, number)
    with refused(str(2**40), "int32"):
        xnnq.add(x, np.int64([2**40]))
    with refused("inf", "finite"):
        xnnq.multiply(xnnq.QTensor(np.int8([1]), 1e30), 1e30)


def test_the_two_zeros_do_not_share_a_plan():
    q = xnnq.QTensor(np.int8([-100, 20]), 1.0)
    for zero in (0.0, -0.0):
        expected = np.copysign([100, 20], zero)
        np.testing.assert_allclose(xnnq.copysign(q, zero).dequantize(), expected, atol=0.5)


def test_the_number_zero_costs_no_precision():
    q15 = xnnq.QTensor(np.int16([100, -32000]), 2.0**-15)
    same(xnnq.subtract(0, q15, scale=2.0**-15), [-100, 32000])
    q = xnnq.QTensor(np.int8([1, 20, 100]), 2.0**-10)
    same(xnnq.squared_difference(q, 0.0, scale=2.0**-13, target="tflite"), [0, 3, 78])


def test_int32_bounds_are_exact():
    same(xnnq.add(np.int32([2**30]), 0, activation=(0, 2**24 + 3)), [2**24 + 3])
    with refused("(0.2, 0.8)", "no integer"):
        xnnq.add(np.int32([1]), 0, activation=(0.2, 0.8))


def test_unusual_numbers_and_lists():
    same(xnnq.add(np.float32([0]), 2**70), [2.0**70])
    same(xnnq.add(np.int32([]), []), np.int32([]))
    same(xnnq.concatenate([[1, 2], [], [1.5]]), [1, 2, 1.5])
    with refused("fp32", "int32"):
        xnnq.add(np.float32(2.5), np.int32(7))
