"""Between floats and integer codes, and from one set of codes to another."""
from libc.math cimport rint, round as round_double
from libc.stdint cimport INT32_MAX, INT32_MIN, int8_t, int16_t, int32_t

from ..engine.codes cimport INT16, INT32, INT8, UINT8, Rule, Storage, rule_named, storage_of
from ..engine.elementwise cimport Elementwise
from ..engine.loops cimport Loops
from ..engine.scheduler cimport Step
from ..fixedpoint.rounding cimport rescale_fixed, round_nearest
from ..simd.blocks cimport load_codes, prefetch_block, store_block
from ..simd.floats cimport FP32, Format, format_named, load_floats
from ..simd.fused cimport fused
from ..simd.vector cimport (
    BLOCK, LANES, any_below_u16, any_least_i16, any_nan, as_shorts, clamp_i8, is_nan, load_f32,
    max_f32, max_i32, min_f32, min_i32, min_u16, multiply_add, narrow_pair, narrow_pairs,
    round_or_flag, saturating_add_i16, select_i32, splat_f32, splat_i16, splat_i32, splat_i8,
    store_f32, store_i8, to_f32, vf32, vi16, vi32, vi8,
)


cdef enum Form:
    OFFSET_FIRST  # round(x * factor + zero_point)
    RECIPROCAL  # round(x * factor) + zero_point
    DIVIDE  # round(x / factor) + zero_point


cdef struct Quantizer:
    int32_t zero_point, nan_code
    float low, high  # the bounds of the value that is rounded
    bint allow_nan, ties_away
    bint is_narrow  # `low` is then a bound of its own, and not only of the type
    Storage storage
    Format format


cdef inline bint quantize_block(
    const char* x, const float* factors, Py_ssize_t factor_step, char* codes, Py_ssize_t i,
    Quantizer q, Form form, bint ties_away,
) noexcept nogil:
    cdef vf32 floats[4]
    cdef vi32 block[4]
    cdef vf32 factor, scaled
    cdef int v
    for v in range(4):
        floats[v] = load_floats(x, i + v * LANES, q.format)
        factor = load_f32(factors + i + v * LANES) if factor_step else splat_f32(factors[0])
        scaled = floats[v] / factor if form == DIVIDE else floats[v] * factor
        # Rounding and narrowing saturate by themselves at the low end, but a sum would wrap.
        if form == OFFSET_FIRST:
            scaled = min_f32(scaled + splat_f32(q.zero_point), splat_f32(q.high))
            if q.is_narrow:
                scaled = max_f32(scaled, splat_f32(q.low))
            block[v] = round_nearest(scaled, ties_away)
        else:
            scaled = max_f32(min_f32(scaled, splat_f32(q.high)), splat_f32(q.low))
            block[v] = round_nearest(scaled, ties_away) + splat_i32(q.zero_point)
    if any_nan(floats[0], floats[1], floats[2], floats[3]):
        if not q.allow_nan:
            return True
        for v in range(4):
            block[v] = select_i32(is_nan(floats[v]), splat_i32(q.nan_code), block[v])
    store_block(codes, i, block, q.storage)
    return False


cdef inline bint quantize_run(
    const char* x, const float* factors, Py_ssize_t factor_step, char* codes, Py_ssize_t count,
    Quantizer q, Form form, bint ties_away,
) noexcept nogil:
    cdef Py_ssize_t i = 0
    while i < count:
        if quantize_block(x, factors, factor_step, codes, i, q, form, ties_away):
            return True
        i += BLOCK
    return False


cdef bint quantize(
    const char* x, const float* factors, Py_ssize_t factor_step, char* codes, Py_ssize_t count,
    Quantizer q, Form form,
) noexcept nogil:
    if form == OFFSET_FIRST:
        return quantize_run(x, factors, factor_step, codes, count, q, OFFSET_FIRST, q.ties_away)
    if form == RECIPROCAL:
        return quantize_run(x, factors, factor_step, codes, count, q, RECIPROCAL, q.ties_away)
    return quantize_run(x, factors, factor_step, codes, count, q, DIVIDE, q.ties_away)


