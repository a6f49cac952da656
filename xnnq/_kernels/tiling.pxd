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
