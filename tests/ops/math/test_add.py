from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import xnnq
from xnnq.ops.math import binary_kernels, binary_ties

from ...oracle import operators as oracle
from ...support.checks import (
    TARGETS,
    all_codes,
    once_for_each,
    parameters,
    random_integers,
    refused,
    same,
    tensor,
    unsupported,
)

SINGLE = xnnq.Target("tflite", elementwise="single")
SETTINGS = [
    ("qint8", (0.5, 0.25, 1), (0, -1, 3)),
    ("qint8", (0.02137, 0.03391, 0.04733), (3, -7, 5)),
    ("quint8", (0.05, 0.04, 0.08), (0, 255, 100)),
    ("quint8", (1e-5, 0.7, 0.31), (7, 130, 128)),
    ("qint8", (300, 290, 1), (-128, 127, -128)),
    ("quint8", (0.375, 0.5, 2), (250, 3, 129)),
]


def types_of(setting):
    dtype, scales, zero_points = setting
    return [oracle.codes(dtype, s, z) for s, z in zip(scales, zero_points, strict=True)]


@cache
def table(setting, target):
    """For every a, and every fifth b."""
    codes, types = all_codes(setting[0]).tolist(), types_of(setting)
    rule = ("tflite", "single") if target == SINGLE else (target,)
    return np.array([[oracle.add(a, b, *types, *rule) for b in codes[::5]] for a in codes])


@pytest.mark.parametrize("target", [*TARGETS, SINGLE], ids=str)
@pytest.mark.parametrize(
    "setting",
    [
        pytest.param(each, marks=[pytest.mark.slow] * (k in (1, 2, 5)))
        for k, each in enumerate(SETTINGS)
    ],
    ids=str,
)
def test_each_rule(kernels, setting, target):
    (qa, qb, qy), codes = types_of(setting), all_codes(setting[0])
    a, b = tensor(codes[:, None], qa), tensor(codes[::5], qb)
    same(xnnq.add(a, b, target=target, **parameters(qy)), table(setting, target))
    same(xnnq.add(b, a, target=target, **parameters(qy)), table(setting, target))


def all_pairs(function, target, setting, activation):
    (qa, qb, qy), codes = types_of(setting), all_codes(setting[0])
    graph = xnnq.Graph(target)
    a, b = graph.constant(tensor(codes[:, None], qa)), tensor(codes, qb)
    graph.output("y", function(a, b, activation=activation, **parameters(qy)))
    return graph.compile().run()["y"]


def check_shortcut(monkeypatch, *case):
    quick = all_pairs(*case)
    with monkeypatch.context() as patch:
        for shortcut in ("with_shortcut", "with_product_shortcut"):
            patch.setattr(binary_kernels, shortcut, lambda rule, *_: rule)
        same(quick, all_pairs(*case))


@pytest.mark.parametrize(
    "target", ["reference", "reference_2024", "tflite", "xnnpack", SINGLE], ids=str
)
@pytest.mark.parametrize("function", [xnnq.add, xnnq.subtract, xnnq.multiply])
@pytest.mark.parametrize("trials", [30, pytest.param(100, marks=pytest.mark.slow)])
def test_the_shortcut_changes_no_result(kernels, rng, monkeypatch, function, target, trials):
    for trial in range(trials):
        dtype = ("qint8", "quint8")[trial % 2]
        scales = (*np.exp(rng.uniform(-6, 3, 2) if trial % 3 else rng.uniform(-1, 0, 2)), 1.1)
        scales = (*scales[:2], 77.7 * scales[0] if function is xnnq.multiply else scales[2])
        setting = dtype, scales, random_integers(rng, dtype, 3)
        check_shortcut(monkeypatch, function, target, setting, "relu6" if trial % 5 == 0 else None)


