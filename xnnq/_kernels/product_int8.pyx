"""The 8-bit matrix product, with rescaling and activation in its output stage.

The CPU multiplies unsigned inputs u by signed weights w, so other codes are moved by 128, along
with their zero points. Then

    bias + sum((u - zu) * (w - zw)) = (bias - zu * sum(w - zw)) + sum(u * w) - zw * sum(u).

The first term is packed with the weights. The terms may wrap in int32 if the total does not.
A panel whose total could is marked wide, and is summed in 64 bits.
"""
from libc.stdint cimport INT32_MAX, INT32_MIN, UINT32_MAX, int8_t, int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from .blocks cimport sum_lanes
from .codes cimport (
    DOUBLE, DOUBLE_UP, FLOAT32, FLOAT64, INT8, SINGLE, UINT8, Rule, rule_named, storage_of,
)
from .rounding cimport rescale_fixed, rescale_float32, rescale_float64, rescale_wide
from .scheduler cimport ALIGNMENT, Step, divide_up, round_up
from .simd cimport (
    DOT_DEPTH, LANES, TILE_ROWS, TILE_VECTORS, VECTOR_BYTES, dot, load_dot_weights, load_f32,
    load_f64, load_i8, load_i32, max_i32, min_i32, multiply_pairs, splat_i8, splat_i16, splat_i32,
    splat_word, store_dot_inputs, store_i32, store_low_bytes, vi8, vi16, vi32, weigh_pairs,
)
from .tiling cimport Patch, TiledProduct


cdef enum:
    WIDTH = TILE_VECTORS * LANES
    GROUP_NBYTES = WIDTH * DOT_DEPTH  # the weights that one word of an input row meets
    SAFE_DEPTH = 32768  # this many products of an unsigned and a signed byte fit int32

PANEL_WIDTH = WIDTH


cdef struct PanelHeader:
    # Groups of weights follow, each laid out [WIDTH, DOT_DEPTH].
    int64_t wide_start[WIDTH]
    int32_t start[WIDTH]
    int32_t is_wide[16]  # only the first is used; the rest keep the weights aligned


cdef inline Py_ssize_t panel_nbytes(Py_ssize_t depth) noexcept nogil:
    return round_up(sizeof(PanelHeader) + divide_up(depth, DOT_DEPTH) * GROUP_NBYTES, ALIGNMENT)


cdef int unsigned_zero_point(dtype, int zero_point) except? -1:
    return zero_point + 128 if storage_of(dtype) == INT8 else zero_point


cdef int signed_zero_point(dtype, int zero_point) except? -1:
    return zero_point - 128 if storage_of(dtype) == UINT8 else zero_point


