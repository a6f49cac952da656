import numpy as np
import pytest

import xnnq

from ..support.checks import only, refused, same, unsupported


@pytest.fixture
def autoencoder(corpus):
    return corpus / "models" / "anomaly_autoencoder"


@pytest.mark.parametrize("target", ["tflite", "tflite_micro", "xnnpack"])
def test_recorded_outputs(kernels, autoencoder, target):
    cases = np.load(autoencoder / "cases.npz")
    runtime = xnnq.load(autoencoder / "model.tflite").compile(target)
    inputs, expected = cases["input_0"], cases[f"{target}_output_0"]
    assert len(inputs) == 98
    same([only(runtime.run(x)).codes for x in inputs], expected)
    same(only(runtime.run(inputs[:, 0])), expected[:, 0])


@pytest.mark.parametrize("halves", [(np.s_[::2], np.s_[1::2]), (np.s_[:49], np.s_[49:])])
def test_the_float_twin_quantizes_well(kernels, autoencoder, halves):
    cases = np.load(autoencoder / "cases.npz")
    graph, inputs = xnnq.load(autoencoder / "float.tflite"), cases["float_input_0"]
    outputs = only(graph.compile().run(inputs[:, 0]))
    # LiteRT's own float kernels are up to 0.007 from the float64 result on these cases.
    np.testing.assert_allclose(outputs, cases["float_output_0"][:, 0], atol=0.01)
    quantized = xnnq.quantize_graph(graph, xnnq.calibrate(graph, inputs[halves[0]]))
    assert xnnq.compare(graph, quantized, inputs[halves[1]]).rows[-1]["sqnr_db"] >= 40


def test_a_truncated_model_is_refused(autoencoder):
    content = (autoencoder / "model.tflite").read_bytes()
    for length in (*range(8, len(content), 9973), *range(len(content) - 100, len(content) - 3)):
        with refused("truncated", error=xnnq.FormatError):
            xnnq.load(content[:length])


def test_a_convolutional_model_is_refused_by_name(corpus):
    with unsupported("CONV_2D", "SOFTMAX"):
        xnnq.load(corpus / "models" / "resnet8" / "model.tflite")
