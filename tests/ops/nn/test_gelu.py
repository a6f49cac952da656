import math

import numpy as np
import pytest

import xnnq

from ...support.checks import TARGETS, all_codes, on_each_variant, only, refused, same


def real_gelu(x, approximate):
    x = np.asarray(x, np.float64)
    if approximate:
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    return x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2


@pytest.mark.parametrize("approximate", [False, True])
def test_floats_are_close_and_the_same_on_every_cpu(approximate):
    sizes = np.concatenate([np.linspace(0, 12, 100_001), np.geomspace(1e-30, 1e12, 500)])
    x = np.float32([sizes, -sizes])
    first, *others = on_each_variant(xnnq.gelu, x, approximate)
    expected = real_gelu(x, approximate)
    np.testing.assert_allclose(first, expected, rtol=2e-7, atol=6e-7)
    is_small = np.abs(x) < 1
    np.testing.assert_allclose(first[is_small], expected[is_small], rtol=4e-6)
    for other in others:
        same(other, first)
    same(xnnq.gelu([-np.inf, np.inf, np.nan], approximate), [0, np.inf, np.nan])


def test_the_tail_by_tanh_keeps_its_own_precision():
    x = np.linspace(-9.5, -1, 2000, dtype=np.float32).astype(np.float64)
    expected = x / (1 + np.exp(-math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)))
    np.testing.assert_allclose(xnnq.gelu(x, True), expected, rtol=3e-5)
    same(xnnq.gelu([-3e38, -11.0, 11.0, 3e38], True), np.float32([0, 0, 11, 3e38]))


@pytest.mark.parametrize("approximate", [False, True])
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("dtype", "zero_point"), [("qint8", -20), ("quint8", 100)])
def test_each_code_is_the_nearest(target, approximate, dtype, zero_point):
    x = xnnq.QTensor(all_codes(dtype), 0.03, zero_point)
    y = xnnq.gelu(x, approximate, scale=0.037, zero_point=zero_point - 5, target=target)
    steps = real_gelu(x.dequantize(), approximate) / y.scale
    assert np.abs(steps % 1 - 0.5).min() > 1e-4  # so no rule for ties comes into it
    same(y, np.rint(steps).astype(int) + y.zero_point)
    assert xnnq.gelu(x, target=target).type == x.type


def test_a_float_model_with_gelu_is_quantized_and_saved(rng, tmp_path):
    graph, x = xnnq.Graph(), rng.standard_normal((50, 8), np.float32)
    graph.output("y", xnnq.gelu(graph.input("x", (None, 8)), approximate=True))
    xnnq.save(xnnq.quantize_graph(graph, xnnq.calibrate(graph, [x])), tmp_path / "gelu.tflite")
    loaded = xnnq.load(tmp_path / "gelu.tflite")
    assert "approximate=True" in str(loaded)
    y = only(loaded.compile().run(x))
    assert y.dtype == "qint8"
    np.testing.assert_allclose(y, real_gelu(x, True), atol=0.03)


def test_pytorchs_words_are_not_taken_for_true():
    with refused("'none'", "True or False"):
        xnnq.gelu([1.0], "none")