cdef inline Py_ssize_t quantize_ordinary(
    const char* x, float factor, char* codes, Py_ssize_t count, Quantizer q, Form form,
    Format format, bint is_final,
) noexcept nogil:
    # To bytes, with one scale. Returns where it stopped: at a block that it cannot vouch for.
    # For DIVIDE, `factor` is the reciprocal, and a code is estimated with 16 bits of fraction.
    # Unless it saturates, the reciprocal, the rule's own quotient and the roundings here are less
    # than 3 of those last bits off in all. So only a fraction within 2 of a tie is in doubt, and
    # the flag for NaN or a huge value looks like one.
    # `is_final` promises int8 codes to which nothing is left to do after narrowing.
    cdef vf32 factors = splat_f32(factor * 65536 if form == DIVIDE else factor)
    cdef vf32 bias = splat_f32(q.zero_point * 65536 + 32768 + 2)
    cdef int signed_zero_point = q.zero_point - 128 if q.storage == UINT8 else q.zero_point
    cdef int added_early = 0 if form == RECIPROCAL else q.zero_point
    cdef vi16 offset = splat_i16(signed_zero_point - added_early)
    cdef vi8 flip = splat_i8(signed_zero_point - q.zero_point)
    cdef vi32 block[4]
    cdef vf32 floats
    cdef vi16 least = splat_i16(0)
    cdef vi16 first, second
    cdef vi8 narrowed
    cdef Py_ssize_t i = 0
    cdef int v
    while i < count:
        prefetch_block(x + i * (4 if format == FP32 else 2), 4 if format == FP32 else 2)
        for v in range(4):
            floats = load_floats(x, i + v * LANES, format)
            if form == OFFSET_FIRST:
                block[v] = round_or_flag(floats * factors + splat_f32(q.zero_point))
            elif form == RECIPROCAL:
                block[v] = round_or_flag(floats * factors)
            else:
                block[v] = round_or_flag(multiply_add(bias, floats, factors))
                least = min_u16(least, as_shorts(block[v])) if v else as_shorts(block[v])
                block[v] = block[v] >> 16
        first, second = narrow_pair(block[0], block[1]), narrow_pair(block[2], block[3])
        if form == DIVIDE and any_below_u16(least, as_shorts(splat_i32(5))):  # in the low halves
            break
        if form != DIVIDE and any_least_i16(first, second):
            break
        if is_final:
            store_i8(codes + i, narrow_pairs(first, second))
        else:
            first, second = saturating_add_i16(first, offset), saturating_add_i16(second, offset)
            narrowed = narrow_pairs(first, second) ^ flip
            if q.is_narrow:
                narrowed = clamp_i8(narrowed, splat_i8(-127), splat_i8(127))
            store_i8(codes + i, narrowed)
        i += BLOCK
    return i


cdef inline Py_ssize_t in_any_format(
    const char* x, float factor, char* codes, Py_ssize_t count, Quantizer q, Form form
) noexcept nogil:
    if q.format != FP32:
        return quantize_ordinary(x, factor, codes, count, q, form, q.format, False)
    if q.storage == INT8 and not q.is_narrow and (form != RECIPROCAL or q.zero_point == 0):
        return quantize_ordinary(x, factor, codes, count, q, form, FP32, True)
    return quantize_ordinary(x, factor, codes, count, q, form, FP32, False)


cdef bint has_long_runs(Loops loops) except -1:
    # Of elements that share a scale.
    cdef int inner = loops.rank - 1
    cdef bint is_constant = loops.sources[1].strides[inner] == 0
    return loops.sources[1].size == 1 or (is_constant and loops.shape[inner] >= 256)


