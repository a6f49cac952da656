"""The 8-bit 3x3 convolution with stride 1, by Winograd's F(2x2, 3x3) in exact integers.

A tile of 2x2 outputs reads 4x4 pixels. Sums and differences of those pixels, times sums and
differences of the weights, give the tile from 16 products for each pair of channels instead of 36.
The weights' transform has halves in it, so it is doubled along each axis, and gives four times each
sum. Both transforms fit 16 bits. They pay only where the CPU multiplies 16 bits anyway.

A panel holds WIDTH starting sums, then int16 weights [16, depth / 2, WIDTH, 2].
"""
from libc.stdint cimport int32_t

from ..engine.scheduler cimport ALIGNMENT, divide_up, round_up
from ..simd.vector cimport (
    LANES, TILE_VECTORS, as_shorts, load_dot_weights, load_i16, load_i32, multiply_pairs, splat_i16,
    splat_i32, splat_word, store_i16, store_i32, vi16, vi32,
)
from ..gemm.bands cimport Band
from ..gemm.panels cimport STRIP_ROWS, WIDTH
from ..gemm.tiling cimport OutputStage, Patch, IndirectGemm

import numpy as np


cdef enum:
    TERMS = 16  # of a transformed tile
    TOGETHER = 6  # tiles whose sums stay in registers
    PATCH_TILES = 24  # at least; a patch is whole lines of tiles
    READ_SIZE = 8  # a tile has 16 terms of two bytes for each four codes that it steps over
    SHORTS = 2 * LANES

INPUT_READ_SIZE = READ_SIZE
LEAST_DEPTH = SHORTS
MOST_DEPTH = 256  # then a panel fits the L2 cache, and four times a sum fits int32


