"""One row times a matrix that is computed, which is read once and so is not worth packing.

Operands: the row, the matrix, and the output. A tile is a panel's worth of columns.
"""
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from ..engine.scheduler cimport Step, divide_up, round_up
from ..gemm.panels cimport SAFE_DEPTH, WIDTH
from ..gemm.tiling cimport OutputStage, finish_row
from ..simd.blocks cimport sum_lanes
from ..simd.vector cimport (
    LANES, VECTOR_BYTES, load_f32, load_i16, load_i8, multiply_add, multiply_pairs, splat_f32,
    splat_i16, splat_i32, splat_i8, store_f32, store_i16, vf32, vi16, vi32, vi8, widen_high,
    widen_low,
)


cdef enum:
    TOGETHER = 4  # lines of the matrix that are read side by side
    WIDEST = 2048  # sums that stay in the L1 cache


cdef inline void add_lines(
    const float* x, const float* lines, Py_ssize_t stride, int count, Py_ssize_t columns,
    float* sums,
) noexcept nogil:
    # The last vector overlaps the one before it, which may be another tile's.
    cdef vf32 factors[TOGETHER]
    cdef Py_ssize_t j = 0
    cdef const float* column
    cdef vf32 total
    cdef int k
    for k in range(count):
        factors[k] = splat_f32(x[k])
    while j < columns:
        column, total = lines + min(j, columns - LANES), load_f32(sums + j)
        for k in range(count):
            total = multiply_add(total, factors[k], load_f32(column + k * stride))
        store_f32(sums + j, total)
        j += LANES


cdef class FloatsByColumns(Step):
    """The matrix is [depth, columns]. Sums go in order along the depth, as in `gemm.float32`."""

    cdef Py_ssize_t depth, columns

    def __init__(self, Py_ssize_t depth, Py_ssize_t columns):
        if columns < LANES:
            raise ValueError("a line of the matrix must fill a vector")
        self.depth, self.columns, self.tiles = depth, columns, divide_up(columns, WIDTH)
        self.operand_nbytes = (4 * depth, 4 * depth * columns, 4 * columns)
        self.nanoseconds = 0.06 * depth * columns

    cdef bint run(
        self, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil:
        cdef Py_ssize_t column = first * WIDTH
        cdef Py_ssize_t end = min(last * WIDTH, self.columns)
        while column < end:
            self.multiply(
                <const float*>operands[0], <const float*>operands[1] + column,
                min(<Py_ssize_t>WIDEST, end - column), <float*>operands[2] + column,
            )
            column += WIDEST
        return False

    cdef void multiply(
        self, const float* x, const float* matrix, Py_ssize_t columns, float* y
    ) noexcept nogil:
        cdef float sums[WIDEST]
        cdef Py_ssize_t stride = self.columns, rest = columns % LANES, k = 0
        memset(sums, 0, 4 * round_up(columns, LANES))
        while k + TOGETHER <= self.depth:
            add_lines(x + k, matrix + k * stride, stride, TOGETHER, columns, sums)
            k += TOGETHER
        for k in range(k, self.depth):
            add_lines(x + k, matrix + k * stride, stride, 1, columns, sums)
        memcpy(y, sums, 4 * (columns - rest))
        memcpy(y + columns - rest, sums + columns + LANES - 2 * rest, 4 * rest)


cdef class BytesByRows(Step):
    """The matrix is [columns, depth]. Arguments in pairs are for the row, and then for it."""

    cdef OutputStage stage
    cdef Py_ssize_t depth, columns
    cdef int flips[2]  # what makes a code unsigned
    cdef int zero_points[2]  # likewise unsigned

    def __init__(
        self, Py_ssize_t depth, Py_ssize_t columns, are_signed, zero_points,
        OutputStage stage not None,
    ):
        cdef int side
        if not VECTOR_BYTES <= depth <= SAFE_DEPTH:
            raise ValueError("a line of the matrix must fill a vector, and its sum fit int32")
        self.stage, self.depth, self.columns = stage, depth, columns
        for side in range(2):
            self.flips[side] = 128 if are_signed[side] else 0
            self.zero_points[side] = <int>zero_points[side] + self.flips[side]
        self.operand_nbytes = (depth, depth * columns, columns * stage.itemsize)
        self.tiles, self.nanoseconds = divide_up(columns, WIDTH), (0.03 * depth + 2) * columns
        self.scratch_nbytes = 2 * round_up(depth, VECTOR_BYTES)

    cdef bint run(
        self, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil:
        cdef int32_t start = -self.zero_points[1] * self.centre(operands[0], scratch)
        cdef int32_t sums[WIDTH]
        cdef Py_ssize_t tile, column, end, j
        cdef const char* lines
        memset(sums, 0, sizeof(sums))  # the stage reads whole vectors
        for tile in range(first, last):
            j = column = tile * WIDTH
            end = min(column + WIDTH, self.columns)
            while j < end:
                lines = operands[1] + j * self.depth
                self.dot_lines(scratch, lines, end - j - 1, start, sums + (j - column))
                j += TOGETHER
            finish_row(self.stage, sums, column, end, operands[2])
        return False

    cdef int32_t centre(self, const char* x, char* centred) noexcept nogil:
        # Widens x less its zero point, and returns the sum. The last vector overlaps the one before
        # it, as the matrix's will, and has zeros there.
        cdef vi16 zero_point = splat_i16(self.zero_points[0])
        cdef vi32 total = splat_i32(0)
        cdef char last[VECTOR_BYTES]
        cdef Py_ssize_t k = 0, rest = self.depth % VECTOR_BYTES
        cdef vi16 low, high
        cdef vi8 codes
        memset(last, self.zero_points[0] ^ self.flips[0], VECTOR_BYTES)
        memcpy(last + VECTOR_BYTES - rest, x + self.depth - rest, rest)
        while k < self.depth:
            codes = load_i8(x + k if k + rest < self.depth else &last[0]) ^ splat_i8(self.flips[0])
            low, high = widen_low(codes) - zero_point, widen_high(codes) - zero_point
            store_i16(centred + 2 * k, low)
            store_i16(centred + 2 * k + VECTOR_BYTES, high)
            total, k = total + multiply_pairs(low + high, splat_i16(1)), k + VECTOR_BYTES
        return <int32_t>sum_lanes(total)

    cdef void dot_lines(
        self, const char* centred, const char* lines, Py_ssize_t last_line, int32_t start,
        int32_t* out,
    ) noexcept nogil:
        # Lines beyond the last repeat it.
        cdef Py_ssize_t depth = self.depth, k = 0
        cdef vi8 flip = splat_i8(self.flips[1])
        cdef const char* at[TOGETHER]
        cdef vi32 sums[TOGETHER]
        cdef vi16 low, high
        cdef vi8 codes
        cdef int r
        for r in range(TOGETHER):
            at[r], sums[r] = lines + min(r, last_line) * depth, splat_i32(0)
        while k < depth:
            low, high = load_i16(centred + 2 * k), load_i16(centred + 2 * k + VECTOR_BYTES)
            for r in range(TOGETHER):
                codes = load_i8(at[r] + min(k, depth - VECTOR_BYTES)) ^ flip
                sums[r] = sums[r] + (
                    multiply_pairs(widen_low(codes), low) + multiply_pairs(widen_high(codes), high)
                )
            k += VECTOR_BYTES
        for r in range(TOGETHER):
            out[r] = start + <int32_t>sum_lanes(sums[r])
