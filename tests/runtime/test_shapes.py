"""Shapes that are computed from shapes, and what a new input shape costs."""

import numpy as np
import pytest

import xnnq
from xnnq._kernels.engine import scheduler
from xnnq.ops.nn.gemm import filters

from ..support.checks import only, refused, same, unsupported


def heads(shape=(None, None, 64), dtype="int32"):
    graph = xnnq.Graph()
    x = xnnq.relu(graph.input("x", shape))
    lengths = xnnq.shape(x, dtype=dtype)
    graph.output("y", xnnq.tanh(xnnq.reshape(x, (lengths[0], lengths[1], 4, 16), name="heads")))
    return graph


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_two_free_axes_pass_through_a_reshape(kernels, rng, dtype):
    graph = heads(dtype=dtype)
    assert graph.outputs["y"].shape == (None, None, 4, 16)
    runtime = graph.compile()
    for batch, steps in (2, 3), (3, 2), (1, 50), (0, 4), (2, 3):
        x = rng.standard_normal((batch, steps, 64), np.float32)
        expected = xnnq.tanh(np.maximum(x, 0)).reshape(batch, steps, 4, 16)
        same(only(runtime.run(x)), expected)
        same(runtime.trace(x).outputs["y"], expected)
        same(only(runtime.run_many([x, x])), [expected, expected])


def test_lengths_cost_a_run_no_step():
    rows = heads().compile().profile(np.ones((2, 3, 64)), seconds=0).rows
    assert [row["op"] for row in rows] == ["relu", "tanh"]


def test_what_is_known_of_a_shape_is_fixed_while_the_graph_is_built():
    assert heads((2, 5, 64)).outputs["y"].shape == (2, 5, 4, 16)
    x = xnnq.Graph().input("x", (None, 6, 4, 3))
    lengths = xnnq.shape(x)
    area = xnnq.multiply(lengths[1:2], xnnq.slice(lengths, [2], [1]))
    shape = xnnq.concatenate([lengths[:1], xnnq.subtract(area, 12), [-1]])
    assert xnnq.reshape(x, shape).shape == (None, 12, None)
    assert xnnq.reshape(x, lengths[::-1]).shape == (3, 4, 6, None)


def test_any_operator_may_compute_a_length():
    graph = xnnq.Graph()
    x = graph.input("x", (None,))
    graph.output("y", xnnq.reshape(x, (xnnq.divide(xnnq.shape(x)[0], 3), -1)))
    runtime = graph.compile()
    assert [only(runtime.run(np.ones(n))).shape for n in (6, 12)] == [(2, 3), (4, 3)]
    with refused("(2, -1)", "(7,)", "at node"):
        runtime.run(np.ones(7))


def test_lengths_may_be_returned_and_meet_data():
    graph = xnnq.Graph()
    x = graph.input("x", (None, None), "int32")
    lengths = xnnq.shape(x)
    graph.output("lengths", lengths)
    graph.output("y", xnnq.add(x, xnnq.multiply(lengths[0], lengths[1])))
    runtime = graph.compile()
    for shape in (2, 3), (5, 1), (2, 3):
        outputs = runtime.run(np.zeros(shape, np.int32))
        same(outputs["lengths"], shape)
        same(outputs["y"], np.full(shape, shape[0] * shape[1]))
        outputs["lengths"][:] = 0


def test_a_large_value_that_depends_on_a_length_is_left_to_each_run():
    graph = xnnq.Graph()
    offsets = np.arange(100_000, dtype=np.int32)
    graph.output("y", xnnq.add(offsets, xnnq.shape(graph.input("x", (None,)))))
    runtime = graph.compile()
    same(only(runtime.run(np.ones(7))), offsets + 7)
    assert [row["op"] for row in runtime.profile(np.ones(7), seconds=0).rows] == ["add"]


