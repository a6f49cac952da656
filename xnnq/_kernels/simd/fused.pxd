"""A multiply-add that rounds once on every CPU, for rules that a runtime computes so."""
from .vector cimport (
    LANES, bits_of_f64, double_with_bits, greater_f64, high_f32_to_f64, low_f32_to_f64,
    multiply_add, narrow_f64, splat_f32, splat_f64, splat_i64, store_f32, vf32, vf64, vi64,
)


cdef extern from *:
    """
    #if VECTOR_BYTES > 16 || defined(XNNQ_VARIANT_neon_dot)
    #define HAS_FMA 1
    #else
    #define HAS_FMA 0
    #endif
    """
    enum:
        HAS_FMA


cdef inline vf64 sum_to_odd(vf64 a, vf64 b) noexcept nogil:
    # Cut toward zero, with the last bit set if any were lost. A second rounding is then harmless.
    cdef vf64 total = a + b
    cdef vf64 part = total - a
    cdef vf64 lost = ((a - (total - part)) + (b - part)) * total
    cdef vi64 is_over = greater_f64(splat_f64(0), lost)
    cdef vi64 is_inexact = is_over | greater_f64(lost, splat_f64(0))
    return double_with_bits((bits_of_f64(total) + is_over) | (is_inexact & splat_i64(1)))


cdef inline vf32 fused(vf32 a, vf32 b, vf32 c) noexcept nogil:
    # a * b + c. Where the instruction is missing, float64 holds any product.
    if HAS_FMA:
        return multiply_add(c, a, b)
    return narrow_f64(
        sum_to_odd(low_f32_to_f64(a) * low_f32_to_f64(b), low_f32_to_f64(c)),
        sum_to_odd(high_f32_to_f64(a) * high_f32_to_f64(b), high_f32_to_f64(c)),
    )


cdef inline float fused_scalar(float a, float b, float c) noexcept nogil:
    # The `fmaf` of some C libraries rounds twice.
    cdef float lanes[LANES]
    store_f32(lanes, fused(splat_f32(a), splat_f32(b), splat_f32(c)))
    return lanes[0]
