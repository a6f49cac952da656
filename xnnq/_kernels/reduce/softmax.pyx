"""Softmax along the last axis, its logarithm, and the L2 normalization of the same rows.

For codes, exp comes from a table, by how far a code is below its row's largest. The runtimes then
differ in how they divide by the sum.
"""
from libc.math cimport frexpf, sqrtf
from libc.stdint cimport INT32_MAX, INT32_MIN, int32_t, int64_t
from libc.string cimport memcpy

from ..engine.codes cimport DOUBLE, INT32, Storage
from ..engine.scheduler cimport Step, round_up
from ..fixedpoint.roots cimport inverse_square_root, leading_zeros
from ..fixedpoint.rounding cimport (
    clamp, doubling_high_mul, rescale_fixed, round_away, rounding_half_sum, rounding_shift_right,
    saturating_shift_left,
)
from ..libm cimport logf
from ..simd.blocks cimport sum_lanes
from ..simd.fused cimport fused, fused_scalar
from ..simd.lanes cimport first_lanes, lane_storage, load_before, size_of, store_some
from ..simd.vector cimport (
    LANES, bits_of, float_with_bits, gather_i32, load_f32, load_i32, max_f32, max_i32, min_f32,
    min_i32, round_even, select_i32, splat_f32, splat_i32, store_i32, to_f32, truncate_f32, vf32,
    vi32,
)
from .float_rows cimport log_softmax_of_floats, softmax_of_floats, sum_float_lanes


cdef extern from *:
    int __builtin_clzll(unsigned long long x) nogil


cdef enum Division:
    FIXED_POINT  # gemmlowp's: the table has 31 fraction bits, and the sum 19
    FLOAT_TABLE  # LiteRT's optimized kernel: the table holds float32
    FUSED_FLOAT_TABLE  # the same, where log_softmax fuses its products and sums
    SHORT_TABLE  # that kernel on aarch64: the table holds 16 bits, and 1 / sum is a multiplier
    INTERPOLATED  # for int16: the table has 15 fraction bits, and so has a second one for 1 / sum
    FLOAT  # no table


cdef inline vi32 one_over_one_plus(vi32 fraction) noexcept nogil:
    # Three Newton steps from 48/17 - 32/17 * d, with 29 fraction bits.
    cdef vi32 half = rounding_half_sum(fraction, splat_i32(INT32_MAX))
    cdef vi32 x = splat_i32(1515870810) + doubling_high_mul(half, splat_i32(-1010580540))
    cdef vi32 error
    for _ in range(3):
        error = splat_i32(1 << 29) - doubling_high_mul(half, x)
        x = x + saturating_shift_left(doubling_high_mul(x, error), splat_i32(2))
    return saturating_shift_left(x, splat_i32(1))


cdef inline vi32 times(vi32 x, int32_t constant) noexcept nogil:
    return doubling_high_mul(x, splat_i32(constant))


cdef inline vi32 logarithm_of_sum(vi32 total) noexcept nogil:
    # TFLite's, from 19 fraction bits to 26, for a total of at least 1. Of two ways to split it into
    # r * 2**octaves, it takes that which puts r nearest to 2**-0.25, where its ratio is fitted.
    cdef int32_t root_half = 1518500250
    cdef vi32 centre = splat_i32(1805811301)
    cdef vi32 zeros = leading_zeros(total)
    cdef vi32 headroom = leading_zeros(times(total, root_half)) - splat_i32(1)
    cdef vi32 r = min_i32(
        saturating_shift_left(times(total << (zeros - splat_i32(1)), root_half), splat_i32(1)),
        saturating_shift_left(total, headroom),
    )
    cdef vi32 quarters = max_i32(splat_i32(49) - (zeros << 2), splat_i32(47) - (headroom << 2))
    cdef vi32 q = (r - centre) << 1
    cdef vi32 square = doubling_high_mul(q, q)
    cdef vi32 top = doubling_high_mul(q, r) + times(doubling_high_mul(q, square), 117049297)
    cdef vi32 bottom = splat_i32(1057819769) + q + times(square, 127690142)
    bottom = doubling_high_mul(rounding_half_sum(r, centre), bottom) + times(q, 638450708)
    top = rounding_shift_right(top, splat_i32(6), True)
    return (
        times(quarters << 23, 1488522236) + doubling_high_mul(top, one_over_one_plus(bottom))
    ) << 1


