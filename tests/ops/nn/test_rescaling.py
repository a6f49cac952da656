"""The sums on both sides of each step of a rule, where an estimate in floats would go wrong."""

from functools import cache

import numpy as np
import pytest

import xnnq

from ...support.checks import same
from .test_convolution import rescale_each

OFFSETS = np.arange(-3, 4)
CHANNELS = 211  # whole panels, then a narrow one with a part of a vector


@cache
def near_steps(rule, dtype, zero_point, seed):
    """Each channel's ratio, a sum at which its code changes, and the codes of the sums around."""
    rng, limits = np.random.default_rng(seed), np.iinfo(dtype)
    ratios = np.float32(2.0 ** rng.uniform(-22, -14, CHANNELS))
    ratios[::7] = 2.0 ** rng.uniform(-14, 3, len(ratios[::7]))
    steps = rng.integers(limits.min - 1, limits.max + 1, CHANNELS) + 0.5 - zero_point
    steps[::30] *= rng.choice([4.0, 255.0, 1e3], len(steps[::30]))  # and far out of range
    sums = np.rint(steps / ratios).astype(np.int64)
    # Large sums would make the panel one of 64 bits.
    sums = np.clip(sums, 2**16 - 2**31, 2**31 - 2**16)
    bounds = limits.min, limits.max
    codes = rescale_each(sums + OFFSETS[:, None], 1.0, ratios, 1.0, zero_point, rule, bounds)
    return ratios, sums.astype(np.int32), codes


@pytest.mark.parametrize("rule", ["double", "double_up", "single", "q15", "float64"])
@pytest.mark.parametrize(("dtype", "zero_point"), [("int8", -128), ("int8", 127), ("uint8", 101)])
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(k, marks=pytest.mark.slow) for k in range(1, 30))]
)
def test_sums_beside_a_step(kernels, rule, dtype, zero_point, seed):
    ratios, sums, codes = near_steps(rule, dtype, zero_point, seed)
    x = xnnq.QTensor((OFFSETS[:, None] + 9).astype(dtype), 1.0, 9)
    weights = xnnq.QTensor(np.ones((CHANNELS, 1), np.int8), ratios, axis=0)
    options = {"scale": 1.0, "zero_point": zero_point, "target": xnnq.Target(fully_connected=rule)}
    same(xnnq.fully_connected(x, weights, sums, **options), codes)
    for row in (2, 3):  # a single row has a loop of its own
        one = xnnq.QTensor(x.codes[row : row + 1], 1.0, 9)
        same(xnnq.fully_connected(one, weights, sums, **options), codes[row : row + 1])
