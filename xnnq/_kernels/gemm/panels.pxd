"""The shape of a product's register tile, and how its inputs are held."""
from libc.stdint cimport int32_t, int64_t

from ..engine.codes cimport INT8, storage_of
from ..simd.vector cimport DOT_OFFSET, LANES, TILE_VECTORS


cdef enum:
    WIDTH = TILE_VECTORS * LANES  # the channels of a panel, and the length of a row of sums
    STRIP_ROWS = 48  # the rows of sums that go to the output stage together
    SAFE_DEPTH = 32768  # this many products of an unsigned and a signed byte fit int32


cdef struct PanelHeader:
    # Of 8-bit weights. Their groups follow, each laid out [the panel's lanes, DOT_DEPTH].
    int64_t wide_start[WIDTH]
    int32_t start[WIDTH]
    int32_t is_wide[16]  # only the first is used; the rest keep the weights aligned


cdef inline int vectors_for(Py_ssize_t columns) noexcept nogil:
    # A last panel with few channels is narrower, so that they still fill its vectors.
    if columns <= LANES:
        return 1
    return 2 if columns <= 2 * LANES else TILE_VECTORS


cdef inline int dot_flip(object dtype) except -1:
    # The bit that turns a stored byte into an input of `dot`.
    return (128 if storage_of(dtype) == INT8 else 0) ^ DOT_OFFSET
