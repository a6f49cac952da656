"""One-operator models beside the live runtimes."""

from functools import cache

import numpy as np
import pytest

import xnnq

from ..support.checks import same
from ..support.live import RUNTIMES, live_outputs, random_models

SEEDS = range(8)
# LiteRT's optimized kernels round the channels after their last full vector by another rule.
HAS_LEFTOVERS = {("DEPTHWISE_CONV_2D", "int8:int4"), ("QUANTIZE", "int16"), ("ADD", "int16")}


@cache
def recorded(op, kind, target, seed):
    has_leftovers = target == "xnnpack" and ((op, kind) in HAS_LEFTOVERS or op == "TRANSPOSE_CONV")
    case = random_models.Case(op, kind, seed, 16 if has_leftovers else 1, target == "tflite_micro")
    return xnnq.load(case.content), case.inputs, live_outputs(target, case.content, *case.inputs)


def assert_matches(outputs, expected):
    for actual, wanted in zip(outputs.values(), expected, strict=True):
        if wanted.dtype.kind == "f":
            assert actual.shape == wanted.shape
            np.testing.assert_allclose(actual, wanted, rtol=1e-5, atol=1e-4)
        else:
            assert getattr(actual, "codes", actual).dtype == wanted.dtype
            same(actual, wanted)


@pytest.mark.parametrize("op", random_models.MAKERS)
def test_each_runtime_is_matched(kernels, op):
    for kind in random_models.kinds_of(op):
        for target in RUNTIMES:
            for seed in SEEDS if random_models.has_kernel(target, op, kind) else ():
                graph, inputs, expected = recorded(op, kind, target, seed)
                print(kind, target, seed, graph)
                assert_matches(graph.compile(target).run(*inputs), expected)


@pytest.mark.parametrize(
    ("op", "kind"), [("ARG_MAX", "int16"), ("HARD_SWISH", "int16"), ("PRELU", "int16")]
)
def test_types_that_no_runtime_has_follow_the_real_function(op, kind):
    for seed in SEEDS:
        case = random_models.Case(op, kind, seed)
        graph = xnnq.load(case.content)
        trace = graph.compile().trace(*case.inputs)
        (y,), (x, *others) = trace.outputs.values(), map(np.float64, trace.layers[0].inputs)
        if op == "ARG_MAX":
            same(y, x.argmax(graph.nodes[0].operator.axis))
            continue
        real = np.where(x < 0, x * others[0], x) if others else x * np.clip(x + 3, 0, 6) / 6
        assert np.abs(np.clip(real / y.scale, -32768, 32767) - y.codes).max() <= 0.8
