"""The 8-bit product for weights that are mostly small, summed in 16 bits.

`weigh_pairs` multiplies twice as many codes as an exact `dot` of two, but its lanes have 16 bits.
That is enough for any inputs while a lane's positive weights add up to at most 128, and so do the
sizes of its negative ones. So a panel's groups of four weights are cut into chains that keep to
that, and only a chain's total is widened. A group that is too large by itself is halved, and its
other half comes after the last group. Weights with one scale for all channels seldom need that.

A panel holds a Header, its groups [WIDTH, 4], and a Link for each.
"""
from libc.stdint cimport int8_t, int32_t, uint16_t
from libc.string cimport memcpy

from ..engine.scheduler cimport ALIGNMENT, Step, divide_up, round_up
from ..gemm.bands cimport Band
from ..gemm.panels cimport STRIP_ROWS, WIDTH, dot_flip
from ..gemm.tiling cimport IndirectGemm, OutputStage, Patch, finish_row
from ..gemm.words cimport copy_band, copy_codes
from ..simd.vector cimport (
    LANES, TILE_ROWS, TILE_VECTORS, VECTOR_BYTES, any_below_u16, as_shorts, clamp_i8, load_i32,
    load_i8, multiply_pairs, splat_i16, splat_i8, splat_word, store_i32, vi16, vi32, vi8,
    weigh_pairs,
)

import numpy as np

from ..._support.arrays import aligned_empty


cdef enum:
    GROUP_NBYTES = 4 * WIDTH
    FEWER_ROWS = 4  # of a tile whose totals are in registers
    STREAMS = 8 // TILE_VECTORS  # the panels that one row reads side by side
    MOST_WEIGHT = 128  # since 255 times this fits int16


cdef struct Header:
    int32_t start[WIDTH]
    int32_t groups, chains
    int32_t unused[14]  # keeps the weights aligned


cdef struct Link:
    int32_t offset  # of the group's inputs, within their run
    uint16_t run, ends_chain


cdef struct Load:
    # What a chain's weights add up to in each lane: the positive ones, and the negative ones' size.
    vi16 up[TILE_VECTORS]
    vi16 down[TILE_VECTORS]


cdef inline bint bears(Load* load, const char* group, bint is_first) noexcept nogil:
    # Adds a group to a chain, and returns whether no lane can overflow yet.
    cdef vi16 most = splat_i16(MOST_WEIGHT)
    cdef bint is_over = False
    cdef vi8 weights
    cdef int v
    for v in range(TILE_VECTORS):
        if is_first:
            load.up[v] = load.down[v] = splat_i16(0)
        weights = load_i8(group + v * VECTOR_BYTES)
        load.up[v] += weigh_pairs(clamp_i8(weights, splat_i8(0), splat_i8(127)), splat_i16(257))
        load.down[v] -= weigh_pairs(clamp_i8(weights, splat_i8(-128), splat_i8(0)), splat_i16(257))
        is_over |= any_below_u16(most, load.up[v]) or any_below_u16(most, load.down[v])
    return not is_over


cdef Py_ssize_t count_too_large(const int32_t* weights, Py_ssize_t groups) noexcept nogil:
    cdef Py_ssize_t count = 0
    cdef Py_ssize_t g
    cdef Load load
    for g in range(groups):
        count += not bears(&load, <const char*>(weights + g * WIDTH), True)
    return count


cdef inline Link* links_of(const Header* header) noexcept nogil:
    return <Link*>(<char*>(header + 1) + <Py_ssize_t>header.groups * GROUP_NBYTES)