cdef class Rows(Step):
    """Operands: x and the result. A subclass gets each row in 32-bit lanes, with room behind it."""

    cdef Py_ssize_t depth
    cdef Storage source, destination
    cdef int32_t zero_point, low, high

    def __init__(self, Py_ssize_t rows, Py_ssize_t depth, source, destination, int32_t zero_point):
        self.source, self.destination = lane_storage(source), lane_storage(destination)
        if destination.kind != "f":
            self.low = 0 if destination.kind == "u" else -(1 << 8 * destination.itemsize - 1)
            self.high = self.low + (1 << 8 * destination.itemsize) - 1
        self.tiles, self.depth, self.zero_point = rows if depth else 0, depth, zero_point
        self.operand_nbytes = (rows * depth * source.itemsize, rows * depth * destination.itemsize)
        self.scratch_nbytes, self.nanoseconds = 4 * round_up(depth, LANES), rows * (30 + depth)

    cdef bint run(
        self, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil:
        cdef const char* end = operands[0] + self.tiles * self.depth * size_of(self.source)
        cdef int32_t* work = <int32_t*>scratch
        cdef const char* x = operands[0] + first * self.depth * size_of(self.source)
        cdef Py_ssize_t row
        for row in range(first, last):
            self.widen(x, end, work)
            x += self.depth * size_of(self.source)
            self.on_row(work, operands[1] + row * self.depth * size_of(self.destination), x)
        return False

    cdef void on_row(self, int32_t* work, char* y, const char* next_row) noexcept nogil:
        pass

    cdef void widen(self, const char* x, const char* end, int32_t* work) noexcept nogil:
        # The last vector is filled up with the row's first element.
        cdef Py_ssize_t i = 0
        cdef vi32 loaded
        if self.source == INT32:
            i = self.depth - self.depth % LANES
            memcpy(work, x, 4 * i)
        while i < self.depth:
            loaded = load_before(x + i * size_of(self.source), end, self.source)
            store_i32(work + i, loaded)
            if i + LANES > self.depth:
                loaded = select_i32(first_lanes(self.depth - i), loaded, splat_i32(work[0]))
                store_i32(work + i, loaded)
            i += LANES

    cdef void store(self, char* y, Py_ssize_t i, vi32 steps) noexcept nogil:
        cdef vi32 codes = clamp(steps + splat_i32(self.zero_point), self.low, self.high)
        store_some(y + i * size_of(self.destination), codes, self.depth - i, self.destination)


cdef class Softmax(Rows):
    """`factor` is beta for floats, and else the output's scale."""

    cdef const int32_t[::1] table, reciprocals
    cdef Division division
    cdef float factor

    def __init__(
        self, Py_ssize_t rows, Py_ssize_t depth, source, destination, str division, float factor,
        table=None, reciprocals=None, int32_t zero_point=0,
    ):
        super().__init__(rows, depth, source, destination, zero_point)
        names = (
            "fixed_point", "float_table", "fused_float_table", "16_bit_table", "interpolated",
            "real",
        )
        self.division, self.factor = <Division><int>names.index(division), factor
        self.table, self.reciprocals = table, reciprocals
        if self.division != FLOAT and len(table) != 1 << 8 * source.itemsize:
            raise ValueError(f"the table has {len(table)} entries")

    cdef void on_row(self, int32_t* work, char* y, const char* next_row) noexcept nogil:
        if self.division == FLOAT:
            softmax_of_floats(<float*>work, <float*>y, self.depth, self.factor, <size_t>next_row)
            return
        self.exponentiate(work, work)
        if self.division == FIXED_POINT:
            self.divide_in_fixed_point(work, y)
        elif self.division == FLOAT_TABLE:
            self.divide_in_float(<float*>work, y)
        elif self.division == SHORT_TABLE:
            self.divide_by_multiplier(work, y)
        else:
            self.divide_by_table(work, y)

    cdef int32_t exponentiate(self, const int32_t* work, int32_t* results) noexcept nogil:
        # Returns the largest code.
        cdef int32_t lanes[LANES]
        cdef vi32 most = splat_i32(INT32_MIN)
        cdef Py_ssize_t i = 0
        cdef vi32 found
        while i < self.depth:
            most = max_i32(most, load_i32(work + i))
            i += LANES
        store_i32(lanes, most)
        for i in range(1, LANES):
            lanes[0] = max(lanes[0], lanes[i])
        i = 0
        while i < self.depth:
            found = gather_i32(&self.table[0], splat_i32(lanes[0]) - load_i32(work + i))
            store_i32(results + i, found & first_lanes(self.depth - i))
            i += LANES
        return lanes[0]

    cdef int64_t total(self, const int32_t* work, int shift) noexcept nogil:
        # Each term is at most 2**19, so 2048 of them fit a lane.
        cdef int64_t total = 0
        cdef Py_ssize_t i = 0
        cdef Py_ssize_t end
        cdef vi32 sums
        while i < self.depth:
            sums, end = splat_i32(0), min(self.depth, i + 2048 * LANES)
            while i < end:
                sums = sums + rounding_shift_right(load_i32(work + i), splat_i32(shift), True)
                i += LANES
            total += sum_lanes(sums)
        return total

    cdef void divide_in_fixed_point(self, const int32_t* work, char* y) noexcept nogil:
        cdef int64_t total = self.total(work, 12)
        cdef int zeros = __builtin_clzll(total)
        cdef vi32 reciprocal = one_over_one_plus(
            splat_i32(<int32_t>(<unsigned long long>total << zeros >> 32) & INT32_MAX)
        )
        cdef int shift = 44 - zeros + 31 - 8 * size_of(self.destination)
        cdef Py_ssize_t i = 0
        cdef vi32 product
        if shift > 31:  # every share is below half a step
            reciprocal, shift = splat_i32(0), 31
        while i < self.depth:
            product = doubling_high_mul(reciprocal, load_i32(work + i))
            self.store(y, i, rounding_shift_right(product, splat_i32(shift), True))
            i += LANES

    cdef void divide_in_float(self, const float* work, char* y) noexcept nogil:
        cdef float total = 0
        cdef Py_ssize_t i
        cdef vf32 steps
        for i in range(self.depth):  # the order is part of the rule
            total += work[i]
        total = <float>1 / (total * self.factor)
        i = 0
        while i < self.depth:
            steps = min_f32(load_f32(work + i) * splat_f32(total), splat_f32(131072))
            if self.low == 0:
                self.store(y, i, truncate_f32(steps + splat_f32(0.5)))
            else:
                self.store(y, i, round_away(steps))
            i += LANES

    cdef void divide_by_multiplier(self, const int32_t* work, char* y) noexcept nogil:
        cdef int exponent
        cdef float inverse = <float>1 / (<float>self.total(work, 0) * self.factor)
        cdef vi32 multiplier = splat_i32(<int32_t>(frexpf(inverse, &exponent) * 2147483648.0))
        cdef vi32 shift = splat_i32(max(exponent, -31))
        cdef Py_ssize_t i = 0
        while i < self.depth:  # 1 / sum is at most about 2**-8, so the multiplier shrinks
            self.store(y, i, rescale_fixed(load_i32(work + i), multiplier, shift, DOUBLE, True))
            i += LANES

    cdef void divide_by_table(self, const int32_t* work, char* y) noexcept nogil:
        cdef int64_t total = self.total(work, 0)
        cdef int zeros = __builtin_clzll(total)
        cdef int64_t position = min((((total << (zeros - 1) >> 45) + 1) >> 1) - 65536, 65535)
        cdef const int32_t* entry = &self.reciprocals[position >> 7]
        cdef int32_t reciprocal = entry[0] + (((entry[1] - entry[0]) * (position & 127) + 64) >> 7)
        cdef vi32 shift = splat_i32(min(63 - zeros, 31))
        cdef Py_ssize_t i = 0
        cdef vi32 product
        while i < self.depth:
            product = load_i32(work + i) * splat_i32(reciprocal)
            self.store(y, i, rounding_shift_right(product, shift, False))
            i += LANES


cdef class LogSoftmax(Softmax):
    """On codes, `factor` is the input's scale, and the output's is 1/16.

    `distances` has the real value of each distance below the largest code, with 26 fraction bits.
    """

    cdef const int32_t[::1] distances

    def __init__(
        self, rows, depth, storage, division, factor, table=None, distances=None, zero_point=0
    ):
        super().__init__(rows, depth, storage, storage, division, factor, table, None, zero_point)
        if self.division == FIXED_POINT and len(distances) != len(table):
            raise ValueError(f"there are {len(distances)} distances")
        self.distances, self.scratch_nbytes = distances, 2 * self.scratch_nbytes

    cdef void on_row(self, int32_t* work, char* y, const char* next_row) noexcept nogil:
        cdef int32_t* powers = work + round_up(self.depth, LANES)
        if self.division == FLOAT:
            log_softmax_of_floats(<float*>work, <float*>y, self.depth)
        elif self.division == FIXED_POINT:
            self.less_fixed_sum(work, powers, self.exponentiate(work, powers), y)
        else:
            self.less_table_sum(work, <float*>powers, self.exponentiate(work, powers), y)

    cdef void less_fixed_sum(
        self, const int32_t* work, const int32_t* powers, int32_t largest, char* y
    ) noexcept nogil:
        cdef vi32 logarithm = logarithm_of_sum(splat_i32(min(self.total(powers, 12), INT32_MAX)))
        cdef Py_ssize_t i = 0
        cdef vi32 result
        while i < self.depth:
            result = gather_i32(&self.distances[0], splat_i32(largest) - load_i32(work + i))
            self.store(y, i, rounding_shift_right(result - logarithm, splat_i32(22), True))
            i += LANES

    cdef void less_table_sum(
        self, const int32_t* work, const float* powers, int32_t largest, char* y
    ) noexcept nogil:
        cdef float total = 0
        cdef Py_ssize_t i
        cdef vf32 result
        for i in range(self.depth):  # the order is part of the rule
            total += powers[i]
        if self.division == FUSED_FLOAT_TABLE:
            total = fused_scalar(self.factor, <float>largest, logf(total))
        else:
            total = self.factor * <float>largest + logf(total)
        i = 0
        while i < self.depth:
            result = to_f32(load_i32(work + i))
            if self.division == FUSED_FLOAT_TABLE:
                result = fused(result, splat_f32(self.factor), splat_f32(-total))
            else:
                result = result * splat_f32(self.factor) - splat_f32(total)
            result = min_f32(max_f32(result * splat_f32(16), splat_f32(-512)), splat_f32(512))
            self.store(y, i, round_even(result))
            i += LANES


cdef class L2Normalize(Rows):
    """Codes come out at a scale of 1/128."""

    cdef int32_t input_zero_point
    cdef float least_norm

    def __init__(
        self, rows, depth, storage, float least_norm, int32_t input_zero_point, int32_t zero_point
    ):
        super().__init__(rows, depth, storage, storage, zero_point)
        self.least_norm, self.input_zero_point = least_norm, input_zero_point

    cdef void on_row(self, int32_t* work, char* y, const char* next_row) noexcept nogil:
        if self.source == INT32:
            self.on_floats(work, y)
        else:
            self.on_codes(work, y)

    cdef void on_floats(self, const int32_t* work, char* y) noexcept nogil:
        cdef vf32 sums = splat_f32(0)
        cdef Py_ssize_t i = 0
        cdef vf32 x, norm
        while i < self.depth:
            x = float_with_bits(load_i32(work + i) & first_lanes(self.depth - i))
            sums, i = sums + x * x, i + LANES
        norm, i = max_f32(splat_f32(self.least_norm), splat_f32(sqrtf(sum_float_lanes(sums)))), 0
        while i < self.depth:
            store_some(y + 4 * i, bits_of(load_f32(work + i) / norm), self.depth - i, INT32)
            i += LANES

    cdef void on_codes(self, int32_t* work, char* y) noexcept nogil:
        cdef vi32 sums = splat_i32(0)
        cdef int64_t total = 0
        cdef Py_ssize_t i = 0
        cdef vi32 x, multiplier, right, left
        while i < self.depth:
            x = load_i32(work + i) - splat_i32(self.input_zero_point)
            store_i32(work + i, x)
            sums, i = sums + (x * x & first_lanes(self.depth - i)), i + LANES
            if i >= self.depth or i % (2048 * LANES) == 0:  # before a lane can overflow
                total, sums = total + sum_lanes(sums), splat_i32(0)
        multiplier = inverse_square_root(splat_i32(min(total, INT32_MAX)), &right)
        # The unsigned kernel multiplies by 128 first, and the signed one takes that off its shift.
        left = max_i32(splat_i32(7) - right, splat_i32(7 if self.low == 0 else 0))
        right, i = right + left - splat_i32(7), 0
        while i < self.depth:
            x = doubling_high_mul(load_i32(work + i) << left, multiplier)
            self.store(y, i, rounding_shift_right(x, right, True))
            i += LANES
