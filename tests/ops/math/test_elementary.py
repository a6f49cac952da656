"""The elementary functions and the divisions, beside NumPy. The live runtimes judge their codes."""

import numpy as np
import pytest

import xnnq

from ...support.checks import refused, same, unsupported

EXACT = {
    "abs": np.abs,
    "negative": np.negative,
    "square": np.square,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.round,
}
ROUNDED = {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "exp": np.exp,
    "log": np.log,
    "elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "sin": np.sin,
    "cos": np.cos,
}


@pytest.fixture
def floats(rng):
    """Of every size, with ties and with the values that are not finite."""
    bits = rng.integers(0, 2**32, 3000, np.uint32).view(np.float32)
    special = [0.0, -0.0, 1, np.inf, -np.inf, np.nan, 1e-45, 88.7, 88.8, -103, 2**23 - 0.5]
    ordinary = rng.uniform(-100, 100, 3000), rng.uniform(-2, 2, 3000), np.arange(-9, 9) / 2
    return np.concatenate([bits[np.isfinite(bits)], special, *ordinary], dtype=np.float32)


def test_floats_are_those_of_numpy(kernels, floats):
    with np.errstate(all="ignore"):
        for name, function in EXACT.items():
            actual, expected = getattr(xnnq, name)(floats), function(floats)
            np.testing.assert_array_equal(actual, expected, name)
            assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(expected)].all(), name
        for name, function in ROUNDED.items():
            expected = function(floats.astype(np.float64)).astype(np.float32)
            np.testing.assert_allclose(
                getattr(xnnq, name)(floats), expected, 3e-7, 3e-45, True, name
            )
    same(xnnq.sign(floats), np.nan_to_num(np.sign(floats)))
    halves = np.float16([0.25, 4, 9])
    same(xnnq.sqrt(halves), np.sqrt(halves))


@pytest.mark.parametrize("name", ["exp", "log", "elu"])
def test_a_special_value_changes_none_of_its_neighbours(kernels, name):
    sizes = np.concatenate([np.geomspace(1e-37, 1, 2000), np.linspace(0.01, 86, 6000)])
    x, function = (
        np.float32(sizes if name == "log" else [sizes, -sizes]).ravel(),
        getattr(xnnq, name),
    )
    alone = function(x)
    np.testing.assert_allclose(alone, ROUNDED[name](x.astype(np.float64)), 3e-7)
    for special in np.float32([np.nan, np.inf, -np.inf, 0, -1, 1e-40, 88.5, -88, -100]):
        mixed, expected = x.copy(), alone.copy()
        mixed[::37], expected[::37] = special, function([special])  # in each lane in turn
        same(function(mixed), expected)


def test_elu_keeps_the_sign_of_zero(kernels):
    assert np.signbit(xnnq.elu([0.0, -0.0])).tolist() == [False, True]


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integers_are_those_of_numpy(kernels, dtype):
    limits = np.iinfo(dtype)
    x = np.array([limits.min, -7, -2, -1, 0, 1, 3, 8, limits.max], dtype)
    for name in ("abs", "negative", "square", "sign"):
        same(getattr(xnnq, name)(x), getattr(np, name)(x))
    same(xnnq.floor(x), x)
    a, b = x[:, None], x[x != 0]
    with np.errstate(over="ignore"):
        same(xnnq.floor_divide(a, b), a // b)
        same(xnnq.remainder(a, b), a % b)


def test_floats_are_divided_downwards():
    a, b = np.float32([[-7.5], [0], [1], [7.5]]), np.float32([-2, 0.1, 2.5])
    same(xnnq.floor_divide(a, b), a // b)
    np.testing.assert_array_equal(xnnq.remainder(a, b), a % b)  # a zero has a's sign, as in LiteRT


def test_tflite_has_meanings_of_its_own_on_int32(tmp_path):
    same(xnnq.divide([-7, 7, -(2**31)], [2, -2, -1], target="xnnpack"), [-3, -3, -(2**31)])
    same(xnnq.shift_right_arithmetic([-64], [-1, 33], target="tflite"), [-64, -1])
    graph = xnnq.Graph()
    graph.output("y", xnnq.divide(graph.input("x", (2,), "int32"), 2))
    with unsupported("TFLite target"):
        xnnq.save(graph, tmp_path / "model.tflite")


def test_what_has_no_result_is_an_error():
    q = xnnq.QTensor(np.int8([9] * 5000 + [2]), 0.1, 3)
    for function in (xnnq.sqrt, xnnq.rsqrt):
        with refused("below its zero point of 3"):
            function(q)
    for function in (xnnq.floor_divide, xnnq.remainder):
        with refused("b holds a zero"):
            function([1, 2], [1, 0])
    with refused("b holds a zero"):
        xnnq.divide(q, xnnq.QTensor(q.codes + 1, 0.1, 3), scale=1, target="tflite")
    with unsupported("scale 0.1", "dequantize"):
        xnnq.floor_divide(q, q)
    with unsupported("int32"):
        xnnq.exp(np.int32([1]))


@pytest.mark.parametrize("dtype", ["qint8", "quint8", "qint16"])
def test_codes_cover_every_result_by_default(dtype):
    q = xnnq.quantize(np.linspace(0.5, 3, 50), dtype)
    for name, function in (EXACT | ROUNDED).items():
        y = getattr(xnnq, name)(q)
        expected = function(q.dequantize())
        steps = 4 if dtype == "qint16" else 1  # TFLite's 513 samples are that coarse
        assert np.abs(y.dequantize() - expected).max() <= steps * y.scale, name


def test_rows_are_normalized(kernels, rng):
    for depth in (1, 7, 16, 70):
        x = rng.normal(0, 30, (3, depth)).astype(np.float32)
        shifted = x.astype(np.float64) - x.max(1, keepdims=True)
        logarithms = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
        np.testing.assert_allclose(xnnq.log_softmax(x), logarithms, 1e-6, 1e-6)
        units = x / np.linalg.norm(x, axis=1, keepdims=True)
        np.testing.assert_allclose(xnnq.l2_normalize(x), units, 1e-6)
    same(xnnq.l2_normalize([0.0, 0.0]), [0, 0])


def test_shapes_are_computed_with_them():
    graph = xnnq.Graph()
    x = graph.input("x", (None, 6))
    lengths = xnnq.floor_divide(xnnq.multiply(xnnq.shape(x), [2, 1]), [1, 2])
    graph.output("y", y := xnnq.reshape(x, xnnq.abs(lengths)))
    assert y.shape == (None, 3)
    assert graph.compile().run(np.zeros((2, 6), np.float32))["y"].shape == (4, 3)
