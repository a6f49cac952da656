"""Every rounding rule, defined once."""
from libc.math cimport rintf, round as round_double
from libc.stdint cimport INT32_MAX, INT32_MIN, int32_t, int64_t

from ..engine.codes cimport DOUBLE, FLOAT32, FLOAT64, SINGLE, Rule
from ..simd.vector cimport (
    as_shorts, equal_i16, equal_i32, even_lanes_unsigned, greater_i32, high_to_f64, high_words,
    low_to_f64, max_f32, max_f64, max_i32, max_i64, min_f32, min_f64, min_i32, min_i64,
    multiply_even, multiply_odd, multiply_pairs, multiply_q15, odd_lanes_unsigned, round_even,
    select_i32, splat_f32, splat_f64, splat_i16, splat_i32, splat_i64, to_f32, truncate_f32,
    truncate_f64, vf32, vf64, vi16, vi32, vi64, with_sign_f32, with_sign_f64,
)


cdef inline vi32 round_away(vf32 x) noexcept nogil:
    # The float just below a half: adding 0.5 itself would carry 0.49999997 up to 1.
    return truncate_f32(x + with_sign_f32(splat_f32(0.4999999701976776), x))


cdef inline vi32 round_nearest(vf32 x, bint ties_away) noexcept nogil:
    if ties_away:
        return round_away(x)
    return round_even(x)


cdef inline vi32 doubling_high_mul(vi32 a, vi32 b) noexcept nogil:
    # a * b / 2**31, ties up. Only -2**31 * -2**31 overflows, and it wraps.
    cdef vi64 half = splat_i64(1 << 30)
    return high_words((multiply_even(a, b) + half) << 1, (multiply_odd(a, b) + half) << 1)


cdef inline vi32 saturating_doubling_high_mul(vi32 a, vi32 b) noexcept nogil:
    # No other product gives -2**31, so that result marks the overflow.
    cdef vi32 product = doubling_high_mul(a, b)
    return product ^ equal_i32(product, splat_i32(INT32_MIN))


cdef inline vi16 saturating_doubling_high_mul_16(vi16 a, vi16 b) noexcept nogil:
    cdef vi16 product = multiply_q15(a, b)
    return product ^ equal_i16(product, splat_i16(-32768))


cdef inline vi32 rounding_half_sum(vi32 a, vi32 b) noexcept nogil:
    # Ties away from zero. The sum itself, which may not fit, is never formed.
    cdef vi32 floor = (a & b) + ((a ^ b) >> 1)
    return floor + ((a ^ b) & ~(floor >> 31) & splat_i32(1))


cdef inline vi32 clamp(vi32 x, int32_t low, int32_t high) noexcept nogil:
    return min_i32(max_i32(x, splat_i32(low)), splat_i32(high))


cdef inline vi32 saturate_16(vi32 x) noexcept nogil:
    return clamp(x, -32768, 32767)


cdef inline vi32 add_to_code(vi32 code, vi32 x) noexcept nogil:
    # For a sum that is then saturated to 16 bits or fewer. x is cut down so that it cannot wrap.
    return code + clamp(x, -(1 << 20), 1 << 20)


cdef inline vi32 rounding_shift_right(vi32 x, vi32 shift, bint ties_away) noexcept nogil:
    # x / 2**shift for 0 <= shift <= 31. Comparing the remainder cannot overflow; adding a half can.
    cdef vi32 mask = (splat_i32(1) << shift) - splat_i32(1)
    cdef vi32 threshold = mask >> 1
    if ties_away:
        threshold = threshold - (x >> 31)
    return (x >> shift) - greater_i32(x & mask, threshold)


cdef inline vi32 saturating_shift_left(vi32 x, vi32 shift) noexcept nogil:
    cdef vi32 shifted = x << shift
    return select_i32(equal_i32(shifted >> shift, x), shifted, (x >> 31) ^ splat_i32(INT32_MAX))


cdef inline vi32 saturating_rounding_shift(vi32 x, vi32 exponent) noexcept nogil:
    cdef vi32 raised = saturating_shift_left(x, max_i32(exponent, splat_i32(0)))
    return rounding_shift_right(raised, max_i32(-exponent, splat_i32(0)), True)


cdef inline vi64 round_once(vi64 product, vi64 shift) noexcept nogil:
    # product / 2**shift, ties up, saturated to int32. Needs shift >= 1 and |product| <= 2**62.
    cdef vi64 rounded = (product + (splat_i64(1) << (shift - splat_i64(1)))) >> shift
    return min_i64(max_i64(rounded, splat_i64(INT32_MIN)), splat_i64(INT32_MAX))


