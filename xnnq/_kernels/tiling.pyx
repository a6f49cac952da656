"""The order in which a matrix product visits its output, for every element type.

Weights are packed in panels, each as wide as the register tile. Rows go in bands that fit the L2
cache, so a panel is read from memory once a band. A scheduler tile is one band by one panel.
"""
from .scheduler cimport Step, divide_up, round_up


cdef enum:
    BAND_NBYTES = 128 * 1024


cdef class TiledProduct(Step):
    """Operands: x [rows, depth], packed weights, output [rows, channels]."""

    def __init__(
        self, Py_ssize_t rows, Py_ssize_t depth, Py_ssize_t channels, Py_ssize_t itemsize,
        Py_ssize_t patch_rows, Py_ssize_t row_nbytes, Py_ssize_t panel_width,
        Py_ssize_t panel_nbytes,
    ):
        self.rows, self.depth, self.channels = rows, depth, channels
        self.patch_rows, self.panel_width, self.panel_nbytes = patch_rows, panel_width, panel_nbytes
        self.panels = divide_up(channels, panel_width)
        # Bands of equal height, so that threads get equal shares.
        cdef Py_ssize_t most_rows = max(BAND_NBYTES // max(row_nbytes, 512), patch_rows)
        cdef Py_ssize_t bands = max(divide_up(rows, most_rows), 1)
        self.band_rows = round_up(max(divide_up(rows, bands), 1), patch_rows)
        self.tiles = divide_up(rows, self.band_rows) * self.panels
        self.operand_nbytes = (
            rows * depth * itemsize, self.panels * panel_nbytes, rows * channels * itemsize
        )
        self.nanoseconds = 0.01 * itemsize * rows * depth * channels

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
        # For another step to call: all the tiles, on at most `self.rows` rows.
        cdef char* operands[3]
        operands[0], operands[1], operands[2] = <char*>x, <char*>packed, <char*>y
        if self.panels:
            self.run_rows(rows, 0, divide_up(rows, self.band_rows) * self.panels, operands, scratch)

    cdef void run_rows(
        self, Py_ssize_t rows, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil:
        cdef Py_ssize_t band_start = first // self.panels * self.band_rows
        cdef Py_ssize_t panel = first % self.panels
        cdef Py_ssize_t band_rows, tile
        cdef Patch patch
        for tile in range(first, last):
            band_rows = min(self.band_rows, rows - band_start)
            if panel == 0 or tile == first:
                self.prepare(operands[0], band_start, band_rows, scratch)
            patch.panel = operands[1] + panel * self.panel_nbytes
            patch.column = panel * self.panel_width
            patch.columns = min(self.panel_width, self.channels - patch.column)
            patch.row_in_band = 0
            while patch.row_in_band < band_rows:
                patch.row = band_start + patch.row_in_band
                patch.rows = min(self.patch_rows, band_rows - patch.row_in_band)
                self.multiply(&patch, operands, scratch)
                patch.row_in_band += patch.rows
            panel += 1
            if panel == self.panels:
                panel = 0
                band_start += self.band_rows
