"""Turns the sums of an integer product or convolution into codes.

Most rules for bytes are first estimated in float32, as 16 whole bits and 16 of fraction. That takes
half the operations, and gives the rule's code unless it is within MARGIN of a tie. The rows that
hold such a sum, about one sum in 8,000, are done again by the rule itself.
"""
from libc.stdint cimport INT32_MAX, int16_t, int32_t, int64_t
from libc.string cimport memcpy

from ..engine.codes cimport DOUBLE, FLOAT32, FLOAT64, HALF, LATE, SINGLE, Rule, rule_named
from ..fixedpoint.rounding cimport (
    add_to_code, clamp, rescale_fixed, rescale_float32, rescale_float64, rescale_half,
    rescale_in_one_sum, rescale_late, rescale_wide, saturating_shift_left,
)
from ..gemm.panels cimport STRIP_ROWS, WIDTH
from ..gemm.tiling cimport OutputStage, Patch
from ..simd.vector cimport (
    LANES, any_below_u16, as_shorts, clamp_i8, even_lanes_unsigned, greater_i32, load_f32, load_f64,
    load_i32, max_i32, min_f32, min_u16, multiply_add, narrow_i8, narrow_pair, narrow_pairs,
    odd_lanes_unsigned, round_even, round_or_flag, saturating_add_i16, select_f32, splat_f32,
    splat_i16, splat_i32, splat_i64, splat_i8, store_i8, store_part, store_saturated_i16, to_f32,
    vf32, vf64, vi16, vi32, vi64, vi8,
)

import numpy as np

PANEL_WIDTH = WIDTH


cdef enum Way:
    ANY_RULE  # the least, and right wherever another integer way is
    TIES_UP  # rescale_in_one_sum
    IN_16_BITS  # the rule half
    IN_FLOAT32
    IN_FLOAT64
    ESTIMATE
    ESTIMATE_BY_SIGN  # for a rule that rounds twice, away from zero


cdef enum:
    # In 2**-16, for a result within 256 of the zero point. The sum and the scale each lose up to 1
    # as floats, the product and the offset a half each, and their rounded sum three quarters.
    MARGIN = 4


cdef struct Channels:
    # The constants of one vector of channels.
    vi32 multiplier, shift
    vi64 even_half, odd_half
    vf32 scale, offset, negative_offset
    vf64 low_scale, high_scale


cdef struct Rows:
    Py_ssize_t first, end


cdef struct Codes:
    # What turns rescaled sums into bytes. uint8 is worked on as int8.
    vi16 zero_point
    vi8 low, high, to_signed
    bint is_plain


