"""The integer LSTM over whole sequences. Threads take different rows of the batch.

All gates share one product for the input and one for the previous output, with each gate's units
padded to whole vectors. The input's is done for many time steps at once.
"""
from libc.stdint cimport int8_t, int16_t, int32_t
from libc.string cimport memcpy

from .codes cimport DOUBLE
from .curves cimport SHORT_LANES, SIGMOID, TANH, apply_curve
from .layer_norm cimport Norm, describe_norm, normalize
from .rounding cimport add_to_code, clamp, rescale_fixed, rounding_shift_right, saturate_16
from .scheduler cimport ALIGNMENT, Step, round_up
from .simd cimport LANES, load_i32, splat_i32, store_low_bytes, store_saturated_i16, vi32, widen_i16
from .tiling cimport TiledProduct


cdef enum:
    # The gates' order. The output gate comes last as it may look at the new cell.
    CELL = 0
    FORGET = 1
    INPUT = 2  # left out under CIFG
    MOST_GATES = 4
    GATE_INTEGER_BITS = 3

    GROUP = 12  # rows of the batch that go through time together
    CHUNK = 48  # rows of the input's product

UNIT_MULTIPLE = SHORT_LANES
RECURRENT_ROWS = GROUP
INPUT_ROWS = CHUNK


cdef struct Multiplier:
    int32_t multiplier, shift


cdef struct Gate:
    Multiplier input, recurrent, peephole


cdef struct Settings:
    int32_t cell_exponent, cell_limit
    Multiplier hidden, projection
    int32_t hidden_zero_point, output_zero_point, output_limit


cdef inline vi32 rescale(vi32 x, Multiplier by) noexcept nogil:
    if by.shift <= 0:
        return rescale_fixed(x, splat_i32(by.multiplier), splat_i32(by.shift), DOUBLE, True)
    return rescale_fixed(x, splat_i32(by.multiplier), splat_i32(by.shift), DOUBLE, False)


cdef void squash(const int16_t* x, int16_t* y, Py_ssize_t count, int integer_bits) noexcept nogil:
    apply_curve(TANH, x, y, count, integer_bits)


cdef class Layer:
    """A product whose output is its accumulators, with its packed weights."""

    cdef TiledProduct product
    cdef const unsigned char[::1] packed

    def __init__(self, TiledProduct product not None, packed):
        self.product, self.packed = product, packed

    cdef void apply(self, const void* x, int32_t* y, Py_ssize_t rows, char* scratch) noexcept nogil:
        self.product.apply(x, &self.packed[0], y, rows, scratch)


