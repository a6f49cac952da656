"""Between real values and integer codes, and from one set of codes to another."""
from libc.stdint cimport int32_t

from .blocks cimport load_codes, store_block
from .codes cimport INT8, INT16, INT32, UINT8, Rule, Storage, rule_named, storage_of
from .elementwise cimport Elementwise
from .rounding cimport rescale_fixed, round_nearest
from .simd cimport (
    BLOCK, LANES, any_nan, is_nan, load_f32, max_f32, max_i32, min_f32, min_i32, splat_f32,
    splat_i32, store_f32, to_f32, vf32, vi32,
)


cdef enum Form:
    OFFSET_FIRST  # round(x * factor + zero_point)
    RECIPROCAL  # round(x * factor) + zero_point
    DIVIDE  # round(x / factor) + zero_point


cdef struct Quantizer:
    int32_t zero_point
    float low, high  # the bounds of the value that is rounded
    bint allow_nan


cdef inline bint quantize(
    const float* x, const float* factors, char* codes, Py_ssize_t count,
    Quantizer q, Form form, bint ties_away, Storage storage,
) noexcept nogil:
    cdef vf32 reals[4]
    cdef vi32 block[4]
    cdef vf32 scaled
    cdef Py_ssize_t i = 0
    cdef int v
    while i < count:
        for v in range(4):
            reals[v] = load_f32(x + i + v * LANES)
            if form == DIVIDE:
                scaled = reals[v] / load_f32(factors + i + v * LANES)
            else:
                scaled = reals[v] * load_f32(factors + i + v * LANES)
            # Rounding and narrowing saturate by themselves at the low end, but a sum would wrap.
            if form == OFFSET_FIRST:
                scaled = min_f32(scaled + splat_f32(q.zero_point), splat_f32(q.high))
                block[v] = round_nearest(scaled, ties_away)
            else:
                scaled = max_f32(min_f32(scaled, splat_f32(q.high)), splat_f32(q.low))
                block[v] = round_nearest(scaled, ties_away) + splat_i32(q.zero_point)
        if any_nan(reals[0], reals[1], reals[2], reals[3]):
            if not q.allow_nan:
                return True
            for v in range(4):
                block[v] = block[v] & ~is_nan(reals[v])
        store_block(codes, i, block, storage)
        i += BLOCK
    return False


cdef inline bint quantize_with_ties(
    char** inputs, char* codes, Py_ssize_t count,
    Quantizer q, Form form, bint ties_away, Storage storage,
) noexcept nogil:
    if ties_away:
        return quantize(<float*>inputs[0], <float*>inputs[1], codes, count, q, form, True, storage)
    return quantize(<float*>inputs[0], <float*>inputs[1], codes, count, q, form, False, storage)


cdef class Quantize(Elementwise):
    """Operands: float32 values, float32 factors (see Form), codes. Refuses NaN unless allowed."""

    cdef Quantizer quantizer
    cdef Form form
    cdef Storage storage
    cdef bint ties_away

    def __init__(
        self, loops, dtype, str form, bint ties_away, int32_t zero_point, bint allow_nan
    ):
        super().__init__(loops, (4, 4, dtype.itemsize))
        self.form = <Form><int>("offset_first", "reciprocal", "divide").index(form)
        self.storage = storage_of(dtype)
        self.ties_away = ties_away
        # Any bound past the type's range will do, since narrowing saturates. For int32, whose zero
        # point is 0, the bounds are the last floats that fit.
        self.quantizer.low = -2.0 ** 31 if self.storage == INT32 else -2.0 ** 20
        self.quantizer.high = 2.0 ** 31 - 128 if self.storage == INT32 else 2.0 ** 20
        self.quantizer.zero_point = zero_point
        self.quantizer.allow_nan = allow_nan

    cdef bint apply(self, char** inputs, char** outputs, Py_ssize_t count) noexcept nogil:
        cdef char* output = outputs[0]
        cdef Quantizer q = self.quantizer
        cdef bint away = self.ties_away
        if self.form == OFFSET_FIRST:
            return quantize_with_ties(inputs, output, count, q, OFFSET_FIRST, away, self.storage)
        if self.form == RECIPROCAL:
            return quantize_with_ties(inputs, output, count, q, RECIPROCAL, away, self.storage)
        return quantize_with_ties(inputs, output, count, q, DIVIDE, away, self.storage)


cdef inline void dequantize(
    char** inputs, float* reals, Py_ssize_t count, int32_t zero_point, Storage storage
) noexcept nogil:
    cdef const char* codes = inputs[0]
    cdef const float* scales = <const float*>inputs[1]
    cdef vf32 centred
    cdef Py_ssize_t i = 0
    while i < count:
        centred = to_f32(load_codes(codes, i, storage) - splat_i32(zero_point))
        store_f32(reals + i, centred * load_f32(scales + i))
        i += LANES


cdef class Dequantize(Elementwise):
    """Operands: codes, float32 scales, float32 values."""

    cdef Storage storage
    cdef int32_t zero_point

    def __init__(self, loops, dtype, int32_t zero_point):
        super().__init__(loops, (dtype.itemsize, 4, 4))
        self.storage = storage_of(dtype)
        self.zero_point = zero_point

    cdef bint apply(self, char** inputs, char** outputs, Py_ssize_t count) noexcept nogil:
        cdef char* output = outputs[0]
        if self.storage == INT8:
            dequantize(inputs, <float*>output, count, self.zero_point, INT8)
        elif self.storage == UINT8:
            dequantize(inputs, <float*>output, count, self.zero_point, UINT8)
        elif self.storage == INT16:
            dequantize(inputs, <float*>output, count, self.zero_point, INT16)
        else:
            dequantize(inputs, <float*>output, count, self.zero_point, INT32)
        return False


cdef class Requantize(Elementwise):
    """Operands: codes, and the codes that a fixed-point multiplier makes of them."""

    cdef Storage source, destination
    cdef Rule rule
    cdef int32_t source_zero_point, zero_point, multiplier, shift

    def __init__(
        self, loops, source, destination, int32_t source_zero_point, int32_t zero_point,
        str rule, int32_t multiplier, int32_t shift,
    ):
        super().__init__(loops, (source.itemsize, destination.itemsize))
        self.source, self.destination = storage_of(source), storage_of(destination)
        self.source_zero_point, self.zero_point = source_zero_point, zero_point
        self.rule, self.multiplier, self.shift = rule_named(rule), multiplier, shift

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
        # These bounds keep the sum with the zero point inside int32.
        cdef vi32 low = splat_i32(-0x7fffffff - 1 - min(self.zero_point, 0))
        cdef vi32 high = splat_i32(0x7fffffff - max(self.zero_point, 0))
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
