"""A repeated call skips its checks, and must still give what a first call gives."""

import numpy as np

import xnnq
from xnnq.runtime import eager

from ..support.checks import refused, same


def test_a_chosen_scale_is_not_remembered():
    scales = [xnnq.quantize(np.float32([n * 255])).scale for n in (1, 2)]
    assert scales == [1, 2]


def test_equal_options_of_other_types_are_checked_again():
    x = np.ones(2, np.float32)
    xnnq.quantize(x, scale=1.0, zero_point=1)
    for zero_point in (1.0, True):
        with refused("integer"):
            xnnq.quantize(x, scale=1.0, zero_point=zero_point)


def test_an_option_that_changes_in_place_is_seen():
    x, scale = np.float32([8]), np.array(1.0)
    same(xnnq.quantize(x, scale=scale), [8])
    scale[...] = 2
    same(xnnq.quantize(x, scale=scale), [4])


def test_a_remembered_call_still_checks_out():
    x = np.ones(2, np.float32)
    xnnq.add(x, x)
    with refused("int32", "float32"):
        xnnq.add(x, x, out=np.empty(2, np.int32))


def test_the_cache_is_bounded(monkeypatch):
    x = np.ones(1, np.float32)
    for step in range(eager.MAX_PLANS):
        xnnq.quantize(x, scale=1.0 + step)
    assert 0 < len(eager._cache) <= eager.MAX_PLANS
    monkeypatch.setattr(eager, "MAX_CACHED_NBYTES", 50_000)
    for step in range(20):
        xnnq.fully_connected(x, np.full((1000, 1), step, np.float32))
    assert 0 < sum(entry.nbytes for entry in eager._cache.values()) <= 50_000


UNARY_CALLS = [
    xnnq.exp,
    lambda x: xnnq.exp(x, activation="relu6"),
    xnnq.abs,
    xnnq.tanh,
    lambda x: xnnq.tanh(x, activation="relu"),
    xnnq.gelu,
    lambda x: xnnq.gelu(x, True),
    lambda x: xnnq.leaky_relu(x, 0.5),
    lambda x: xnnq.leaky_relu(x, 0.25),
    lambda x: xnnq.clip(x, -1, 1),
    lambda x: xnnq.clip(x, -1, None),
    xnnq.softmax,
    lambda x: xnnq.softmax(x, beta=2.0),
    lambda x: xnnq.pad(x, [(1, 2)]),
    lambda x: xnnq.pad(x, [(2, 1)]),
    lambda x: xnnq.pad(x, [(1, 2)], constant_values=1.0),
    lambda x: xnnq.pad(x, [(1, 2)], mode="reflect"),
    lambda x: xnnq.subtract(x, 2.0),
    lambda x: xnnq.subtract(2.0, x),
]


def test_a_repeated_call_is_told_apart_by_every_option():
    x, firsts = np.float32([-2, -0.5, 1, 3]), []
    for call in UNARY_CALLS:
        eager._cache.clear()
        firsts.append(call(x))
    for _ in range(2):
        for call, first in zip(UNARY_CALLS, firsts, strict=True):
            same(call(x), first)


def test_a_repeated_call_takes_arrays_of_any_layout():
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    unaligned = np.frombuffer(bytes(1) + x.tobytes(), np.float32, offset=1).reshape(2, 3)
    for given in x, x, np.asfortranarray(x), x[::-1].copy()[::-1], unaligned:
        same(xnnq.negative(given), -x)
    same(xnnq.negative(x, out=np.empty((3, 2), np.float32).T), -x)
    with refused("(3, 2)", "(2, 3)"):
        xnnq.negative(x, out=np.empty((3, 2), np.float32))
    expected = -x
    same(xnnq.negative(x, out=x), expected)