cdef class Cell:
    """The arithmetic of one time step on one row, given the sums of the products.

    `peepholes` has a row for each gate or none at all, and so has `norms`.
    """

    cdef Py_ssize_t units, padded
    cdef int gate_count
    cdef Gate gates[MOST_GATES]
    cdef Norm norms[MOST_GATES]
    cdef Settings settings
    cdef const int16_t[:, ::1] peepholes
    cdef list norm_sources
    cdef bint has_norms

    def __init__(self, Py_ssize_t units, list gates, peepholes, list norms, dict settings):
        self.units, self.padded = units, round_up(units, SHORT_LANES)
        self.gate_count, self.settings = len(gates), settings
        self.peepholes, self.norm_sources, self.has_norms = peepholes, norms, len(norms) > 0
        for index, gate in enumerate(gates):
            self.gates[index] = gate
        for index, (columns, facts) in enumerate(norms):
            self.norms[index] = describe_norm(columns, facts)

    cdef void step(
        self, const int32_t* input_sums, const int32_t* recurrent_sums,
        int16_t* gates, int16_t* cell, int8_t* hidden,
    ) noexcept nogil:
        cdef int last = self.gate_count - 1
        cdef int early = last if self.peepholes.shape[0] else self.gate_count
        self.open_gates(0, early, input_sums, recurrent_sums, gates, cell)
        self.update_cell(gates, cell)
        if early == last:
            self.open_gates(last, 1, input_sums, recurrent_sums, gates, cell)
        squash(cell, gates, self.padded, 15 + self.settings.cell_exponent)
        self.make_hidden(gates + last * self.padded, gates, hidden)

    cdef void open_gates(
        self, int first, int count, const int32_t* input_sums, const int32_t* recurrent_sums,
        int16_t* gates, const int16_t* cell,
    ) noexcept nogil:
        cdef Py_ssize_t padded = self.padded
        cdef int16_t* start = gates + first * padded
        cdef const int16_t* peephole
        cdef Py_ssize_t j, at
        cdef Gate gate
        cdef vi32 total
        cdef int g
        for g in range(first, first + count):
            gate = self.gates[g]
            peephole = &self.peepholes[g, 0] if self.peepholes.shape[0] and g != CELL else NULL
            j = 0
            while j < padded:
                at = g * padded + j
                total = saturate_16(rescale(load_i32(input_sums + at), gate.input))
                total = add_to_code(total, rescale(load_i32(recurrent_sums + at), gate.recurrent))
                if peephole != NULL:
                    total = add_to_code(
                        saturate_16(total),
                        rescale(widen_i16(peephole + j) * widen_i16(cell + j), gate.peephole),
                    )
                store_saturated_i16(gates + at, total)
                j += LANES
        if self.has_norms:
            normalize(start, start, self.units, padded, count, self.norms + first, 1)
        if first == CELL:
            squash(start, start, padded, GATE_INTEGER_BITS)
            start, count = start + padded, count - 1
        apply_curve(SIGMOID, start, start, count * padded, GATE_INTEGER_BITS)

    cdef void update_cell(self, const int16_t* gates, int16_t* cell) noexcept nogil:
        cdef Py_ssize_t padded = self.padded
        cdef vi32 shift = splat_i32(30 + self.settings.cell_exponent)
        cdef int32_t limit = self.settings.cell_limit
        cdef bint has_input_gate = self.gate_count == MOST_GATES
        cdef vi32 forget, admit, kept, added
        cdef Py_ssize_t j = 0
        while j < padded:
            forget = widen_i16(gates + FORGET * padded + j)
            if has_input_gate:
                admit = widen_i16(gates + INPUT * padded + j)
            else:
                admit = splat_i32(32767) - forget
            added = admit * widen_i16(gates + CELL * padded + j)
            kept = rounding_shift_right(forget * widen_i16(cell + j), splat_i32(15), True)
            added = rounding_shift_right(added, shift, True)
            store_saturated_i16(cell + j, clamp(kept + added, -limit, limit))
            j += LANES

    cdef void make_hidden(
        self, const int16_t* gate, const int16_t* squashed, int8_t* hidden
    ) noexcept nogil:
        cdef Settings settings = self.settings
        cdef Py_ssize_t padded = self.padded
        cdef Py_ssize_t j = 0
        cdef vi32 y
        while j < padded:
            y = widen_i16(gate + j) * widen_i16(squashed + j)
            y = add_to_code(splat_i32(settings.hidden_zero_point), rescale(y, settings.hidden))
            store_low_bytes(hidden + j, clamp(y, -128, 127))
            j += LANES

    cdef void project(self, const int32_t* sums, int8_t* output, Py_ssize_t count) noexcept nogil:
        # Goes on to the end of a vector.
        cdef Settings settings = self.settings
        cdef int32_t limit = settings.output_limit
        cdef Py_ssize_t j = 0
        cdef vi32 y
        while j < count:
            y = rescale(load_i32(sums + j), settings.projection)
            y = add_to_code(splat_i32(settings.output_zero_point), y)
            store_low_bytes(output + j, clamp(y, max(-limit, -128), min(limit, 127)))
            j += LANES


cdef enum:  # regions of scratch memory
    INPUTS
    INPUT_SUMS
    SUMS
    GATES
    CELLS
    HIDDEN
    OUTPUTS
    PRODUCT
    REGIONS