cdef inline vi32 rescale_fixed(
    vi32 x, vi32 multiplier, vi32 shift, Rule rule, bint shrinks
) noexcept nogil:
    # x * multiplier * 2**(shift - 31) for -31 <= shift <= 30, saturated to int32.
    # `shrinks` promises shift <= 0 and multiplier >= 0, so that nothing can overflow.
    cdef vi32 total, product
    if rule == SINGLE:
        total = splat_i32(31) - shift
        return high_words(
            round_once(multiply_even(x, multiplier), even_lanes_unsigned(total)) << 32,
            round_once(multiply_odd(x, multiplier), odd_lanes_unsigned(total)) << 32,
        )
    if shrinks:
        product = doubling_high_mul(x, multiplier)
    else:
        product = saturating_doubling_high_mul(
            saturating_shift_left(x, max_i32(shift, splat_i32(0))), multiplier
        )
    return rounding_shift_right(product, max_i32(-shift, splat_i32(0)), rule == DOUBLE)


cdef inline vi32 rescale_doubled(vi32 twice, int32_t multiplier, int32_t shift) noexcept nogil:
    # The double rule in fewer steps, for shift <= 0, multiplier >= 0, and an x that is small enough
    # to be passed as 2 * x. One sum holds both halves, and a negative x then needs one less.
    cdef vi32 factor = splat_i32(multiplier)
    cdef vi64 halves = splat_i64((<int64_t>1 << 31) + (<int64_t>1 << -shift >> 1 << 32))
    cdef vi32 high = high_words(
        multiply_even(twice, factor) + halves, multiply_odd(twice, factor) + halves
    )
    return (high + greater_i32(splat_i32(0 if shift else INT32_MIN), twice)) >> splat_i32(-shift)


cdef inline vi32 rescale_in_one_sum(
    vi32 x, vi32 multiplier, vi64 even_half, vi64 odd_half, vi32 rest
) noexcept nogil:
    # The double_up and single rules for shift < 0, where `rest` is -shift - 1. Rounding ties up
    # twice is adding both halves at once, so each half is 2**(31 + rest), plus 2**30 for double_up.
    return high_words(
        multiply_even(x, multiplier) + even_half, multiply_odd(x, multiplier) + odd_half
    ) >> rest


cdef inline vi32 rescale_late(vi32 x, vi32 multiplier, vi32 shift) noexcept nogil:
    # The double_up rule, with a left shift after the multiplication instead of before it.
    cdef vi32 zero = splat_i32(0)
    return rounding_shift_right(
        saturating_shift_left(doubling_high_mul(x, multiplier), max_i32(shift, zero)),
        max_i32(-shift, zero), False,
    )


cdef inline vi32 rescale_half(vi32 twice, vi32 factor) noexcept nogil:
    # `twice` is x * 2**(shift + 1), rounded down. Its half, ties up, is saturated to int16 and
    # multiplied by factor / 2**15, ties up, where 0 <= factor < 2**15.
    cdef vi32 rounded = (clamp(twice, -65536, 65534) + splat_i32(1)) >> 1
    return (multiply_pairs(as_shorts(rounded), as_shorts(factor)) + splat_i32(1 << 14)) >> 15


cdef inline vi32 rescale_float32(vi32 x, vf32 scale, int32_t low, int32_t high) noexcept nogil:
    # float32(x) * scale in float32, ties to even, clamped to bounds that float32 holds exactly.
    return round_even(min_f32(max_f32(to_f32(x) * scale, splat_f32(low)), splat_f32(high)))


cdef inline vf64 ready_to_truncate(vf64 x, int32_t low, int32_t high) noexcept nogil:
    cdef vf64 clamped = min_f64(max_f64(x, splat_f64(low)), splat_f64(high))
    return clamped + with_sign_f64(splat_f64(0.49999999999999994), clamped)


cdef inline vi32 rescale_float64(
    vi32 x, vf64 low_scale, vf64 high_scale, int32_t low, int32_t high
) noexcept nogil:
    # x * scale in float64, ties away from zero, clamped.
    return truncate_f64(
        ready_to_truncate(low_to_f64(x) * low_scale, low, high),
        ready_to_truncate(high_to_f64(x) * high_scale, low, high),
    )


cdef inline double rescale_wide(
    int64_t x, int32_t multiplier, int32_t shift, double scale, Rule rule
) noexcept nogil:
    # The same rules for an accumulator beyond int32, whose product fits no vector lane.
    # The result is a whole number, exact wherever it is below 2**30 in size.
    cdef int64_t half = 1 << 30
    cdef int64_t product
    if rule == FLOAT32:
        return rintf(<float>x * <float>scale)
    if rule == FLOAT64:
        return round_double(<double>x * scale)
    if shift >= 0:
        x = min(max(x, INT32_MIN), INT32_MAX) << shift
    elif rule == SINGLE:
        half = 0
    # x is split at bit 31, so that neither part's product overflows.
    product = (x >> 31) * multiplier + (((x & INT32_MAX) * multiplier + half) >> 31)
    if shift >= 0:
        return product
    if rule == DOUBLE and product < 0:
        product -= 1
    return (product + (<int64_t>1 << (-shift - 1))) >> -shift
