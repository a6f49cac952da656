"""Resizing NHWC images. ops/nn/resize.py says which inputs each output reads, and their weights."""
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from ..engine.codes cimport INT16, INT32, INT8, UINT8, Storage
from ..engine.scheduler cimport Step
from ..simd.blocks cimport load_codes, store_block
from ..simd.fused cimport fused
from ..simd.lanes cimport lane_storage, load_before, size_of, store_some
from ..simd.vector cimport (
    BLOCK, LANES, bits_of, float_with_bits, splat_f32, splat_i32, to_f32, truncate_f32, vf32, vi32,
)
from .rows cimport copy_rows


cdef class Resize(Step):
    """Operands: x and the result. `ys` and `xs` have the two neighbours of each output."""

    cdef const Py_ssize_t[:, ::1] ys, xs
    cdef Py_ssize_t height, line_nbytes, pixel_nbytes, channels, nbytes

    def __init__(self, shape, Py_ssize_t itemsize, ys, xs):
        images, self.height, width, self.channels = shape
        if min(ys.min(), xs.min()) < 0 or ys.max() >= self.height or xs.max() >= width:
            raise ValueError(f"a neighbour is outside an image of shape {shape}")
        self.ys, self.xs, self.pixel_nbytes = ys, xs, self.channels * itemsize
        self.line_nbytes = width * self.pixel_nbytes
        self.nbytes = images * self.height * self.line_nbytes
        self.tiles = images * len(ys) if self.channels else 0
        self.operand_nbytes = (self.nbytes, self.tiles * len(xs) * self.pixel_nbytes)
        self.nanoseconds = 0.2 * self.operand_nbytes[1]

    cdef const char* line(self, const char* x, Py_ssize_t tile, int side) noexcept nogil:
        cdef Py_ssize_t lines = self.ys.shape[0]
        return x + (tile // lines * self.height + self.ys[tile % lines, side]) * self.line_nbytes


cdef class Nearest(Resize):
    cdef bint run(
        self, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil:
        cdef Py_ssize_t size = self.pixel_nbytes
        cdef Py_ssize_t nbytes = self.xs.shape[0] * size
        cdef const char* previous = NULL
        cdef const char* source
        cdef Py_ssize_t tile, j
        cdef char* out
        for tile in range(first, last):
            source, out = self.line(operands[0], tile, 0), operands[1] + tile * nbytes
            if source == previous:
                memcpy(out, out - nbytes, nbytes)
                continue
            for j in range(self.xs.shape[0]):
                copy_rows(source + self.xs[j, 0] * size, out + j * size, 0, 0, 1, size)
            previous = source
        return False


cdef inline vi32 blend_shorts(
    const vi32* corners, int32_t down, int32_t across, int bits, bint ties_away
) noexcept nogil:
    # The sum has 2 * bits fraction bits, too many beside int16, so its last ones are kept apart.
    cdef vi32 mask = splat_i32((1 << bits) - 1)
    cdef vi32 top = (corners[0] << splat_i32(bits)) + (corners[1] - corners[0]) * splat_i32(across)
    cdef vi32 gap = (
        (corners[2] << splat_i32(bits)) + (corners[3] - corners[2]) * splat_i32(across) - top
    )
    cdef vi32 fine = (gap & mask) * splat_i32(down)
    cdef vi32 y = top + (gap >> splat_i32(bits)) * splat_i32(down) + (fine >> splat_i32(bits))
    if ties_away:
        y = y + (((fine & mask) + (y >> 31)) >> splat_i32(bits))
    return (y + splat_i32(1 << (bits - 1))) >> splat_i32(bits)


cdef inline vi32 between(vi32 a, vi32 b, int32_t weight, int bits) noexcept nogil:
    return a * splat_i32((1 << bits) - weight) + b * splat_i32(weight)


cdef inline vi32 blend_columns(
    vi32 left, vi32 right, int32_t across, int bits, bint ties_away
) noexcept nogil:
    cdef vi32 y = between(left, right, across, bits)
    if ties_away:
        y = y + (y >> 31)
    return (y + splat_i32(1 << (2 * bits - 1))) >> splat_i32(2 * bits)


cdef inline vi32 blend_bytes(
    const vi32* corners, int32_t down, int32_t across, int bits, bint ties_away
) noexcept nogil:
    # The same for 8-bit codes, beside which all the fraction bits fit.
    return blend_columns(
        between(corners[0], corners[2], down, bits), between(corners[1], corners[3], down, bits),
        across, bits, ties_away,
    )


cdef inline vi32 blend_in_float(
    const vi32* corners, float down, float across, Storage storage, bint joins_weights
) noexcept nogil:
    cdef float[2] ys = [<float>1 - down, down]
    cdef float[2] xs = [<float>1 - across, across]
    cdef vf32 y = splat_f32(0)
    cdef vf32 value
    cdef int k, corner
    for k in range(4):  # the order, and the grouping of the factors, decide ties
        corner = k if joins_weights else k // 2 + k % 2 * 2
        value = float_with_bits(corners[corner]) if storage == INT32 else to_f32(corners[corner])
        if joins_weights:
            y = y + value * splat_f32(ys[corner // 2] * xs[corner % 2])
        else:
            y = y + value * splat_f32(ys[corner // 2]) * splat_f32(xs[corner % 2])
    return bits_of(y) if storage == INT32 else truncate_f32(y + splat_f32(0.5))


cdef inline vi32 blend_fused(
    const vi32* corners, float down, float across, bint joins_weights
) noexcept nogil:
    # The same for codes, as clang compiles it for aarch64: only the second term is rounded alone.
    cdef float[2] ys = [<float>1 - down, down]
    cdef float[2] xs = [<float>1 - across, across]
    cdef vf32 y = splat_f32(0)
    cdef vf32 value, weight
    cdef int k, corner
    for k in range(4):
        corner = k ^ (k < 2)
        corner = corner if joins_weights else corner // 2 + corner % 2 * 2
        value = to_f32(corners[corner]) * splat_f32(1 if joins_weights else ys[corner // 2])
        weight = splat_f32(ys[corner // 2] * xs[corner % 2] if joins_weights else xs[corner % 2])
        y = fused(value, weight, y)
    return truncate_f32(y + splat_f32(0.5))


cdef inline vi32 blend_down(
    const vi32* corners, float down, float across, int bits, int32_t least
) noexcept nogil:
    # Of 8-bit codes less the least one, and rounded down.
    cdef vi32 moved[4]
    cdef int k
    for k in range(4):
        moved[k] = corners[k] - splat_i32(least)
        if not bits:
            moved[k] = bits_of(to_f32(moved[k]))
    if not bits:
        moved[0] = truncate_f32(float_with_bits(blend_in_float(moved, down, across, INT32, True)))
        return moved[0] + splat_i32(least)
    for k in range(2):
        moved[k] = moved[2 * k] * splat_i32((1 << bits) - <int32_t>across) + (
            moved[2 * k + 1] * splat_i32(<int32_t>across)
        )
    moved[0] = (moved[0] << splat_i32(bits)) + (moved[1] - moved[0]) * splat_i32(<int32_t>down)
    return (moved[0] >> splat_i32(2 * bits)) + splat_i32(least)


cdef class Bilinear(Resize):
    """`downs` and `acrosses` weigh the second neighbours, in units of 2**-bits.

    With `bits` of 0, the work is done in float32. `is_reference` picks TFLite's reference kernel
    over the faster one: its ties go away from zero, and it multiplies by one weight at a time.
    `is_fused` is for codes that are blended in float32, and `rounds_down` for 8-bit codes.
    """

    cdef const float[::1] downs, acrosses
    cdef Storage storage
    cdef int bits
    cdef bint is_reference, is_fused, rounds_down

    def __init__(
        self, shape, dtype, ys, xs, downs, acrosses, int bits, bint is_reference,
        bint is_fused=False, bint rounds_down=False,
    ):
        super().__init__(shape, dtype.itemsize, ys, xs)
        self.downs, self.acrosses, self.storage = downs, acrosses, lane_storage(dtype)
        self.bits, self.is_reference, self.is_fused = bits, is_reference, is_fused
        self.rounds_down = rounds_down
        self.nanoseconds *= 3

    cdef bint run(
        self, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil:
        cdef Py_ssize_t tile
        for tile in range(first, last):
            if self.storage == INT8:
                blend_line(self, tile, operands, INT8)
            elif self.storage == UINT8:
                blend_line(self, tile, operands, UINT8)
            elif self.storage == INT32:
                blend_line(self, tile, operands, INT32)
            else:
                blend_line(self, tile, operands, INT16)
        return False


cdef inline void blend_block(
    Bilinear step, const char** lines, Py_ssize_t c, char* out, int32_t down, Storage storage
) noexcept nogil:
    # blend_bytes on a block of channels, along a line. Neighbouring outputs share their columns.
    cdef const Py_ssize_t* xs = &step.xs[0, 0]
    cdef const float* acrosses = &step.acrosses[0]
    cdef Py_ssize_t channels = step.channels
    cdef bint ties_away = step.is_reference
    cdef int bits = step.bits
    cdef Py_ssize_t[2] held = [-1, -1]
    cdef vi32 columns[2][4]
    cdef vi32 block[4]
    cdef Py_ssize_t j, at
    cdef int side, v
    for v in range(4):
        columns[0][v] = columns[1][v] = splat_i32(0)
    for j in range(step.xs.shape[0]):
        for side in range(2):
            at = xs[2 * j + side] * channels + c
            if at != held[side] and at == held[1]:
                for v in range(4):
                    columns[side][v] = columns[1][v]
            elif at != held[side]:
                for v in range(4):
                    columns[side][v] = between(
                        load_codes(lines[0], at + v * LANES, storage),
                        load_codes(lines[1], at + v * LANES, storage), down, bits,
                    )
            held[side] = at
        for v in range(4):
            block[v] = blend_columns(
                columns[0][v], columns[1][v], <int32_t>acrosses[j], bits, ties_away
            )
        store_block(out, j * channels + c, block, storage)


cdef inline void blend_line(
    Bilinear step, Py_ssize_t tile, char** operands, Storage storage
) noexcept nogil:
    cdef const char* lines[2]
    cdef const char* end = operands[0] + step.nbytes
    cdef char* out = operands[1] + tile * step.xs.shape[0] * step.pixel_nbytes
    cdef float down = step.downs[tile % step.ys.shape[0]]
    cdef Py_ssize_t channels = step.channels
    cdef bint is_reference = step.is_reference
    cdef int bits = step.bits
    cdef bint is_fused = step.is_fused and not bits and size_of(storage) == 1 and storage != INT8
    cdef bint rounds_down = step.rounds_down and size_of(storage) == 1
    cdef const char* pixels[4]
    cdef vi32 corners[4]
    cdef Py_ssize_t done = 0
    cdef Py_ssize_t j, c
    cdef float across
    cdef vi32 y
    cdef int k
    lines[0], lines[1] = step.line(operands[0], tile, 0), step.line(operands[0], tile, 1)
    while size_of(storage) == 1 and bits and not rounds_down and done + BLOCK <= channels:
        blend_block(step, lines, done, out, <int32_t>down, storage)
        done += BLOCK
    for j in range(step.xs.shape[0] if done < channels else 0):
        c, across = done, step.acrosses[j]
        for k in range(4):
            pixels[k] = lines[k // 2] + step.xs[j, k % 2] * step.pixel_nbytes
        while c < channels:
            for k in range(4):
                corners[k] = load_before(pixels[k] + c * size_of(storage), end, storage)
            if is_fused:
                y = blend_fused(corners, down, across, not is_reference)
            elif rounds_down:
                y = blend_down(corners, down, across, bits, -128 if storage == INT8 else 0)
            elif not bits:
                y = blend_in_float(corners, down, across, storage, not is_reference)
            elif size_of(storage) == 1:
                y = blend_bytes(corners, <int32_t>down, <int32_t>across, bits, is_reference)
            else:
                y = blend_shorts(corners, <int32_t>down, <int32_t>across, bits, is_reference)
            store_some(out + c * size_of(storage), y, channels - c, storage)
            c += LANES
        out += step.pixel_nbytes