cdef class Rescale(OutputStage):
    """Turns accumulators into codes of `dtype`, from `low` to `high`.

    The arrays hold one entry a channel, and then PANEL_WIDTH spare ones. Integer rules read
    `multipliers` and `shifts`, and float rules `scales` in their own width. The rule half reads
    only a multiplier's high 16 bits.
    """

    cdef const int32_t[::1] multipliers, shifts
    cdef const float[::1] scales32
    cdef const float[::1] offsets, negative_offsets  # of the estimate, if there is one
    cdef const double[::1] scales64
    cdef const unsigned char[::1] ways
    cdef Way common_way  # for a row that is wider than a panel
    cdef Way first_way  # an estimate, or else ANY_RULE
    cdef Rule rule
    cdef int32_t zero_point, low, high  # the bounds are relative to the zero point
    cdef int to_signed
    cdef bint is_plain  # int8, with no bounds but its own

    def __init__(
        self, str rule, multipliers, shifts, scales, dtype, int32_t zero_point, int32_t low,
        int32_t high,
    ):
        self.rule = rule_named(rule)
        self.multipliers, self.shifts = multipliers, shifts
        self.scales32, self.scales64 = scales.astype("float32"), scales
        self.channels = min(len(multipliers), len(shifts), len(scales)) - WIDTH
        self.itemsize, self.to_signed = dtype.itemsize, 128 if dtype.kind == "u" else 0
        self.zero_point, self.low, self.high = zero_point, low - zero_point, high - zero_point
        self.is_plain = (low, high) == (-128, 127)
        self.ways = ways = self.choose_ways(multipliers, shifts)
        self.common_way = ways.min() if len(ways) else ANY_RULE
        self.first_way = self.prepare_estimate(multipliers, shifts, scales)

    cdef choose_ways(self, multipliers, shifts):
        # The exact way of a panel that starts at each channel.
        cdef Way way = IN_16_BITS if self.rule == HALF else TIES_UP
        if self.rule == FLOAT32 or self.rule == FLOAT64:
            way = IN_FLOAT32 if self.rule == FLOAT32 else IN_FLOAT64
            return np.full(self.channels, way, "uint8")
        is_hard = (shifts >= 0) | self.goes_by_sign()
        hard = np.concatenate([[0], np.cumsum(is_hard & (multipliers != 0))])
        return np.where(hard[WIDTH:] > hard[:len(hard) - WIDTH], ANY_RULE, way).astype("uint8")

    cdef bint goes_by_sign(self) noexcept:
        return self.rule == DOUBLE and self.low < 0

    cdef Way prepare_estimate(self, multipliers, shifts, scales) except *:
        # Returns ANY_RULE if there is to be none.
        if self.itemsize > 1 or self.rule == FLOAT32 or self.rule == HALF:
            return ANY_RULE
        is_used = multipliers != 0
        # A multiplier of few bits, such as a power of two, makes too many ties.
        is_round = multipliers & ((1 << np.clip(21 - shifts, 0, 30)) - 1) == 0
        if is_round[is_used].all() or (self.rule == LATE and (shifts > 0).any()):
            return ANY_RULE
        if self.rule != FLOAT64:
            scales = np.ldexp(multipliers, shifts - 31)
        # Rounding twice comes to adding the first rounding's half as well.
        is_twice = (shifts < 0) & (self.rule != FLOAT64 and self.rule != SINGLE)
        pushes = np.ldexp(1.0, shifts + 15) * is_twice
        offset = 65536 * (self.zero_point - self.to_signed + 0.5) + <int>MARGIN
        self.scales32 = np.ldexp(scales, 16).astype("float32")
        self.offsets = (offset + pushes).astype("float32")
        self.negative_offsets = (offset - pushes).astype("float32")
        return ESTIMATE_BY_SIGN if self.goes_by_sign() else ESTIMATE

    cdef void finish(
        self, const int32_t* sums, const Patch* patch, char* out, Py_ssize_t stride
    ) noexcept nogil:
        if self.first_way == ESTIMATE:
            finish_bytes(self, sums, patch, out, stride, ESTIMATE)
        elif self.first_way == ESTIMATE_BY_SIGN:
            finish_bytes(self, sums, patch, out, stride, ESTIMATE_BY_SIGN)
        else:
            finish_exactly(self, sums, patch, out, stride)

    cdef void finish_wide(
        self, const int64_t* sums, const Patch* patch, char* out, Py_ssize_t stride
    ) noexcept nogil:
        # Sums that could pass int32 seldom do.
        cdef int32_t narrowed[STRIP_ROWS * WIDTH]
        cdef int64_t sizes = 0
        cdef Py_ssize_t r, j, channel
        cdef double code
        for j in range(patch.rows * WIDTH):
            narrowed[j] = <int32_t>sums[j]
            sizes |= sums[j] if sums[j] >= 0 else -sums[j]
        if sizes <= INT32_MAX:
            self.finish(narrowed, patch, out, stride)
            return
        for r in range(patch.rows):
            for j in range(patch.columns):
                channel = patch.column + j
                code = rescale_wide(
                    sums[r * WIDTH + j], self.multipliers[channel], self.shifts[channel],
                    self.scales64[channel], self.rule,
                )
                code = min(max(code, <double>self.low), <double>self.high) + self.zero_point
                if self.itemsize == 2:
                    (<int16_t*>(out + r * stride))[j] = <int16_t>code
                else:
                    out[r * stride + j] = <char><int32_t>code


