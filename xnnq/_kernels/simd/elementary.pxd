"""sqrt, exp, elu, log, sin and rounding of any float32, within a few steps of the last place.

Multiply-adds are fused where the CPU can, so the last bit may differ between variants.
"""
from libc.math cimport INFINITY, M_PI_2, NAN, cosf, sinf
from libc.stdint cimport INT32_MAX

from .vector cimport (
    LANES, any_nonzero, bits_of, float_with_bits, greater_f32, high_f32_to_f64, high_to_f64,
    load_f32, low_f32_to_f64, low_to_f64, max_f32, min_f32, multiply_add, narrow_f64, round_even,
    select_f32, splat_f32, splat_f64, splat_i32, store_f32, to_f32, vf32, vi32, with_sign_f32,
)


cdef extern from * nogil:
    """
    OP vf32 square_root(vf32 x) {
    #if VECTOR_BYTES == 64
        return _mm512_sqrt_ps(x);
    #elif VECTOR_BYTES == 32
        return _mm256_sqrt_ps(x);
    #elif defined(__SSE2__)
        return __builtin_ia32_sqrtps(x);
    #elif defined(__aarch64__)
        __asm__("fsqrt %0.4s, %0.4s" : "+w"(x));
        return x;
    #else
        for (int lane = 0; lane < LANES; lane++) x[lane] = __builtin_sqrtf(x[lane]);
        return x;
    #endif
    }
    """
    vf32 square_root(vf32 x)


cdef enum:
    ROUNDER = 12582912  # 1.5 * 2**23, beside which a float32 holds only whole numbers


cdef inline vf32 absolute(vf32 x) noexcept nogil:
    return float_with_bits(bits_of(x) & splat_i32(INT32_MAX))


cdef inline vf32 one_where(vi32 mask) noexcept nogil:
    return float_with_bits(bits_of(splat_f32(1)) & mask)


cdef inline vf32 nearest_whole(vf32 x) noexcept nogil:
    # Ties to even. From 2**23 on, every float32 is whole.
    cdef vf32 large = splat_f32(8388608)
    cdef vf32 size = absolute(x)
    return with_sign_f32(select_f32(greater_f32(large, size), size + large - large, size), x)


cdef inline vf32 power_of_two(vi32 exponent) noexcept nogil:
    return float_with_bits((exponent + splat_i32(127)) << 23)


cdef inline vf32 horner(vf32 series, vf32 x, float next_term) noexcept nogil:
    return multiply_add(splat_f32(next_term), series, x)


cdef inline vf32 small_exponential_less_one(vf32 r) noexcept nogil:
    # For |r| <= log(2) / 2.
    cdef vf32 series = horner(horner(splat_f32(1.39336426e-3), r, 8.36314075e-3), r, 4.16664630e-2)
    return multiply_add(r, horner(horner(series, r, 0.166665763), r, 0.5), r * r)


cdef inline vf32 reduce_for_exp(vf32 x, vi32* octaves) noexcept nogil:
    # exp(x) = exp(the result) * 2**n, where n is in the low bits of `octaves`.
    cdef vf32 rounder = splat_f32(ROUNDER)
    cdef vf32 whole = multiply_add(rounder, x, splat_f32(1.44269504))
    cdef vf32 r = multiply_add(x, whole - rounder, splat_f32(-0.693359375))
    octaves[0] = bits_of(whole)
    return multiply_add(r, whole - rounder, splat_f32(2.12194440e-4))


cdef inline vf32 finish_exp(vf32 r, vi32 octaves) noexcept nogil:
    # For a result that is normal.
    return float_with_bits(bits_of(small_exponential_less_one(r) + splat_f32(1)) + (octaves << 23))


cdef inline vf32 exponential(vf32 x) noexcept nogil:
    # The power of two is applied in halves, so that results overflow and underflow where they
    # should. The high bits of `octaves` are shifted out. A NaN passes through.
    cdef vi32 octaves
    cdef vf32 r = reduce_for_exp(min_f32(splat_f32(89), max_f32(splat_f32(-104), x)), &octaves)
    cdef vf32 y = finish_exp(r, splat_i32(0))
    return y * power_of_two(octaves >> 1) * power_of_two(octaves - (octaves >> 1))


