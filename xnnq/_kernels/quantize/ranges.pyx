"""What choosing parameters needs to know about each row of floats."""
from libc.float cimport FLT_MAX, FLT_MIN

from ..engine.scheduler cimport Step
from ..simd.floats cimport (
    Format, find_range, format_named, itemsize_of, load_up_to, rounded_to_bf16,
)
from ..simd.vector cimport (
    LANES, bits_of, float_with_bits, load_f32, max_f32, min_f32, splat_f32, splat_i32, store_f32,
    vf32,
)


cdef enum:
    CANDIDATES = 32
    VECTORS = CANDIDATES / LANES
    CHUNK = 256  # values whose errors are summed in float32, before float64 takes over

CANDIDATE_COUNT = CANDIDATES


cdef class RowStep(Step):
    cdef Py_ssize_t width, row_nbytes
    cdef Format format

    def __init__(self, Py_ssize_t rows, Py_ssize_t width, str format):
        self.tiles, self.width, self.format = rows, width, format_named(format)
        self.row_nbytes = width * itemsize_of(self.format)


cdef class Ranges(RowStep):
    """Operands: the rows, and the least and the greatest of each and zero. NaN comes through."""

    def __init__(self, Py_ssize_t rows, Py_ssize_t width, str format):
        super().__init__(rows, width, format)
        self.operand_nbytes = (rows * self.row_nbytes, 4 * rows, 4 * rows)
        self.nanoseconds = rows * (0.1 * width + 5)

    cdef bint run(
        self, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil:
        cdef Py_ssize_t row
        for row in range(first, last):
            find_range(
                operands[0] + row * self.row_nbytes, self.width, self.format,
                <float*>operands[1] + row, <float*>operands[2] + row,
            )
        return False


cdef class ScaleSearch(RowStep):
    """Tries CANDIDATES multiples of a row's scale, one to a lane, and keeps the first best.

    Operands: the rows, their scales, the multiples; then the best scales, and their float64 squared
    errors. `low` and `high` bound a code less its zero point.
    """

    cdef float low, high
    cdef bint is_bf16

    def __init__(
        self, Py_ssize_t rows, Py_ssize_t width, str format, float low, float high, bint is_bf16
    ):
        super().__init__(rows, width, format)
        self.low, self.high, self.is_bf16 = low, high, is_bf16
        self.operand_nbytes = (rows * self.row_nbytes, 4 * rows, 4 * CANDIDATES, 4 * rows, 8 * rows)
        self.nanoseconds = 4.0 * rows * width

    cdef bint run(
        self, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil:
        cdef float scales[CANDIDATES]
        cdef double errors[CANDIDATES]
        cdef Py_ssize_t row
        cdef vf32 scale
        cdef double least
        cdef int c, best
        for row in range(first, last):
            for c in range(VECTORS):
                scale = load_f32(<float*>operands[2] + c * LANES)
                scale = scale * splat_f32((<float*>operands[1])[row])
                scale = min_f32(max_f32(scale, splat_f32(FLT_MIN)), splat_f32(FLT_MAX / 2))
                if self.is_bf16:
                    scale = float_with_bits(rounded_to_bf16(bits_of(scale)) & splat_i32(-0x10000))
                store_f32(scales + c * LANES, scale)
            self.measure(operands[0] + row * self.row_nbytes, scales, errors)
            for c in range(CANDIDATES):
                errors[c] *= <double>scales[c] * scales[c]
            best, least = 0, errors[0]
            for c in range(1, CANDIDATES):
                best = c if errors[c] < least else best
                least = min(least, errors[c])
            (<float*>operands[3])[row], (<double*>operands[4])[row] = scales[best], errors[best]
        return False

    cdef void measure(self, const char* x, const float* scales, double* errors) noexcept nogil:
        # In squared steps. Adding and subtracting `rounder` rounds to even.
        cdef float values[CHUNK]
        cdef float partial[CANDIDATES]
        cdef vf32 reciprocals[VECTORS]
        cdef vf32 sums[VECTORS]
        cdef vf32 rounder = splat_f32(1.5 * 2 ** 23)
        cdef vf32 low = splat_f32(self.low)
        cdef vf32 high = splat_f32(self.high)
        cdef vf32 steps, error
        cdef Py_ssize_t start = 0
        cdef Py_ssize_t count, i
        cdef int c
        for c in range(VECTORS):
            reciprocals[c] = splat_f32(1) / load_f32(scales + c * LANES)
        while start == 0 or start < self.width:
            count, i = min(self.width - start, <Py_ssize_t>CHUNK), 0
            while i < count:
                store_f32(values + i, load_up_to(x, start + i, self.width, self.format))
                i += LANES
            for c in range(VECTORS):
                sums[c] = splat_f32(0)
            for i in range(count):
                for c in range(VECTORS):
                    steps = splat_f32(values[i]) * reciprocals[c]
                    error = steps - ((min_f32(max_f32(steps, low), high) + rounder) - rounder)
                    sums[c] = sums[c] + error * error
            for c in range(VECTORS):
                store_f32(partial + c * LANES, sums[c])
            for c in range(CANDIDATES):
                errors[c] = errors[c] + partial[c] if start else partial[c]
            start += CHUNK