@pytest.mark.parametrize("target", [*TARGETS, "cmsis_nn", SINGLE], ids=str)
@pytest.mark.parametrize("trials", [8, pytest.param(300, marks=pytest.mark.slow)])
def test_round_scales_tie_as_the_rule_does(kernels, rng, monkeypatch, target, trials):
    for trial in range(trials):
        dtype, function = ("qint8", "quint8")[trial % 2], (xnnq.add, xnnq.subtract)[trial // 2 % 2]
        most = 10 if trial % 3 else 100
        scales = rng.integers(1, [most, most, most // 2]) * [1, 1, 2]  # an odd one makes no ties
        setting = dtype, scales / 10 / most, random_integers(rng, dtype, 3)
        check_shortcut(monkeypatch, function, target, setting, "relu6" if trial % 5 == 0 else None)


@pytest.mark.parametrize("target", ["reference", "reference_2024", "tflite"])
def test_round_scales_give_the_oracles_ties(kernels, target):
    setting = "qint8", (0.05, 0.04, 0.08), (3, -7, 5)
    (qa, qb, qy), codes = types_of(setting), all_codes("qint8")
    a, b = tensor(codes[:, None], qa), tensor(codes[::5], qb)
    same(xnnq.add(a, b, target=target, **parameters(qy)), table(setting, target))


def test_nearly_all_scales_of_one_digit_have_a_kernel_for_their_ties(kernels, monkeypatch):
    rng, found = np.random.default_rng(0), []

    def tied_sum(*arguments):
        found.append(binary_ties.tied_sum(*arguments))
        return found[-1]

    monkeypatch.setattr(binary_kernels, "tied_sum", tied_sum)
    for function in [xnnq.add, xnnq.subtract] * 20:
        scales = rng.integers(1, 10, 2) / 100, rng.choice([0.02, 0.04, 0.06, 0.08, 0.1])
        setting = "qint8", np.hstack(scales), random_integers(rng, "qint8", 3)
        all_pairs(function, "tflite", setting, None)
    assert len(found) >= 20
    assert found.count(None) <= 1


@pytest.mark.parametrize("dtype", ["qint8", "quint8"])
def test_the_shortcut_follows_a_product_that_rounds_twice(kernels, rng, monkeypatch, dtype):
    def products(scale, zero_points):
        (qa, qb, qy), codes = types_of((dtype, (1, 1, scale), zero_points)), all_codes(dtype)
        graph = xnnq.Graph("tflite")
        a, b = graph.constant(tensor(codes[:, None], qa)), tensor(codes, qb)
        graph.output("y", xnnq.multiply(a, b, **parameters(qy)))
        return graph.compile().run()["y"]

    for scale in 2 ** np.arange(1, 18, 0.75):  # every shift, with and without exact ties
        case = scale, random_integers(rng, dtype, 3)
        quick = products(*case)
        with monkeypatch.context() as patch:
            patch.setattr(binary_kernels, "with_product_shortcut", lambda rule, *_: rule)
            same(quick, products(*case))


def plus_its_complement(a, qa, qb, qy):
    return oracle.add(a, ~a, qa, qb, qy, "reference")


def test_extreme_scales_saturate(kernels):
    codes = all_codes("qint8")
    for scales in ((3e38, 3e38, 1e-30), (1e-37, 1e-37, 3e38), (1e10, 1e-10, 1e-10)):
        qa, qb, qy = types_of(("qint8", scales, (0, 0, 1)))
        expected = once_for_each(plus_its_complement, codes.tolist(), qa, qb, qy)
        same(xnnq.add(tensor(codes, qa), tensor(~codes, qb), **parameters(qy)), expected)


@given(mutually_broadcastable_shapes(num_shapes=2, max_dims=6, min_side=0, max_side=7))
def test_floats_broadcast_as_in_numpy(kernels, shapes):
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape, np.float32) for shape in shapes.input_shapes)
    same(xnnq.add(a, b), a + b)


@pytest.mark.parametrize("other", [(), (3,), (2500, 1), (5, 1, 1), (2500, 3), (5, 1, 3)])
def test_large_broadcasts(kernels, rng, other):
    a, b = (rng.standard_normal(shape, np.float32) for shape in ((5, 2500, 3), other))
    same(xnnq.add(a, b), a + b)


def test_activations(kernels):
    x = np.float32([-9, -0.5, 3, 9, np.nan])
    same(xnnq.add(x, 1, activation="relu"), [0, 0.5, 4, 10, np.nan])
    same(xnnq.add(x, 1, activation="relu6"), [0, 0.5, 4, 6, np.nan])
    for dtype in ("qint8", "quint8"):
        q = xnnq.quantize(x[:4], dtype, scale=0.5)
        for target in TARGETS:
            y = xnnq.add(q, q, scale=0.5, activation=(-2, 7), target=target)
            same(y.dequantize(), [-2, -1, 6, 7])


def plus_a_real(a, number, qa, qy, target):
    return oracle.quantize(oracle.f32(oracle.dequantize(a, qa) + oracle.f32(number)), qy, target)


@pytest.mark.parametrize("number", [1.3, -40, 0, np.float32(0.5)])
@pytest.mark.parametrize("target", TARGETS)
def test_a_number_is_a_real_value(kernels, number, target):
    qa, qy, codes = (
        oracle.codes("qint8", 0.3, 4),
        oracle.codes("qint8", 0.4, -2),
        all_codes("qint8"),
    )
    if target.startswith("reference"):
        expected = once_for_each(plus_a_real, codes.tolist(), number, qa, qy, target)
    else:
        b = xnnq.quantize(number)
        qb = oracle.codes("qint8", b.scale, b.zero_point)
        expected = once_for_each(oracle.add, codes.tolist(), int(b.codes), qa, qb, qy, target)
    same(xnnq.add(tensor(codes, qa), number, target=target, **parameters(qy)), expected)
    same(xnnq.add(number, tensor(codes, qa), target=target, **parameters(qy)), expected)


def test_the_default_output_covers_every_sum():
    a = xnnq.QTensor(all_codes("quint8")[:, None], 0.5, 10)
    b = xnnq.QTensor(all_codes("quint8"), 0.1, 200)
    y = xnnq.add(a, b)
    assert y.scale == pytest.approx(0.6)
    assert np.abs(y.dequantize() - (a.dequantize() + b.dequantize())).max() <= 0.6


def test_out_may_overlap_or_be_strided(kernels):
    x = np.arange(9001, dtype=np.float32)
    expected = x[:-1] + x[1:]
    strided = np.empty(18000, np.float32)[::2]
    assert xnnq.add(x[:-1], x[1:], out=strided) is strided
    same(strided, expected)
    xnnq.add(x[:-1], x[1:], out=x[1:])
    same(x[1:], expected)


def test_bad_arguments():
    x, q = np.ones(3, np.float32), xnnq.quantize([1.0, 2.0, 3.0])
    with refused("(3,)", "(2,)"):
        xnnq.add(x, x[:2])
    with refused("fp32", "qint8"):
        xnnq.add(x, q)
    with refused("'gelu'", "relu6"):
        xnnq.add(x, x, activation="gelu")
    with refused("(2, 1)", "low <= high"):
        xnnq.add(x, x, activation=(2, 1))
    with refused("needs a scale"):
        xnnq.add(q, q, zero_point=1)
    with refused("nan", "finite"):
        xnnq.add(q, np.nan)
    with refused("2**19"):
        xnnq.add(q, q, scale=1e-12, target="tflite")
    with unsupported("scale", "fp32"):
        xnnq.add(x, x, scale=0.5)
    channelwise = xnnq.quantize(x, "qcint8", axis=0)
    with unsupported("qcint8"):
        xnnq.add(channelwise, channelwise)
