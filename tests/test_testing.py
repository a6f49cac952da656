import numpy as np
import pytest

import xnnq
from xnnq.testing import assert_equal

from .support.checks import refused


def fails(*words):
    return refused(*words, error=AssertionError)


def test_codes_are_compared_within_the_steps_allowed():
    q = xnnq.QTensor(np.int8([[-128, 3], [5, 127]]), 0.5)
    assert_equal(q, q)
    assert_equal({"y": q}, {"y": [[-127, 3], [5, 126]]}, max_steps=1)
    with fails("1 of 4", "255 steps", "[0, 0]"):
        assert_equal(q, np.int8([[127, 3], [5, 127]]))
    with fails("'y'", "1 of 4"):
        assert_equal({"y": q}, {"y": [[-128, 3], [7, 127]]}, max_steps=1)


def test_types_shapes_and_names_must_agree():
    q = xnnq.QTensor(np.int8([1, 1]), 0.5)
    with fails("0.25"):
        assert_equal(q, xnnq.QTensor(q.codes, 0.25))
    with fails("(2,)", "(1,)"):
        assert_equal(q, [1])
    with fails("'a'", "'b'"):
        assert_equal({"a": q}, {"b": q})


def test_floats_are_compared_in_steps():
    one = np.float32([1, np.nan])
    assert_equal(one, np.nextafter(one, 2), max_steps=1)
    with fails("1 of 2"):
        assert_equal(one, np.float32([1, 2]), max_steps=1000)


@pytest.mark.parametrize("arguments", [([1], [1.0]), ([1], [1], -1), (["a"], ["a"])])
def test_bad_arguments(arguments):
    with refused("assert_equal"):
        assert_equal(*arguments)
