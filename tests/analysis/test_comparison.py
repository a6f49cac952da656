import math

import numpy as np
import pytest

import xnnq

from ..support.checks import refused
from ..support.networks import cases, residual_network


def shifted_by(offset, name="y"):
    graph = xnnq.Graph()
    graph.output("out", xnnq.add(graph.input("x", (None, 2)), offset, name=name))
    return graph


def test_the_metrics_are_over_all_cases():
    (row,) = xnnq.compare(shifted_by(0), shifted_by([1, 0], "z"), [[3.0, 4.0], [0.0, 0.0]]).rows
    assert row == pytest.approx(
        {
            "name": "y",
            "op": "add",
            "sqnr_db": 10 * math.log10(25 / 2),
            "mse": 0.5,
            "max_abs_error": 1,
            "cosine_similarity": 28 / math.sqrt(25 * 33),
            "saturated": 0,
        }
    )


def test_no_error_and_no_signal():
    zeros = np.zeros((1, 2))
    (row,) = xnnq.compare(shifted_by(0), shifted_by(0), zeros).rows
    assert (row["sqnr_db"], row["cosine_similarity"]) == (math.inf, 1)
    (row,) = xnnq.compare(shifted_by(0), shifted_by(1), zeros).rows
    assert (row["sqnr_db"], row["cosine_similarity"]) == (-math.inf, 0)


def test_the_target_is_the_candidates_and_codes_feed_both():
    graph, x = residual_network(), cases(3000)
    quantized = xnnq.quantize_graph(graph, xnnq.calibrate(graph, x))
    type = quantized.inputs["x"].type
    q = xnnq.quantize(x, scale=type.scale, zero_point=type.zero_point)
    assert xnnq.compare(quantized, quantized, q).rows[-1]["mse"] == 0
    assert xnnq.compare(quantized, quantized, q, target="xnnpack").rows[-1]["mse"] > 0
    reports = [xnnq.compare(graph, quantized, given).rows for given in (q, q.codes, q.dequantize())]
    assert reports[0] == reports[1] == reports[2]


def test_names_stay_text():
    graph = shifted_by(0, "<b>&\n")
    report = xnnq.compare(graph, graph, np.ones((1, 2)))
    assert "&lt;b&gt;&amp;" in report._repr_html_()
    assert "<b>" not in report._repr_html_()
    assert len(str(report).splitlines()) == 2


def test_bad_arguments():
    graph = shifted_by(0)
    with refused("batch 0", "nan"):
        xnnq.compare(graph, graph, np.float32([[1, np.nan]]))
    with refused("0 cases"):
        xnnq.compare(graph, graph, [])
    with refused("Runtime", "Graph"):
        xnnq.compare(graph, graph.compile(), [])
    with refused("(3, 1, 2)", "(1, 2)"):
        xnnq.compare(graph, shifted_by(np.zeros((3, 1, 1))), np.ones((1, 2)))


def test_an_output_is_compared_with_the_output_whatever_the_layers_are_called():
    longer = xnnq.Graph()
    longer.output("z", xnnq.add(xnnq.add(longer.input("x", (1, 2)), 1, name="y"), 100))
    (row,) = xnnq.compare(shifted_by(1), longer, np.ones((5, 2))).rows
    assert row["max_abs_error"] == 100


def test_inputs_of_the_same_names_may_come_in_another_order():
    def graph_of(*names):
        graph = xnnq.Graph()
        inputs = {name: graph.input(name, (1,)) for name in names}
        graph.output("y", xnnq.add(inputs["a"], xnnq.add(inputs["b"], inputs["b"])))
        return graph

    report = xnnq.compare(graph_of("a", "b"), graph_of("b", "a"), [{"a": [1], "b": [5]}])
    assert [row["mse"] for row in report.rows] == [0, 0]