cdef void link_groups(Header* header, Py_ssize_t runs, Py_ssize_t run_groups) noexcept nogil:
    cdef char* weights = <char*>(header + 1)
    cdef Link* links = links_of(header)
    cdef Py_ssize_t end = runs * run_groups
    cdef Py_ssize_t g, j
    cdef int8_t* group
    cdef int8_t* half
    cdef Load load, alone
    for g in range(header.groups):
        group = <int8_t*>weights + g * GROUP_NBYTES
        if g < runs * run_groups:
            links[g] = Link(4 * (g % run_groups), g // run_groups, True)
        if not bears(&alone, <char*>group, True):
            half, links[end] = <int8_t*>weights + end * GROUP_NBYTES, links[g]
            for j in range(GROUP_NBYTES):
                half[j] = group[j] >> 1
                group[j] -= half[j]
            end += 1
        if g and bears(&load, <char*>group, False):
            links[g - 1].ends_chain = False
        else:
            bears(&load, <char*>group, True)
            header.chains += 1


def packed(weights, starts):
    """Of int8 weights [channels, runs, run_length], or None if too few of them are small."""
    channels, runs, length = weights.shape
    padded = np.pad(weights, ((0, -channels % WIDTH), (0, 0), (0, -length % 4)))
    cdef const int32_t[:, :, ::1] words = np.ascontiguousarray(
        padded.reshape(-1, WIDTH, padded[0].size).view(np.int32).transpose(0, 2, 1)
    )
    cdef const int32_t[::1] padded_starts = np.pad(starts, (0, -channels % WIDTH))
    cdef Py_ssize_t panels = words.shape[0], groups = words.shape[1]
    cdef Py_ssize_t p
    halved = [count_too_large(&words[p, 0, 0], groups) for p in range(panels)]
    # Even where every group ends a chain, a pair of weights takes less than 7/8 of the usual time.
    pairs = 2 * <int>TILE_VECTORS * (panels * groups + sum(halved))
    usual_pairs = divide_up(channels, LANES) * runs * divide_up(length, 2)
    if runs > 2**16 or 7 * pairs > 8 * usual_pairs:
        return None
    cdef Py_ssize_t nbytes = round_up(
        sizeof(Header) + (groups + max(halved)) * (GROUP_NBYTES + sizeof(Link)), ALIGNMENT
    )
    cdef unsigned char[::1] memory = (result := aligned_empty((panels * nbytes,)))
    cdef Header* header
    for p in range(panels):
        header = <Header*>&memory[p * nbytes]
        header.groups, header.chains = groups + halved[p], 0
        memcpy(header.start, &padded_starts[p * WIDTH], sizeof(header.start))
        memcpy(header + 1, &words[p, 0, 0], groups * GROUP_NBYTES)
        link_groups(header, runs, groups // runs)
    return result


cdef inline void weigh_group(
    vi16* sums, const char** at, Py_ssize_t offset, const char* weights, int rows, bint is_first
) noexcept nogil:
    cdef vi8 columns[TILE_VECTORS]
    cdef vi16 word
    cdef int r, v
    for v in range(TILE_VECTORS):
        columns[v] = load_i8(weights + v * VECTOR_BYTES)
    for r in range(rows):
        word = as_shorts(splat_word(at[r] + offset))
        for v in range(TILE_VECTORS):
            if is_first:
                sums[r * TILE_VECTORS + v] = weigh_pairs(columns[v], word)
            else:
                sums[r * TILE_VECTORS + v] += weigh_pairs(columns[v], word)


cdef inline void add_group(
    vi32* totals, const char** at, Py_ssize_t offset, const char* weights, int rows
) noexcept nogil:
    # As a chain of its own.
    cdef vi16 sums[TILE_VECTORS]
    cdef int r, v
    for r in range(rows):
        weigh_group(sums, at + r, offset, weights, 1, True)
        for v in range(TILE_VECTORS):
            totals[r * TILE_VECTORS + v] += multiply_pairs(sums[v], splat_i16(1))


cdef inline void accumulate_groups(
    const char* codes, const Py_ssize_t* pixels, Py_ssize_t last_row, const Py_ssize_t* taps,
    const Header* header, int32_t* out,
) noexcept nogil:
    cdef vi32 totals[FEWER_ROWS * TILE_VECTORS]
    cdef const char* at[FEWER_ROWS]
    cdef const char* weights = <const char*>(header + 1)
    cdef const Link* link = links_of(header)
    cdef int r, v
    for r in range(FEWER_ROWS):
        at[r] = codes + pixels[min(r, last_row)]
    for v in range(FEWER_ROWS * TILE_VECTORS):
        totals[v] = load_i32(header.start + v % TILE_VECTORS * LANES)
    for _ in range(header.groups):
        add_group(totals, at, taps[link.run] + link.offset, weights, FEWER_ROWS)
        link, weights = link + 1, weights + GROUP_NBYTES
    for v in range(FEWER_ROWS * TILE_VECTORS):
        store_i32(out + v * LANES, totals[v])


cdef inline void accumulate_chains(
    const char* codes, const Py_ssize_t* pixels, Py_ssize_t last_row, const Py_ssize_t* taps,
    const Header* header, const int32_t* totals, int32_t* out,
) noexcept nogil:
    # The registers are full with a chain's sums, so the totals stay in memory.
    cdef vi16 sums[TILE_ROWS * TILE_VECTORS]
    cdef const char* at[TILE_ROWS]
    cdef const char* weights = <const char*>(header + 1)
    cdef const Link* link = links_of(header)
    cdef const char* end = <const char*>link
    cdef vi16 ones
    cdef int r, v
    for r in range(TILE_ROWS):
        at[r] = codes + pixels[min(r, last_row)]
    while True:
        weigh_group(sums, at, taps[link.run] + link.offset, weights, TILE_ROWS, True)
        while not link.ends_chain:
            link, weights = link + 1, weights + GROUP_NBYTES
            weigh_group(sums, at, taps[link.run] + link.offset, weights, TILE_ROWS, False)
        ones = splat_i16(link.ends_chain)  # a constant would hold a register all the time
        for v in range(TILE_ROWS * TILE_VECTORS):
            store_i32(out + v * LANES, load_i32(totals + v * LANES) + multiply_pairs(sums[v], ones))
        link, weights, totals = link + 1, weights + GROUP_NBYTES, out
        if weights == end:
            return


cdef void accumulate(
    const char* codes, const Py_ssize_t* pixels, Py_ssize_t rows, const Py_ssize_t* taps,
    const Header* header, int32_t* out,
) noexcept nogil:
    cdef vi32 room[TILE_ROWS * TILE_VECTORS]
    cdef int v
    if 7 * header.chains < 3 * header.groups:  # or they are too short to pay for their ends
        for v in range(TILE_ROWS * TILE_VECTORS):
            room[v] = load_i32(header.start + v % TILE_VECTORS * LANES)
        while rows > FEWER_ROWS:
            accumulate_chains(codes, pixels, rows - 1, taps, header, <int32_t*>room, out)
            pixels, out, rows = pixels + TILE_ROWS, out + TILE_ROWS * WIDTH, rows - TILE_ROWS
    while rows > 0:
        accumulate_groups(codes, pixels, rows - 1, taps, header, out)
        pixels, out, rows = pixels + FEWER_ROWS, out + FEWER_ROWS * WIDTH, rows - FEWER_ROWS


cdef class SmallGemm(IndirectGemm):
    """Of one group. The caller has checked that no total can pass int32.

    Scratch holds the padded band as unsigned codes.
    """

    cdef OutputStage stage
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
            scratch, &self.pixels[patch.row_in_band], patch.rows, self.taps,
            <const Header*>patch.panel, sums,
        )
        self.stage.finish(
            sums, patch, operands[2] + (patch.row * self.channels + patch.column) * itemsize,
            self.channels * itemsize,
        )


cdef inline void accumulate_row(
    const char* codes, Py_ssize_t groups, Py_ssize_t run_length, const char* panel,
    Py_ssize_t panel_nbytes, int32_t* out, int panels,
) noexcept nogil:
    # It waits for the weights, so longer chains would gain nothing. Several streams come faster.
    cdef vi32 sums[STREAMS][TILE_VECTORS]
    cdef const Header* header
    cdef const char* weights
    cdef const Link* link
    cdef Py_ssize_t g
    cdef int p, v
    for p in range(panels):
        for v in range(TILE_VECTORS):
            sums[p][v] = load_i32((<const Header*>(panel + p * panel_nbytes)).start + v * LANES)
    for g in range(groups):
        for p in range(panels):
            weights = panel + p * panel_nbytes + sizeof(Header) + g * GROUP_NBYTES
            add_group(sums[p], &codes, 4 * g, weights, 1)
    for p in range(panels):
        header = <const Header*>(panel + p * panel_nbytes)
        for g in range(groups, header.groups):
            link, weights = links_of(header) + g, <const char*>(header + 1) + g * GROUP_NBYTES
            add_group(sums[p], &codes, link.run * run_length + link.offset, weights, 1)
        for v in range(TILE_VECTORS):
            store_i32(out + p * WIDTH + v * LANES, sums[p][v])


cdef class SmallRow(Step):
    """The same for one window that is the whole input, and has no padding between its runs."""

    cdef OutputStage stage
    cdef Py_ssize_t depth, run_length, channels, panel_nbytes
    cdef int flip

    def __init__(
        self, Py_ssize_t runs, Py_ssize_t run_length, Py_ssize_t channels, Py_ssize_t packed_nbytes,
        input_dtype, OutputStage stage not None,
    ):
        if stage.channels < channels:
            raise ValueError(f"the output stage has {stage.channels} channels, too few")
        self.stage, self.channels, self.flip = stage, channels, dot_flip(input_dtype)
        self.depth, self.run_length = runs * run_length, run_length
        self.tiles = divide_up(channels, WIDTH)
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
                    accumulate_row(scratch, groups, self.run_length, weights, nbytes, out, STREAMS)
                    panel += STREAMS
                else:
                    accumulate_row(scratch, groups, self.run_length, weights, nbytes, out, 1)
                    panel += 1
            finish_row(
                self.stage, sums, first * WIDTH, min(end * WIDTH, self.channels), operands[2]
            )
            first = end
        return False
