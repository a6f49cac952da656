"""The 8-bit depthwise convolution.

Each line of a band is first interleaved into words that hold DOT_DEPTH neighbouring taps of one
channel, so that a 3x3 window takes three or six `dot`s. bands.plan_planes lays them out. A panel
holds WIDTH starting sums, then WIDTH words of weights for each of the band's taps. The caller has
checked that no total can pass int32.
"""
from libc.stdint cimport int8_t, int32_t, uint32_t
from libc.string cimport memcpy, memset

from ..engine.codes cimport INT8, UINT8, storage_of
from ..engine.scheduler cimport ALIGNMENT, Step, divide_up, round_up
from ..simd.vector cimport (
    DOT_DEPTH, DOT_OFFSET, LANES, VECTOR_BYTES, dot, load_dot_taps, load_i32, load_three_taps,
    splat_i32, store_i32, vi32,
)
from .bands cimport Band, offsets_in
from .panels cimport STRIP_ROWS, WIDTH, dot_flip
from .tiling cimport OutputStage, Patch, IndirectGemm
from .words cimport copy_band

import numpy as np


cdef enum:
    TAPS_3X3 = 3 * ((3 + DOT_DEPTH - 1) // DOT_DEPTH)
    TOGETHER = 4
    SLIDING_WORDS = 7 - DOT_DEPTH
    TAP_BITS = 32 // DOT_DEPTH

WORD_DEPTH = DOT_DEPTH
VECTOR_LANES = LANES
SLIDING_IS_FASTER = LANES == 8 or DOT_DEPTH == 4  # the others make words too slowly
# Where in a 3x3 window the taps of Sliding's words lie. Tap 9 has a weight of zero.
if DOT_DEPTH == 4:
    SLIDING_TAPS = ((0, 3, 6, 9), (1, 4, 7, 9), (2, 5, 8, 9))
else:
    SLIDING_TAPS = ((0, 3), (1, 4), (2, 5), (6, 7), (9, 8))


cdef class PackFloats(Step):
    """Operands: weights [taps, channels], bias [channels], and panels for float32.Gemm.

    The panels hold all the channels `repeats` times over, for pixels that are treated as one.
    """

    cdef Py_ssize_t channels, columns, words

    def __init__(self, Py_ssize_t channels, Py_ssize_t repeats, Py_ssize_t taps):
        self.channels, self.columns, self.words = channels, repeats * channels, taps
        self.tiles = divide_up(self.columns, WIDTH)
        self.operand_nbytes = (
            4 * taps * channels, 4 * channels, self.tiles * 4 * WIDTH * (taps + 1)
        )
        self.nanoseconds = 0.3 * self.columns * taps

    cdef bint run(
        self, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil:
        cdef Py_ssize_t size = WIDTH * (self.words + 1)
        cdef Py_ssize_t column = first * WIDTH
        cdef Py_ssize_t channel, count
        cdef uint32_t* panel
        memset(operands[2] + 4 * first * size, 0, 4 * (last - first) * size)
        while column < min(last * WIDTH, self.columns):
            channel = column % self.channels
            count = min(WIDTH - column % WIDTH, self.channels - channel)
            panel = <uint32_t*>operands[2] + column // WIDTH * size + column % WIDTH
            memcpy(panel, operands[1] + 4 * channel, 4 * count)
            self.pack(operands[0], channel, count, panel)
            column += count
        return False

    cdef void pack(
        self, const char* weights, Py_ssize_t channel, Py_ssize_t count, uint32_t* panel
    ) noexcept nogil:
        # `count` neighbouring channels. The panel has their biases, and zeros after those.
        cdef Py_ssize_t t
        for t in range(self.words):
            memcpy(panel + (t + 1) * WIDTH, weights + 4 * (t * self.channels + channel), 4 * count)


cdef class PackBytes(PackFloats):
    """The same for codes and an int32 bias, into the panels of `Depthwise`.

    Less their zero point, weights may need 9 bits. They are then a sum of `passes` signed bytes.
    """

    cdef Py_ssize_t height, width
    cdef int passes, input_zero_point
    cdef const int32_t[::1] zero_points  # of each channel's weights, as signed bytes
    cdef int8_t flip

    def __init__(
        self, Py_ssize_t channels, Py_ssize_t repeats, Py_ssize_t height, Py_ssize_t width,
        int passes, input_dtype, int input_zero_point, weight_dtype, weight_zero_point,
    ):
        super().__init__(channels, repeats, passes * height * divide_up(width, DOT_DEPTH))
        self.height, self.width, self.passes = height, width, passes
        self.input_zero_point = input_zero_point - DOT_OFFSET
        self.input_zero_point += 128 if storage_of(input_dtype) == INT8 else 0
        self.flip = -128 if storage_of(weight_dtype) == UINT8 else 0
        self.zero_points = np.full(channels, weight_zero_point + self.flip, np.int32)
        self.operand_nbytes = (height * width * channels, *self.operand_nbytes[1:])

    cdef void pack(
        self, const char* weights, Py_ssize_t channel, Py_ssize_t count, uint32_t* panel
    ) noexcept nogil:
        cdef const int32_t* zero_points = &self.zero_points[channel]
        cdef int32_t input_zero_point = self.input_zero_point
        cdef uint32_t mask = (1 << TAP_BITS) - 1
        cdef int8_t flip = self.flip
        cdef uint32_t* words = panel
        cdef const char* codes
        cdef int32_t part, done, shift
        cdef Py_ssize_t x, j
        for done in range(self.passes):
            codes = weights + channel
            for _ in range(self.height):
                for x in range(self.width):
                    shift = x % DOT_DEPTH * TAP_BITS
                    words += 0 if shift else WIDTH
                    for j in range(count):
                        part = <int8_t>(codes[j] ^ flip) - zero_points[j]
                        part = min(max(part - min(max(part, -128 * done), 127 * done), -128), 127)
                        words[j] |= (<uint32_t>part & mask) << shift
                        panel[j] -= <uint32_t>(input_zero_point * part)
                    codes += self.channels


cdef inline void interleave(
    const char* codes, Py_ssize_t step, vi32 flips, char* words, Py_ssize_t count
) noexcept nogil:
    # Goes on to the end of a vector.
    cdef Py_ssize_t i = 0
    while i < count:
        store_i32(words + 4 * i, load_dot_taps(codes + i, step) ^ flips)
        i += LANES


cdef inline void accumulate_3x3(
    const char* words, const Py_ssize_t* pixels, Py_ssize_t rows, const Py_ssize_t* taps,
    const int32_t* panel, int32_t* out,
) noexcept nogil:
    # One vector of channels, whose weights stay in registers.
    cdef vi32 weights[TAPS_3X3]
    cdef const char* at[TAPS_3X3]
    cdef vi32 start = load_i32(panel)
    cdef vi32 total
    cdef Py_ssize_t r, pixel
    cdef int t
    for t in range(TAPS_3X3):
        weights[t], at[t] = load_i32(panel + (t + 1) * WIDTH), words + taps[t]
    for r in range(rows):
        total, pixel = start, pixels[r]
        for t in range(TAPS_3X3):
            total = dot(total, load_i32(at[t] + pixel), weights[t])
        store_i32(out + r * WIDTH, total)


cdef inline void accumulate(
    const char* words, const Py_ssize_t* pixels, Py_ssize_t rows, const Py_ssize_t* taps,
    Py_ssize_t tap_count, const int32_t* panel, int32_t* out,
) noexcept nogil:
    cdef vi32 totals[TOGETHER]
    cdef const char* at[TOGETHER]
    cdef vi32 weights
    cdef Py_ssize_t row = 0
    cdef Py_ssize_t t
    cdef int r
    while row < rows:
        for r in range(TOGETHER):
            totals[r], at[r] = load_i32(panel), words + pixels[min(row + r, rows - 1)]
        for t in range(tap_count):
            weights = load_i32(panel + (t + 1) * WIDTH)
            for r in range(TOGETHER):
                totals[r] = dot(totals[r], load_i32(at[r] + taps[t]), weights)
        for r in range(TOGETHER):
            store_i32(out + (row + r) * WIDTH, totals[r])
        row += TOGETHER


cdef class Depthwise(IndirectGemm):
    """A row of the output is `columns` elements: one pixel's channels, or those of a few.

    Scratch holds the interleaved band, then one padded line.
    """

    cdef OutputStage stage
    cdef const Py_ssize_t* planes
    cdef Py_ssize_t plane_count, plane_width, pixel_nbytes, stride, tap_step, line_offset
    cdef int32_t flips

    def __init__(
        self, Band band not None, windows, Py_ssize_t columns, input_dtype,
        OutputStage stage not None,
    ):
        cdef Py_ssize_t panel_nbytes = 4 * WIDTH * (len(band.taps) + 1)
        self.follow(band, STRIP_ROWS, columns, 1, WIDTH, panel_nbytes, stage.itemsize)
        if stage.channels < columns:
            raise ValueError(f"the output stage has {stage.channels} channels, too few")
        self.stage, self.planes = stage, offsets_in(band.planes)
        self.plane_count, self.plane_width = len(band.planes), band.plane_width
        self.pixel_nbytes, self.stride = windows.channels, windows.x.stride
        self.tap_step = windows.x.dilation * windows.channels
        self.flips = <int32_t>(<unsigned>dot_flip(input_dtype) * (
            0x01010101u if DOT_DEPTH == 4 else 0x00010001u
        ))
        words = self.band_lines * self.plane_count * self.plane_width * self.pixel_nbytes
        self.line_offset = round_up(4 * (words + LANES), ALIGNMENT)
        self.scratch_nbytes = self.line_offset + self.image.padded_nbytes + LANES
        self.nanoseconds = self.rows * (0.03 * self.tap_count + 0.2) * columns

    cdef void prepare(
        self, const char* x, Py_ssize_t row, Py_ssize_t rows, char* scratch
    ) noexcept nogil:
        cdef char* padded = scratch + self.line_offset
        cdef Py_ssize_t channels = self.pixel_nbytes
        cdef Py_ssize_t width = self.plane_width
        cdef Py_ssize_t tap_step = self.tap_step
        cdef Py_ssize_t pixel_step = self.stride * channels
        cdef vi32 flips = splat_i32(self.flips)
        cdef const char* codes
        cdef Py_ssize_t line, plane, pixel
        for line in range(self.lines_for(rows)):
            self.pad_line(x, row, line, padded)
            for plane in range(self.plane_count):
                codes = padded + self.planes[plane]
                if self.stride == 1:
                    interleave(codes, tap_step, flips, scratch, width * channels)
                else:
                    for pixel in range(width):
                        interleave(
                            codes + pixel * pixel_step, tap_step, flips,
                            scratch + 4 * pixel * channels, channels,
                        )
                scratch += 4 * width * channels

    cdef void multiply(self, const Patch* patch, char** operands, char* scratch) noexcept nogil:
        cdef int32_t sums[STRIP_ROWS * WIDTH]
        cdef const Py_ssize_t* pixels = &self.pixels[patch.row_in_band]
        cdef const Py_ssize_t* taps = self.taps
        cdef const int32_t* panel = <const int32_t*>patch.panel
        cdef const char* words = scratch + 4 * patch.column
        cdef Py_ssize_t itemsize = self.stage.itemsize
        cdef Py_ssize_t count = self.tap_count
        cdef Py_ssize_t j = 0
        while j < patch.columns:
            if count == TAPS_3X3:
                accumulate_3x3(words + 4 * j, pixels, patch.rows, taps, panel + j, sums + j)
            else:
                accumulate(words + 4 * j, pixels, patch.rows, taps, count, panel + j, sums + j)
            j += LANES
        self.stage.finish(
            sums, patch, operands[2] + (patch.row * self.channels + patch.column) * itemsize,
            self.channels * itemsize,
        )


cdef inline void slide(
    const char* codes, Py_ssize_t pixel, Py_ssize_t pitch, Py_ssize_t count, const int32_t* panel,
    int32_t* out, int stride,
) noexcept nogil:
    # One vector of channels along a line. The next window keeps the words that it shares. The
    # first three are its columns. If those hold only two taps, two more are its last line.
    cdef vi32 weights[5]
    cdef vi32 words[5]
    cdef vi32 start = load_i32(panel)
    cdef vi32 total
    cdef int t
    for t in range(SLIDING_WORDS):
        weights[t] = load_i32(panel + (t + 1) * WIDTH)
    words[0] = words[1] = words[3] = load_three_taps(codes, pitch)
    if stride == 1:
        words[1] = load_three_taps(codes + pixel, pitch)
        words[3] = load_three_taps(codes + 2 * pitch, pixel)
    for _ in range(count):
        if stride == 2:
            words[1] = load_three_taps(codes + pixel, pitch)
            words[3] = load_three_taps(codes + 2 * pitch, pixel)
        words[2] = load_three_taps(codes + 2 * pixel, pitch)
        words[4] = load_three_taps(codes + 2 * pitch + pixel, pixel if DOT_DEPTH == 2 else 0)
        total = start
        for t in range(SLIDING_WORDS):
            total = dot(total, words[t], weights[t])
        store_i32(out, total)
        words[0], words[1], words[3] = words[stride], words[2], words[4]
        codes, out = codes + stride * pixel, out + WIDTH


cdef class Sliding(IndirectGemm):
    """A 3x3 window with a stride of 1 or 2 across, in the words of SLIDING_TAPS.

    The words are made in registers, so scratch holds only the padded band of bytes. The channels
    are a multiple of LANES.
    """

    cdef OutputStage stage
    cdef int stride, flip

    def __init__(self, Band band not None, windows, input_dtype, OutputStage stage not None):
        cdef Py_ssize_t panel_nbytes = 4 * WIDTH * (SLIDING_WORDS + 1)
        self.follow(band, STRIP_ROWS, windows.channels, 1, WIDTH, panel_nbytes, stage.itemsize)
        if stage.channels < self.channels:
            raise ValueError(f"the output stage has {stage.channels} channels, too few")
        self.stage, self.stride, self.flip = stage, windows.x.stride, dot_flip(input_dtype)
        self.scratch_nbytes = self.band_lines * self.image.padded_nbytes + VECTOR_BYTES
        self.nanoseconds = 0.35 * self.rows * self.channels

    cdef void prepare(
        self, const char* x, Py_ssize_t row, Py_ssize_t rows, char* scratch
    ) noexcept nogil:
        copy_band(self, x, row, rows, self.flip, scratch, 1)

    cdef void multiply(self, const Patch* patch, char** operands, char* scratch) noexcept nogil:
        cdef int32_t sums[STRIP_ROWS * WIDTH]
        cdef const int32_t* panel = <const int32_t*>patch.panel
        cdef Py_ssize_t channels = self.channels, pitch = self.image.padded_nbytes
        cdef Py_ssize_t width = self.image.out_line_rows, itemsize = self.stage.itemsize
        cdef Py_ssize_t count = min(width - patch.row_in_band % width, patch.rows)
        cdef Py_ssize_t row = 0
        cdef Py_ssize_t j
        cdef const char* codes
        while count:
            codes, j = scratch + self.pixels[patch.row_in_band + row] + patch.column, 0
            while j < patch.columns:
                if self.stride == 1:
                    slide(codes + j, channels, pitch, count, panel + j, sums + row * WIDTH + j, 1)
                else:
                    slide(codes + j, channels, pitch, count, panel + j, sums + row * WIDTH + j, 2)
                j += LANES
            row += count
            count = min(width, patch.rows - row)
        self.stage.finish(
            sums, patch, operands[2] + (patch.row * channels + patch.column) * itemsize,
            channels * itemsize,
        )
