"""The ends of a binary kernel on 8-bit codes: inputs are read unsigned, results made signed."""
from libc.stdint cimport int32_t

from ..simd.vector cimport (
    clamp_i8, load_i8, narrow_pair, narrow_zipped, prefetch, saturating_add_i16, splat_i16,
    splat_i8, store_i8, vi16, vi32, vi8,
)


cdef enum:
    RUN = 1024  # elements that wait in the L1 cache between two passes


cdef struct Ends:
    int32_t zero_point[3]  # of a and b as they are read, and of the output
    int32_t low, high, to_signed
    bint is_plain  # int8, with no bounds but its own


cdef inline Ends describe_ends(dtype, zero_points, int low, int high) except *:
    cdef Ends ends
    cdef int to_signed = 128 if <str>dtype.kind == "u" else 0
    cdef int to_unsigned = 128 - to_signed if <int>dtype.itemsize == 1 else 0
    cdef int k
    for k in range(3):
        ends.zero_point[k] = <int>zero_points[k] + (to_unsigned if k < 2 else 0)
    ends.low, ends.high, ends.to_signed = low - to_signed, high - to_signed, to_signed
    ends.is_plain = low == -128 and high == 127
    return ends


cdef inline void prefetch_operands(const char* a, const char* b, const char* y) noexcept nogil:
    # The second pass fetches the next run, as it has nothing else to wait for.
    prefetch(<size_t>a + RUN)
    prefetch(<size_t>b + RUN)
    prefetch(<size_t>y + RUN)


cdef inline vi8 load_unsigned(const char* codes, const Ends* ends, bint is_plain) noexcept nogil:
    return load_i8(codes) ^ splat_i8(128 if is_plain else 128 - ends.to_signed)


cdef inline void store_quarters(
    char* output, const vi32* y, const Ends* ends, bint is_plain
) noexcept nogil:
    cdef vi16 first = narrow_pair(y[0], y[1])
    cdef vi16 second = narrow_pair(y[2], y[3])
    cdef vi8 codes
    if is_plain:
        store_i8(output, narrow_zipped(first, second))
        return
    codes = narrow_zipped(
        saturating_add_i16(first, splat_i16(-ends.to_signed)),
        saturating_add_i16(second, splat_i16(-ends.to_signed)),
    )
    codes = clamp_i8(codes, splat_i8(ends.low), splat_i8(ends.high))
    store_i8(output, codes ^ splat_i8(ends.to_signed))