cdef class Quantize(Elementwise):
    """Operands: floats, float32 factors (see Form), codes. Refuses NaN unless allowed."""

    cdef Quantizer quantizer
    cdef Form form

    def __init__(
        self, loops, str format, dtype, str form, bint ties_away, int32_t zero_point,
        bint allow_nan, bint is_narrow, int32_t nan_code=0,
    ):
        itemsizes = 4 if format == "fp32" else 2, 4, dtype.itemsize
        super().__init__(loops, itemsizes, scalars=has_long_runs(loops))
        self.form = <Form><int>("offset_first", "reciprocal", "divide").index(form)
        # Any bound past the type's range will do, since narrowing saturates. For int32, whose zero
        # point is 0, the bounds are the last floats that fit.
        self.quantizer = Quantizer(
            zero_point=zero_point,
            low=-2.0 ** 31 if dtype.itemsize == 4 else -2.0 ** 20,
            high=2.0 ** 31 - 128 if dtype.itemsize == 4 else 2.0 ** 20,
            nan_code=nan_code,
            allow_nan=allow_nan,
            is_narrow=is_narrow,
            ties_away=ties_away,
            storage=storage_of(dtype),
            format=format_named(format),
        )
        if is_narrow:  # a signed type with zero point 0
            self.quantizer.low = 1 - 2.0 ** (8 * dtype.itemsize - 1)

    cdef bint apply(self, char** inputs, char** outputs, Py_ssize_t count) noexcept nogil:
        cdef const char* x = inputs[0]
        cdef Py_ssize_t step = self.steps[0]
        cdef const float* factors = <const float*>inputs[1]
        cdef Quantizer q = self.quantizer
        cdef Py_ssize_t done = 0
        cdef Py_ssize_t careful = BLOCK
        cdef Py_ssize_t ordinary
        if not self.reads_scalars or q.storage not in (INT8, UINT8):
            return quantize(x, factors, not self.reads_scalars, outputs[0], count, q, self.form)
        while done < count:
            ordinary = self.apply_to_ordinary(
                x + done * step, factors[0], outputs[0] + done, count - done
            )
            done += ordinary
            # One block while stops are rare, and ever more when they come at once.
            careful = min(BLOCK if ordinary >= 4 * BLOCK else 2 * careful, count - done)
            if quantize(x + done * step, factors, 0, outputs[0] + done, careful, q, self.form):
                return True
            done += careful
        return False

    cdef Py_ssize_t apply_to_ordinary(
        self, const char* x, float factor, char* codes, Py_ssize_t count
    ) noexcept nogil:
        cdef Quantizer q = self.quantizer
        if self.form == DIVIDE:
            # A subnormal reciprocal would be too coarse.
            return in_any_format(x, 1 / factor, codes, count if factor < 1e37 else 0, q, DIVIDE)
        if q.ties_away:
            return 0
        if self.form == OFFSET_FIRST:
            return in_any_format(x, factor, codes, count, q, OFFSET_FIRST)
        return in_any_format(x, factor, codes, count, q, RECIPROCAL)


