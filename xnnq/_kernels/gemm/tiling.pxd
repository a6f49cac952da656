from libc.stdint cimport int32_t, int64_t

from ..engine.scheduler cimport Step, divide_up, round_up
from .bands cimport Band, Image


cdef struct Patch:
    # The part of the output that one call of `multiply` computes.
    Py_ssize_t row, rows
    Py_ssize_t column, columns
    Py_ssize_t row_in_band, group
    bint enters_group  # no patch before it had these rows and this group
    const char* panel


cdef struct Lines:
    # Where a band comes from.
    const char* image
    Py_ssize_t top  # its first line, which may lie above the image
    int fill


cdef class OutputStage:
    cdef readonly Py_ssize_t itemsize, channels

    cdef void finish(
        self, const int32_t* sums, const Patch* patch, char* out, Py_ssize_t stride
    ) noexcept nogil
    cdef void finish_wide(
        self, const int64_t* sums, const Patch* patch, char* out, Py_ssize_t stride
    ) noexcept nogil


cdef class TiledGemm(Step):
    cdef Py_ssize_t rows, depth, channels
    cdef Py_ssize_t image_rows, band_rows, image_bands, patch_rows
    cdef Py_ssize_t group_channels, group_panels, panels, panel_width, panel_nbytes
    cdef Py_ssize_t block_panels

    cdef void cut(
        self, Py_ssize_t rows, Py_ssize_t image_rows, Py_ssize_t band_rows, Py_ssize_t patch_rows,
        Py_ssize_t channels, Py_ssize_t groups, Py_ssize_t panel_width, Py_ssize_t panel_nbytes,
    ) noexcept
    cdef void run_rows(
        self, Py_ssize_t rows, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil
    cdef void apply(
        self, const void* x, const void* packed, void* y, Py_ssize_t rows, char* scratch
    ) noexcept nogil
    cdef void prepare(
        self, const char* x, Py_ssize_t row, Py_ssize_t rows, char* scratch
    ) noexcept nogil
    cdef void multiply(self, const Patch* patch, char** operands, char* scratch) noexcept nogil


cdef class IndirectGemm(TiledGemm):
    cdef Image image
    cdef Band band
    cdef const Py_ssize_t* pixels
    cdef const Py_ssize_t* taps
    cdef Py_ssize_t tap_count, band_lines

    cdef follow(
        self, Band band, Py_ssize_t patch_rows, Py_ssize_t channels, Py_ssize_t groups,
        Py_ssize_t panel_width, Py_ssize_t panel_nbytes, Py_ssize_t output_itemsize,
    )
    cdef Py_ssize_t lines_for(self, Py_ssize_t rows) noexcept nogil
    cdef Lines lines_at(self, const char* x, Py_ssize_t row) noexcept nogil
    cdef void pad_line(
        self, const char* x, Py_ssize_t row, Py_ssize_t line, char* out
    ) noexcept nogil
    cdef const char* pad_band(
        self, const char* x, Py_ssize_t row, Py_ssize_t lines, bint must_copy, char* out
    ) noexcept nogil


cdef inline Py_ssize_t even_share(
    Py_ssize_t rows, Py_ssize_t row_nbytes, Py_ssize_t unit
) noexcept nogil:
    # The rows of a band that fits the L2 cache. Equal bands give threads equal shares.
    cdef Py_ssize_t most_rows = max(128 * 1024 // max(row_nbytes, 512), unit)
    return round_up(max(divide_up(rows, max(divide_up(rows, most_rows), 1)), 1), unit)


cdef inline void finish_row(
    OutputStage stage, const int32_t* sums, Py_ssize_t column, Py_ssize_t end, char* y
) noexcept nogil:
    cdef Patch patch = Patch(0, 1, column, end - column, 0, 0, True, NULL)
    stage.finish(sums, &patch, y + column * stage.itemsize, 0)
