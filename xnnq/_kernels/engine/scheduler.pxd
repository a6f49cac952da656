from cpython.object cimport PyObject


cdef enum:
    MAX_OPERANDS = 8
    ALIGNMENT = 64


cdef class Step:
    cdef readonly tuple operand_nbytes
    cdef readonly Py_ssize_t tiles
    cdef Py_ssize_t scratch_nbytes
    cdef readonly double nanoseconds  # roughly, on one core; it decides how many threads are used

    cdef bint run(
        self, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil


cdef struct Instruction:
    PyObject* step
    int operands
    int most_threads
    Py_ssize_t buffer[MAX_OPERANDS]
    Py_ssize_t offset[MAX_OPERANDS]


cdef class Program:
    cdef list kept_alive
    cdef Instruction* instructions
    cdef Py_ssize_t* needed_nbytes
    cdef Py_ssize_t length, atomic_steps, inputs, buffers
    cdef readonly Py_ssize_t scratch_nbytes
    cdef int most_threads
    cdef readonly double nanoseconds

    cdef append(self, Step step, list places)
    cdef double* address_of_times(self, double[::1] seconds) except NULL
    cdef Py_ssize_t run_on(
        self, char** buffers, const Py_ssize_t* nbytes, int threads, double* seconds
    ) except -2
    cdef Py_ssize_t execute(
        self, Py_ssize_t first, Py_ssize_t last, char** buffers, char* scratch, int threads,
        double* seconds, bint may_stop,
    ) noexcept nogil


cdef inline Py_ssize_t divide_up(Py_ssize_t size, Py_ssize_t unit) noexcept nogil:
    return (size + unit - 1) // unit


cdef inline Py_ssize_t round_up(Py_ssize_t size, Py_ssize_t unit) noexcept nogil:
    return divide_up(size, unit) * unit
