"""The runtimes' rules for binary operators, on 8-bit and 16-bit codes."""
from libc.stdint cimport int32_t

from ..engine.codes cimport DOUBLE, Rule, rule_named
from ..engine.elementwise cimport Elementwise
from ..fixedpoint.rounding cimport add_to_code, clamp, rescale_doubled, rescale_fixed, round_nearest
from ..simd.vector cimport (
    BLOCK, LANES, load_f32, quarter, raised_quarter, round_even, select_i32, splat_f32, splat_i32,
    store_f32, store_saturated_i16, to_f32, vf32, vi32, vi8, widen_i16,
)
from .pairs cimport RUN, Ends, describe_ends, load_unsigned, prefetch_operands, store_quarters


cdef enum Formula:
    ONE_SHIFT_SUM  # XNNPACK's. The multipliers carry the signs, and the third shift is to the right
    FLOAT_PRODUCT  # XNNPACK's
    SUM  # The rest are TFLite's. Here a has the larger scale, so its multiplier is a half
    PRODUCT
    SQUARED_DIFFERENCE
    PRELU  # the first multiplier is for a >= 0, and the second for a * b


cdef struct Parameters:
    # Arrays are in the order a, b, output.
    int32_t multipliers[3]
    int32_t shifts[3]
    int32_t headroom[2]  # how far each input is first shifted left
    int32_t dropped_bits  # which b then loses on the right
    int32_t truncated_bits  # and which it loses after its multiplier
    int32_t negations[2]  # -1 for a term that is subtracted
    float ratio
    int32_t wrapping_limit  # if set, the result is cut to this size, and its code wraps in int16


cdef struct Job:
    const char* a
    const char* b
    char* y
    Py_ssize_t count
    Ends ends
    Parameters p
    Rule rule
    int32_t stored_zero_point  # the output's, where `ends` may have moved it
    bint is_wide, is_quick  # quick: double rounding, and no multiplier above 1


cdef inline vi32 rescale(vi32 x, const Job* job, int which, bint is_quick) noexcept nogil:
    if is_quick:
        return rescale_doubled(x + x, job.p.multipliers[which], job.p.shifts[which])
    return rescale_fixed(
        x, splat_i32(job.p.multipliers[which]), splat_i32(job.p.shifts[which]), job.rule, False
    )


cdef inline vi32 with_its_sign(vi32 x, const Job* job, int side) noexcept nogil:
    return (x ^ splat_i32(job.p.negations[side])) - splat_i32(job.p.negations[side])


cdef inline vi32 evaluate(
    Formula formula, vi32 a, vi32 b, const Job* job, bint is_quick
) noexcept nogil:
    cdef const Parameters* p = &job.p
    cdef vi32 y
    a = a - splat_i32(job.ends.zero_point[0])
    b = b - splat_i32(job.ends.zero_point[1])
    if formula == ONE_SHIFT_SUM:  # the multipliers have 21 bits, so this fits
        y = a * splat_i32(p.multipliers[0]) + b * splat_i32(p.multipliers[1])
        y = (y + splat_i32(1 << (p.shifts[2] - 1))) >> splat_i32(p.shifts[2])
    elif formula == FLOAT_PRODUCT:
        y = round_even(to_f32(a * b) * splat_f32(p.ratio))
    elif formula == SUM:
        a = with_its_sign(a << splat_i32(p.headroom[0] - 1), job, 0)
        b = b << splat_i32(p.headroom[1])
        if job.is_wide or not is_quick:
            b = b >> splat_i32(p.dropped_bits)
        b = rescale(b, job, 1, is_quick)
        if not is_quick:
            b = b >> splat_i32(p.truncated_bits)
        y = rescale(a + with_its_sign(b, job, 1), job, 2, is_quick)
    elif formula == PRODUCT:
        y = rescale(a * b, job, 2, is_quick)
    elif formula == SQUARED_DIFFERENCE:
        a = rescale(a << splat_i32(p.headroom[0]), job, 0, is_quick)
        b = rescale(b << splat_i32(p.headroom[1]), job, 1, is_quick)
        y = rescale((a - b) * (a - b), job, 2, is_quick)
    else:
        y = select_i32(a >> 31, rescale(a * b, job, 1, is_quick), rescale(a, job, 0, is_quick))
    if is_quick:
        return y + splat_i32(job.ends.zero_point[2])
    if p.wrapping_limit:
        y = clamp(y, ~p.wrapping_limit, p.wrapping_limit) + splat_i32(job.stored_zero_point)
        return ((y << 16) >> 16) + splat_i32(job.ends.zero_point[2] - job.stored_zero_point)
    return add_to_code(splat_i32(job.ends.zero_point[2]), y)


cdef inline void on_bytes(Formula formula, Job job, bint is_quick) noexcept nogil:
    cdef Py_ssize_t i = 0
    cdef vi32 y[4]
    cdef vi8 a, b
    cdef int v
    job.is_wide = False  # for the compiler
    while i < job.count:
        a = load_unsigned(job.a + i, &job.ends, False)
        b = load_unsigned(job.b + i, &job.ends, False)
        for v in range(4):
            y[v] = evaluate(formula, quarter(a, v), quarter(b, v), &job, is_quick)
        store_quarters(job.y + i, y, &job.ends, False)
        i += BLOCK