cdef void finish_exactly(
    Rescale stage, const int32_t* sums, const Patch* patch, char* out, Py_ssize_t stride
) noexcept nogil:
    cdef Way way = <Way>stage.ways[patch.column] if patch.columns <= WIDTH else stage.common_way
    if stage.itemsize == 2:
        finish_shorts(stage, sums, patch, out, stride)
    elif way == TIES_UP:
        finish_bytes(stage, sums, patch, out, stride, TIES_UP)
    elif way == IN_16_BITS:
        finish_bytes(stage, sums, patch, out, stride, IN_16_BITS)
    elif way == IN_FLOAT32:
        finish_bytes(stage, sums, patch, out, stride, IN_FLOAT32)
    elif way == IN_FLOAT64:
        finish_bytes(stage, sums, patch, out, stride, IN_FLOAT64)
    else:
        finish_bytes(stage, sums, patch, out, stride, ANY_RULE)


cdef void settle_doubts(
    Rescale stage, const int32_t* sums, Rows rows, Py_ssize_t column, Py_ssize_t columns, char* out,
    Py_ssize_t stride,
) noexcept nogil:
    cdef Patch patch = Patch(0, rows.end - rows.first, column, columns, 0, 0, True, NULL)
    finish_exactly(stage, sums + rows.first * WIDTH, &patch, out + rows.first * stride, stride)


