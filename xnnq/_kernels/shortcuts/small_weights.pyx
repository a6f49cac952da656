"""The 8-bit product for weights that are mostly small, summed in 16 bits.

`weigh_pairs` multiplies twice as many codes as an exact `dot` of two, but its lanes have 16 bits.
That is enough for any inputs while a lane's positive weights add up to at most 128, and so do the
sizes of its negative ones. A panel's weights come in groups, of four for each channel. One that is
too large is split into halves, which weights with one scale for all channels seldom need. Two that
fit together are a couple, whose sums are added before they are widened.

A panel holds a Header, its groups [WIDTH, 4] with the couples first, and for each group the uint16
index of its inputs.
"""
from libc.stdint cimport UINT16_MAX, int8_t, int32_t, uint16_t
from libc.string cimport memcpy

from ..engine.scheduler cimport ALIGNMENT, Step, divide_up, round_up
from ..gemm.bands cimport Band, offsets_in
from ..gemm.panels cimport STRIP_ROWS, WIDTH, dot_flip
from ..gemm.tiling cimport IndirectGemm, OutputStage, Patch, finish_row
from ..gemm.words cimport copy_band, copy_codes
from ..simd.vector cimport (
    LANES, TILE_VECTORS, VECTOR_BYTES, any_below_u16, as_shorts, clamp_i8, load_i32,
    load_i8, multiply_pairs, splat_i16, splat_i8, splat_word, store_i32, vi16, vi32, vi8,
    weigh_pairs,
)

import numpy as np

from ..._support.arrays import aligned_empty


cdef enum:
    MOST_WEIGHT = 128  # since 255 times this fits int16
    ROWS = 4  # of a tile. With more, a couple's weights would not stay in registers
    PARTNERS_TRIED = 12
    STREAMS = 8 // TILE_VECTORS  # the panels that one row reads side by side


cdef struct Header:
    int32_t start[WIDTH]
    int32_t groups, coupled
    int32_t unused[14]  # keeps the weights aligned


cdef struct Group:
    int8_t weights[4 * WIDTH]


cdef inline Group* groups_of(const Header* header) noexcept nogil:
    return <Group*>(header + 1)


cdef inline uint16_t* indices_of(const Header* header) noexcept nogil:
    return <uint16_t*>(groups_of(header) + header.groups)


cdef inline vi16 total_of(const Group* group, int v, int low, int high) noexcept nogil:
    cdef vi8 weights = load_i8(group.weights + v * VECTOR_BYTES)
    return weigh_pairs(clamp_i8(weights, splat_i8(low), splat_i8(high)), splat_i16(0x0101))


cdef inline bint fits(const Group* group, const Group* partner) noexcept nogil:
    # Whether no lane of the two together can overflow. The partner may be NULL.
    cdef vi16 most = splat_i16(MOST_WEIGHT)
    cdef vi16 up, down
    cdef int v
    for v in range(TILE_VECTORS):
        up, down = total_of(group, v, 0, 127), -total_of(group, v, -128, 0)
        if partner != NULL:
            up, down = up + total_of(partner, v, 0, 127), down - total_of(partner, v, -128, 0)
        if any_below_u16(most, up) or any_below_u16(most, down):
            return False
    return True


