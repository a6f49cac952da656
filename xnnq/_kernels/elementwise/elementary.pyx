"""The elementary functions, on floats of any width."""
from libc.stdint cimport INT32_MAX, INT32_MIN

from ..engine.elementwise cimport Elementwise
from ..simd.elementary cimport (
    absolute, elu, exponential, finish_elu, finish_exp, finish_log, logarithm, nearest_whole,
    one_where, reduce_for_elu, reduce_for_exp, reduce_for_log, sine, square_root,
)
from ..simd.exponential cimport hyperbolic_tangent
from ..simd.floats cimport FP32, Format, format_named, load_floats, store_floats
from ..simd.vector cimport (
    BLOCK, LANES, any_nonzero, bits_of, float_with_bits, greater_f32, greater_i32, load_f32,
    max_f32, max_i32, min_f32, min_i32, splat_f32, splat_i32, store_f32, vf32, vi32, with_sign_f32,
)


cdef extern from *:
    bint likely(bint condition) nogil  # Cython's own macro


cdef enum Function:
    ABS
    NEGATIVE
    SQUARE
    SQRT
    RSQRT
    EXP
    LOG
    ELU
    FLOOR
    CEIL
    ROUND
    SIGN
    SIN
    COS
    ERF


cdef inline vf32 error_function(vf32 x) noexcept nogil:
    # tanh(x * P(x * x)), fitted to within 1e-7 of the result. From 4 on, that rounds to 1.
    cdef vf32 bounded = min_f32(splat_f32(4), max_f32(splat_f32(-4), x))  # a NaN passes through
    cdef vf32 t = bounded * bounded
    cdef vf32 p = splat_f32(1.41853145e-07) * t - splat_f32(5.66849234e-06)
    p = (p * t + splat_f32(8.76374341e-05)) * t - splat_f32(6.19784955e-04)
    p = (p * t - splat_f32(1.91830442e-04)) * t + splat_f32(0.102769056)
    return hyperbolic_tangent(bounded * (p * t + splat_f32(1.12837927)))


cdef inline vf32 formula(Function function, vf32 x) noexcept nogil:
    cdef vf32 zero = splat_f32(0)
    cdef vf32 whole
    if function == ABS:
        return absolute(x)
    if function == NEGATIVE:
        return float_with_bits(bits_of(x) ^ splat_i32(INT32_MIN))
    if function == SQUARE:
        return x * x
    if function == SQRT:
        return square_root(x)
    if function == RSQRT:
        return splat_f32(1) / square_root(x)
    if function == EXP:
        return exponential(x)
    if function == LOG:
        return logarithm(x)
    if function == ELU:
        return elu(x)
    if function == SIGN:
        return one_where(greater_f32(x, zero)) - one_where(greater_f32(zero, x))
    if function == SIN or function == COS:
        return sine(x, function == COS)
    if function == ERF:
        return error_function(x)
    whole = nearest_whole(x)
    if function == FLOOR:
        return whole - one_where(greater_f32(whole, x))
    if function == CEIL:
        return with_sign_f32(absolute(whole + one_where(greater_f32(x, whole))), x)
    return whole


cdef inline void evaluate(
    Function function, Format format, const char* x, char* y, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i = 0
    while i < count:
        for _ in range(2):
            store_floats(y, i, formula(function, load_floats(x, i, format)), format)
            i += LANES


cdef inline bint is_ordinary(Function function, const vf32* block) noexcept nogil:
    # Whether `finish` is right for all four vectors.
    cdef vi32 most = splat_i32(0)
    cdef vi32 least = splat_i32(INT32_MAX)
    cdef int v
    for v in range(4):
        most = max_i32(most, bits_of(absolute(block[v])))
        # The sum is at least 2**24 just for what is positive, normal and finite.
        least = min_i32(least, bits_of(block[v]) + splat_i32(1 << 23))
    if function == EXP:
        return not any_nonzero(greater_i32(most, bits_of(splat_f32(86))))
    return function == ELU or not any_nonzero(greater_i32(splat_i32(1 << 24), least))


cdef inline vf32 reduce(Function function, vf32 x, vi32* octaves) noexcept nogil:
    if function == EXP:
        return reduce_for_exp(x, octaves)
    return reduce_for_log(x, octaves) if function == LOG else reduce_for_elu(x, octaves)


cdef inline vf32 finish(Function function, vf32 x, vf32 rest, vi32 octaves) noexcept nogil:
    if function == EXP:
        return finish_exp(rest, octaves)
    return finish_log(rest, octaves) if function == LOG else finish_elu(x, rest, octaves)


cdef inline void evaluate_in_blocks(
    Function function, const char* x, char* y, Py_ssize_t count
) noexcept nogil:
    # A block with no special value takes a shorter way to the same bits. Four vectors go through
    # each half of it together, since one alone would keep the CPU waiting for its own results.
    cdef Py_ssize_t i = 0
    cdef vf32 block[4]
    cdef vf32 rests[4]
    cdef vi32 octaves[4]
    cdef int v
    while i < count:
        for v in range(4):
            block[v] = load_f32(x + 4 * (i + v * LANES))
            rests[v] = reduce(function, block[v], &octaves[v])
        if likely(is_ordinary(function, block)):
            for v in range(4):
                store_f32(y + 4 * (i + v * LANES), finish(function, block[v], rests[v], octaves[v]))
        else:
            evaluate(function, FP32, x + 4 * i, y + 4 * i, BLOCK)
        i += BLOCK


cdef class Elementary(Elementwise):
    cdef Function function
    cdef Format format

    def __init__(self, loops, str function, str format):
        super().__init__(loops, (4 if format == "fp32" else 2,) * 2)
        names = "abs negative square sqrt rsqrt exp log elu floor ceil round sign sin cos erf"
        self.function = <Function><int>names.split().index(function)
        self.format = format_named(format)
        self.nanoseconds *= 4 if self.function >= SQRT else 1

    cdef bint apply(self, char** inputs, char** outputs, Py_ssize_t count) noexcept nogil:
        cdef const char* x = inputs[0]
        cdef char* y = outputs[0]
        # A loop of its own for each of the commonest formulas.
        if self.format != FP32:
            evaluate(self.function, self.format, x, y, count)
        elif self.function == ABS:
            evaluate(ABS, FP32, x, y, count)
        elif self.function == NEGATIVE:
            evaluate(NEGATIVE, FP32, x, y, count)
        elif self.function == SQUARE:
            evaluate(SQUARE, FP32, x, y, count)
        elif self.function == SQRT:
            evaluate(SQRT, FP32, x, y, count)
        elif self.function == RSQRT:
            evaluate(RSQRT, FP32, x, y, count)
        elif self.function == EXP:
            evaluate_in_blocks(EXP, x, y, count)
        elif self.function == LOG:
            evaluate_in_blocks(LOG, x, y, count)
        elif self.function == ELU:
            evaluate_in_blocks(ELU, x, y, count)
        else:
            evaluate(self.function, FP32, x, y, count)
        return False
