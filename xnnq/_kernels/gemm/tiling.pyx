"""The order in which a matrix product or a convolution visits its output, for every element type.

The output has a row for each pixel. Weights are packed in panels, each as wide as the register
tile. Rows go in bands that fit the L2 cache and lie within one image, so a panel is read from
memory once a band. A scheduler tile is one band by one panel. Small panels go in blocks that fit
the L1 cache, and a block does each patch of rows whole, while its cache lines are there too.
"""
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from ..engine.scheduler cimport Step, divide_up
from ..quantize.row_parameters cimport buffer_nbytes, parameters_of
from .bands cimport Band, Image, offsets_in


cdef enum:
    OWN = 256  # which is no byte
    BLOCK_NBYTES = 8192

# As a band's fill: x is a dynamic buffer whose rows are images, each padded with its zero point.
OWN_ZERO_POINT = OWN


cdef class OutputStage:
    """Writes a patch's sums, whose rows are a panel wide, as rows `stride` bytes apart.

    For `finish`, a patch of one row may be up to STRIP_ROWS panels wide.
    """

    cdef void finish(
        self, const int32_t* sums, const Patch* patch, char* out, Py_ssize_t stride
    ) noexcept nogil:
        pass

    cdef void finish_wide(
        self, const int64_t* sums, const Patch* patch, char* out, Py_ssize_t stride
    ) noexcept nogil:
        pass


