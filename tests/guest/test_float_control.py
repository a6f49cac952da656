"""Results when another library has set flush-to-zero or another rounding mode."""

import ctypes
import platform
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import xnnq
from xnnq import _kernels

from ..support.checks import same

# The index of the control word in the C library's fenv_t, and the bits of each mode.
WORD, MODES = {
    "x86_64": (7, {"flush": 0x8040, "upward": 0x4000}),
    "aarch64": (0, {"flush": 1 << 24, "upward": 1 << 22}),
}.get(platform.machine() if sys.platform == "linux" else "", (None, {}))

pytestmark = pytest.mark.skipif(not MODES, reason="the layout of fenv_t is not known here")

TINY = 2.0**-126  # the least normal float32


def arithmetic():
    return (np.float32(TINY) / np.float32(4)).tobytes(), (np.float32(1) / np.float32(25)).tobytes()


def in_mode(mode, work):
    """On a new thread, whose OpenMP workers inherit its mode."""

    def run():
        usual, libm, state = arithmetic(), ctypes.CDLL(None), (ctypes.c_uint32 * 16)()
        assert libm.fegetenv(state) == 0
        state[WORD] |= MODES[mode]
        assert libm.fesetenv(state) == 0
        changed = arithmetic()
        assert changed != usual
        xnnq.fixedpoint.one_minus(np.zeros(2**16, np.int16))  # starts the workers
        _kernels.use_variant(_kernels.variant)  # so that plans are made in this mode too
        results = work()
        assert arithmetic() == changed  # the mode is the caller's to keep
        return results

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(run).result()


@pytest.mark.parametrize("mode", MODES)
def test_kernels_and_plans_hold(kernels, rng, mode):
    x = rng.standard_normal((3, 3000), np.float32)
    subnormal, halves = x * np.float32(TINY / 4), (x * 1e-5).astype(np.float16)
    q, large = xnnq.quantize(x, scale=2.0**-5), np.clip(x, -1.9, 1.9) * np.float32(2.0**127)
    small = xnnq.QTensor(q.codes, 2.0**-64)  # the product of two such scales is subnormal
    graph = xnnq.Graph("xnnpack")
    reals = graph.input("x", (None,))
    graph.output("sum", xnnq.add(reals, subnormal[0]))
    graph.output("codes", xnnq.quantize(graph.input("large", (None,)), "qint16", scale=2.0**127))

    def work():
        runtime = graph.compile()
        return [
            xnnq.add(subnormal, subnormal),
            xnnq.multiply(halves, np.ones_like(halves)),
            xnnq.fully_connected(subnormal, x),
            xnnq.quantize(x, scale=2.0**-5),
            xnnq.quantize(subnormal, scale=TINY),
            xnnq.quantize(large, scale=2.0**127),
            xnnq.multiply(small, small, scale=2.0**-122, target="xnnpack"),
            xnnq.add(q, q[::-1], scale=2.0**-4),
            *runtime.run(subnormal[1], large[1]).values(),
            *runtime.run_many(subnormal, large).values(),
            runtime.trace(subnormal[1], large[1]).layers[1].outputs[0],
        ]

    expected = work()
    assert all(np.any(getattr(y, "codes", y)) for y in expected)
    for result, usual in zip(in_mode(mode, work), expected, strict=True):
        same(result, usual)


@pytest.mark.parametrize("mode", MODES)
def test_calibration_holds(rng, mode):
    graph, x = xnnq.Graph(), rng.standard_normal((9, 4)) * TINY / 8
    graph.output("y", xnnq.relu(graph.input("x", (None, 4))))
    assert in_mode(mode, lambda: xnnq.calibrate(graph, x)) == xnnq.calibrate(graph, x)


def test_what_the_manual_says_flushing_changes():
    """NumPy converts arguments and chooses scales, in the caller's mode."""
    wide, narrow = np.full(4, TINY / 4), np.full(4, TINY / 4, np.float32)

    def work():
        return xnnq.add(wide, wide), xnnq.quantize(narrow).scale

    (usual_sum, usual_scale), (total, scale) = work(), in_mode("flush", work)
    assert (usual_sum[0], usual_scale) == (TINY / 2, TINY)
    assert (total[0], scale) == (0, 1)
