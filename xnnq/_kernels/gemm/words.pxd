"""Copies of the input for the kernels to read: flipped to unsigned codes, and perhaps widened.

Each copy writes on to the end of a vector. What lies beyond the codes meets weights of zero.
"""
from libc.string cimport memcpy

from ..simd.vector cimport (
    DOT_DEPTH, VECTOR_BYTES, load_i8, splat_i8, store_dot_inputs, store_i8, vi8,
)
from .bands cimport Image
from .tiling cimport IndirectGemm, Lines


cdef enum:
    READ_SIZE = 4 // DOT_DEPTH  # the bytes that a code takes for `dot`


cdef inline void store_codes(char* out, Py_ssize_t k, vi8 codes, int size) noexcept nogil:
    if size == 1:
        store_i8(out + k, codes)
    else:
        store_dot_inputs(out + k * size, codes)


cdef inline void copy_codes(
    const char* codes, Py_ssize_t count, int flip, char* out, int size
) noexcept nogil:
    # A code takes `size` bytes in the copy: 1 or READ_SIZE.
    cdef vi8 flips = splat_i8(flip)
    cdef vi8 few = flips
    cdef Py_ssize_t k = 0
    if count < VECTOR_BYTES:
        memcpy(&few, codes, count)
        store_codes(out, 0, few ^ flips, size)
        return
    while k + VECTOR_BYTES < count:
        store_codes(out, k, load_i8(codes + k) ^ flips, size)
        k += VECTOR_BYTES
    k = count - VECTOR_BYTES
    store_codes(out, k, load_i8(codes + k) ^ flips, size)


cdef inline void fill_codes(vi8 fill, Py_ssize_t count, char* out, int size) noexcept nogil:
    cdef Py_ssize_t k = 0
    while k < count:
        store_codes(out, k, fill, size)
        k += VECTOR_BYTES


cdef inline void copy_band(
    IndirectGemm step, const char* x, Py_ssize_t row, Py_ssize_t rows, int flip, char* out, int size
) noexcept nogil:
    # The padded lines that these rows of the output read.
    cdef Image image = step.image
    cdef Lines lines = step.lines_at(x, row)
    cdef Py_ssize_t count = step.lines_for(rows)
    cdef Py_ssize_t end = image.left_nbytes + image.line_nbytes
    cdef vi8 fill = splat_i8(lines.fill ^ flip)
    cdef Py_ssize_t y
    if image.padded_nbytes == image.line_nbytes and 0 <= lines.top <= image.height - count:
        x = lines.image + lines.top * image.line_nbytes
        copy_codes(x, count * image.line_nbytes, flip, out, size)
        return
    for y in range(lines.top, lines.top + count):
        if 0 <= y < image.height:
            x = lines.image + y * image.line_nbytes
            fill_codes(fill, image.left_nbytes, out, size)
            copy_codes(x, image.line_nbytes, flip, out + image.left_nbytes * size, size)
            fill_codes(fill, image.padded_nbytes - end, out + end * size, size)
        else:
            fill_codes(fill, image.padded_nbytes, out, size)
        out += image.padded_nbytes * size