cdef class QuantizeInFloat64(Step):
    """round(x / scale) + zero point in float64, for the few elements after a runtime's last vector.

    Operands: float32 values, and codes of 8 or 16 bits.
    """

    cdef double scale, low, high
    cdef int32_t zero_point
    cdef bint ties_away, allow_nan, is_wide

    def __init__(
        self, Py_ssize_t size, dtype, double scale, bint ties_away, int32_t zero_point, bounds,
        bint allow_nan,
    ):
        self.operand_nbytes, self.tiles = (4 * size, dtype.itemsize * size), size
        self.scale, self.zero_point, self.is_wide = scale, zero_point, dtype.itemsize == 2
        self.low, self.high = bounds
        self.ties_away, self.allow_nan = ties_away, allow_nan

    cdef bint run(
        self, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil:
        cdef Py_ssize_t i
        cdef double steps
        cdef int32_t code
        for i in range(first, last):
            steps = (<const float*>operands[0])[i] / self.scale
            if steps == steps:
                steps = round_double(steps) if self.ties_away else rint(steps)
                code = <int32_t>min(max(steps + self.zero_point, self.low), self.high)
            elif self.allow_nan:
                code = 0
            else:
                return True
            if self.is_wide:
                (<int16_t*>operands[1])[i] = <int16_t>code
            else:
                (<int8_t*>operands[1])[i] = <int8_t>code
        return False


cdef inline void dequantize(
    char** inputs, float* floats, Py_ssize_t count, int32_t zero_point, Storage storage,
    bint uniform,
) noexcept nogil:
    cdef const char* codes = inputs[0]
    cdef const float* scales = <const float*>inputs[1]
    cdef vf32 scale = splat_f32(scales[0])
    cdef vf32 centred
    cdef Py_ssize_t i = 0
    while i < count:
        if LANES == 8:  # measured with AVX2 only
            prefetch_block(floats + i, 4)
        for _ in range(4):
            centred = to_f32(load_codes(codes, i, storage) - splat_i32(zero_point))
            store_f32(floats + i, centred * (scale if uniform else load_f32(scales + i)))
            i += LANES


cdef inline void dequantize_any(
    char** inputs, float* floats, Py_ssize_t count, int32_t zero_point, Storage storage,
    bint uniform,
) noexcept nogil:
    if storage == INT8:
        dequantize(inputs, floats, count, zero_point, INT8, uniform)
    elif storage == UINT8:
        dequantize(inputs, floats, count, zero_point, UINT8, uniform)
    elif storage == INT16:
        dequantize(inputs, floats, count, zero_point, INT16, uniform)
    else:
        dequantize(inputs, floats, count, zero_point, INT32, uniform)


cdef class Dequantize(Elementwise):
    """Operands: codes, float32 scales, float32 values."""

    cdef Storage storage
    cdef int32_t zero_point

    def __init__(self, loops, dtype, int32_t zero_point):
        super().__init__(loops, (dtype.itemsize, 4, 4), scalars=has_long_runs(loops))
        self.storage = storage_of(dtype)
        self.zero_point = zero_point

    cdef bint apply(self, char** inputs, char** outputs, Py_ssize_t count) noexcept nogil:
        if self.reads_scalars:
            dequantize_any(inputs, <float*>outputs[0], count, self.zero_point, self.storage, True)
        else:
            dequantize_any(inputs, <float*>outputs[0], count, self.zero_point, self.storage, False)
        return False


cdef class DequantizeOffsetLast(Elementwise):
    """code * scale + offset, rounded twice. Operands: 8-bit codes, float32 values."""

    cdef Storage storage
    cdef float scale, offset

    def __init__(self, loops, dtype, float scale, float offset):
        super().__init__(loops, (1, 4))
        self.storage, self.scale, self.offset = storage_of(dtype), scale, offset

    cdef bint apply(self, char** inputs, char** outputs, Py_ssize_t count) noexcept nogil:
        cdef const char* codes = inputs[0]
        cdef float* floats = <float*>outputs[0]
        cdef Storage storage = INT8 if self.storage == INT8 else UINT8
        cdef vf32 scale = splat_f32(self.scale)
        cdef vf32 offset = splat_f32(self.offset)
        cdef Py_ssize_t i = 0
        while i < count:
            store_f32(floats + i, to_f32(load_codes(codes, i, storage)) * scale + offset)
            i += LANES
        return False


cdef class DequantizeFused(Elementwise):
    """code * scale + offset, rounded once. Operands: codes, float32 values."""

    cdef Storage storage
    cdef float scale, offset

    def __init__(self, loops, dtype, float scale, float offset):
        super().__init__(loops, (dtype.itemsize, 4))
        self.storage, self.scale, self.offset = storage_of(dtype), scale, offset

    cdef bint apply(self, char** inputs, char** outputs, Py_ssize_t count) noexcept nogil:
        cdef const char* codes = inputs[0]
        cdef float* floats = <float*>outputs[0]
        cdef Storage storage = self.storage
        cdef vf32 scale = splat_f32(self.scale)
        cdef vf32 offset = splat_f32(self.offset)
        cdef Py_ssize_t i = 0
        cdef vf32 x
        while i < count:
            x = to_f32(load_codes(codes, i, storage))
            store_f32(floats + i, fused(x, scale, offset))
            i += LANES
        return False


cdef class Requantize(Elementwise):
    """Operands: codes, and the codes within `bounds` that a fixed-point multiplier gives."""

    cdef Storage source, destination
    cdef Rule rule
    cdef int32_t source_zero_point, zero_point, multiplier, shift, low, high

    def __init__(
        self, loops, source, destination, int32_t source_zero_point, int32_t zero_point,
        str rule, int32_t multiplier, int32_t shift, bounds=(INT32_MIN, INT32_MAX),
    ):
        super().__init__(loops, (source.itemsize, destination.itemsize))
        self.source, self.destination = storage_of(source), storage_of(destination)
        self.source_zero_point, self.zero_point = source_zero_point, zero_point
        self.rule, self.multiplier, self.shift = rule_named(rule), multiplier, shift
        # These also keep the sum with the zero point inside int32.
        self.low = max(bounds[0] - zero_point, INT32_MIN)
        self.high = min(bounds[1] - zero_point, INT32_MAX)

    cdef bint apply(self, char** inputs, char** outputs, Py_ssize_t count) noexcept nogil:
        cdef char* output = outputs[0]
        cdef const char* codes = inputs[0]
        cdef Storage source = self.source
        cdef Storage destination = self.destination
        cdef Rule rule = self.rule
        cdef bint shrinks = self.shift <= 0
        cdef vi32 multiplier = splat_i32(self.multiplier)
        cdef vi32 shift = splat_i32(self.shift)
        cdef vi32 source_zero_point = splat_i32(self.source_zero_point)
        cdef vi32 zero_point = splat_i32(self.zero_point)
        cdef vi32 low = splat_i32(self.low)
        cdef vi32 high = splat_i32(self.high)
        cdef vi32 block[4]
        cdef vi32 x
        cdef Py_ssize_t i = 0
        cdef int v
        while i < count:
            for v in range(4):
                x = load_codes(codes, i + v * LANES, source) - source_zero_point
                x = rescale_fixed(x, multiplier, shift, rule, shrinks)
                block[v] = min_i32(max_i32(x, low), high) + zero_point
            store_block(output, i, block, destination)
            i += BLOCK
        return False
