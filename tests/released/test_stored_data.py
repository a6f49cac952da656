"""Files that a release wrote. They are never written again: a new version gets a new file."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import xnnq

HERE = Path(__file__).parent
REALS = [[-4.0, -0.5, 0.0, 3.5], [1.0, 2.0, -2.0, 0.0]]
HALVES = [[-8, -1, 0, 7], [2, 4, -4, 0]]
BY_ROW = [[-8, -1, 0, 7], [1, 2, -2, 0]]
# dtype: codes, scale, zero point. Each stands for REALS exactly.
QUANTIZED = {
    "qint8": (np.add(HALVES, 3), 0.5, 3),
    "quint8": (np.add(HALVES, 130), 0.5, 130),
    "qint16": (np.multiply(HALVES, 128), 2.0**-8, 0),
    "qint32": (np.multiply(HALVES, 2**19), 2.0**-20, 0),
    "qcint4": (BY_ROW, [0.5, 1.0], 0),
    "qcint8": (BY_ROW, [0.5, 1.0], 0),
    "qcint32": (BY_ROW, [0.5, 1.0], 0),
    "qbint4": (np.add(BY_ROW, 8), [[0.5, 0.5], [1.0, 1.0]], 8),
    "qdint8": (np.add(BY_ROW, [[5], [-6]]), [0.5, 1.0], [5, -6]),
    "qduint8": (np.add(BY_ROW, [[100], [200]]), [0.5, 1.0], [100, 200]),
}


@pytest.fixture
def checkpoint():
    return xnnq.load_tensors(HERE / "checkpoint_1.safetensors")


def test_a_version_1_checkpoint_opens_whole(checkpoint):
    assert set(checkpoint) == {*QUANTIZED, "qpint8", "fp32", "bf16"}
    assert checkpoint.metadata == {"note": "kept"}
    for name, dtype in (("fp32", np.float32), ("bf16", ml_dtypes.bfloat16)):
        assert (checkpoint[name].dtype, checkpoint[name].tolist()) == (dtype, REALS)
    packed = checkpoint["qpint8"]
    assert (packed.dtype, packed.type.packing) == ("qpint8", (2, 8, 1))
    assert packed.dequantize().tolist() == [[0, 255, 1, 17], [-510, 0, -2, -34]]


@pytest.mark.parametrize("dtype", QUANTIZED)
def test_version_1_tensors_keep_their_codes_and_parameters(checkpoint, dtype):
    q = checkpoint[dtype]
    assert q.dtype == dtype
    for actual, expected in zip((q.codes, q.scale, q.zero_point), QUANTIZED[dtype], strict=True):
        assert np.asarray(actual, np.float64).tolist() == np.asarray(expected).tolist()
    assert q.dequantize().tolist() == REALS


def test_a_version_1_model_keeps_its_target_and_names():
    graph = xnnq.load(HERE / "model_1.tflite")
    assert graph.target == xnnq.Target("tflite_micro", fully_connected="single")
    assert [node.name for node in graph.nodes] == ["quarter"]
    y = graph.compile().run({"x": np.int8([[1, 2, -2, 5]])})["y"]
    assert y.codes.tolist() == [[0, 1, 0, 1]]  # double rounding would give 1, 1, -1, 2
