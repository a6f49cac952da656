"""Addition: in float32, and on 8-bit codes by each runtime's rule."""
from libc.stdint cimport int32_t

from .codes cimport DOUBLE, SINGLE, UINT8, Rule, rule_named, storage_of
from .elementwise cimport Elementwise
from .rounding cimport rescale_doubled, rescale_fixed, round_nearest
from .simd cimport (
    BLOCK, LANES, clamp_i8, is_nan, load_f32, load_i8, max_f32, min_f32, narrow_pair, narrow_zipped,
    quarter, saturating_add_i16, splat_f32, splat_i8, splat_i16, splat_i32, store_f32, store_i8,
    to_f32, vf32, vi8, vi16, vi32,
)


cdef class AddFloat(Elementwise):
    cdef float low, high

    def __init__(self, loops, float low, float high):
        super().__init__(loops, (4, 4, 4))
        self.low, self.high = low, high

    cdef bint apply(self, char** inputs, char** outputs, Py_ssize_t count) noexcept nogil:
        cdef char* output = outputs[0]
        cdef const float* a = <const float*>inputs[0]
        cdef const float* b = <const float*>inputs[1]
        cdef vf32 low = splat_f32(self.low)
        cdef vf32 high = splat_f32(self.high)
        cdef Py_ssize_t i = 0
        while i < count:
            # The sum goes second, so that a NaN passes through the clamp.
            store_f32(
                <float*>output + i, min_f32(high, max_f32(low, load_f32(a + i) + load_f32(b + i)))
            )
            i += LANES
        return False


cdef enum Formula:
    THROUGH_FLOAT
    THROUGH_FLOAT_GUARDED  # for scales so extreme that the sum may leave int32, or be NaN
    ONE_SHIFT
    RESCALED


cdef struct Parameters:
    # Each array is in the order a, b, output.
    int32_t zero_point[3]
    float scale[3]
    int32_t multiplier[3]
    int32_t shift[3]
    int32_t offset
    int low, high, to_signed


cdef inline vi32 add_through_float(
    vi32 a, vi32 b, const Parameters* p, bint ties_away, bint guarded
) noexcept nogil:
    cdef vf32 real_a = to_f32(a - splat_i32(p.zero_point[0])) * splat_f32(p.scale[0])
    cdef vf32 real_b = to_f32(b - splat_i32(p.zero_point[1])) * splat_f32(p.scale[1])
    cdef vf32 code = (real_a + real_b) * splat_f32(p.scale[2]) + splat_f32(p.zero_point[2])
    if guarded:
        return round_nearest(min_f32(code, splat_f32(256)), ties_away) & ~is_nan(code)
    return round_nearest(code, ties_away)


cdef inline vi32 add_with_one_shift(vi32 a, vi32 b, const Parameters* p) noexcept nogil:
    # The multipliers are at most 2**21, so the centred sum and its half fit int32.
    cdef vi32 total = a * splat_i32(p.multiplier[0]) + b * splat_i32(p.multiplier[1])
    return ((total + splat_i32(p.offset)) >> splat_i32(p.shift[2])) + splat_i32(p.zero_point[2])


cdef inline vi32 rescale_term(vi32 twice, const Parameters* p, int term, Rule rule) noexcept nogil:
    if rule == DOUBLE:
        return rescale_doubled(twice, p.multiplier[term], p.shift[term])
    return rescale_fixed(
        twice >> 1, splat_i32(p.multiplier[term]), splat_i32(p.shift[term]), rule, True
    )


cdef inline vi32 add_rescaled(vi32 a, vi32 b, const Parameters* p, Rule rule) noexcept nogil:
    # a has the larger scale, so its multiplier is exactly a half.
    cdef vi32 twice_a = (a - splat_i32(p.zero_point[0])) << 20
    cdef vi32 wide_b = rescale_term((b - splat_i32(p.zero_point[1])) << 21, p, 1, rule)
    return rescale_term(twice_a + wide_b + wide_b, p, 2, rule) + splat_i32(p.zero_point[2])


