"""The maximum or minimum of bytes along the middle axis, a whole vector of them at a time."""
from libc.stdint cimport int8_t

from ..engine.scheduler cimport Step, divide_up
from ..simd.vector cimport VECTOR_BYTES, load_i8, max_i8, splat_i8, store_i8, vi8


cdef enum:
    CHUNK = 2048  # running results that stay in the L1 cache
    TOGETHER = 16  # rows that pass while a running result stays in a register
    BAND_NBYTES = 4096  # or as many short rows as have this size

WIDTH = VECTOR_BYTES


cdef class ByteExtremes(Step):
    """Operands: x [outer, length, inner], and the results [outer, inner].

    `inner` is at least WIDTH, or else it is 1 and `length` is. Bytes are flipped so that the
    result is their signed maximum. Taking one twice does no harm, so a last vector may overlap.
    """

    cdef Py_ssize_t length, inner, chunks
    cdef int flip

    def __init__(self, Py_ssize_t outer, Py_ssize_t length, Py_ssize_t inner, dtype, str function):
        self.length, self.inner, self.chunks = length, inner, divide_up(inner, CHUNK)
        self.flip = (128 if dtype.kind == "u" else 0) ^ (255 if function == "min" else 0)
        self.tiles, self.nanoseconds = outer * self.chunks, 0.02 * outer * length * inner
        self.operand_nbytes = (outer * length * inner, outer * inner)

    cdef bint run(
        self, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil:
        cdef Py_ssize_t outer, count, column
        while first < last:
            outer, column = first // self.chunks, first % self.chunks * CHUNK
            if self.inner == 1:
                count = min(<Py_ssize_t>(CHUNK // VECTOR_BYTES), last - first)
                self.of_rows(operands[0] + outer * self.length, count, operands[1] + outer)
                first += count
                continue
            self.of_columns(
                operands[0] + outer * self.length * self.inner + column,
                min(<Py_ssize_t>CHUNK, self.inner - column),
                operands[1] + outer * self.inner + column,
            )
            first += 1
        return False

    cdef void of_columns(self, const char* x, Py_ssize_t count, char* y) noexcept nogil:
        cdef int8_t results[CHUNK]
        cdef Py_ssize_t length = self.length, inner = self.inner
        cdef Py_ssize_t together = max(<Py_ssize_t>TOGETHER, BAND_NBYTES // inner)
        cdef vi8 flip = splat_i8(self.flip)
        cdef Py_ssize_t i = 0, j, rows
        cdef const char* column
        cdef vi8 so_far
        while i < length:
            j, rows = 0, min(together, length - i)
            while j < count:
                column = x + min(j, count - VECTOR_BYTES)  # which may reach into an earlier chunk
                so_far = splat_i8(-128)
                if i:
                    so_far = load_i8(results + j)
                store_i8(results + j, greatest(so_far, column + i * inner, inner, rows, flip))
                j += VECTOR_BYTES
            i += together
        j = 0
        while j + VECTOR_BYTES <= count:
            store_i8(y + j, load_i8(results + j) ^ flip)
            j += VECTOR_BYTES
        for i in range(j, count):
            y[i] = results[i + j + VECTOR_BYTES - count] ^ self.flip

    cdef void of_rows(self, const char* x, Py_ssize_t count, char* y) noexcept nogil:
        cdef int8_t halves[2][CHUNK]
        cdef Py_ssize_t length = self.length, size = count * VECTOR_BYTES
        cdef vi8 flip = splat_i8(self.flip)
        cdef Py_ssize_t row, i
        cdef vi8 so_far
        cdef int side = 0
        for row in range(count):
            so_far = load_i8(x + length - VECTOR_BYTES) ^ flip
            i = 0
            while i < length - VECTOR_BYTES:
                so_far = max_i8(so_far, load_i8(x + i) ^ flip)
                i += VECTOR_BYTES
            store_i8(halves[0] + row * VECTOR_BYTES, so_far)
            x += length
        while size > count:  # the compiler vectorizes this, with permutations
            size, side = size // 2, 1 - side
            for i in range(size):
                halves[side][i] = max(halves[1 - side][2 * i], halves[1 - side][2 * i + 1])
        for i in range(count):
            y[i] = halves[side][i] ^ self.flip


cdef inline vi8 greatest(
    vi8 so_far, const char* column, Py_ssize_t stride, Py_ssize_t rows, vi8 flip
) noexcept nogil:
    cdef vi8 first, second
    while rows >= 4:
        first = max_i8(load_i8(column) ^ flip, load_i8(column + stride) ^ flip)
        second = max_i8(load_i8(column + 2 * stride) ^ flip, load_i8(column + 3 * stride) ^ flip)
        so_far, column, rows = max_i8(so_far, max_i8(first, second)), column + 4 * stride, rows - 4
    while rows:
        so_far, column, rows = max_i8(so_far, load_i8(column) ^ flip), column + stride, rows - 1
    return so_far
