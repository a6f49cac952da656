"""The 8-bit matrix product and convolution.

The CPU multiplies unsigned inputs u by signed weights w, so other codes are moved by 128, along
with their zero points. Then

    bias + sum((u - zu) * (w - zw)) = (bias - zu * sum(w - zw)) + sum(u * w) - zw * sum(u).

The first term is packed with the weights. The terms may wrap in int32 if the total does not.
A panel whose total could is marked wide, and is summed in 64 bits. zw may differ by channel.

A row's depth is cut into runs that are dense in the input, and each run is padded with weights of
zero to a multiple of DOT_DEPTH.
"""
from cython cimport final
from libc.stdint cimport INT32_MAX, int8_t, int32_t, int64_t
from libc.string cimport memset

from ..engine.codes cimport INT8, UINT8, storage_of
from ..engine.scheduler cimport ALIGNMENT, Step, divide_up, round_up
from ..movement.tiles cimport transpose_tile
from ..simd.vector cimport (
    DOT_DEPTH, DOT_OFFSET, LANES, TILE_ROWS, TILE_VECTORS, dot, load_dot_taps, load_dot_weights,
    load_i32, prefetch, splat_i32, splat_word, store_i32, store_saturated_i16, vi32, widen_i8,
    widen_u8,
)
from .bands cimport Band
from .panels cimport SAFE_DEPTH, STRIP_ROWS, WIDTH, PanelHeader, dot_flip, vectors_for
from .tiling cimport OutputStage, Patch, IndirectGemm
from .words cimport READ_SIZE, copy_band

import numpy as np


cdef enum:
    TALL_ROWS = 8  # of a tile one vector wide, whose sums must be enough to hide `dot`'s latency
    ROWS_AHEAD = 32  # of those that are packed, which lie too far apart for the CPU to foresee

INPUT_READ_SIZE = READ_SIZE


cdef struct Runs:
    const Py_ssize_t* offsets
    Py_ssize_t count, nbytes


cdef inline Py_ssize_t panel_nbytes(Py_ssize_t runs, Py_ssize_t run_length) noexcept nogil:
    return round_up(sizeof(PanelHeader) + runs * round_up(run_length, DOT_DEPTH) * WIDTH, ALIGNMENT)


@final
cdef class ZeroPoints:
    """Of the weights as signed bytes. It takes an int, or an array with one for each channel."""

    cdef const int32_t[::1] channels  # and a panel more, so that whole vectors can be read
    cdef const int32_t* first  # a function that returns a vector cannot check bounds
    cdef int32_t only
    cdef bint varies, is_zero

    def __init__(self, dtype, zero_point, Py_ssize_t channels):
        signed = zero_point - (128 if storage_of(dtype) == UINT8 else 0)
        self.varies = isinstance(signed, np.ndarray)
        if self.varies:
            self.channels = np.pad(signed.reshape(channels), (0, WIDTH)).astype(np.int32)
            self.first = &self.channels[0]
        else:
            self.only, self.is_zero = signed, signed == 0

    cdef inline int32_t at(self, Py_ssize_t channel) noexcept nogil:
        return self.channels[channel] if self.varies else self.only

    cdef inline vi32 vector_at(self, Py_ssize_t channel) noexcept nogil:
        if self.varies:
            return load_i32(self.first + channel)
        return splat_i32(self.only)


cdef struct Grid:
    # Weight k of column j is at source[j * column_step + k * depth_step].
    const int8_t* source
    Py_ssize_t column_step, depth_step
    int8_t* packed
    Py_ssize_t group_nbytes
    int8_t flip


cdef inline void pack_bytes(
    Grid grid, Py_ssize_t first_column, Py_ssize_t columns, Py_ssize_t first, Py_ssize_t length
) noexcept nogil:
    cdef Py_ssize_t j, k
    cdef int8_t* at
    for k in range(first, length if first_column < columns else 0):
        at = grid.packed + k // DOT_DEPTH * grid.group_nbytes + k % DOT_DEPTH
        for j in range(first_column, columns):
            at[j * DOT_DEPTH] = grid.source[j * grid.column_step + k * grid.depth_step] ^ grid.flip


