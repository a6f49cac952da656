from .scheduler cimport Step


cdef struct Patch:
    # The part of the output that one call of `multiply` computes.
    Py_ssize_t row, rows
    Py_ssize_t column, columns
    Py_ssize_t row_in_band
    const char* panel


cdef class TiledProduct(Step):
    cdef Py_ssize_t rows, depth, channels
    cdef Py_ssize_t patch_rows, panel_width, panel_nbytes, panels, band_rows

    cdef void prepare(
        self, const char* x, Py_ssize_t row, Py_ssize_t rows, char* scratch
    ) noexcept nogil
    cdef void multiply(self, const Patch* patch, char** operands, char* scratch) noexcept nogil