def test_an_input_may_give_a_length():
    graph = xnnq.Graph()
    rows = graph.input("rows", (), "int64")
    graph.output("y", xnnq.reshape(graph.input("x", (12,)), (rows, -1)))
    runtime = graph.compile()
    assert [only(runtime.run(n, np.ones(12))).shape for n in (2, 3, 2)] == [(2, 6), (3, 4), (2, 6)]
    with refused("'rows'", "all the same"):
        runtime.run_many([2, 3], np.ones((2, 12)))


def test_a_shape_cannot_depend_on_data_or_on_a_state():
    graph = xnnq.Graph()
    x = graph.input("x", (4,))
    graph.output("y", xnnq.reshape(x, (xnnq.argmax(x, 0), -1), name="y"))
    with unsupported("reshape", "'stack_1'", "shapes alone", "'y'"):
        graph.compile()
    graph = xnnq.Graph()
    graph.output("y", xnnq.reshape(graph.input("x", (4,)), graph.state("shape", [2, 2])))
    with unsupported("reshape", "'shape'"):
        graph.compile()


def test_what_is_no_shape_is_refused():
    graph = xnnq.Graph()
    x = graph.input("x", (None, 4))
    with refused("(None, 2, 2)", "xnnq.shape"):
        xnnq.reshape(x, (x.shape[0], 2, 2))
    with unsupported("shape is fp32", "int32"):
        xnnq.reshape(x, graph.input("reals", (2,)))
    for name, shape in {"open": (None,), "long": (7,), "deep": (1, 2)}.items():
        with refused("must have 1 axis", "at most 6"):
            xnnq.reshape(x, graph.input(name, shape, "int32"))
    with refused(str(2**31), "int32"):
        xnnq.shape(np.empty((0, 2**31), np.float32))
    same(xnnq.shape(np.empty((0, 2**31), np.float32), dtype="int64"), [0, 2**31])


def test_a_transposed_convolution_takes_the_shape_of_another_value(rng):
    graph, weights = xnnq.Graph(), rng.standard_normal((3, 3, 3, 3), np.float32)
    x = graph.input("x", (None, None, None, 3))
    bias, options = np.ones(3), {"stride": 2, "padding": "same"}
    small = xnnq.conv2d(x, weights, **options)
    graph.output(
        "y", xnnq.transpose_conv2d(small, weights, bias, output_shape=xnnq.shape(x), **options)
    )
    runtime = graph.compile()
    for size in (5, 8), (6, 7):
        image = rng.standard_normal((2, *size, 3), np.float32)
        small = xnnq.conv2d(image, weights, **options)
        expected = xnnq.transpose_conv2d(small, weights, bias, output_shape=size, **options)
        same(only(runtime.run(image)), expected)


def test_quantizing_keeps_a_computed_shape(rng):
    graph = xnnq.Graph()
    x = graph.input("x", (None, None, 8))
    lengths = xnnq.shape(x)
    y = xnnq.reshape(xnnq.tanh(x), (lengths[0], lengths[1], 2, 4))
    graph.output("y", xnnq.stack([y, xnnq.sigmoid(y)]))
    x = rng.standard_normal((3, 5, 8), np.float32)
    quantized = xnnq.quantize_graph(graph, xnnq.calibrate(graph, [x]))
    assert "fp32" not in str(quantized)
    y = only(quantized.compile().run(x[:2, :4]))
    np.testing.assert_allclose(y, only(graph.compile().run(x[:2, :4])), atol=0.03)


def test_a_new_shape_packs_no_weights(monkeypatch, rng):
    graph = xnnq.Graph()
    x = graph.input("x", (None, None, None, 8), "qint8", scale=0.1)
    weights = xnnq.quantize(rng.standard_normal((8, 3, 3, 8)), "qcint8", axis=0)
    x = xnnq.conv2d(x, weights, padding="same", scale=0.5)
    graph.output("y", xnnq.fully_connected(x, weights[:, 0, 0], scale=0.5))
    packed = []
    monkeypatch.setattr(filters, "run_step", lambda *a: packed.append(scheduler.run_step(*a)))
    runtime = graph.compile()
    for size in range(1, 6):
        runtime.run(np.zeros((size, 7 - size, size, 8), np.int8))
        assert len(packed) == 2