cdef void pack_run(Grid grid, Py_ssize_t columns, Py_ssize_t length) noexcept nogil:
    # Whole tiles or vectors first, and then their two margins byte by byte.
    cdef Py_ssize_t side = 16 // DOT_DEPTH if grid.depth_step == 1 else LANES
    cdef Py_ssize_t wide = columns - columns % side
    cdef Py_ssize_t deep = length - length % (16 if grid.depth_step == 1 else DOT_DEPTH)
    cdef const char* source = <const char*>grid.source
    cdef char* packed = <char*>grid.packed
    cdef const char* at
    cdef Py_ssize_t j, k
    if grid.depth_step == 1:
        for j in range(wide // (16 // DOT_DEPTH)):
            for k in range(deep // 16):
                transpose_tile(
                    source + j * side * grid.column_step + 16 * k, grid.column_step,
                    packed + k * side * grid.group_nbytes + 16 * j, grid.group_nbytes, DOT_DEPTH,
                )
    else:
        for _ in range(deep // DOT_DEPTH):
            for j in range(DOT_DEPTH):
                prefetch(<size_t>source + (ROWS_AHEAD + j) * grid.depth_step)
            for j in range(wide // LANES):
                at = source + j * LANES
                if DOT_DEPTH == 4:
                    store_i32(packed + 4 * j * LANES, load_dot_taps(at, grid.depth_step))
                else:
                    store_saturated_i16(
                        packed + 2 * j * LANES, widen_u8(at) | widen_i8(at + grid.depth_step) << 8
                    )
            source, packed = source + DOT_DEPTH * grid.depth_step, packed + grid.group_nbytes
    for k in range(deep // DOT_DEPTH if grid.flip else 0):
        for j in range(wide * DOT_DEPTH):
            grid.packed[k * grid.group_nbytes + j] ^= grid.flip
    pack_bytes(grid, wide, columns, 0, length)
    pack_bytes(grid, 0, wide, deep, length)


cdef inline void sum_columns(
    const char* packed, Py_ssize_t groups, int32_t* totals, int vectors
) noexcept nogil:
    cdef vi32 ones = splat_i32(0x01010101 if DOT_DEPTH == 4 else 0x00010001)
    cdef vi32 sums[TILE_VECTORS]
    cdef int v
    for v in range(vectors):
        sums[v] = splat_i32(0)
    for _ in range(groups):
        for v in range(vectors):
            sums[v] = dot(sums[v], ones, load_dot_weights(packed + v * LANES * DOT_DEPTH))
        packed += vectors * LANES * DOT_DEPTH
    for v in range(vectors):
        store_i32(totals + v * LANES, sums[v])


cdef class Pack(Step):
    """Operands: weights [channels, runs, run_length], int32 bias [channels], packed weights.

    With `by_columns`, the weights are [runs, run_length, channels]. A tile is a panel.
    """

    cdef Py_ssize_t group_channels, runs, run_length, column_step, depth_step
    cdef int input_zero_point
    cdef ZeroPoints zero_points
    cdef int8_t flip

    def __init__(
        self, Py_ssize_t channels, Py_ssize_t run_length,
        input_dtype, int input_zero_point, weight_dtype, weight_zero_point,
        Py_ssize_t runs=1, Py_ssize_t groups=1, bint by_columns=False,
    ):
        self.group_channels, self.runs, self.run_length = channels // groups, runs, run_length
        self.column_step = 1 if by_columns else runs * run_length
        self.depth_step = channels if by_columns else 1
        self.input_zero_point = input_zero_point + (128 if storage_of(input_dtype) == INT8 else 0)
        self.zero_points = ZeroPoints(weight_dtype, weight_zero_point, channels)
        self.flip = -128 if storage_of(weight_dtype) == UINT8 else 0
        self.tiles = groups * divide_up(self.group_channels, WIDTH)
        size = channels * runs * run_length
        self.operand_nbytes = (size, 4 * channels, self.tiles * panel_nbytes(runs, run_length))
        self.nanoseconds = 0.05 * size

    cdef bint run(
        self, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil:
        cdef Py_ssize_t nbytes = panel_nbytes(self.runs, self.run_length)
        cdef Py_ssize_t panels = divide_up(self.group_channels, WIDTH)
        cdef Py_ssize_t groups = divide_up(self.run_length, DOT_DEPTH)
        cdef Py_ssize_t tile, columns, channel, run
        cdef PanelHeader* header
        cdef const int8_t* weights
        cdef Grid grid = Grid(NULL, self.column_step, self.depth_step, NULL, 0, self.flip)
        for tile in range(first, last):
            header = <PanelHeader*>(operands[2] + tile * nbytes)
            channel = tile // panels * self.group_channels + tile % panels * WIDTH
            columns = min(<Py_ssize_t>WIDTH, self.group_channels - tile % panels * WIDTH)
            weights = <const int8_t*>operands[0] + channel * self.column_step
            grid.group_nbytes = vectors_for(columns) * LANES * DOT_DEPTH
            memset(header, 0, sizeof(PanelHeader))
            if columns * DOT_DEPTH < grid.group_nbytes or self.run_length % DOT_DEPTH:
                memset(header + 1, 0, self.runs * groups * grid.group_nbytes)
            for run in range(self.runs):
                grid.source = weights + run * self.run_length * self.depth_step
                grid.packed = <int8_t*>(header + 1) + run * groups * grid.group_nbytes
                pack_run(grid, columns, self.run_length)
            self.fill_header(header, weights, <const int32_t*>operands[1], channel, columns)
        return False

    cdef void fill_header(
        self, PanelHeader* header, const int8_t* weights, const int32_t* biases,
        Py_ssize_t channel, Py_ssize_t columns,
    ) noexcept nogil:
        cdef int32_t totals[WIDTH]
        cdef Py_ssize_t depth = self.runs * self.run_length
        cdef Py_ssize_t groups = self.runs * divide_up(self.run_length, DOT_DEPTH)
        cdef int64_t largest_input = max(self.input_zero_point, 255 - self.input_zero_point)
        cdef int64_t bias, total, magnitude
        cdef int32_t centred, zero_point
        cdef Py_ssize_t j, k
        if vectors_for(columns) == TILE_VECTORS:
            sum_columns(<const char*>(header + 1), groups, totals, TILE_VECTORS)
        else:
            sum_columns(<const char*>(header + 1), groups, totals, 1 if columns <= LANES else 2)
        for j in range(columns):
            zero_point = self.zero_points.at(channel + j)
            bias, total = biases[channel + j], totals[j] - <int64_t>depth * zero_point
            if max(bias, -bias) + largest_input * 255 * depth > INT32_MAX:  # seldom, so look closer
                total = magnitude = 0
                for k in range(depth):
                    centred = weights[j * self.column_step + k * self.depth_step] ^ self.flip
                    centred -= zero_point
                    total += centred
                    magnitude += max(centred, -centred)
                if max(bias, -bias) + largest_input * magnitude > INT32_MAX:
                    header.is_wide[0] = True
            header.wide_start[j] = bias - (self.input_zero_point - DOT_OFFSET) * total
            header.start[j] = <int32_t>header.wide_start[j]


cdef inline void accumulate_tile(
    const char* words, const Py_ssize_t* pixels, Py_ssize_t last_row, const Runs* runs,
    const char* weights, const int32_t* start, int32_t* out, int rows, int vectors,
) noexcept nogil:
    # Constant counts keep the sums in registers. Rows beyond the last repeat it.
    cdef vi32 sums[TILE_ROWS * TILE_VECTORS]
    cdef vi32 columns[TILE_VECTORS]
    cdef const char* at[TALL_ROWS]
    cdef vi32 word
    cdef Py_ssize_t run, k, end
    cdef int r, v
    for r in range(rows):
        at[r] = words + pixels[min(r, last_row)]
        for v in range(vectors):
            sums[r * vectors + v] = load_i32(start + v * LANES)
    for run in range(runs.count):
        k = runs.offsets[run]
        end = k + runs.nbytes
        while k != end:
            for v in range(vectors):
                columns[v] = load_dot_weights(weights + v * LANES * DOT_DEPTH)
            for r in range(rows):
                word = splat_word(at[r] + k)
                for v in range(vectors):
                    sums[r * vectors + v] = dot(sums[r * vectors + v], word, columns[v])
            k += 4
            weights += vectors * LANES * DOT_DEPTH
    for r in range(rows):
        for v in range(vectors):
            store_i32(out + r * WIDTH + v * LANES, sums[r * vectors + v])


cdef inline void accumulate_strip(
    const char* words, const Py_ssize_t* pixels, Py_ssize_t rows, Runs runs,
    const char* weights, const int32_t* start, int32_t* out, int vectors,
) noexcept nogil:
    while DOT_DEPTH == 4 and vectors == 1 and rows >= TALL_ROWS:
        accumulate_tile(words, pixels, TALL_ROWS, &runs, weights, start, out, TALL_ROWS, 1)
        pixels, out, rows = pixels + TALL_ROWS, out + TALL_ROWS * WIDTH, rows - TALL_ROWS
    while rows > TILE_ROWS // 2:
        accumulate_tile(words, pixels, rows - 1, &runs, weights, start, out, TILE_ROWS, vectors)
        pixels, out, rows = pixels + TILE_ROWS, out + TILE_ROWS * WIDTH, rows - TILE_ROWS
    if rows > 1:
        accumulate_tile(
            words, pixels, rows - 1, &runs, weights, start, out, TILE_ROWS // 2, vectors
        )
    elif rows == 1:
        accumulate_tile(words, pixels, 0, &runs, weights, start, out, 1, vectors)


cdef void accumulate(
    const char* words, const Py_ssize_t* pixels, Py_ssize_t rows, Runs runs,
    const char* weights, const int32_t* start, int32_t* out, int vectors,
) noexcept nogil:
    # start + sum(u * w), for up to STRIP_ROWS rows.
    if vectors == TILE_VECTORS:
        accumulate_strip(words, pixels, rows, runs, weights, start, out, TILE_VECTORS)
    elif vectors == 1:
        accumulate_strip(words, pixels, rows, runs, weights, start, out, 1)
    elif TILE_VECTORS > 2:
        accumulate_strip(words, pixels, rows, runs, weights, start, out, 2)


cdef void accumulate_wide(
    const char* words, const Py_ssize_t* pixels, Py_ssize_t rows, Runs runs, const char* weights,
    int64_t* totals, int vectors,
) noexcept nogil:
    # Adds to `totals`, in pieces whose sums fit int32.
    cdef int32_t sums[STRIP_ROWS * WIDTH]
    cdef int32_t zeros[WIDTH]
    cdef Py_ssize_t safe_nbytes = SAFE_DEPTH * READ_SIZE
    cdef Py_ssize_t run = 0
    cdef Py_ssize_t done = 0
    cdef Py_ssize_t r, j
    cdef Runs piece
    memset(zeros, 0, sizeof(zeros))
    while run < runs.count and runs.nbytes:
        piece.offsets, piece.nbytes = runs.offsets + run, min(runs.nbytes - done, safe_nbytes)
        piece.count = min(max(safe_nbytes // runs.nbytes, 1), runs.count - run)
        accumulate(words + done, pixels, rows, piece, weights, zeros, sums, vectors)
        for r in range(rows):
            for j in range(vectors * LANES):
                totals[r * WIDTH + j] += sums[r * WIDTH + j]
        weights += piece.count * piece.nbytes // READ_SIZE * vectors * LANES
        done += piece.nbytes
        if done == runs.nbytes:
            run, done = run + piece.count, 0


cdef class Gemm(IndirectGemm):
    """Scratch holds the band as `dot` reads it, and sum(u) for its rows."""

    cdef OutputStage stage
    cdef Runs runs
    cdef const unsigned char[::1] ones  # a panel of weights that sums the inputs
    cdef Py_ssize_t run_length, terms_offset
    cdef ZeroPoints zero_points
    cdef int flip

    def __init__(
        self, Band band not None, Py_ssize_t run_length, Py_ssize_t channels, input_dtype,
        weight_dtype, weight_zero_point, OutputStage stage not None, Py_ssize_t groups=1,
    ):
        cdef Py_ssize_t runs = len(band.taps)
        self.follow(
            band, STRIP_ROWS, channels, groups, WIDTH, panel_nbytes(runs, run_length),
            stage.itemsize,
        )
        if stage.channels < channels:
            raise ValueError(f"the output stage has {stage.channels} channels, too few")
        self.stage, self.run_length, self.depth = stage, run_length, runs * run_length
        self.runs = Runs(self.taps, runs, 4 * divide_up(run_length, DOT_DEPTH))
        self.flip = dot_flip(input_dtype)
        self.zero_points = ZeroPoints(weight_dtype, weight_zero_point, channels)
        if not self.zero_points.is_zero:
            is_real = np.arange(round_up(run_length, DOT_DEPTH)) < run_length
            ones = np.tile(is_real.reshape(-1, 1, DOT_DEPTH), (runs, LANES, 1))
            self.ones = np.append(ones, False).view(np.uint8)  # never empty
        nbytes = round_up(self.band_lines * self.image.padded_nbytes, ALIGNMENT)
        self.terms_offset = (nbytes + ALIGNMENT) * READ_SIZE
        self.scratch_nbytes = self.terms_offset + 8 * self.band_rows
        self.nanoseconds = self.rows * (0.3 * self.depth / (LANES * DOT_DEPTH) + 0.2) * channels

    cdef void prepare(
        self, const char* x, Py_ssize_t row, Py_ssize_t rows, char* scratch
    ) noexcept nogil:
        copy_band(self, x, row, rows, self.flip, scratch, READ_SIZE)

    cdef void multiply(self, const Patch* patch, char** operands, char* scratch) noexcept nogil:
        cdef int32_t sums[STRIP_ROWS * WIDTH]
        cdef const PanelHeader* header = <const PanelHeader*>patch.panel
        cdef const char* words = scratch + patch.group * self.run_length * READ_SIZE
        cdef int64_t* terms = <int64_t*>(scratch + self.terms_offset) + patch.row_in_band
        cdef Py_ssize_t itemsize = self.stage.itemsize
        cdef char* y = operands[2] + (patch.row * self.channels + patch.column) * itemsize
        cdef int vectors = vectors_for(patch.columns)
        cdef vi32 zero_points
        cdef int32_t* at
        cdef Py_ssize_t r
        cdef int v
        if not self.zero_points.is_zero and patch.enters_group:
            self.sum_inputs(patch, words, terms)
        if header.is_wide[0]:
            self.multiply_wide(patch, words, terms, y)
            return
        accumulate(
            words, &self.pixels[patch.row_in_band], patch.rows, self.runs,
            <const char*>(header + 1), header.start, sums, vectors,
        )
        for v in range(0 if self.zero_points.is_zero else vectors):
            zero_points = self.zero_points.vector_at(patch.column + v * LANES)
            for r in range(patch.rows):
                at = sums + r * WIDTH + v * LANES
                store_i32(at, load_i32(at) - zero_points * splat_i32(<int32_t>terms[r]))
        self.stage.finish(sums, patch, y, self.channels * itemsize)

    cdef void sum_inputs(
        self, const Patch* patch, const char* words, int64_t* terms
    ) noexcept nogil:
        cdef int64_t totals[STRIP_ROWS * WIDTH]
        cdef Py_ssize_t r
        memset(totals, 0, 8 * WIDTH * patch.rows)
        accumulate_wide(
            words, &self.pixels[patch.row_in_band], patch.rows, self.runs,
            <const char*>&self.ones[0], totals, 1,
        )
        for r in range(patch.rows):
            terms[r] = totals[r * WIDTH]

    cdef void multiply_wide(
        self, const Patch* patch, const char* words, const int64_t* terms, char* y
    ) noexcept nogil:
        cdef int64_t totals[STRIP_ROWS * WIDTH]
        cdef const PanelHeader* header = <const PanelHeader*>patch.panel
        cdef Py_ssize_t r, j
        for r in range(patch.rows):
            for j in range(WIDTH):
                totals[r * WIDTH + j] = header.wide_start[j]
                if not self.zero_points.is_zero:
                    totals[r * WIDTH + j] -= self.zero_points.at(patch.column + j) * terms[r]
        accumulate_wide(
            words, &self.pixels[patch.row_in_band], patch.rows, self.runs,
            <const char*>(header + 1), totals, vectors_for(patch.columns),
        )
        self.stage.finish_wide(totals, patch, y, self.channels * self.stage.itemsize)
