"""Broadcasting and leftover elements, for every elementwise kernel.

A kernel overrides `apply`, and only ever sees dense inputs whose length is a multiple of BLOCK.
Anything else is first laid out that way in scratch memory, a tile at a time.
"""
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from ..movement.rows cimport fill, lay_out_rows, repeat
from .loops cimport MAX_INPUTS, MAX_RANK, Loops, Source
from .scheduler cimport ALIGNMENT, Step, divide_up, round_up


cdef enum:
    UNIT = 64  # the BLOCK of the widest variant
    TILE = 2048


cdef class Elementwise(Step):
    """`itemsizes` are the inputs', then the outputs'.

    With `scalars`, every input but the first is constant along the last axis, and `apply` reads
    one element of each. The first output may be given the very memory of an input of its size.
    """

    def __init__(self, Loops loops not None, itemsizes, bint scalars=False):
        self.follow(loops, tuple(itemsizes), scalars)

    cdef follow(self, Loops loops, tuple itemsizes, bint scalars):
        cdef Py_ssize_t itemsize, largest = 0
        cdef list nbytes = []
        cdef int k
        self.rank, self.inputs, self.size = loops.rank, loops.inputs, loops.size
        self.outputs = len(itemsizes) - self.inputs
        if not 0 <= self.outputs <= MAX_OUTPUTS:
            raise ValueError(f"{self.inputs} inputs do not suit the item sizes {itemsizes}")
        self.shape, self.sources, self.itemsizes = loops.shape, loops.sources, itemsizes
        self.reads_scalars = scalars
        self.streams = 1 if scalars else self.inputs
        for k, itemsize in enumerate(itemsizes):
            self.steps[k] = 0 if self.streams <= k < self.inputs else itemsize
            if self.steps[k] >= self.steps[self.widest]:  # a split store costs more than a load
                self.widest = k
            if k < self.inputs:
                self.sources[k].itemsize = itemsize
            nbytes.append(itemsizes[k] * (self.sources[k].size if k < self.inputs else self.size))
            largest = max(largest, itemsize)
        self.operand_nbytes = tuple(nbytes)
        self.tiles = divide_up(self.size, TILE)
        self.nanoseconds = 0.1 * self.size
        # A repeating input is staged once, with a spare period so that a tile may start anywhere.
        self.stage_nbytes = round_up(2 * min(self.size, TILE) * largest + 64, ALIGNMENT)
        self.scratch_nbytes = self.inputs * self.stage_nbytes

    cdef bint apply(self, char** inputs, char** outputs, Py_ssize_t count) noexcept nogil:
        return False

    cdef bint run(
        self, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil:
        cdef char* pointers[MAX_INPUTS + MAX_OUTPUTS]
        cdef Source* source
        cdef Py_ssize_t start = first * TILE
        cdef Py_ssize_t end = min(last * TILE, self.size)
        cdef Py_ssize_t stride = end - start
        cdef Py_ssize_t width = self.shape[self.rank - 1]
        cdef Py_ssize_t row = start // width if self.reads_scalars else 0
        cdef Py_ssize_t count
        cdef int k
        for k in range(self.streams):
            source = &self.sources[k]
            if source.period != self.size or operands[k] == operands[self.inputs]:
                stride = TILE
            if is_staged_once(source, self.size):
                repeat(
                    scratch + k * self.stage_nbytes,
                    operands[k],
                    source.period * source.itemsize,
                    (min(self.size, TILE) + source.period) * source.itemsize,
                )
        while start < end:
            count = min(stride, end - start)
            for k in range(self.streams, self.inputs):
                count = min(count, (row + 1) * width - start)
                pointers[k] = self.element(&self.sources[k], operands[k], row)
            for k in range(self.streams):
                pointers[k] = self.fetch(
                    &self.sources[k], operands[k], start, count, scratch + k * self.stage_nbytes
                )
                if pointers[k] == operands[self.inputs] + start * self.steps[k]:  # in place
                    pointers[k] = <char*>memcpy(
                        scratch + k * self.stage_nbytes, pointers[k], count * self.steps[k]
                    )
            for k in range(self.inputs, self.inputs + self.outputs):
                pointers[k] = operands[k] + start * self.steps[k]
            if self.apply_to_dense(pointers, count):
                return True
            start += count
            row += start == (row + 1) * width
        return False

    cdef bint apply_to_dense(self, char** pointers, Py_ssize_t count) noexcept nogil:
        # Outputs never overlap inputs, so the ragged ends can be covered by computing a few twice.
        cdef size_t widest = <size_t>pointers[self.widest]
        cdef Py_ssize_t head = -widest % ALIGNMENT // self.steps[self.widest] if count > TILE else 0
        cdef Py_ssize_t body = count - head - (count - head) % UNIT
        if count < UNIT:
            return self.apply_padded(pointers, count)
        if body == count:
            return self.apply(pointers, pointers + self.inputs, count)
        return (
            (head and self.apply_at(pointers, 0, UNIT))
            or self.apply_at(pointers, head, body)
            or (head + body < count and self.apply_at(pointers, count - UNIT, UNIT))
        )

    cdef bint apply_at(self, char** pointers, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
        cdef char* moved[MAX_INPUTS + MAX_OUTPUTS]
        cdef int k
        for k in range(self.inputs + self.outputs):
            moved[k] = pointers[k] + start * self.steps[k]
        return self.apply(moved, moved + self.inputs, count)

    cdef bint apply_padded(self, char** pointers, Py_ssize_t count) noexcept nogil:
        # Padding repeats a real element, so the kernel meets no value that the caller did not give.
        cdef uint64_t padded[MAX_INPUTS + MAX_OUTPUTS][UNIT]
        cdef char* moved[MAX_INPUTS + MAX_OUTPUTS]
        cdef int k
        for k in range(self.inputs + self.outputs):
            moved[k] = <char*>padded[k] if self.steps[k] else pointers[k]
        for k in range(self.streams):
            fill(moved[k], pointers[k], self.steps[k], UNIT)
            memcpy(moved[k], pointers[k], count * self.steps[k])
        if self.apply(moved, moved + self.inputs, UNIT):
            return True
        for k in range(self.inputs, self.inputs + self.outputs):
            memcpy(pointers[k], moved[k], count * self.steps[k])
        return False

    cdef char* element(self, Source* source, char* data, Py_ssize_t position) noexcept nogil:
        # Of a source that is constant along each row, for the row at this position.
        cdef int axis
        for axis in range(self.rank - 2, 0, -1):
            data += position % self.shape[axis] * source.strides[axis] * source.itemsize
            position //= self.shape[axis]
        return data + position * source.strides[0] * source.itemsize

    cdef char* fetch(
        self, Source* source, char* data, Py_ssize_t start, Py_ssize_t count, char* stage
    ) noexcept nogil:
        # The elements of `source` for `count` outputs from `start` on, side by side.
        cdef Py_ssize_t index[MAX_RANK]
        cdef Py_ssize_t itemsize = source.itemsize
        cdef Py_ssize_t offset = 0
        cdef Py_ssize_t done = 0
        cdef Py_ssize_t length, rows
        cdef int inner = self.rank - 1
        cdef int axis
        if source.period == self.size:
            return data + start * itemsize
        if is_staged_once(source, self.size):
            return stage + start % source.period * itemsize
        for axis in range(inner, -1, -1):
            index[axis] = start % self.shape[axis]
            start //= self.shape[axis]
            offset += index[axis] * source.strides[axis]
        if source.strides[inner] and index[inner] + count <= self.shape[inner]:
            return data + offset * itemsize
        while done < count:
            length = min(self.shape[inner] - index[inner], count - done)
            rows = 1
            if length == self.shape[inner] and inner:  # as many whole rows as follow each other
                rows = min(self.shape[inner - 1] - index[inner - 1], (count - done) // length)
            lay_out_rows(
                stage + done * itemsize, data + offset * itemsize, itemsize, length,
                source.strides[inner], rows, source.strides[max(inner - 1, 0)] * itemsize,
            )
            done += rows * length
            offset -= index[inner] * source.strides[inner]
            index[inner] = 0
            for axis in range(inner - 1, -1, -1):
                index[axis] += rows
                offset += rows * source.strides[axis]
                if index[axis] < self.shape[axis]:
                    break
                offset -= index[axis] * source.strides[axis]
                index[axis], rows = 0, 1
        return stage


cdef class Looped(Elementwise):
    """Another step's arithmetic over new loops, which takes none of its time to set up."""

    cdef readonly Elementwise kernel

    def __init__(self, Elementwise kernel not None, Loops loops not None):
        self.follow(loops, kernel.itemsizes, kernel.reads_scalars)
        self.kernel, self.nanoseconds = kernel, kernel.nanoseconds / kernel.size * self.size

    cdef bint apply(self, char** inputs, char** outputs, Py_ssize_t count) noexcept nogil:
        return self.kernel.apply(inputs, outputs, count)


cdef inline bint is_staged_once(Source* source, Py_ssize_t size) noexcept nogil:
    return 0 < source.period <= TILE and source.period != size