cdef inline vf32 reduce_for_elu(vf32 x, vi32* octaves) noexcept nogil:
    # Where log(2) in one part is too coarse, the exponential is small beside the 1.
    cdef vf32 bounded = max_f32(min_f32(x, splat_f32(0)), splat_f32(-20))
    cdef vf32 rounder = splat_f32(ROUNDER + 127)  # with an exponent's bias
    cdef vf32 whole = multiply_add(rounder, bounded, splat_f32(1.44269504))
    octaves[0] = bits_of(whole)
    return multiply_add(bounded, whole - rounder, splat_f32(-0.69314718))


cdef inline vf32 finish_elu(vf32 x, vf32 r, vi32 octaves) noexcept nogil:
    # exp(x) - 1 keeps its precision near 0, and is never below x. A NaN passes through.
    cdef vf32 power = float_with_bits(octaves << 23)
    return max_f32(multiply_add(power - splat_f32(1), power, small_exponential_less_one(r)), x)


cdef inline vf32 elu(vf32 x) noexcept nogil:
    cdef vi32 octaves
    cdef vf32 r = reduce_for_elu(x, &octaves)
    return finish_elu(x, r, octaves)


cdef inline vf32 reduce_for_log(vf32 x, vi32* octaves) noexcept nogil:
    # A positive normal x is m * 2**octaves with m near 1, and log(m) is 2 * atanh(the result).
    octaves[0] = (bits_of(x) - bits_of(splat_f32(0.70710678))) >> 23
    cdef vf32 m = float_with_bits(bits_of(x) - (octaves[0] << 23))
    return (m - splat_f32(1)) / (m + splat_f32(1))


cdef inline vf32 finish_log(vf32 z, vi32 octaves) noexcept nogil:
    cdef vf32 square = z * z
    cdef vf32 series = horner(horner(splat_f32(2.0 / 9), square, 2.0 / 7), square, 2.0 / 5)
    series = horner(horner(series, square, 2.0 / 3), square, 2)
    return multiply_add(series * z, to_f32(octaves), splat_f32(0.69314718))


cdef inline vf32 logarithm(vf32 x) noexcept nogil:
    cdef vi32 is_small = greater_f32(splat_f32(1.17549435e-38), x)
    cdef vi32 octaves
    cdef vf32 z = reduce_for_log(select_f32(is_small, x * splat_f32(8388608), x), &octaves)
    cdef vf32 y = finish_log(z, octaves + (is_small & splat_i32(-23)))
    y = select_f32(greater_f32(x, splat_f32(0)), y, splat_f32(-INFINITY))
    y = select_f32(greater_f32(splat_f32(INFINITY), x), y, x)
    return select_f32(greater_f32(splat_f32(0), x), splat_f32(NAN), y)


cdef inline vf32 sine(vf32 x, bint is_cosine) noexcept nogil:
    # Quarter turns are taken off in float64. Lanes too large for that go to the C library.
    cdef vi32 is_small = greater_f32(splat_f32(65536), absolute(x))
    cdef vf32 small = float_with_bits(bits_of(x) & is_small)
    cdef vi32 turns = round_even(small * splat_f32(0.63661977))
    cdef vf32 r = narrow_f64(
        low_f32_to_f64(small) - low_to_f64(turns) * splat_f64(M_PI_2),
        high_f32_to_f64(small) - high_to_f64(turns) * splat_f64(M_PI_2),
    )
    cdef vf32 square = r * r
    cdef vf32 odd = splat_f32(1.0 / 362880) * square - splat_f32(1.0 / 5040)
    cdef vf32 even = splat_f32(1.0 / 40320) * square - splat_f32(1.0 / 720)
    cdef float lanes[2][LANES]
    cdef vf32 y
    cdef int i
    odd = ((odd * square + splat_f32(1.0 / 120)) * square - splat_f32(1.0 / 6)) * square * r + r
    even = ((even * square + splat_f32(1.0 / 24)) * square - splat_f32(0.5)) * square + splat_f32(1)
    turns = turns + splat_i32(is_cosine)
    y = select_f32((turns << 31) >> 31, even, odd)
    y = float_with_bits(bits_of(y) ^ ((turns >> 1) << 31))
    if not any_nonzero(~is_small):
        return y
    store_f32(lanes[0], x)
    for i in range(LANES):
        lanes[1][i] = cosf(lanes[0][i]) if is_cosine else sinf(lanes[0][i])
    return select_f32(is_small, y, load_f32(lanes[1]))