cdef class Pack(Step):
    """Operands: weights [channels, depth], int32 bias [channels], packed weights."""

    cdef Py_ssize_t channels, depth
    cdef int input_zero_point, weight_zero_point
    cdef int8_t flip

    def __init__(
        self, Py_ssize_t channels, Py_ssize_t depth,
        input_dtype, int input_zero_point, weight_dtype, int weight_zero_point,
    ):
        self.channels, self.depth = channels, depth
        self.input_zero_point = unsigned_zero_point(input_dtype, input_zero_point)
        self.weight_zero_point = signed_zero_point(weight_dtype, weight_zero_point)
        self.flip = -128 if storage_of(weight_dtype) == UINT8 else 0
        self.tiles = divide_up(channels, WIDTH)
        self.operand_nbytes = (channels * depth, 4 * channels, self.tiles * panel_nbytes(depth))
        self.nanoseconds = 0.3 * channels * depth

    cdef bint run(
        self, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil:
        cdef Py_ssize_t nbytes = panel_nbytes(self.depth)
        cdef Py_ssize_t channel
        memset(operands[2] + first * nbytes, 0, (last - first) * nbytes)
        for channel in range(first * WIDTH, min(last * WIDTH, self.channels)):
            self.pack_channel(
                <const int8_t*>operands[0] + channel * self.depth,
                (<const int32_t*>operands[1])[channel],
                <PanelHeader*>(operands[2] + channel // WIDTH * nbytes),
                channel % WIDTH,
            )
        return False

    cdef void pack_channel(
        self, const int8_t* weights, int64_t bias, PanelHeader* header, Py_ssize_t column
    ) noexcept nogil:
        cdef int8_t* packed = <int8_t*>(header + 1) + column * DOT_DEPTH
        cdef Py_ssize_t depth = self.depth
        cdef int8_t flip = self.flip
        cdef int64_t total = 0
        cdef int64_t magnitude = 0
        cdef int64_t largest_input = max(self.input_zero_point, 255 - self.input_zero_point)
        cdef int32_t centred
        cdef Py_ssize_t k, group
        for k in range(depth):
            centred = <int8_t>(weights[k] ^ flip) - self.weight_zero_point
            total += centred
            magnitude += max(centred, -centred)
        for group in range(depth // DOT_DEPTH):
            for k in range(DOT_DEPTH):
                packed[group * GROUP_NBYTES + k] = weights[group * DOT_DEPTH + k] ^ flip
        for k in range(depth - depth % DOT_DEPTH, depth):
            packed[k // DOT_DEPTH * GROUP_NBYTES + k % DOT_DEPTH] = weights[k] ^ flip
        header.wide_start[column] = bias - self.input_zero_point * total
        header.start[column] = <int32_t>header.wide_start[column]
        if max(bias, -bias) + largest_input * magnitude > INT32_MAX:
            header.is_wide[0] = True


cdef inline void accumulate_rows(
    const char* words, Py_ssize_t row_nbytes, const char* weights, Py_ssize_t groups,
    int32_t* out, int rows,
) noexcept nogil:
    cdef vi32 sums[TILE_ROWS][TILE_VECTORS]
    cdef vi32 columns[TILE_VECTORS]
    cdef vi32 word
    cdef const char* end = words + 4 * groups
    cdef int r, v
    for r in range(rows):
        for v in range(TILE_VECTORS):
            sums[r][v] = splat_i32(0)
    while words != end:
        for v in range(TILE_VECTORS):
            columns[v] = load_dot_weights(weights + v * LANES * DOT_DEPTH)
        for r in range(rows):
            word = splat_word(words + r * row_nbytes)
            for v in range(TILE_VECTORS):
                sums[r][v] = dot(sums[r][v], word, columns[v])
        words += 4
        weights += GROUP_NBYTES
    for r in range(rows):
        for v in range(TILE_VECTORS):
            store_i32(out + r * WIDTH + v * LANES, sums[r][v])


cdef void accumulate(
    const char* words, Py_ssize_t row_nbytes, const char* weights, Py_ssize_t groups,
    int32_t* out, Py_ssize_t rows,
) noexcept nogil:
    # sum(u * w) for one register tile. A constant row count keeps the sums in registers.
    if rows == TILE_ROWS:
        accumulate_rows(words, row_nbytes, weights, groups, out, TILE_ROWS)
    elif rows == 1:
        accumulate_rows(words, row_nbytes, weights, groups, out, 1)
    elif rows == 2:
        accumulate_rows(words, row_nbytes, weights, groups, out, 2)
    elif rows == 3:
        accumulate_rows(words, row_nbytes, weights, groups, out, 3)
    elif rows == 4:
        accumulate_rows(words, row_nbytes, weights, groups, out, 4)
    elif TILE_ROWS > 5:
        accumulate_rows(words, row_nbytes, weights, groups, out, 5)


cdef class OutputStage:
    """Turns accumulators into codes from `low` to `high`.

    The arrays hold one entry a channel, padded to a multiple of PANEL_WIDTH. Integer rules read
    `multipliers` and `shifts`, and float rules `scales` of their own width.
    """

    cdef const int32_t[::1] multipliers, shifts
    cdef const float[::1] scales32
    cdef const double[::1] scales64
    cdef Py_ssize_t channels
    cdef Rule rule
    cdef bint shrinks
    cdef int32_t zero_point, low, high  # the bounds are relative to the zero point

    def __init__(
        self, str rule, multipliers, shifts, scales, int32_t zero_point, int32_t low, int32_t high
    ):
        self.rule = rule_named(rule)
        self.multipliers, self.shifts = multipliers, shifts
        self.scales32, self.scales64 = scales.astype("float32"), scales
        self.channels = min(len(multipliers), len(shifts), len(scales))
        self.shrinks = shifts.max(initial=0) <= 0
        self.zero_point, self.low, self.high = zero_point, low - zero_point, high - zero_point


cdef inline void finish_by_rule(
    OutputStage stage, const Patch* patch, const int32_t* sums, const int64_t* row_terms,
    char* out, Py_ssize_t out_stride, Rule rule, bint shrinks,
) noexcept nogil:
    cdef const int32_t* start = (<PanelHeader*>patch.panel).start
    cdef const int32_t* multipliers = &stage.multipliers[patch.column]
    cdef const int32_t* shifts = &stage.shifts[patch.column]
    cdef const float* scales32 = &stage.scales32[patch.column]
    cdef const double* scales64 = &stage.scales64[patch.column]
    cdef int32_t low = stage.low
    cdef int32_t high = stage.high
    cdef vi32 zero_point = splat_i32(stage.zero_point)
    cdef vi32 x, multiplier, shift
    cdef Py_ssize_t rows = patch.rows
    cdef Py_ssize_t j = 0
    cdef Py_ssize_t r
    while j < patch.columns:
        multiplier = load_i32(multipliers + j)
        shift = load_i32(shifts + j)
        for r in range(rows):
            x = load_i32(sums + r * WIDTH + j) + load_i32(start + j)
            x = x + splat_i32(<int32_t>row_terms[r])
            if rule == FLOAT32:
                x = rescale_float32(x, load_f32(scales32 + j), low, high)
            elif rule == FLOAT64:
                x = rescale_float64(
                    x, load_f64(scales64 + j), load_f64(scales64 + j + LANES // 2), low, high
                )
            else:
                x = rescale_fixed(x, multiplier, shift, rule, shrinks)
                x = min_i32(max_i32(x, splat_i32(low)), splat_i32(high))
            store_low_bytes(out + r * out_stride + j, x + zero_point)
        j += LANES


cdef void finish(
    OutputStage stage, const Patch* patch, const int32_t* sums, const int64_t* row_terms,
    char* out, Py_ssize_t stride,
) noexcept nogil:
    if stage.rule == FLOAT32:
        finish_by_rule(stage, patch, sums, row_terms, out, stride, FLOAT32, False)
    elif stage.rule == FLOAT64:
        finish_by_rule(stage, patch, sums, row_terms, out, stride, FLOAT64, False)
    elif stage.rule == SINGLE:
        finish_by_rule(stage, patch, sums, row_terms, out, stride, SINGLE, False)
    elif stage.rule == DOUBLE_UP:
        finish_by_rule(stage, patch, sums, row_terms, out, stride, DOUBLE_UP, stage.shrinks)
    elif stage.shrinks:
        finish_by_rule(stage, patch, sums, row_terms, out, stride, DOUBLE, True)
    else:
        finish_by_rule(stage, patch, sums, row_terms, out, stride, DOUBLE, False)


cdef void store_sums(
    const Patch* patch, int32_t* sums, const int64_t* row_terms, int32_t* out, Py_ssize_t stride
) noexcept nogil:
    cdef const int32_t* start = (<PanelHeader*>patch.panel).start
    cdef int32_t* row
    cdef vi32 x
    cdef Py_ssize_t r
    cdef int v
    for r in range(patch.rows):
        row = out + r * stride if patch.columns == WIDTH else sums + r * WIDTH
        for v in range(TILE_VECTORS):
            x = load_i32(sums + r * WIDTH + v * LANES) + load_i32(start + v * LANES)
            store_i32(row + v * LANES, x + splat_i32(<int32_t>row_terms[r]))
        if patch.columns < WIDTH:
            memcpy(out + r * stride, row, 4 * patch.columns)


cdef class Product(TiledProduct):
    """Without an output stage, the output is the accumulators, saturated to int32.

    Scratch holds -zw * sum(u) for each row of the band, then the rows as `dot` reads them.
    """

    cdef OutputStage stage
    cdef Py_ssize_t row_nbytes, words_offset
    cdef int weight_zero_point
    cdef uint8_t flip

    def __init__(
        self, Py_ssize_t rows, Py_ssize_t depth, Py_ssize_t channels,
        input_dtype, weight_dtype, int weight_zero_point, OutputStage stage,
    ):
        # One spare cache line, or rows of a power-of-two length would compete for the same sets.
        self.row_nbytes = round_up(depth, VECTOR_BYTES) * 4 // DOT_DEPTH + ALIGNMENT
        super().__init__(
            rows, depth, channels, 1, TILE_ROWS, self.row_nbytes, WIDTH, panel_nbytes(depth)
        )
        if stage is None:
            self.operand_nbytes = (*self.operand_nbytes[:2], 4 * rows * channels)
        elif stage.channels < self.panels * WIDTH:
            raise ValueError(f"the output stage has {stage.channels} channels, too few")
        self.stage = stage
        self.flip = 128 if storage_of(input_dtype) == INT8 else 0
        self.weight_zero_point = signed_zero_point(weight_dtype, weight_zero_point)
        self.words_offset = round_up(self.band_rows * sizeof(int64_t), ALIGNMENT)
        self.scratch_nbytes = self.words_offset + min(self.band_rows, rows) * self.row_nbytes

    cdef void prepare(
        self, const char* x, Py_ssize_t row, Py_ssize_t rows, char* scratch
    ) noexcept nogil:
        cdef uint8_t last[VECTOR_BYTES]
        cdef Py_ssize_t depth = self.depth
        cdef uint8_t flip = self.flip
        cdef vi8 flips = splat_i8(flip)
        cdef const uint8_t* codes
        cdef char* words
        cdef int64_t total
        cdef Py_ssize_t r, k
        memset(last, 0, VECTOR_BYTES)
        for r in range(rows):
            codes = <const uint8_t*>x + (row + r) * depth
            words = scratch + self.words_offset + r * self.row_nbytes
            k = 0
            while k + VECTOR_BYTES <= depth:
                store_dot_inputs(words + k * (4 // DOT_DEPTH), load_i8(codes + k) ^ flips)
                k += VECTOR_BYTES
            if k < depth:  # the padding meets weights of zero
                memcpy(last, codes + k, depth - k)
                store_dot_inputs(words + k * (4 // DOT_DEPTH), load_i8(last) ^ flips)
            total = 0
            if self.weight_zero_point:
                for k in range(depth):
                    total += codes[k] ^ flip
            (<int64_t*>scratch)[r] = -self.weight_zero_point * total

    cdef void multiply(self, const Patch* patch, char** operands, char* scratch) noexcept nogil:
        cdef int32_t sums[TILE_ROWS * WIDTH]
        cdef char spare[TILE_ROWS * WIDTH]
        cdef const int64_t* row_terms = <const int64_t*>scratch + patch.row_in_band
        cdef const char* words = scratch + self.words_offset + patch.row_in_band * self.row_nbytes
        cdef Py_ssize_t position = patch.row * self.channels + patch.column
        cdef char* y = operands[2] + (4 * position if self.stage is None else position)
        cdef Py_ssize_t r
        if (<const PanelHeader*>patch.panel).is_wide[0]:
            self.multiply_wide(patch, words, row_terms, y)
            return
        accumulate(
            words, self.row_nbytes, patch.panel + sizeof(PanelHeader),
            divide_up(self.depth, DOT_DEPTH), sums, patch.rows,
        )
        if self.stage is None:
            store_sums(patch, sums, row_terms, <int32_t*>y, self.channels)
        elif patch.columns % LANES == 0:
            finish(self.stage, patch, sums, row_terms, y, self.channels)
        else:
            finish(self.stage, patch, sums, row_terms, spare, WIDTH)
            for r in range(patch.rows):
                memcpy(y + r * self.channels, spare + r * WIDTH, patch.columns)

    cdef void multiply_wide(
        self, const Patch* patch, const char* words, const int64_t* row_terms, char* y
    ) noexcept nogil:
        cdef int32_t sums[TILE_ROWS * WIDTH]
        cdef int64_t totals[TILE_ROWS * WIDTH]
        cdef const PanelHeader* header = <const PanelHeader*>patch.panel
        cdef Py_ssize_t groups = divide_up(self.depth, DOT_DEPTH)
        cdef Py_ssize_t done = 0
        cdef Py_ssize_t r, j, channel
        cdef double code
        for r in range(patch.rows):
            for j in range(WIDTH):
                totals[r * WIDTH + j] = header.wide_start[j] + row_terms[r]
        while done < groups:
            accumulate(
                words + 4 * done, self.row_nbytes, <const char*>(header + 1) + done * GROUP_NBYTES,
                min(groups - done, SAFE_DEPTH // DOT_DEPTH), sums, patch.rows,
            )
            for j in range(patch.rows * WIDTH):
                totals[j] += sums[j]
            done += SAFE_DEPTH // DOT_DEPTH
        for r in range(patch.rows):
            for j in range(patch.columns):
                if self.stage is None:
                    (<int32_t*>y)[r * self.channels + j] = <int32_t>min(
                        max(totals[r * WIDTH + j], INT32_MIN), INT32_MAX
                    )
                    continue
                channel = patch.column + j
                code = rescale_wide(
                    totals[r * WIDTH + j], self.stage.multipliers[channel],
                    self.stage.shifts[channel], self.stage.scales64[channel], self.stage.rule,
                )
                code = min(max(code, <double>self.stage.low), <double>self.stage.high)
                y[r * self.channels + j] = <char>(<int32_t>code + self.stage.zero_point)


cdef class RowSums(Step):
    """Operands: int8 weights [rows, depth], and int32 scalars, biases and results, one a row."""

    cdef Py_ssize_t depth

    def __init__(self, Py_ssize_t rows, Py_ssize_t depth):
        self.depth, self.tiles = depth, rows
        self.operand_nbytes = (rows * depth, 4 * rows, 4 * rows, 4 * rows)
        self.nanoseconds = 0.03 * rows * depth

    cdef bint run(
        self, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil:
        cdef int64_t total
        cdef Py_ssize_t row
        for row in range(first, last):
            total = sum_bytes(<const int8_t*>operands[0] + row * self.depth, self.depth)
            # Past 2**32 - 1, a sum saturates the result with any scalar but 0, and could overflow.
            total = min(max(total, -<int64_t>UINT32_MAX), <int64_t>UINT32_MAX)
            total = total * (<int32_t*>operands[1])[row] + (<int32_t*>operands[2])[row]
            (<int32_t*>operands[3])[row] = <int32_t>min(max(total, INT32_MIN), INT32_MAX)
        return False


cdef int64_t sum_bytes(const int8_t* x, Py_ssize_t count) noexcept nogil:
    cdef int64_t total = 0
    cdef Py_ssize_t i = 0
    cdef Py_ssize_t end
    cdef vi16 pairs
    cdef vi32 sums
    while i + VECTOR_BYTES <= count:
        sums, end = splat_i32(0), min(count, i + SAFE_DEPTH)
        while i + VECTOR_BYTES <= end:
            pairs = weigh_pairs(load_i8(x + i), splat_i16(0x101))
            sums = sums + multiply_pairs(pairs, splat_i16(1))
            i += VECTOR_BYTES
        total += sum_lanes(sums)
    while i < count:
        total += x[i]
        i += 1
    return total
