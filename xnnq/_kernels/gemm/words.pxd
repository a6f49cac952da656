"""Inputs as `dot` reads them."""
from ..simd.vector cimport DOT_DEPTH, VECTOR_BYTES, load_i8, splat_i8, store_dot_inputs, vi8
from .panels cimport load_last


cdef enum:
    READ_SIZE = 4 // DOT_DEPTH  # the bytes that a code takes


cdef inline void store_words(
    const char* codes, Py_ssize_t count, int flip, char* words
) noexcept nogil:
    # It writes on to the end of a vector. What lies beyond the codes meets weights of zero.
    cdef vi8 flips = splat_i8(flip)
    cdef Py_ssize_t k = 0
    while k + VECTOR_BYTES <= count:
        store_dot_inputs(words + k * READ_SIZE, load_i8(codes + k) ^ flips)
        k += VECTOR_BYTES
    if k < count:
        store_dot_inputs(words + k * READ_SIZE, load_last(codes + k, count - k) ^ flips)