cdef inline void on_shorts(Formula formula, Job job, bint is_quick) noexcept nogil:
    cdef Py_ssize_t i = 0
    cdef vi32 y
    while i < job.count:
        y = evaluate(formula, widen_i16(job.a + 2 * i), widen_i16(job.b + 2 * i), &job, is_quick)
        store_saturated_i16(job.y + 2 * i, clamp(y, job.ends.low, job.ends.high))
        i += LANES


cdef class OnCodes(Elementwise):
    """`ends` is as for ThroughFloat, and `parameters` has any of the fields of Parameters."""

    cdef Formula formula
    cdef Job job

    def __init__(self, loops, str formula, ends, dict parameters, str rule):
        dtype, zero_points, low, high = ends
        super().__init__(loops, (dtype.itemsize,) * 3)
        names = "one_shift_sum", "float_product", "sum", "product", "squared_difference", "prelu"
        self.formula = <Formula><int>names.index(formula)
        self.job.ends = describe_ends(dtype, zero_points, low, high)
        self.job.rule = rule_named(rule)
        self.job.p = {**dict(self.job.p), **parameters}
        self.job.is_wide = dtype.itemsize == 2
        self.job.is_quick = self.job.rule == DOUBLE and max(list(self.job.p.shifts)) <= 0
        if self.job.p.truncated_bits or self.job.p.wrapping_limit:
            self.job.is_quick = False
        if self.job.p.dropped_bits and not self.job.is_wide:
            self.job.is_quick = False
        self.job.stored_zero_point = zero_points[2]
        self.nanoseconds *= 4

    cdef bint apply(self, char** inputs, char** outputs, Py_ssize_t count) noexcept nogil:
        cdef Job job = self.job
        cdef Formula formula = self.formula
        job.a, job.b, job.y, job.count = inputs[0], inputs[1], outputs[0], count
        if job.is_wide and job.is_quick and formula == SUM:
            on_shorts(SUM, job, True)
        elif job.is_wide:  # twice a product of int16 may not fit, where that of two bytes does
            on_shorts(formula, job, False)
        elif formula == ONE_SHIFT_SUM:
            on_bytes(ONE_SHIFT_SUM, job, True)
        elif formula == FLOAT_PRODUCT:
            on_bytes(FLOAT_PRODUCT, job, True)
        elif not job.is_quick:
            on_bytes(formula, job, False)
        elif formula == SUM:
            on_bytes(SUM, job, True)
        elif formula == PRODUCT:
            on_bytes(PRODUCT, job, True)
        elif formula == PRELU:
            on_bytes(PRELU, job, True)
        else:
            on_bytes(SQUARED_DIFFERENCE, job, True)
        return False


cdef struct FloatSum:
    Ends ends
    float factors[3]


cdef inline vf32 real_quarter(vi8 codes, int v, const FloatSum* s, int side) noexcept nogil:
    cdef vf32 centred = raised_quarter(codes, v) - splat_f32((1 << 23) + s.ends.zero_point[side])
    return centred * splat_f32(s.factors[side])


cdef inline void add_as_floats(
    const char* a_codes, const char* b_codes, char* output, Py_ssize_t count, FloatSum s,
    bint is_plain, bint ties_away,
) noexcept nogil:
    # In two passes, as the CPU cannot overlap enough turns of one long chain.
    cdef float sums[RUN]
    cdef Py_ssize_t i, run
    cdef vi32 y[4]
    cdef vf32 real, code
    cdef vi8 a, b
    cdef int v
    while count:
        i, run = 0, min(count, <Py_ssize_t>RUN)
        while i < run:
            a = load_unsigned(a_codes + i, &s.ends, is_plain)
            b = load_unsigned(b_codes + i, &s.ends, is_plain)
            for v in range(4):
                real = real_quarter(a, v, &s, 0) + real_quarter(b, v, &s, 1)
                store_f32(sums + i + v * LANES, real)
            i += BLOCK
        i = 0
        while i < run:
            prefetch_operands(a_codes + i, b_codes + i, output + i)
            for v in range(4):
                code = load_f32(sums + i + v * LANES) * splat_f32(s.factors[2])
                y[v] = round_nearest(code + splat_f32(s.ends.zero_point[2]), ties_away)
            store_quarters(output + i, y, &s.ends, is_plain)
            i += BLOCK
        a_codes, b_codes, output, count = a_codes + run, b_codes + run, output + run, count - run


cdef class FloatAdd(Elementwise):
    """What ThroughFloat gives for a sum that needs no guard, sooner on all but a few blocks."""

    cdef FloatSum fields
    cdef bint ties_away

    def __init__(self, loops, ends, factors, bint ties_away):
        cdef int k
        super().__init__(loops, (1, 1, 1))
        dtype, zero_points, low, high = ends
        self.fields.ends = describe_ends(dtype, zero_points, low, high)
        for k in range(3):
            self.fields.factors[k] = factors[k]
        self.ties_away = ties_away
        self.nanoseconds *= 1.5

    cdef bint apply(self, char** inputs, char** outputs, Py_ssize_t count) noexcept nogil:
        if self.ties_away:
            add_as_floats(inputs[0], inputs[1], outputs[0], count, self.fields, False, True)
        elif self.fields.ends.is_plain:
            add_as_floats(inputs[0], inputs[1], outputs[0], count, self.fields, True, False)
        else:
            add_as_floats(inputs[0], inputs[1], outputs[0], count, self.fields, False, False)
        return False