cdef class TiledGemm(Step):
    """Operands: x, packed weights, output [rows, channels]."""

    cdef void cut(
        self, Py_ssize_t rows, Py_ssize_t image_rows, Py_ssize_t band_rows, Py_ssize_t patch_rows,
        Py_ssize_t channels, Py_ssize_t groups, Py_ssize_t panel_width, Py_ssize_t panel_nbytes,
    ) noexcept:
        self.rows, self.image_rows, self.channels = rows, max(image_rows, 1), channels
        self.band_rows, self.patch_rows = band_rows, patch_rows
        self.image_bands = divide_up(self.image_rows, band_rows)
        self.panel_width, self.panel_nbytes = panel_width, panel_nbytes
        self.group_channels = channels // groups
        self.group_panels = divide_up(self.group_channels, panel_width)
        self.panels = groups * self.group_panels
        self.block_panels = max(BLOCK_NBYTES // max(panel_nbytes, 1), 1)
        self.tiles = rows // self.image_rows * self.image_bands * self.panels

    cdef void prepare(
        self, const char* x, Py_ssize_t row, Py_ssize_t rows, char* scratch
    ) noexcept nogil:
        # Called on entering a band, to lay its rows out as `multiply` wants them.
        pass

    cdef void multiply(self, const Patch* patch, char** operands, char* scratch) noexcept nogil:
        pass

    cdef bint run(
        self, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil:
        self.run_rows(self.rows, first, last, operands, scratch)
        return False

    cdef void apply(
        self, const void* x, const void* packed, void* y, Py_ssize_t rows, char* scratch
    ) noexcept nogil:
        # For another step to call: all the tiles, on at most `self.rows` rows of a matrix.
        cdef char* operands[3]
        operands[0], operands[1], operands[2] = <char*>x, <char*>packed, <char*>y
        if self.panels:
            self.run_rows(rows, 0, divide_up(rows, self.band_rows) * self.panels, operands, scratch)

    cdef void run_rows(
        self, Py_ssize_t rows, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil:
        cdef Py_ssize_t band, in_image, start, count, first_panel, last_panel, panel
        for band in range(first // self.panels, divide_up(last, self.panels)):
            in_image = band % self.image_bands * self.band_rows
            start = band // self.image_bands * self.image_rows + in_image
            count = min(self.band_rows, self.image_rows - in_image, rows - start)
            self.prepare(operands[0], start, count, scratch)
            panel = first_panel = max(first - band * self.panels, 0)
            last_panel = min(last - band * self.panels, self.panels)
            while panel < last_panel:
                run_block(
                    self, start, count, panel, min(panel + self.block_panels, last_panel),
                    first_panel, operands, scratch,
                )
                panel += self.block_panels


cdef inline void run_block(
    TiledGemm step, Py_ssize_t start, Py_ssize_t rows, Py_ssize_t first, Py_ssize_t last,
    Py_ssize_t first_in_band, char** operands, char* scratch,
) noexcept nogil:
    # The panels from `first` up to `last`, on the band of these rows.
    cdef Py_ssize_t first_group = first // step.group_panels
    cdef Py_ssize_t first_column = first % step.group_panels * step.panel_width
    cdef Py_ssize_t panel, column
    cdef Patch patch
    patch.row_in_band = 0
    while patch.row_in_band < rows:
        patch.row = start + patch.row_in_band
        patch.rows = min(step.patch_rows, rows - patch.row_in_band)
        patch.group, column = first_group, first_column
        for panel in range(first, last):
            patch.panel = operands[1] + panel * step.panel_nbytes
            patch.enters_group = column == 0 or panel == first_in_band
            patch.column = patch.group * step.group_channels + column
            patch.columns = min(step.panel_width, step.group_channels - column)
            step.multiply(&patch, operands, scratch)
            column += step.panel_width
            if column >= step.group_channels:
                patch.group, column = patch.group + 1, 0
        patch.row_in_band += patch.rows


cdef class IndirectGemm(TiledGemm):
    """A product whose rows are windows on a padded band of an image.

    Nothing is copied once for each window: row r of a band reads from `pixels[r] + taps[t]`.
    """

    cdef follow(
        self, Band band, Py_ssize_t patch_rows, Py_ssize_t channels, Py_ssize_t groups,
        Py_ssize_t panel_width, Py_ssize_t panel_nbytes, Py_ssize_t output_itemsize,
    ):
        self.band, self.image, self.band_lines = band, band.image, band.lines
        self.pixels, self.taps = offsets_in(band.pixels), offsets_in(band.taps)
        self.tap_count = len(band.taps)
        cdef Py_ssize_t image_rows = self.image.out_height * self.image.out_line_rows
        self.cut(
            self.image.count * image_rows, image_rows, len(band.pixels), patch_rows, channels,
            groups, panel_width, panel_nbytes,
        )
        cdef Py_ssize_t size = self.image.count * self.image.height * self.image.line_nbytes
        self.operand_nbytes = (
            buffer_nbytes(size, self.image.count) if self.image.fill == OWN else size,
            self.panels * panel_nbytes,
            self.rows * channels * output_itemsize,
        )

    cdef Py_ssize_t lines_for(self, Py_ssize_t rows) noexcept nogil:
        return (rows // self.image.out_line_rows - 1) * self.image.stride + self.image.span

    cdef Lines lines_at(self, const char* x, Py_ssize_t row) noexcept nogil:
        # Of the band whose first output is `row`.
        cdef const Image* image = &self.image
        cdef Py_ssize_t out_line = row // image.out_line_rows
        cdef Py_ssize_t index = out_line // image.out_height
        cdef Py_ssize_t nbytes = image.height * image.line_nbytes
        cdef int fill = image.fill
        if fill == OWN:
            fill = parameters_of(x, image.count * nbytes)[index].zero_point
        return Lines(
            x + index * nbytes, out_line % image.out_height * image.stride - image.top, fill
        )

    cdef void pad_line(
        self, const char* x, Py_ssize_t row, Py_ssize_t line, char* out
    ) noexcept nogil:
        cdef const Image* image = &self.image
        cdef Lines lines = self.lines_at(x, row)
        cdef Py_ssize_t end = image.left_nbytes + image.line_nbytes
        if not 0 <= lines.top + line < image.height:
            memset(out, lines.fill, image.padded_nbytes)
            return
        x = lines.image + (lines.top + line) * image.line_nbytes
        memset(out, lines.fill, image.left_nbytes)
        memcpy(out + image.left_nbytes, x, image.line_nbytes)
        memset(out + end, lines.fill, image.padded_nbytes - end)

    cdef const char* pad_band(
        self, const char* x, Py_ssize_t row, Py_ssize_t lines, bint must_copy, char* out
    ) noexcept nogil:
        # Returns the band, which is part of x itself where it needs no padding.
        cdef const Image* image = &self.image
        cdef Lines source = self.lines_at(x, row)
        cdef Py_ssize_t line
        if not must_copy and image.padded_nbytes == image.line_nbytes:
            if 0 <= source.top <= image.height - lines:
                return source.image + source.top * image.line_nbytes
        for line in range(lines):
            self.pad_line(x, row, line, out + line * image.padded_nbytes)
        return out