cdef Py_ssize_t count_too_large(const Group* groups, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t too_large = 0
    cdef Py_ssize_t g
    for g in range(count):
        too_large += not fits(groups + g, NULL)
    return too_large


cdef void halve_large_groups(Header* header, Py_ssize_t count) noexcept nogil:
    # The other halves follow these `count` groups.
    cdef Group* groups = groups_of(header)
    cdef uint16_t* indices = indices_of(header)
    cdef Py_ssize_t end = count
    cdef Py_ssize_t g, j
    for g in range(count):
        indices[g] = g
        if not fits(groups + g, NULL):
            for j in range(4 * WIDTH):
                groups[end].weights[j] = groups[g].weights[j] >> 1
                groups[g].weights[j] -= groups[end].weights[j]
            indices[end], end = g, end + 1


cdef inline void swap(Header* header, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    cdef Group* groups = groups_of(header)
    cdef uint16_t* indices = indices_of(header)
    groups[a], groups[b] = groups[b], groups[a]
    indices[a], indices[b] = indices[b], indices[a]


cdef void couple_groups(Header* header) noexcept nogil:
    cdef Group* groups = groups_of(header)
    cdef Py_ssize_t first = 0, end = header.groups
    cdef Py_ssize_t partner
    while first < end:
        for partner in range(first + 1, min(first + 1 + PARTNERS_TRIED, end)):
            if fits(groups + first, groups + partner):
                swap(header, first + 1, partner)
                first += 2
                break
        else:
            end -= 1
            swap(header, first, end)
    header.coupled = first


def packed(weights, starts):
    """Of int8 weights [channels, runs, run_length], or None if too few of them are small."""
    channels, runs, length = weights.shape
    padded = np.pad(weights, ((0, -channels % WIDTH), (0, 0), (0, -length % 4)))
    cdef const int32_t[:, :, ::1] words = np.ascontiguousarray(
        padded.reshape(-1, WIDTH, padded[0].size).view(np.int32).transpose(0, 2, 1)
    )
    cdef const int32_t[::1] padded_starts = np.pad(starts, (0, -channels % WIDTH))
    cdef Py_ssize_t panels = words.shape[0], count = words.shape[1]
    cdef Py_ssize_t p
    counts = [count + count_too_large(<const Group*>&words[p, 0, 0], count) for p in range(panels)]
    # Even with no couples, two weights take less than 7/8 of the time that `dot` takes for them.
    pairs = 2 * <int>TILE_VECTORS * sum(counts)
    is_quicker = 7 * pairs <= 8 * divide_up(channels, LANES) * runs * divide_up(length, 2)
    if not is_quicker or count > UINT16_MAX or 4 * max(counts) > 5 * count + 8:  # for its memory
        return None
    cdef Py_ssize_t nbytes = round_up(sizeof(Header) + max(counts) * (sizeof(Group) + 2), ALIGNMENT)
    cdef unsigned char[::1] memory = (result := aligned_empty((panels * nbytes,)))
    cdef Header* header
    for p in range(panels):
        header = <Header*>&memory[p * nbytes]
        header.groups = counts[p]
        memcpy(header.start, &padded_starts[p * WIDTH], sizeof(header.start))
        memcpy(groups_of(header), &words[p, 0, 0], count * sizeof(Group))
        halve_large_groups(header, count)
        couple_groups(header)
    return result


cdef inline void add_groups(
    vi32* sums, const char* codes, const Py_ssize_t* offsets, const Group* groups, int count
) noexcept nogil:
    # One group, or a couple, to the sums of one row. Both codes of a pair go up to 255, which is
    # more than `weigh_pairs` promises. It holds with AVX2 and AVX-512, the only ones that get here.
    cdef vi16 short_sum
    cdef int v, g
    for v in range(TILE_VECTORS):
        short_sum = splat_i16(0)
        for g in range(count):
            short_sum += weigh_pairs(
                load_i8(groups[g].weights + v * VECTOR_BYTES),
                as_shorts(splat_word(codes + offsets[g])),
            )
        sums[v] += multiply_pairs(short_sum, splat_i16(1))


cdef inline void accumulate_tile(
    const char* codes, const Py_ssize_t* pixels, Py_ssize_t last_row, const Py_ssize_t* offsets,
    const Header* header, int32_t* out, int rows,
) noexcept nogil:
    # Rows beyond the last repeat it.
    cdef vi32 sums[ROWS][TILE_VECTORS]
    cdef const char* at[ROWS]
    cdef const Group* group = groups_of(header)
    cdef const uint16_t* index = indices_of(header)
    cdef Py_ssize_t own[2]
    cdef int r, v
    for r in range(rows):
        at[r] = codes + pixels[min(r, last_row)]
        for v in range(TILE_VECTORS):
            sums[r][v] = load_i32(header.start + v * LANES)
    while group != groups_of(header) + header.coupled:
        own[0], own[1] = offsets[index[0]], offsets[index[1]]
        for r in range(rows):
            add_groups(sums[r], at[r], own, group, 2)
        group, index = group + 2, index + 2
    while group != groups_of(header) + header.groups:
        for r in range(rows):
            add_groups(sums[r], at[r], offsets + index[0], group, 1)
        group, index = group + 1, index + 1
    for r in range(rows):
        for v in range(TILE_VECTORS):
            store_i32(out + r * WIDTH + v * LANES, sums[r][v])


cdef offsets_of_groups(const Py_ssize_t* taps, Py_ssize_t runs, Py_ssize_t run_length):
    # Where in a window each group's inputs lie.
    cdef Py_ssize_t count = divide_up(run_length, 4)
    cdef Py_ssize_t* offsets = offsets_in(table := np.empty(runs * count, np.intp))
    cdef Py_ssize_t run, g
    for run in range(runs):
        for g in range(count):
            offsets[run * count + g] = taps[run] + 4 * g
    return table


cdef void accumulate(
    const char* codes, const Py_ssize_t* pixels, Py_ssize_t rows, const Py_ssize_t* offsets,
    const Header* header, int32_t* out,
) noexcept nogil:
    while rows > ROWS // 2:
        accumulate_tile(codes, pixels, rows - 1, offsets, header, out, ROWS)
        pixels, out, rows = pixels + ROWS, out + ROWS * WIDTH, rows - ROWS
    while rows > 0:
        accumulate_tile(codes, pixels, 0, offsets, header, out, 1)
        pixels, out, rows = pixels + 1, out + WIDTH, rows - 1


cdef class SmallGemm(IndirectGemm):
    """Of one group. The caller has checked that no total can pass int32.

    Scratch holds the padded band as unsigned codes.
    """

    cdef OutputStage stage
    cdef object table
    cdef const Py_ssize_t* offsets  # in it
    cdef int flip

    def __init__(
        self, Band band not None, Py_ssize_t run_length, Py_ssize_t channels,
        Py_ssize_t packed_nbytes, input_dtype, OutputStage stage not None,
    ):
        cdef Py_ssize_t panel_nbytes = packed_nbytes // divide_up(channels, WIDTH)
        self.follow(band, STRIP_ROWS, channels, 1, WIDTH, panel_nbytes, stage.itemsize)
        if stage.channels < channels:
            raise ValueError(f"the output stage has {stage.channels} channels, too few")
        self.stage, self.flip = stage, dot_flip(input_dtype)
        self.depth = len(band.taps) * run_length
        self.table = offsets_of_groups(self.taps, self.tap_count, run_length)
        self.offsets = offsets_in(self.table)
        self.scratch_nbytes = self.band_lines * self.image.padded_nbytes + VECTOR_BYTES
        self.nanoseconds = self.rows * (0.1 * self.depth / LANES + 0.2) * channels

    cdef void prepare(
        self, const char* x, Py_ssize_t row, Py_ssize_t rows, char* scratch
    ) noexcept nogil:
        copy_band(self, x, row, rows, self.flip, scratch, 1)

    cdef void multiply(self, const Patch* patch, char** operands, char* scratch) noexcept nogil:
        cdef int32_t sums[STRIP_ROWS * WIDTH]
        cdef Py_ssize_t itemsize = self.stage.itemsize
        accumulate(
            scratch, &self.pixels[patch.row_in_band], patch.rows, self.offsets,
            <const Header*>patch.panel, sums,
        )
        self.stage.finish(
            sums, patch, operands[2] + (patch.row * self.channels + patch.column) * itemsize,
            self.channels * itemsize,
        )


cdef inline void accumulate_row(
    const char* codes, Py_ssize_t count, const char* panel, Py_ssize_t panel_nbytes, int32_t* out,
    int panels,
) noexcept nogil:
    # Every panel has at least `count` groups. This waits for the weights, so couples would gain
    # nothing, and several streams come faster than one.
    cdef vi32 sums[STREAMS][TILE_VECTORS]
    cdef const Header* headers[STREAMS]
    cdef const uint16_t* indices[STREAMS]
    cdef Py_ssize_t g, offset
    cdef int p, v
    for p in range(panels):
        headers[p] = <const Header*>(panel + p * panel_nbytes)
        indices[p] = indices_of(headers[p])
        for v in range(TILE_VECTORS):
            sums[p][v] = load_i32(headers[p].start + v * LANES)
    for g in range(count):
        for p in range(panels):
            offset = 4 * <Py_ssize_t>indices[p][g]
            add_groups(sums[p], codes, &offset, groups_of(headers[p]) + g, 1)
    for p in range(panels):
        for g in range(count, headers[p].groups):
            offset = 4 * <Py_ssize_t>indices[p][g]
            add_groups(sums[p], codes, &offset, groups_of(headers[p]) + g, 1)
        for v in range(TILE_VECTORS):
            store_i32(out + p * WIDTH + v * LANES, sums[p][v])


cdef class SmallRow(Step):
    """The same for one window that is the whole input, and has no padding between its runs."""

    cdef OutputStage stage
    cdef Py_ssize_t depth, channels, panel_nbytes
    cdef int flip

    def __init__(
        self, Py_ssize_t depth, Py_ssize_t channels, Py_ssize_t packed_nbytes, input_dtype,
        OutputStage stage not None,
    ):
        if stage.channels < channels:
            raise ValueError(f"the output stage has {stage.channels} channels, too few")
        self.stage, self.channels, self.flip = stage, channels, dot_flip(input_dtype)
        self.depth, self.tiles = depth, divide_up(channels, WIDTH)
        self.panel_nbytes = packed_nbytes // self.tiles
        self.operand_nbytes = (self.depth, packed_nbytes, channels * stage.itemsize)
        self.scratch_nbytes = self.depth + VECTOR_BYTES
        self.nanoseconds = (0.1 * self.depth / LANES + 0.2) * channels

    cdef bint run(
        self, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil:
        cdef int32_t sums[STRIP_ROWS * WIDTH]
        cdef Py_ssize_t groups = divide_up(self.depth, 4), nbytes = self.panel_nbytes
        cdef Py_ssize_t panel, end
        cdef const char* weights
        cdef int32_t* out
        copy_codes(operands[0], self.depth, self.flip, scratch, 1)
        while first < last:
            end = min(first + STRIP_ROWS, last)
            panel = first
            while panel < end:
                weights, out = operands[1] + panel * nbytes, sums + (panel - first) * WIDTH
                if panel + STREAMS <= end:
                    accumulate_row(scratch, groups, weights, nbytes, out, STREAMS)
                    panel += STREAMS
                else:
                    accumulate_row(scratch, groups, weights, nbytes, out, 1)
                    panel += 1
            finish_row(
                self.stage, sums, first * WIDTH, min(end * WIDTH, self.channels), operands[2]
            )
            first = end
        return False
