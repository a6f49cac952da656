"""8-bit products whose one window is the whole input, as in dense and streaming models.

They are so short that the fixed costs of bands and patches would be most of their time. So the
sums of many panels go to the output stage as one long row.
"""
from libc.stdint cimport int32_t

from ..engine.codes cimport INT8, storage_of
from ..engine.scheduler cimport Step, divide_up
from ..gemm.panels cimport STRIP_ROWS, WIDTH, PanelHeader, dot_flip, vectors_for
from ..gemm.tiling cimport OutputStage, finish_row
from ..gemm.words cimport READ_SIZE, copy_codes
from ..simd.vector cimport (
    DOT_DEPTH, LANES, TILE_VECTORS, VECTOR_BYTES, as_shorts, dot, load_dot_weights, load_i32,
    multiply_pairs, splat_i32, splat_word, store_i32, vi32, widen_u8,
)

import numpy as np


cdef enum:
    SUMS = 8  # vectors of them in registers, which hide the dot product's latency
    TOGETHER = SUMS // TILE_VECTORS  # panels
    LONGEST_ROW = STRIP_ROWS * WIDTH


cdef inline bint accumulate(
    const char* words, Py_ssize_t groups, const char* panel, Py_ssize_t panel_nbytes, int32_t* out,
    int panels, int vectors,
) noexcept nogil:
    # Constant counts keep the sums in registers. Returns whether any panel is wide.
    cdef vi32 sums[TOGETHER][TILE_VECTORS]
    cdef const char* weights = panel + sizeof(PanelHeader)
    cdef const PanelHeader* header
    cdef bint is_wide = False
    cdef vi32 word
    cdef Py_ssize_t k
    cdef int p, v
    for p in range(panels):
        header = <const PanelHeader*>(panel + p * panel_nbytes)
        is_wide |= header.is_wide[0]
        for v in range(vectors):
            sums[p][v] = load_i32(header.start + v * LANES)
    for k in range(groups):
        word = splat_word(words + 4 * k)
        for p in range(panels):
            for v in range(vectors):
                sums[p][v] = dot(sums[p][v], word, load_dot_weights(
                    weights + p * panel_nbytes + v * LANES * DOT_DEPTH
                ))
        weights += vectors * LANES * DOT_DEPTH
    for p in range(panels):
        for v in range(vectors):
            store_i32(out + p * WIDTH + v * LANES, sums[p][v])
    return is_wide


cdef class RowGemm(Step):
    """Stands in for a `gemm.int8.Gemm` of one group, whose weights have no zero point.

    It has that step's operands and tiles, and leaves to it the sums that could pass int32.
    """

    cdef Step general
    cdef OutputStage stage
    cdef Py_ssize_t depth, channels, panel_nbytes
    cdef int flip

    def __init__(
        self, Step general not None, Py_ssize_t depth, Py_ssize_t channels, input_dtype,
        OutputStage stage not None,
    ):
        self.general, self.stage, self.depth, self.channels = general, stage, depth, channels
        self.operand_nbytes, self.tiles = general.operand_nbytes, general.tiles
        self.panel_nbytes = general.operand_nbytes[1] // max(self.tiles, 1)
        self.flip, self.nanoseconds = dot_flip(input_dtype), general.nanoseconds
        self.scratch_nbytes = max(general.scratch_nbytes, (depth + VECTOR_BYTES) * READ_SIZE)

    cdef bint run(
        self, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil:
        cdef int32_t sums[LONGEST_ROW]
        cdef const char* panel
        cdef Py_ssize_t end
        copy_codes(operands[0], self.depth, self.flip, scratch, READ_SIZE)
        while first < last:
            end = min((first + STRIP_ROWS) * WIDTH, last * WIDTH, self.channels)
            panel = operands[1] + first * self.panel_nbytes
            if self.sum_panels(scratch, panel, end - first * WIDTH, sums):
                return self.general.run(first, last, operands, scratch)
            finish_row(self.stage, sums, first * WIDTH, end, operands[2])
            first += STRIP_ROWS
        return False

    cdef bint sum_panels(
        self, const char* words, const char* panel, Py_ssize_t columns, int32_t* sums
    ) noexcept nogil:
        cdef Py_ssize_t groups = divide_up(self.depth, DOT_DEPTH)
        cdef Py_ssize_t nbytes = self.panel_nbytes
        cdef bint is_wide = False
        cdef int panels
        while columns > 0:
            panels = TOGETHER if columns >= TOGETHER * WIDTH else 1
            if panels == TOGETHER:
                is_wide |= accumulate(words, groups, panel, nbytes, sums, TOGETHER, TILE_VECTORS)
            elif vectors_for(columns) == 1:
                is_wide |= accumulate(words, groups, panel, nbytes, sums, 1, 1)
            elif vectors_for(columns) == 2 or TILE_VECTORS == 2:
                is_wide |= accumulate(words, groups, panel, nbytes, sums, 1, 2)
            else:
                is_wide |= accumulate(words, groups, panel, nbytes, sums, 1, TILE_VECTORS)
            panel, sums = panel + panels * nbytes, sums + panels * WIDTH
            columns -= panels * WIDTH
        return is_wide


cdef class RowDepthwise(Step):
    """Operands: x [taps, channels], and the output. There is at least a vector of channels.

    `weights` are int32 [taps, channels], less their zero point. No sum may pass int32.
    """

    cdef OutputStage stage
    cdef const int32_t[:, ::1] weights
    cdef const int32_t[::1] start
    cdef int flip

    def __init__(self, weights, bias, input_dtype, int zero_point, OutputStage stage not None):
        taps, channels = weights.shape
        if not LANES <= channels <= stage.channels:
            raise ValueError(f"there are {channels} channels, too few or too many")
        self.flip = 128 if storage_of(input_dtype) == INT8 else 0
        self.start = (bias - (zero_point + self.flip) * weights.sum(0)).astype(np.int32)
        self.stage, self.weights = stage, np.ascontiguousarray(weights, np.int32)
        self.operand_nbytes = (taps * channels, channels * stage.itemsize)
        self.tiles = divide_up(channels, LONGEST_ROW)
        self.nanoseconds = (0.03 * taps + 0.2) * channels

    cdef bint run(
        self, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil:
        # The last vector of channels overlaps the one before it, which may be another tile's.
        cdef int32_t sums[LANES + LONGEST_ROW + LANES]
        cdef Py_ssize_t channels = self.weights.shape[1]
        cdef vi32 flips = splat_i32(self.flip)
        cdef Py_ssize_t tile, column, end, j, at, tap
        cdef vi32 total
        for tile in range(first, last):
            column = tile * LONGEST_ROW
            end = min(column + LONGEST_ROW, channels)
            for j in range(divide_up(end - column, LANES)):
                at = min(column + j * LANES, channels - LANES)
                total = load_i32(&self.start[at])
                for tap in range(self.weights.shape[0]):
                    total = total + multiply_pairs(
                        as_shorts(widen_u8(operands[0] + tap * channels + at) ^ flips),
                        as_shorts(load_i32(&self.weights[tap, at])),
                    )
                store_i32(sums + LANES + at - column, total)
            store_i32(sums + LANES + end - column, splat_i32(0))  # the stage reads whole vectors
            finish_row(self.stage, sums + LANES, column, end, operands[1])
        return False
