"""Copying rows of bytes between strided places. copies.py plans the work."""
from libc.string cimport memcpy

from .scheduler cimport MAX_OPERANDS, Step, divide_up


cdef enum:
    CHUNK_NBYTES = 16384


cdef class Walk(Step):
    """Calls `visit` for runs along the last axis. Each place is (nbytes, start, strides)."""

    def __init__(self, lengths, places, Py_ssize_t item_nbytes):
        cdef int axis, k
        self.axes, self.operand_count = len(lengths), len(places)
        if not 1 <= self.axes <= MAX_AXES or self.operand_count > MAX_OPERANDS:
            raise ValueError(f"{lengths} has too many axes or operands")
        self.chunk = max(CHUNK_NBYTES // item_nbytes, 1)
        self.chunks = self.tiles = divide_up(lengths[self.axes - 1], self.chunk)
        self.nanoseconds = 1 + 0.03 * item_nbytes
        for axis in range(self.axes):
            self.lengths[axis] = lengths[axis]
            self.nanoseconds *= self.lengths[axis]
            self.tiles *= self.lengths[axis] if axis < self.axes - 1 else 1
        for k, (_, start, strides) in enumerate(places):
            self.starts[k] = start
            for axis in range(self.axes):
                self.strides[k][axis] = strides[axis]
        self.operand_nbytes = tuple([place[0] for place in places])

    cdef void visit(self, char** pointers, Py_ssize_t count) noexcept nogil:
        pass

    cdef bint run(
        self, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil:
        cdef char* pointers[MAX_OPERANDS]
        cdef Py_ssize_t index[MAX_AXES]
        cdef Py_ssize_t outer = first // self.chunks
        cdef int inner = self.axes - 1
        cdef int axis, k
        index[inner] = first % self.chunks * self.chunk
        for axis in range(inner - 1, -1, -1):
            index[axis] = outer % self.lengths[axis]
            outer //= self.lengths[axis]
        for _ in range(last - first):
            for k in range(self.operand_count):
                pointers[k] = operands[k] + self.starts[k]
                for axis in range(self.axes):
                    pointers[k] += index[axis] * self.strides[k][axis]
            self.visit(pointers, min(self.chunk, self.lengths[inner] - index[inner]))
            axis = inner
            index[axis] += self.chunk
            while axis and index[axis] >= self.lengths[axis]:
                index[axis] = 0
                axis -= 1
                index[axis] += 1
        return False


cdef inline void copy_rows(
    const char* source, char* target, Py_ssize_t source_step, Py_ssize_t target_step,
    Py_ssize_t rows, Py_ssize_t width, Py_ssize_t piece,
) noexcept nogil:
    # Two moves of a constant size, which overlap as far as needed, cover any width up to twice it.
    for _ in range(rows):
        memcpy(target, source, piece)
        if width != piece:
            memcpy(target + width - piece, source + width - piece, piece)
        source += source_step
        target += target_step


cdef class CopyRows(Walk):
    """Operands: the source and the target. Each index of `lengths` is a row of `width` bytes."""

    cdef Py_ssize_t width

    def __init__(self, lengths, places, Py_ssize_t width):
        super().__init__(lengths, places, width)
        self.width = width

    cdef void visit(self, char** pointers, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t width = self.width
        cdef Py_ssize_t source_step = self.strides[0][self.axes - 1]
        cdef Py_ssize_t target_step = self.strides[1][self.axes - 1]
        cdef char* source = pointers[0]
        cdef char* target = pointers[1]
        if width == 1:
            copy_rows(source, target, source_step, target_step, count, 1, 1)
        elif width < 4:
            copy_rows(source, target, source_step, target_step, count, width, 2)
        elif width < 8:
            copy_rows(source, target, source_step, target_step, count, width, 4)
        elif width < 16:
            copy_rows(source, target, source_step, target_step, count, width, 8)
        elif width < 32:
            copy_rows(source, target, source_step, target_step, count, width, 16)
        elif width < 64:
            copy_rows(source, target, source_step, target_step, count, width, 32)
        elif width < 128:
            copy_rows(source, target, source_step, target_step, count, width, 64)
        else:
            copy_rows(source, target, source_step, target_step, count, width, width)
