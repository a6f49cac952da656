from functools import cache

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import xnnq

from ...oracle import operators as oracle
from ...oracle.rounding import multiply, quantize_multiplier
from ...support.checks import (
    STORAGE,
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

TYPES = [
    oracle.codes("qint8", 0.25, -3),
    oracle.codes("qint8", 0.0371, 127),
    oracle.codes("qint8", 2.0**-126),
    oracle.codes("qint8", 3e38),
    oracle.codes("quint8", 0.1, 131),
    oracle.codes("quint8", 0.7193, 0),
    oracle.codes("qint16", 0.003, 77),
    oracle.codes("qint32", 1e-7),
]


@cache
def hard_reals(q):
    """Lone ties and their neighbours among ordinary values, a run of ties, and the extremes."""
    rng = np.random.default_rng(0)
    with np.errstate(over="ignore"):
        ties = ((np.arange(-260, 260) + 0.5) * q.scale).astype(np.float32)
        ties = np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
        reals = (rng.uniform(-140, 140, 12000) * q.scale).astype(np.float32)
        reals[::150] = rng.choice(ties, 80)
        far = np.array([0.49999997, 32767.5, 32768, 4e4, 2.0**31, 1e20]) * q.scale
        extremes = np.float32([*far, 0, 1e-45, 3.4e38, np.inf])
    reals[75::150][:20] = np.concatenate([extremes, -extremes])
    return np.concatenate([reals, ties])


@cache
def expected_codes(q, target):
    return [oracle.quantize(x, q, target) for x in hard_reals(q).tolist()]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("q", TYPES, ids=str)
def test_quantize(kernels, q, target):
    actual = xnnq.quantize(hard_reals(q), q.dtype, target=target, **parameters(q))
    same(actual, expected_codes(q, target))


@pytest.mark.parametrize("scales", [2, pytest.param(40, marks=pytest.mark.slow)])
def test_a_lone_value_near_any_tie_is_divided_exactly(kernels, rng, scales):
    """Each is far from the next, so that nothing else sends its block to the exact rule."""
    x = np.zeros((255, 9, 320), np.float32)
    for scale in np.exp(rng.uniform(-20, 20, scales)).astype(np.float32):
        for zero_point in (-128, 3, 127):
            ties = np.float32((np.arange(-127.5, 127) - zero_point) * scale)
            near = (ties.view(np.int32)[:, None] + np.arange(-4, 5, dtype=np.int32)).view(
                np.float32
            )
            x[..., -1] = near
            steps = (near / scale).astype(np.float64)
            q = xnnq.quantize(x, scale=scale, zero_point=zero_point, target="tflite")
            same(q.codes[..., -1], np.trunc(steps + np.copysign(0.5, steps)) + zero_point)


@pytest.mark.parametrize("q", TYPES, ids=str)
def test_dequantize(kernels, rng, q):
    codes = random_integers(rng, q.dtype, 5000)
    expected = once_for_each(oracle.dequantize, codes.tolist(), q)
    same(xnnq.dequantize(tensor(codes, q)), expected)
    same(tensor(codes, q).dequantize(), expected)


def test_every_length(kernels):
    q = TYPES[0]
    for length in range(131):
        actual = xnnq.quantize(hard_reals(q)[:length], **parameters(q))
        same(actual, expected_codes(q, "reference")[:length])


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize(("dtype", "single"), [("qcint8", "qint8"), ("qcint32", "qint32")])
def test_each_channel_has_its_own_scale(kernels, rng, axis, dtype, single):
    x = rng.standard_normal((5, 70, 19), np.float32)
    q = xnnq.quantize(x, dtype, axis=axis)
    for channel, scale in enumerate(q.scale.tolist()):
        type = oracle.codes(single, scale)
        reals = x.take(channel, axis).ravel().tolist()
        codes = once_for_each(oracle.quantize, reals, type, "reference")
        same(q.codes.take(channel, axis).ravel(), codes)
        same(
            q.dequantize().take(channel, axis).ravel(),
            once_for_each(oracle.dequantize, codes, type),
        )


@pytest.mark.parametrize("target", ["reference", "tflite"])
@pytest.mark.parametrize("width", [256, 301, 2500])
def test_long_channels_match_single_scales(kernels, rng, width, target):
    x, scales = rng.standard_normal((2, 5, width), np.float32), rng.uniform(0.01, 0.1, 5)
    q = xnnq.quantize(x, "qcint8", scale=scales, zero_point=3, axis=1, target=target)
    for channel, scale in enumerate(scales):
        alone = xnnq.quantize(x[:, channel], scale=scale, zero_point=3, target=target)
        same(q.codes[:, channel], alone)
        same(q.dequantize()[:, channel], alone.dequantize())


def test_recorded_vectors(kernels, golden):
    data = golden("convert")
    cases = [key.removesuffix(".scale") for key in data if key[0] == "q" and key.endswith(".scale")]
    assert len(cases) >= 6
    for case in cases:
        dtype, given = case.split(".")[0], {k: data[f"{case}.{k}"] for k in ("scale", "zero_point")}
        checks = [("x", "y", "reference_2024"), ("x", "y_even", "reference")]
        checks += [("x_optimized", "y_optimized", "xnnpack")] * (dtype != "qint32")
        for x, y, target in checks:
            actual = xnnq.quantize(
                data[f"{case}.{x}"], dtype, **given, target=target, allow_nan=True
            )
            same(actual, data[f"{case}.{y}"])
        same(xnnq.dequantize(xnnq.QTensor(data[f"{case}.q"], **given)), data[f"{case}.dequantized"])


@pytest.mark.parametrize("dtype", STORAGE)
@pytest.mark.parametrize("scale", [0.001, 0.5, 0.37, 3.0])
def test_requantize(kernels, dtype, scale):
    source, codes = oracle.codes("qint8", 0.125, 5), all_codes("qint8")
    q = oracle.codes(dtype, scale, 0 if dtype == "qint32" else 9)

    def requantized(target):
        return xnnq.quantize(tensor(codes, source), dtype, target=target, **parameters(q))

    reals = once_for_each(oracle.dequantize, codes.tolist(), source)
    same(requantized("reference"), once_for_each(oracle.quantize, reals, q, "reference"))
    pair = quantize_multiplier(source.scale / q.scale)
    for rounding in ("double", "single"):
        scaled = once_for_each(multiply, [code - 5 for code in codes.tolist()], *pair, rounding)
        expected = [q.saturate(x + q.zero_point) for x in scaled]
        same(requantized(xnnq.Target("tflite", elementwise=rounding)), expected)


@given(
    arrays(
        np.float32, array_shapes(min_dims=0, min_side=0), elements=st.floats(-1e6, 1e6, width=32)
    ),
    st.sampled_from(["qint8", "quint8", "qint16"]),
    st.sampled_from([None, True, False]),
)
def test_chosen_parameters_cover_the_data_and_hold_zero(x, dtype, symmetric):
    q = xnnq.quantize(x, dtype, symmetric=symmetric)
    assert np.all(np.abs(q.dequantize() - x) <= 0.51 * q.scale)
    assert np.all(q.dequantize()[x == 0] == 0)
    assert q.scale <= max(np.abs(x).max(initial=0) / 126.9, 2.0**-126) or not x.any()


def test_chosen_parameters():
    def chosen(*arguments, **options):
        q = xnnq.quantize(*arguments, **options)
        return q.codes.tolist(), q.scale.tolist(), q.zero_point

    assert chosen([-1.0, 254.0]) == ([-128, 127], 1, -127)
    assert chosen([255.0], "quint8") == ([255], 1, 0)
    assert chosen([-254.0, 2.0], symmetric=True) == ([-127, 1], 2, 0)
    assert chosen([-32767.0], "qint16") == ([-32767], 1, 0)
    assert chosen([[0.0], [-254.0]], "qcint8", axis=0) == ([[0], [-127]], [1, 2], 0)
    assert chosen([[200.0]], "qcint8", axis=0, zero_point=27) == ([[127]], [2], 27)
    assert chosen([0.0, 0.0]) == ([0, 0], 1, 0)


def test_any_array_is_taken(rng, tmp_path):
    x = rng.integers(-100, 100, (6, 80)).astype(np.float32)
    unaligned = np.frombuffer(b"." + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    np.save(tmp_path / "x.npy", x)
    for twin in (
        x.tolist(), np.asfortranarray(x), np.repeat(x, 2, 1)[:, ::2], x.astype(">f4"), unaligned,
        x.astype(np.float64), x.astype(np.float16), x.astype(ml_dtypes.bfloat16), x.astype(int),
        np.load(tmp_path / "x.npy", mmap_mode="r"),
    ):  # fmt: skip
        same(xnnq.quantize(x, scale=1.0), x.astype(np.int8))  # so that a plan is remembered
        same(xnnq.quantize(twin, scale=1.0), x.astype(np.int8))


@pytest.mark.parametrize("position", [0, 100, 9999])
@pytest.mark.parametrize("target", TARGETS)
def test_nan_is_refused_or_stored_as_zero(kernels, position, target):
    x = np.ones(10000, np.float32)
    x[position] = np.nan
    with refused(f"nan at index [{position}]", "allow_nan"):
        xnnq.quantize(x, scale=1.0, zero_point=5, target=target)
    q = xnnq.quantize(x, scale=1.0, zero_point=5, target=target, allow_nan=True)
    same(q, np.where(np.isnan(x), 0, 6))


@pytest.mark.parametrize(
    ("x", "options", "words"),
    [
        ([1, np.inf], {}, ["inf at index [1]", "finite"]),
        ([[np.nan]], {}, ["nan at index [0, 0]"]),
        ([1.0], {"scale": 0.0}, ["0.0", "2**-126"]),
        ([1.0], {"scale": 1.0, "zero_point": 300}, ["300", "127"]),
        ([1.0], {"dtype": "qcint8"}, ["needs axis"]),
        ([1.0], {"dtype": "qcint8", "axis": 2}, ["axis is 2"]),
        ([1.0], {"method": "best"}, ["'best'", "minmax"]),
        ([1.0], {"target": "arm"}, ["'arm'", "xnnpack"]),
        ([1.0], {"symmetric": True, "zero_point": 3}, ["3", "symmetric"]),
        ([-1.0], {"dtype": "quint8", "zero_point": 0}, ["no codes"]),
        ([1.0], {"out": np.empty(2, np.int8)}, ["(2,)", "(1,)"]),
        ([1.0], {"out": np.empty(1, np.uint8)}, ["uint8", "int8"]),
        ([1.0], {"out": np.frombuffer(b"x", np.int8)}, ["read-only"]),
        (["1"], {}, ["real numbers"]),
        ([1j], {}, ["complex"]),
        ([[1.0], []], {}, ["not an array"]),
    ],
)
def test_bad_arguments(x, options, words):
    with refused(*words):
        xnnq.quantize(x, **options)


def test_other_refusals():
    with unsupported("rank 7", "6"):
        xnnq.quantize(np.ones((1,) * 7))
    with unsupported("axis", "qcint8"):
        xnnq.quantize([1.0], axis=0)
    with refused("must be quantized"):
        xnnq.dequantize(np.int8([1]))


def test_any_out_gives_a_usable_tensor(tmp_path):
    plain = np.empty(3, np.int16)
    for out in (
        plain,
        plain,
        np.empty(3, ">i2"),
        np.memmap(tmp_path / "m", np.int16, "w+", shape=3),
    ):
        q = xnnq.quantize(np.float32([1, 2, 3]), "qint16", scale=0.5, out=out)
        same(out, [2, 4, 6])
        same(xnnq.dequantize(q), [1, 2, 3])
        assert q._codes is not out


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_long_channels_that_are_clipped_stop_at_minus_127(kernels, rng, dtype):
    x = rng.standard_normal((3, 20_000)).astype(dtype)
    x[:, 300] = -9
    q = xnnq.quantize(x, "qcint8", axis=0, method="percentile")
    steps = x / q.scale[:, None]
    assert steps.min() < -128
    assert q.codes.min() == -127
    assert np.abs(q.codes - steps.clip(-127, 127)).max() < 0.5001


def test_a_repeated_call_sees_scales_that_were_written_to():
    x, scales = np.float32([[8, 16], [8, 16]]), np.float32([1, 2])
    for _ in range(2):
        first = xnnq.quantize(x, "qcint8", scale=scales, axis=0)
    scales[1] = 4
    same(xnnq.quantize(x, "qcint8", scale=scales, axis=0), [[8, 16], [2, 4]])
    same(first, [[8, 16], [4, 8]])
    same(first.scale, np.float32([1, 2]))