cdef inline void add_codes(
    const char* a_codes, const char* b_codes, char* output, Py_ssize_t count,
    Parameters p, bint is_plain, Formula formula, bint ties_away, Rule rule,
) noexcept nogil:
    # Inputs are read as unsigned, and results made as signed. A plain one is int8, without bounds.
    cdef vi8 to_unsigned = splat_i8(128 if is_plain else 128 - p.to_signed)
    cdef vi32 y[4]
    cdef vi16 first, second
    cdef vi8 a, b, codes
    cdef Py_ssize_t i = 0
    cdef int v
    while i < count:
        a, b = load_i8(a_codes + i) ^ to_unsigned, load_i8(b_codes + i) ^ to_unsigned
        for v in range(4):
            if formula == ONE_SHIFT:
                y[v] = add_with_one_shift(quarter(a, v), quarter(b, v), &p)
            elif formula == RESCALED:
                y[v] = add_rescaled(quarter(a, v), quarter(b, v), &p, rule)
            else:
                y[v] = add_through_float(
                    quarter(a, v), quarter(b, v), &p, ties_away, formula == THROUGH_FLOAT_GUARDED
                )
        first, second = narrow_pair(y[0], y[1]), narrow_pair(y[2], y[3])
        if is_plain:
            codes = narrow_zipped(first, second)
        else:
            codes = narrow_zipped(
                saturating_add_i16(first, splat_i16(-p.to_signed)),
                saturating_add_i16(second, splat_i16(-p.to_signed)),
            )
            codes = clamp_i8(codes, splat_i8(p.low), splat_i8(p.high)) ^ splat_i8(p.to_signed)
        store_i8(output + i, codes)
        i += BLOCK


cdef class AddCodes(Elementwise):
    """What the 8-bit rules share. `low` and `high` are the codes that bound the result."""

    cdef Parameters parameters
    cdef bint is_plain

    def __init__(self, loops, dtype, zero_points, int low, int high):
        super().__init__(loops, (1, 1, 1))
        cdef int to_signed = 128 if storage_of(dtype) == UINT8 else 0
        a, b, y = zero_points
        self.parameters.zero_point = (a + 128 - to_signed, b + 128 - to_signed, y)
        self.parameters.low, self.parameters.high = low - to_signed, high - to_signed
        self.parameters.to_signed = to_signed
        self.is_plain = (low, high) == (-128, 127)


cdef inline void add_either_type(
    AddCodes step, char** inputs, char* y, Py_ssize_t count,
    Formula formula, bint ties_away, Rule rule,
) noexcept nogil:
    if step.is_plain:
        add_codes(inputs[0], inputs[1], y, count, step.parameters, True, formula, ties_away, rule)
    else:
        add_codes(inputs[0], inputs[1], y, count, step.parameters, False, formula, ties_away, rule)


cdef class AddThroughFloat(AddCodes):
    """Dequantize, add, quantize. `factors` are both input scales, and 1 / the output's."""

    cdef bint ties_away, guarded

    def __init__(self, loops, dtype, zero_points, int low, int high, factors, bint ties_away):
        super().__init__(loops, dtype, zero_points, low, high)
        self.parameters.scale = factors
        self.ties_away = ties_away
        cdef double largest_sum = 255.0 * (abs(float(factors[0])) + abs(float(factors[1])))
        self.guarded = not (largest_sum < 1e38 and largest_sum * float(factors[2]) < 1e9)

    cdef bint apply(self, char** inputs, char** outputs, Py_ssize_t count) noexcept nogil:
        cdef char* y = outputs[0]
        if self.guarded:
            add_either_type(self, inputs, y, count, THROUGH_FLOAT_GUARDED, self.ties_away, DOUBLE)
        elif self.ties_away:
            add_either_type(self, inputs, y, count, THROUGH_FLOAT, True, DOUBLE)
        else:
            add_either_type(self, inputs, y, count, THROUGH_FLOAT, False, DOUBLE)
        return False


cdef class AddWithOneShift(AddCodes):
    """Two integer multipliers that share one right shift, which rounds ties up."""

    def __init__(self, loops, dtype, zero_points, int low, int high, multipliers, int shift):
        super().__init__(loops, dtype, zero_points, low, high)
        self.parameters.multiplier = (*multipliers, 0)
        self.parameters.shift[2] = shift
        a, b, _ = self.parameters.zero_point
        self.parameters.offset = (1 << (shift - 1)) - multipliers[0] * a - multipliers[1] * b

    cdef bint apply(self, char** inputs, char** outputs, Py_ssize_t count) noexcept nogil:
        cdef char* y = outputs[0]
        add_either_type(self, inputs, y, count, ONE_SHIFT, False, DOUBLE)
        return False


cdef class AddRescaled(AddCodes):
    """Rescale both inputs with 20 spare bits, add, and rescale the sum.

    The first input must have the larger scale, and no shift may be positive.
    """

    cdef Rule rule

    def __init__(
        self, loops, dtype, zero_points, int low, int high, multipliers, shifts, str rule
    ):
        super().__init__(loops, dtype, zero_points, low, high)
        self.parameters.multiplier = multipliers
        self.parameters.shift = shifts
        self.rule = rule_named(rule)
        self.nanoseconds *= 3

    cdef bint apply(self, char** inputs, char** outputs, Py_ssize_t count) noexcept nogil:
        cdef char* y = outputs[0]
        if self.rule == SINGLE:
            add_either_type(self, inputs, y, count, RESCALED, False, SINGLE)
        else:
            add_either_type(self, inputs, y, count, RESCALED, False, DOUBLE)
        return False
