"""Standard floating point for Python code."""
from libc.stdint cimport uint64_t

from functools import wraps


cdef class StandardFloats:
    """A `with` block in which this thread computes by IEEE 754's defaults.

    Plans are made in one: they are kept, and must not depend on the state that they were made in.
    """

    cdef uint64_t found

    def __enter__(self):
        self.found = standardize()

    def __exit__(self, *_):
        restore(self.found)


def with_standard_floats(function):
    """Decorates a function, whose whole body is then such a block."""

    @wraps(function)
    def wrapped(*arguments, **keywords):
        with StandardFloats():
            return function(*arguments, **keywords)

    return wrapped