cdef class Sequence(Step):
    """Operands: x, hidden, cell; then the outputs, the last hidden and the last cell."""

    cdef Cell cell
    cdef Layer input, recurrent, projection
    cdef Py_ssize_t steps, batch_stride, time_stride, input_size, output_size
    cdef Py_ssize_t offsets[REGIONS]

    def __init__(
        self, Cell cell not None, Layer input not None, Layer recurrent not None, Layer projection,
        Py_ssize_t batch, Py_ssize_t steps, bint time_major,
    ):
        self.cell, self.input, self.recurrent, self.projection = cell, input, recurrent, projection
        self.input_size, self.output_size = input.product.depth, recurrent.product.depth
        self.tiles, self.steps = batch, steps
        self.batch_stride = 1 if time_major else steps
        self.time_stride = batch if time_major else 1
        cdef Py_ssize_t width = cell.gate_count * cell.padded
        cdef Py_ssize_t outputs = self.output_size
        state = (batch * outputs, 2 * batch * cell.units)
        self.operand_nbytes = (
            batch * steps * self.input_size, *state, batch * steps * outputs, *state
        )
        self.nanoseconds = batch * steps * width * (2 + 0.02 * (self.input_size + outputs))
        # Rows of HIDDEN and OUTPUTS are dense. Each one's last vector spills into the next row,
        # which is written after it, and the last row's into a spare vector.
        sizes = (
            CHUNK * self.input_size,
            4 * CHUNK * width,
            4 * (GROUP * max(width, outputs) + LANES),
            2 * width,
            2 * GROUP * cell.padded,
            GROUP * cell.units + SHORT_LANES,
            GROUP * outputs + SHORT_LANES,
            max([(<Layer>x).product.scratch_nbytes for x in (input, recurrent, projection) if x]),
        )
        for region, nbytes in enumerate(sizes):
            self.offsets[region] = self.scratch_nbytes
            self.scratch_nbytes += round_up(nbytes, ALIGNMENT)

    cdef bint run(
        self, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil:
        cdef char* regions[REGIONS]
        cdef int region
        for region in range(REGIONS):
            regions[region] = scratch + self.offsets[region]
        while first < last:
            self.run_group(first, min(<Py_ssize_t>GROUP, last - first), operands, regions)
            first += GROUP
        return False

    cdef void run_group(
        self, Py_ssize_t first, Py_ssize_t rows, char** operands, char** regions
    ) noexcept nogil:
        cdef Py_ssize_t size = self.output_size
        cdef Py_ssize_t cell_nbytes = 2 * self.cell.units
        cdef Py_ssize_t cell_stride = 2 * self.cell.padded
        cdef Py_ssize_t width = self.cell.gate_count * self.cell.padded
        cdef Py_ssize_t chunk = CHUNK // rows
        cdef Py_ssize_t time, r, position
        memcpy(regions[OUTPUTS], operands[1] + first * size, rows * size)
        for r in range(rows):
            memcpy(
                regions[CELLS] + r * cell_stride, operands[2] + (first + r) * cell_nbytes,
                cell_nbytes,
            )
        for time in range(self.steps):
            if time % chunk == 0:
                self.multiply_inputs(operands[0], first, rows, time, chunk, regions)
            self.advance(<int32_t*>regions[INPUT_SUMS] + time % chunk * rows * width, rows, regions)
            for r in range(rows):
                position = (first + r) * self.batch_stride + time * self.time_stride
                memcpy(operands[3] + position * size, regions[OUTPUTS] + r * size, size)
        memcpy(operands[4] + first * size, regions[OUTPUTS], rows * size)
        for r in range(rows):
            memcpy(
                operands[5] + (first + r) * cell_nbytes, regions[CELLS] + r * cell_stride,
                cell_nbytes,
            )

    cdef void multiply_inputs(
        self, const char* x, Py_ssize_t first, Py_ssize_t rows, Py_ssize_t start, Py_ssize_t steps,
        char** regions,
    ) noexcept nogil:
        cdef Py_ssize_t size = self.input_size
        cdef Py_ssize_t count = 0
        cdef Py_ssize_t time, row, position
        for time in range(start, min(start + steps, self.steps)):
            for row in range(first, first + rows):
                position = row * self.batch_stride + time * self.time_stride
                memcpy(regions[INPUTS] + count * size, x + position * size, size)
                count += 1
        self.input.apply(
            regions[INPUTS], <int32_t*>regions[INPUT_SUMS], count, regions[PRODUCT]
        )

    cdef void advance(
        self, const int32_t* input_sums, Py_ssize_t rows, char** regions
    ) noexcept nogil:
        cdef Py_ssize_t width = self.cell.gate_count * self.cell.padded
        cdef int32_t* sums = <int32_t*>regions[SUMS]
        cdef int8_t* outputs = <int8_t*>regions[OUTPUTS]
        cdef int8_t* hidden = outputs if self.projection is None else <int8_t*>regions[HIDDEN]
        cdef Py_ssize_t r
        self.recurrent.apply(outputs, sums, rows, regions[PRODUCT])
        for r in range(rows):
            self.cell.step(
                input_sums + r * width, sums + r * width, <int16_t*>regions[GATES],
                <int16_t*>regions[CELLS] + r * self.cell.padded, hidden + r * self.cell.units,
            )
        if self.projection is not None:
            self.projection.apply(hidden, sums, rows, regions[PRODUCT])
            self.cell.project(sums, outputs, rows * self.output_size)
