import pickle

import numpy as np
import pytest

import xnnq
from xnnq import DType, TensorType

from ..support.checks import refused, unsupported


def make(dtype, shape):
    if dtype.startswith("qc"):
        return TensorType(dtype, shape, np.ones(shape[0]), axis=0)
    return TensorType(dtype, shape, 1.0 if dtype.startswith("q") else None)


@pytest.mark.parametrize(
    ("dtype", "itemsize"),
    {"fp32": 4, "fp16": 2, "bf16": 2, "int32": 4, "qint8": 1, "quint8": 1, "qint16": 2,
     "qint32": 4, "qcint8": 1, "qcint32": 4}.items(),
)  # fmt: skip
def test_sizes(dtype, itemsize):
    assert make(dtype, (3, 5, 7)).nbytes == 105 * itemsize
    assert make(dtype, (3, 0)).nbytes == 0
    assert make(dtype, (3,)).dtype == DType(dtype) == dtype


def test_recorded_sizes(golden):
    data = golden("shapes")
    rows = zip(*(data[f"size.{k}"] for k in ("datatype", "rank", "shape", "nbytes")), strict=True)
    cases = [
        (dtype, shape[:rank], nbytes)
        for dtype, rank, shape, nbytes in rows
        if dtype in DType.__members__ and (rank or dtype[:2] != "qc")
    ]
    assert len(cases) > 20
    assert [make(dtype, shape).nbytes for dtype, shape, _ in cases] == [c[2] for c in cases]


def test_recorded_validation(golden):
    def status(*arguments, **options):
        try:
            TensorType(*arguments, **options)
        except xnnq.XnnqError as error:
            return 4 if isinstance(error, xnnq.UnsupportedError) else 2
        return 0

    data = golden("shapes")
    keys = "datatype", "zero_point", "scale", "status_per_tensor", "status_channelwise"
    rows = [
        r
        for r in zip(*(data[f"validate.{k}"] for k in keys), strict=True)
        if r[0] in DType.__members__
    ]
    assert len(rows) > 100
    for dtype, zero_point, scale, per_tensor, channelwise in rows:
        # XNNPACK lets a channelwise type pass with one scale, and xnnq does not.
        assert status(dtype, (1,), scale, zero_point) == (2 if dtype[:2] == "qc" else per_tensor)
        assert status(dtype, (1,), [scale], zero_point, axis=0) == channelwise


def test_types_are_immutable_values():
    scales = np.float32([0.5, 0.25])
    type = TensorType("qcint8", (3, 2), scales, axis=-1)
    scales[0] = 9
    twin = TensorType(DType.qcint8, [3, 2], [0.5, 0.25], [0, 0], axis=1)
    assert {type} == {twin} == {pickle.loads(pickle.dumps(type))}
    assert type != TensorType("qcint8", (3, 2), [0.5, 0.5], axis=1)
    with pytest.raises(AttributeError):
        type.scale = 1
    with pytest.raises(ValueError, match="read-only"):
        type.scale[0] = 1


def test_default_zero_points():
    assert [TensorType(d, (), 1).zero_point for d in ("qint8", "quint8", "qint16")] == [0, 128, 0]


@pytest.mark.parametrize("scale", [0.0, -1.0, 1e-39, 1e-60, 1e39, np.inf, np.nan])
def test_bad_scales(scale):
    with refused(str(scale), "2**-126"):
        TensorType("qint8", (2,), scale)
    with refused("channel 1", str(scale)):
        TensorType("qcint8", (2,), [1.0, scale], axis=0)


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        (("qint8", (2,), 1.0, 128), {}, ["128", "-128 to 127"]),
        (("quint8", (2,), 1.0, -1), {}, ["-1", "0 to 255"]),
        (("qint32", (2,), 1.0, 1), {}, ["is 1", "must be 0"]),
        (("qint8", (2,), 1.0, 0.5), {}, ["0.5", "integer"]),
        (("qint8", (2,)), {}, ["scale"]),
        (("qint8", (2,), [1, 2]), {}, ["2 values"]),
        (("qcint8", (2,), [1, 1]), {}, ["needs axis"]),
        (("qcint8", (2,), [1, 1]), {"axis": 1}, ["axis is 1", "-1 to 0"]),
        (("qcint8", (2,), [1, 1, 1]), {"axis": 0}, ["(3,)", "2 channels"]),
        (("qcint8", (2,), [1, 1], [0, 1]), {"axis": 0}, ["2 different"]),
        (("fp32", (2, -1)), {}, ["-1", "at least 0"]),
        (("fp32", (2.5,)), {}, ["2.5"]),
        (("fp32", (2**31, 2**31)), {}, ["2**63"]),
        (("int8", (2,)), {}, ["'int8'", "qint8"]),
    ],
)
def test_invalid_types(arguments, options, words):
    with refused(*words):
        TensorType(*arguments, **options)


def test_unsupported_types():
    with unsupported("rank 7", "6"):
        TensorType("fp32", (1,) * 7)
    with unsupported("scale", "fp32"):
        TensorType("fp32", (1,), 0.5)
    with unsupported("block_size is 32"):
        TensorType("qint8", (1,), 0.5, block_size=32)
    with refused("(None, 2)"):
        _ = TensorType("fp32", (None, 2)).nbytes
