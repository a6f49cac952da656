import operator
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import basic_indices

from xnnq import QTensor

from ..support.checks import refused, same


def test_codes_are_wrapped_without_a_copy_and_read_only():
    codes = np.int8([[1, 2], [3, 4]])
    q = QTensor(codes, 0.5, 1)
    assert np.shares_memory(q.codes, codes)
    assert codes.flags.writeable
    assert not q.codes.flags.writeable
    assert (q.dtype, q.shape, q.nbytes, q.scale, q.zero_point) == ("qint8", (2, 2), 4, 0.5, 1)
    same(np.asarray(q), np.float32([[0, 0.5], [1, 1.5]]))
    with pytest.raises(AttributeError):
        q.scale = 2


def test_the_dtype_follows_the_codes():
    dtypes = [QTensor(np.zeros(1, t), 1).dtype for t in (np.uint8, np.int16, np.int32, ">i2")]
    assert dtypes == ["quint8", "qint16", "qint32", "qint16"]
    assert QTensor(np.zeros(1, np.int8), [1], axis=0).dtype == "qcint8"
    assert QTensor([1, -128], 1, dtype="qint8").codes.dtype == np.int8


def test_codes_must_be_integers_that_fit():
    with refused("200", "-128 to 127"):
        QTensor([1, 200], 1, dtype="qint8")
    with refused("float64", "integers"):
        QTensor([1.0], 1, dtype="qint8")
    with refused("int64", "dtype="):
        QTensor(np.int64([1]), 1)
    with refused("fp32", "quantized"):
        QTensor([1], 1, dtype="fp32")


def test_bytes_and_pickles_round_trip():
    q = QTensor(np.arange(6, dtype=np.int32).reshape(2, 3).T, [0.5, 2], axis=1)
    for twin in (QTensor.frombuffer(q.tobytes(), q.type), pickle.loads(pickle.dumps(q))):
        assert twin.type == q.type
        same(twin, q)
    with refused("23 bytes", "24"):
        QTensor.frombuffer(q.tobytes()[1:], q.type)


@given(basic_indices((3, 4, 5), allow_newaxis=True))
def test_indexing_keeps_the_real_values(index):
    codes = np.arange(60, dtype=np.int8).reshape(3, 4, 5)
    for q in (QTensor(codes, 0.5, 3), QTensor(codes, [1, 2, 3, 4], 3, axis=1)):
        same(q[index].dequantize(), q.dequantize()[index])


def test_iteration_ends_and_bad_indices_are_refused():
    q = QTensor(np.int8([[1], [2]]), [1, 3], axis=0)
    assert [row.scale for row in q] == [1, 3]
    with refused("5"):
        q[5]


@pytest.mark.parametrize(
    "operation", [operator.add, operator.mul, operator.eq, operator.lt, np.add, np.maximum]
)
def test_ambiguous_operations_say_what_to_use(operation):
    q = QTensor(np.int8([1]), 1)
    for a, b in ((q, q), (q, 1), (np.ones(1), q)):
        with pytest.raises(TypeError, match=r"q\.codes.*q\.dequantize"):
            operation(a, b)


def test_printing_shows_codes_parameters_and_values():
    text = repr(QTensor(np.int8([5, 7]), 0.25, 1))
    assert all(part in text for part in ("qint8[2]", "scale=0.25", "zero_point=1", "[5 7]", "1.5"))


def test_index_arrays_keep_the_real_values():
    q = QTensor(np.arange(12, dtype=np.int8).reshape(3, 4), [1, 2, 3], axis=0)
    for index in [0, 2], (slice(None), [3, 0]), np.array(1), ([2, 0], [1, 1]), q.codes > 4:
        same(q[index].dequantize(), q.dequantize()[index])
    with pytest.raises(TypeError):
        list(q[0, 0])
