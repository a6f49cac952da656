import pickle

import numpy as np
import pytest

import xnnq

from ..support.checks import refused, same


@pytest.fixture
def graph():
    return xnnq.Graph()


def test_values_have_names_types_and_allocations(graph):
    x, h = graph.input("x", (None, 3)), graph.state("h", np.zeros(3))
    hidden = xnnq.add(x, h)
    y = xnnq.add(hidden, [1, 2, 3], name="sum")
    graph.output("y", y)
    assert [(node.name, node.op) for node in graph.nodes] == [("add_0", "add"), ("sum", "add")]
    assert y.type == xnnq.TensorType("fp32", (None, 3))
    kinds = [v.allocation for v in (x, h, hidden, graph.nodes[1].inputs[1], y)]
    assert kinds == ["external", "persistent", "workspace", "static", "external"]
    assert (graph.inputs, graph.outputs) == ({"x": x}, {"y": y})
    assert "sum: fp32[?, 3] = add(add_0, " in str(graph)


def test_constants_are_copied(graph):
    offset = np.ones(2, np.float32)
    graph.output("y", xnnq.add(graph.input("x", (2,)), offset))
    offset[:] = 5
    same(graph.compile().run([1, 1])["y"], [2, 2])


def test_a_long_graph_survives_pickling(graph):
    x = graph.input("x", (1,), "qint8", scale=1.0)
    for _ in range(2000):
        x = xnnq.add(x, 0, scale=1.0)
    graph.output("y", x)
    same(pickle.loads(pickle.dumps(graph)).compile().run([7.0])["y"], [7])


def test_a_refused_node_is_named_and_leaves_no_trace(graph):
    x = graph.input("x", (3,))
    before = str(graph)
    with refused("'bad'", "(3,)", "(2,)"):
        xnnq.add(x, [1, 2], name="bad")
    assert str(graph) == before
    assert xnnq.add(x, x, name="bad").name == "bad"


def test_bad_definitions(graph):
    x, h = graph.input("x", (3,)), graph.state("h", xnnq.quantize([1.0, 2.0, 3.0]))
    with refused("'x' is taken"):
        graph.input("x", (1,))
    with refused("'h' is taken"):
        xnnq.add(x, x, name="h")
    with refused("another graph"):
        xnnq.add(x, xnnq.Graph().input("x", (3,)))
    with refused("target"):
        xnnq.add(x, x, target="tflite")
    with refused("out"):
        xnnq.add(x, x, out=np.empty(3, np.float32))
    with refused("scale is None"):
        xnnq.quantize(x)
    with refused("fp32[3]", "qint8[3]"):
        graph.update(h, x)
    with refused("Graph.state"):
        graph.update(x, x)
    with refused("ndarray", "Value"):
        graph.output("y", np.ones(3))
    with refused("0 outputs"):
        graph.compile()
    graph.output("y", x)
    with refused("'y' is taken"):
        graph.output("y", h)


def test_printing_shows_each_nodes_parameters(graph):
    x = xnnq.subtract(2.5, graph.input("x", (4, 4)), activation="relu6", name="y")
    xnnq.concatenate([x[1:3, ::-1], xnnq.slice(x, [1, 0], [2, 0])], axis=-1)
    parts = "subtract(2.5, x, activation=(0.0, 6.0))", "[1:3, ::-1]", "sizes=(2, 0)", "axis=-1"
    assert [part for part in parts if part not in str(graph)] == []
