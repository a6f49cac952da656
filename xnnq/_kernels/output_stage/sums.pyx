"""Keeps the sums of a product as they are, or joins several for another output stage."""
from libc.stdint cimport INT32_MAX, INT32_MIN, int32_t, int64_t
from libc.string cimport memcpy

from ..engine.scheduler cimport Step, divide_up
from ..gemm.panels cimport STRIP_ROWS, WIDTH
from ..gemm.tiling cimport OutputStage, Patch

import numpy as np


cdef class KeepSums(OutputStage):
    """Stores the accumulators themselves, as int64 or saturated to int32."""

    def __init__(self, Py_ssize_t itemsize):
        self.itemsize, self.channels = itemsize, np.iinfo(np.intp).max

    cdef void finish(
        self, const int32_t* sums, const Patch* patch, char* out, Py_ssize_t stride
    ) noexcept nogil:
        cdef Py_ssize_t r, j
        for r in range(patch.rows):
            if self.itemsize == 8:
                for j in range(patch.columns):
                    (<int64_t*>(out + r * stride))[j] = sums[r * WIDTH + j]
            elif patch.columns == WIDTH:
                memcpy(out + r * stride, sums + r * WIDTH, 4 * WIDTH)
            else:
                memcpy(out + r * stride, sums + r * WIDTH, 4 * patch.columns)

    cdef void finish_wide(
        self, const int64_t* sums, const Patch* patch, char* out, Py_ssize_t stride
    ) noexcept nogil:
        cdef Py_ssize_t r, j
        for r in range(patch.rows):
            if self.itemsize == 8:
                memcpy(out + r * stride, sums + r * WIDTH, 8 * patch.columns)
                continue
            for j in range(patch.columns):
                (<int32_t*>(out + r * stride))[j] = <int32_t>min(
                    max(sums[r * WIDTH + j], INT32_MIN), INT32_MAX
                )


cdef class JoinSums(Step):
    """Finishes weight * high + low + bias, which is how a 16-bit input's two bytes are joined.

    Operands: int32 high and low [rows, channels], int32 or int64 bias [channels], and the output.
    It refuses a bias outside [-2**bias_bits, 2**bias_bits). One of 31 bits is int32.
    With `has_wide_weights`, two more operands are high and low for the weights' own high bytes.
    """

    cdef OutputStage stage
    cdef Py_ssize_t rows, channels
    cdef int32_t weight, bias_bits
    cdef bint has_wide_weights

    def __init__(
        self, Py_ssize_t rows, Py_ssize_t channels, int32_t weight, OutputStage stage not None,
        int bias_bits, bint has_wide_weights=False,
    ):
        if stage.channels < channels:
            raise ValueError(f"the output stage has {stage.channels} channels, too few")
        self.rows, self.channels, self.weight, self.stage = rows, channels, weight, stage
        self.bias_bits, self.scratch_nbytes = bias_bits, 8 * channels
        size, bias_nbytes = rows * channels, (8 if bias_bits > 31 else 4) * channels
        self.operand_nbytes = (4 * size, 4 * size, bias_nbytes, stage.itemsize * size)
        self.operand_nbytes += (4 * size, 4 * size) * has_wide_weights
        self.has_wide_weights = has_wide_weights
        self.tiles, self.nanoseconds = divide_up(rows, STRIP_ROWS), 0.8 * size

    cdef bint run(
        self, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil:
        cdef int64_t sums[STRIP_ROWS * WIDTH]
        cdef const int32_t* high = <const int32_t*>operands[0]
        cdef const int32_t* low = <const int32_t*>operands[1]
        cdef int64_t* bias = <int64_t*>(operands[2] if self.bias_bits > 31 else scratch)
        cdef int64_t sizes = 0
        cdef Py_ssize_t itemsize = self.stage.itemsize
        cdef int64_t weight = self.weight
        cdef Py_ssize_t tile, r, j, at
        cdef Patch patch
        if self.bias_bits <= 31:
            for j in range(self.channels):
                bias[j] = (<const int32_t*>operands[2])[j]
        for j in range(self.channels):
            sizes |= bias[j] ^ (bias[j] >> 63)
        if sizes >> self.bias_bits:
            return True
        for tile in range(first, last):
            patch.row, patch.column = tile * STRIP_ROWS, 0
            patch.rows = min(<Py_ssize_t>STRIP_ROWS, self.rows - patch.row)
            while patch.column < self.channels:
                patch.columns = min(<Py_ssize_t>WIDTH, self.channels - patch.column)
                for r in range(patch.rows):
                    at = (patch.row + r) * self.channels + patch.column
                    for j in range(patch.columns):
                        sums[r * WIDTH + j] = (
                            weight * high[at + j] + low[at + j] + bias[patch.column + j]
                        )
                    for j in range(patch.columns if self.has_wide_weights else 0):
                        sums[r * WIDTH + j] += 256 * (
                            weight * (<const int32_t*>operands[4])[at + j]
                            + (<const int32_t*>operands[5])[at + j]
                        )
                    for j in range(patch.columns, WIDTH):
                        sums[r * WIDTH + j] = 0
                at = patch.row * self.channels + patch.column
                self.stage.finish_wide(
                    sums, &patch, operands[3] + at * itemsize, self.channels * itemsize
                )
                patch.column += WIDTH
        return False