def packed(weights, starts):
    """Of int16 weights [channels, 3, 3, depth] less their zero point, and int32 starting sums."""
    channels, depth = weights.shape[0], weights.shape[3]
    terms = np.pad(weights, ((0, -channels % WIDTH), (0, 0), (0, 0), (0, 0)))
    for axis in (1, 2):
        a, b, c = np.moveaxis(terms, axis, 0)
        terms = np.stack([2 * a, a + b + c, a - b + c, 2 * c], axis)
    pairs = terms.reshape(-1, WIDTH, TERMS * depth // 2, 2).view(np.int32)[..., 0]
    starts = np.pad(starts, (0, -channels % WIDTH)).reshape(-1, 1, WIDTH)
    return np.concatenate([starts, pairs.transpose(0, 2, 1)], 1)


cdef inline void mix_inputs(vi16* d, int step) noexcept nogil:
    d[0], d[step], d[2 * step], d[3 * step] = (
        d[0] - d[2 * step], d[step] + d[2 * step], d[2 * step] - d[step], d[step] - d[3 * step]
    )


cdef inline void transform_tile(
    const char* codes, Py_ssize_t pitch, Py_ssize_t depth, char* terms, bint is_unsigned
) noexcept nogil:
    # One vector of channels.
    cdef vi16 d[TERMS]
    cdef int i, j
    for j in range(4):
        for i in range(4):
            d[4 * i + j] = as_shorts(load_dot_weights(codes + i * pitch + j * depth))
            if is_unsigned:
                d[4 * i + j] = d[4 * i + j] & splat_i16(255)
        mix_inputs(d + j, 4)
    for i in range(4):
        mix_inputs(d + 4 * i, 1)
        for j in range(4):
            store_i16(terms, d[4 * i + j])
            terms += 2 * depth


cdef inline void multiply_terms(
    const char* terms, Py_ssize_t tile_nbytes, Py_ssize_t depth, const int32_t* weights,
    int32_t* products, int tiles,
) noexcept nogil:
    # Into [TOGETHER, TERMS, WIDTH]. A constant count keeps the sums in registers.
    cdef vi32 sums[TOGETHER][TILE_VECTORS]
    cdef vi16 columns[TILE_VECTORS]
    cdef const char* end
    cdef vi16 pair
    cdef int term, t, v
    for term in range(TERMS):
        for t in range(tiles):
            for v in range(TILE_VECTORS):
                sums[t][v] = splat_i32(0)
        end = terms + 2 * depth
        while True:
            for v in range(TILE_VECTORS):
                columns[v] = load_i16(weights + v * LANES)
            for t in range(tiles):
                pair = as_shorts(splat_word(terms + t * tile_nbytes))
                for v in range(TILE_VECTORS):
                    sums[t][v] = sums[t][v] + multiply_pairs(pair, columns[v])
            terms, weights = terms + 4, weights + WIDTH
            if terms == end:
                break
        for t in range(tiles):
            for v in range(TILE_VECTORS):
                store_i32(products + (t * TERMS + term) * WIDTH + v * LANES, sums[t][v])


cdef void multiply_tiles(
    const char* terms, Py_ssize_t tile_nbytes, Py_ssize_t depth, const int32_t* weights,
    int32_t* products, Py_ssize_t tiles,
) noexcept nogil:
    # An odd count takes one tile more, for which there is room.
    if tiles > 4:
        multiply_terms(terms, tile_nbytes, depth, weights, products, TOGETHER)
    elif tiles > 2:
        multiply_terms(terms, tile_nbytes, depth, weights, products, 4)
    else:
        multiply_terms(terms, tile_nbytes, depth, weights, products, 2)


cdef inline void mix_products(vi32* m, int step) noexcept nogil:
    m[0], m[step] = m[0] + m[step] + m[2 * step], m[step] - m[2 * step] - m[3 * step]


cdef inline void restore_tile(
    const int32_t* products, const int32_t* starts, int32_t* sums, Py_ssize_t pitch, bint is_whole
) noexcept nogil:
    # One vector of channels. The last tile of a line of odd width is not whole.
    cdef vi32 m[TERMS]
    cdef int i, j
    for j in range(4):
        for i in range(4):
            m[4 * i + j] = load_i32(products + (4 * i + j) * WIDTH)
        mix_products(m + j, 4)
    for i in range(2):
        mix_products(m + 4 * i, 1)
        store_i32(sums + i * pitch, (m[4 * i] >> 2) + load_i32(starts))
        if is_whole:
            store_i32(sums + i * pitch + WIDTH, (m[4 * i + 1] >> 2) + load_i32(starts))


cdef class Winograd(IndirectGemm):
    """The band's windows are the tiles. The output is `height` by `width` pixels.

    The depth is even, from LEAST_DEPTH to MOST_DEPTH, and the caller has checked that no total can
    pass int32. Scratch holds the band's transformed tiles, a patch's sums, and the padded band.
    """

    cdef OutputStage stage
    cdef Py_ssize_t height, width, tile_nbytes, sums_offset, padded_offset
    cdef bint is_unsigned

    def __init__(
        self, Band band not None, Py_ssize_t height, Py_ssize_t width, Py_ssize_t depth,
        Py_ssize_t channels, input_dtype, OutputStage stage not None,
    ):
        cdef Py_ssize_t line_tiles = band.image.out_line_rows
        self.follow(
            band, round_up(PATCH_TILES, line_tiles), channels, 1, WIDTH,
            WIDTH * (4 + 2 * TERMS * depth), stage.itemsize,
        )
        if stage.channels < channels:
            raise ValueError(f"the output stage has {stage.channels} channels, too few")
        self.stage, self.height, self.width, self.depth = stage, height, width, depth
        self.is_unsigned = input_dtype.kind == "u"
        size = self.image.count * height * width * channels
        self.operand_nbytes = (*self.operand_nbytes[:2], size * stage.itemsize)
        # The line more keeps the tiles from all falling in one set of the cache.
        self.tile_nbytes = 2 * TERMS * depth + ALIGNMENT
        self.sums_offset = (self.band_rows + 1) * self.tile_nbytes
        self.padded_offset = self.sums_offset + 16 * WIDTH * self.patch_rows
        self.scratch_nbytes = self.padded_offset + self.band_lines * self.image.padded_nbytes
        self.nanoseconds = (0.05 * depth + 0.3) * size

    cdef void prepare(
        self, const char* x, Py_ssize_t row, Py_ssize_t rows, char* scratch
    ) noexcept nogil:
        cdef const char* band = self.pad_band(
            x, row, self.lines_for(rows), False, scratch + self.padded_offset
        )
        cdef Py_ssize_t pitch = self.image.padded_nbytes
        cdef Py_ssize_t depth = self.depth
        cdef const char* codes
        cdef Py_ssize_t tile, vector, c
        for tile in range(rows):
            codes = band + self.pixels[tile] // READ_SIZE
            for vector in range(divide_up(depth, SHORTS)):
                c = min(vector * SHORTS, depth - SHORTS)  # the last may overlap the one before
                if self.is_unsigned:
                    transform_tile(codes + c, pitch, depth, scratch + 2 * c, True)
                else:
                    transform_tile(codes + c, pitch, depth, scratch + 2 * c, False)
            scratch += self.tile_nbytes

    cdef void multiply(self, const Patch* patch, char** operands, char* scratch) noexcept nogil:
        cdef vi32 room[TOGETHER * TERMS * TILE_VECTORS]
        cdef int32_t* products = <int32_t*>room
        cdef const int32_t* starts = <const int32_t*>patch.panel
        cdef int32_t* sums = <int32_t*>(scratch + self.sums_offset)
        cdef Py_ssize_t width = self.width
        cdef Py_ssize_t first = 0, line = 0, x = 0
        cdef Py_ssize_t tiles, t
        cdef int v
        while first < patch.rows:
            tiles = min(<Py_ssize_t>TOGETHER, patch.rows - first)
            multiply_tiles(
                scratch + (patch.row_in_band + first) * self.tile_nbytes, self.tile_nbytes,
                self.depth, starts + WIDTH, products, tiles,
            )
            for t in range(tiles):
                for v in range(TILE_VECTORS):
                    restore_tile(
                        products + t * TERMS * WIDTH + v * LANES, starts + v * LANES,
                        sums + (line * width + x) * WIDTH + v * LANES, width * WIDTH, x + 1 < width,
                    )
                x += 2
                if x >= width:
                    line, x = line + 2, 0
            first += tiles
        self.finish_lines(sums, line, patch, operands[2])

    cdef void finish_lines(
        self, const int32_t* sums, Py_ssize_t lines, const Patch* tiles, char* y
    ) noexcept nogil:
        cdef Py_ssize_t top = 2 * (tiles.row % self.image_rows // self.image.out_line_rows)
        cdef Py_ssize_t left = min(lines, self.height - top) * self.width
        cdef Py_ssize_t stride = self.channels * self.stage.itemsize
        cdef Patch strip = tiles[0]
        strip.row = (tiles.row // self.image_rows * self.height + top) * self.width
        y += strip.column * self.stage.itemsize
        while left:
            strip.rows = min(left, <Py_ssize_t>STRIP_ROWS)
            self.stage.finish(sums, &strip, y + strip.row * stride, stride)
            sums, left = sums + strip.rows * WIDTH, left - strip.rows
            strip.row += strip.rows
