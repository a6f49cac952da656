"""A whole program as one step, whose tiles are cases. Each thread has a workspace of its own."""
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.stdint cimport int64_t

from .scheduler cimport ALIGNMENT, Program, Step, round_up


cdef struct Place:
    Py_ssize_t start  # an address, or else an offset in scratch
    Py_ssize_t stride  # from tile to tile, or -1 in scratch


cdef class Cases(Step):
    """The operand gets -1 for each tile that was run, or the index of the step that refused it.

    `buffers` has an (array, is_stacked) for each of the program's buffers, or None for one that
    nobody reads afterwards. A stacked array holds that buffer for every case. The program takes
    `together` cases at once, and the tiles start at case `first`.
    """

    cdef Program program
    cdef list arrays
    cdef Place* places
    cdef Py_ssize_t inner_scratch

    def __init__(
        self, Program program not None, list buffers, Py_ssize_t first, Py_ssize_t tiles,
        Py_ssize_t together,
    ):
        cdef Py_ssize_t index, start, stride, nbytes
        cdef Py_buffer view
        if len(buffers) != program.buffers:
            raise ValueError(f"the program takes {program.buffers} buffers, not {len(buffers)}")
        self.program, self.arrays = program, buffers
        self.places = <Place*>PyMem_Realloc(self.places, program.buffers * sizeof(Place))
        if self.places == NULL:
            raise MemoryError
        self.scratch_nbytes = round_up(program.buffers * sizeof(char*), ALIGNMENT)
        for index, buffer in enumerate(buffers):
            nbytes = program.needed_nbytes[index]
            if buffer is None:
                self.places[index] = Place(self.scratch_nbytes, -1)
                self.scratch_nbytes += round_up(nbytes, ALIGNMENT)
                continue
            array, is_stacked = buffer
            PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
            PyBuffer_Release(&view)  # an array's memory stays where it is while it is kept
            stride = view.len // max(len(array), 1) if is_stacked else 0
            start, stride = first * stride, together * stride
            if start < 0 or start + (tiles - 1) * stride + nbytes > view.len:
                raise ValueError(f"buffer {index} is smaller than its steps need")
            self.places[index] = Place(<Py_ssize_t>view.buf + start, stride)
        self.inner_scratch = self.scratch_nbytes
        self.scratch_nbytes += program.scratch_nbytes
        self.tiles, self.nanoseconds = tiles, tiles * program.nanoseconds
        self.operand_nbytes = (8 * tiles,)

    def __dealloc__(self):
        PyMem_Free(self.places)

    cdef bint run(
        self, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil:
        cdef char** buffers = <char**>scratch
        cdef Py_ssize_t case, index, start, stride, refused
        for case in range(first, last):
            for index in range(self.program.buffers):
                start, stride = self.places[index].start, self.places[index].stride
                buffers[index] = scratch + start if stride < 0 else <char*>start + case * stride
            refused = self.program.execute(
                0, self.program.length, buffers, scratch + self.inner_scratch, 1, NULL, True
            )
            (<int64_t*>operands[0])[case] = refused
            if refused >= 0:
                return True
        return False