cdef inline Channels channels_at(Rescale stage, Py_ssize_t first, Way way) noexcept nogil:
    cdef Channels c
    cdef vi64 first_half = splat_i64(0 if stage.rule == SINGLE else 1 << 30)
    c.scale = load_f32(&stage.scales32[first])
    c.offset = c.negative_offset = splat_f32(0)
    if way >= ESTIMATE:
        c.offset = load_f32(&stage.offsets[first])
        c.negative_offset = load_f32(&stage.negative_offsets[first])
    c.low_scale = load_f64(&stage.scales64[first])
    c.high_scale = load_f64(&stage.scales64[first + LANES // 2])
    c.multiplier, c.shift = load_i32(&stage.multipliers[first]), load_i32(&stage.shifts[first])
    if way != ANY_RULE:
        c.shift = max_i32(~c.shift, splat_i32(0))
    c.even_half = c.odd_half = splat_i64(0)
    if way == TIES_UP:
        c.even_half = first_half + (splat_i64(<int64_t>1 << 31) << even_lanes_unsigned(c.shift))
        c.odd_half = first_half + (splat_i64(<int64_t>1 << 31) << odd_lanes_unsigned(c.shift))
    return c


cdef inline vi32 by_integer_rule(Rule rule, vi32 x, const Channels* c) noexcept nogil:
    if rule == LATE:
        return rescale_late(x, c.multiplier, c.shift)
    if rule == HALF:
        x = saturating_shift_left(x, max_i32(-~c.shift, splat_i32(0)))
        return rescale_half(x >> max_i32(~c.shift, splat_i32(0)), c.multiplier >> 16)
    return rescale_fixed(x, c.multiplier, c.shift, rule, False)


cdef inline vi32 by_any_rule(Rescale stage, vi32 x, const Channels* c) noexcept nogil:
    if stage.rule == FLOAT64:
        return rescale_float64(x, c.low_scale, c.high_scale, stage.low, stage.high)
    if stage.rule == FLOAT32:
        return rescale_float32(x, c.scale, stage.low, stage.high)
    return by_integer_rule(stage.rule, x, c)


cdef inline vi32 rescale(Rescale stage, vi32 x, const Channels* c, Way way) noexcept nogil:
    cdef vf32 offset = c.offset
    if way == ANY_RULE:
        return by_integer_rule(stage.rule, x, c)
    if way == IN_16_BITS:
        return rescale_half(x >> c.shift, c.multiplier >> 16)
    if way == IN_FLOAT64:
        return rescale_float64(x, c.low_scale, c.high_scale, -1024, 1024)
    if way == IN_FLOAT32:  # what is too negative for int32 becomes its least value
        return round_even(min_f32(to_f32(x) * c.scale, splat_f32(1024)))
    if way == TIES_UP:
        return rescale_in_one_sum(x, c.multiplier, c.even_half, c.odd_half, c.shift)
    if way == ESTIMATE_BY_SIGN:
        offset = select_f32(greater_i32(splat_i32(0), x), c.negative_offset, offset)
    return round_or_flag(multiply_add(offset, to_f32(x), c.scale))  # the flag has no fraction


cdef inline bint is_in_doubt(const vi32* y, Way way) noexcept nogil:
    cdef vi16 least = min_u16(
        min_u16(as_shorts(y[0]), as_shorts(y[1])), min_u16(as_shorts(y[2]), as_shorts(y[3]))
    )
    return way >= ESTIMATE and any_below_u16(least, as_shorts(splat_i32(2 * MARGIN)))


cdef inline Codes codes_of(Rescale stage) noexcept nogil:
    cdef Codes codes
    codes.zero_point = splat_i16(stage.zero_point - stage.to_signed)
    codes.low = splat_i8(stage.low + stage.zero_point - stage.to_signed)
    codes.high = splat_i8(stage.high + stage.zero_point - stage.to_signed)
    codes.to_signed, codes.is_plain = splat_i8(stage.to_signed), stage.is_plain
    return codes


cdef inline vi8 to_bytes(const vi32* y, const Codes* codes, Way way) noexcept nogil:
    cdef vi8 narrowed
    if way >= ESTIMATE:
        narrowed = narrow_i8(y[0] >> 16, y[1] >> 16, y[2] >> 16, y[3] >> 16)
    else:
        narrowed = narrow_pairs(
            saturating_add_i16(narrow_pair(y[0], y[1]), codes.zero_point),
            saturating_add_i16(narrow_pair(y[2], y[3]), codes.zero_point),
        )
    if codes.is_plain:
        return narrowed
    return clamp_i8(narrowed, codes.low, codes.high) ^ codes.to_signed


cdef inline void finish_columns(
    Rescale stage, const int32_t* sums, Py_ssize_t rows, Py_ssize_t channel, char* out,
    Py_ssize_t stride, int vectors, Way way,
) noexcept nogil:
    # One or two vectors of channels. Four vectors of sums, from as many rows as that takes, narrow
    # to one of bytes. Each row that is left over then takes the place of them all.
    cdef Channels c[2]
    cdef vi32 y[4]
    cdef vi8 narrowed
    cdef Codes codes = codes_of(stage)
    cdef Rows doubts = Rows(rows, 0)
    cdef int together = 4 // vectors
    cdef Py_ssize_t row = 0
    cdef int v
    for v in range(vectors):
        c[v] = channels_at(stage, channel + v * LANES, way)
    while row + together <= rows:
        for v in range(4):
            y[v] = load_i32(sums + (row + v // vectors) * WIDTH + v % vectors * LANES)
            y[v] = rescale(stage, y[v], &c[v % vectors], way)
        narrowed = to_bytes(y, &codes, way)
        for v in range(together):
            store_part(out + (row + v) * stride, narrowed, v, vectors * LANES)
        if is_in_doubt(y, way):
            doubts = Rows(min(doubts.first, row), row + together)
        row += together
    while row < rows:
        for v in range(vectors):
            y[v] = rescale(stage, load_i32(sums + row * WIDTH + v * LANES), &c[v], way)
        for v in range(vectors, 4):
            y[v] = y[0]
        store_part(out + row * stride, to_bytes(y, &codes, way), 0, vectors * LANES)
        if is_in_doubt(y, way):
            doubts = Rows(min(doubts.first, row), row + 1)
        row += 1
    if doubts.end:
        settle_doubts(stage, sums, doubts, channel, vectors * LANES, out, stride)


cdef inline Py_ssize_t finish_row(
    Rescale stage, const int32_t* sums, const Patch* patch, char* out, Way way
) noexcept nogil:
    # The whole vectors of bytes in a patch of one row. Returns how many columns those are.
    cdef Codes codes = codes_of(stage)
    cdef Py_ssize_t j = 0
    cdef Channels c
    cdef vi32 y[4]
    cdef int v
    while j + 4 * LANES <= patch.columns:
        for v in range(4):
            c = channels_at(stage, patch.column + j + v * LANES, way)
            y[v] = rescale(stage, load_i32(sums + j + v * LANES), &c, way)
        store_i8(out + j, to_bytes(y, &codes, way))
        if is_in_doubt(y, way):
            settle_doubts(stage, sums + j, Rows(0, 1), patch.column + j, 4 * LANES, out + j, 0)
        j += 4 * LANES
    return j


cdef inline void finish_bytes(
    Rescale stage, const int32_t* sums, const Patch* patch, char* out, Py_ssize_t stride, Way way
) noexcept nogil:
    cdef char spare[STRIP_ROWS * LANES]
    cdef Py_ssize_t j = finish_row(stage, sums, patch, out, way) if patch.rows == 1 else 0
    cdef Py_ssize_t r
    cdef bint is_whole
    while j + 2 * LANES <= patch.columns:
        finish_columns(stage, sums + j, patch.rows, patch.column + j, out + j, stride, 2, way)
        j += 2 * LANES
    while j < patch.columns:
        is_whole = j + LANES <= patch.columns
        finish_columns(
            stage, sums + j, patch.rows, patch.column + j, out + j if is_whole else <char*>spare,
            stride if is_whole else LANES, 1, way,
        )
        if not is_whole:
            for r in range(patch.rows):
                memcpy(out + r * stride + j, spare + r * LANES, patch.columns - j)
        j += LANES


cdef void finish_shorts(
    Rescale stage, const int32_t* sums, const Patch* patch, char* out, Py_ssize_t stride
) noexcept nogil:
    cdef int16_t spare[LANES]
    cdef Py_ssize_t j = 0
    cdef Py_ssize_t r
    cdef Channels c
    cdef vi32 y
    while j < patch.columns:
        c = channels_at(stage, patch.column + j, ANY_RULE)
        for r in range(patch.rows):
            y = clamp(by_any_rule(stage, load_i32(sums + r * WIDTH + j), &c), stage.low, stage.high)
            y = add_to_code(splat_i32(stage.zero_point), y)
            if j + LANES <= patch.columns:
                store_saturated_i16(out + r * stride + 2 * j, y)
            else:
                store_saturated_i16(spare, y)
                memcpy(out + r * stride + 2 * j, spare, 2 * (patch.columns - j))
        j += LANES


cdef class ByChannel(OutputStage):
    """Two stages side by side: `rest` for the channels that `is_rest` marks, and else `full`."""

    cdef OutputStage full, rest
    cdef const char[::1] mask  # for each byte of a row of the output
    cdef const Py_ssize_t[::1] rests_before  # each channel

    def __init__(self, OutputStage full not None, OutputStage rest not None, is_rest):
        self.full, self.rest, self.itemsize = full, rest, full.itemsize
        self.channels = min(full.channels, rest.channels, len(is_rest))
        if not rest.itemsize == self.itemsize <= 2:
            raise ValueError("both stages must write codes of one width")
        self.mask = np.repeat(-is_rest.astype("int8"), self.itemsize)
        self.rests_before = np.concatenate([[0], np.cumsum(is_rest)]).astype("intp")

    cdef Py_ssize_t rests_in(self, const Patch* patch) noexcept nogil:
        return self.rests_before[patch.column + patch.columns] - self.rests_before[patch.column]

    cdef void finish(
        self, const int32_t* sums, const Patch* patch, char* out, Py_ssize_t stride
    ) noexcept nogil:
        cdef char spare[STRIP_ROWS * WIDTH * 2]
        self.full.finish(sums, patch, out, stride)
        if self.rests_in(patch):
            self.rest.finish(sums, patch, spare, WIDTH * 2)
            self.blend(spare, patch, out, stride)

    cdef void finish_wide(
        self, const int64_t* sums, const Patch* patch, char* out, Py_ssize_t stride
    ) noexcept nogil:
        cdef char spare[STRIP_ROWS * WIDTH * 2]
        self.full.finish_wide(sums, patch, out, stride)
        if self.rests_in(patch):
            self.rest.finish_wide(sums, patch, spare, WIDTH * 2)
            self.blend(spare, patch, out, stride)

    cdef void blend(
        self, const char* spare, const Patch* patch, char* out, Py_ssize_t stride
    ) noexcept nogil:
        cdef const char* mask = &self.mask[patch.column * self.itemsize]
        cdef Py_ssize_t nbytes = patch.columns * self.itemsize
        cdef Py_ssize_t j
        for _ in range(patch.rows):
            for j in range(nbytes):
                out[j] ^= (out[j] ^ spare[j]) & mask[j]
            out, spare = out + stride, spare + WIDTH * 2
