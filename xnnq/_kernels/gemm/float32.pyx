"""The float32 matrix product and convolution.

Each output is summed in order along the depth, so it does not depend on the batch or the threads.
A panel holds WIDTH biases, then WIDTH weights for each step along the depth.
"""
from libc.string cimport memcpy, memset

from ..engine.scheduler cimport ALIGNMENT, Step, divide_up
from ..movement.rows cimport copy_rows
from ..movement.tiles cimport transpose_tile
from ..simd.vector cimport (
    LANES, TILE_ROWS, TILE_VECTORS, load_f32, max_f32, min_f32, multiply_add, prefetch, splat_f32,
    store_f32, vf32,
)
from .bands cimport Band
from .panels cimport STRIP_ROWS, WIDTH, vectors_for
from .tiling cimport Patch, IndirectGemm


cdef enum:
    PIECE_DEPTH = 64
    PANEL_AHEAD = 2048  # bytes. A deep panel does not stay in the L1 cache between tiles
    ROWS_AHEAD = 8  # of those that are packed, which lie too far apart for the CPU to foresee


cdef struct Job:
    const char* band
    const Py_ssize_t* taps
    const float* panel
    const float* bias
    Py_ssize_t runs, run_length
    float low, high


cdef inline Py_ssize_t panel_nbytes(Py_ssize_t depth) noexcept nogil:
    return (depth + 1) * WIDTH * sizeof(float)


cdef void pack_rows(
    const float* weights, float* packed, Py_ssize_t columns, Py_ssize_t depth
) noexcept nogil:
    cdef Py_ssize_t tiled = columns - columns % 4 if depth >= 4 else 0
    cdef Py_ssize_t start = 0
    cdef Py_ssize_t j, k, end
    # A piece of the depth at a time, so that what is being written stays in the L1 cache.
    while start < depth:
        end = start + PIECE_DEPTH if start + PIECE_DEPTH + 4 <= depth else depth
        for j in range(0, tiled, 4):
            k = start
            while k < end:
                k = min(k, end - 4)
                transpose_tile(
                    <const char*>(weights + j * depth + k), 4 * depth,
                    <char*>(packed + k * WIDTH + j), 4 * WIDTH, 4,
                )
                k += 4
        for j in range(tiled, columns):
            for k in range(start, end):
                packed[k * WIDTH + j] = weights[j * depth + k]
        start = end


cdef void pack_columns(
    const float* weights, float* packed, Py_ssize_t columns, Py_ssize_t depth, Py_ssize_t stride
) noexcept nogil:
    cdef Py_ssize_t k
    cdef int v
    if columns < WIDTH:
        copy_rows(<const char*>weights, <char*>packed, 4 * stride, 4 * WIDTH, depth, 4 * columns)
        return
    for k in range(depth):
        for v in range(TILE_VECTORS):
            prefetch(<size_t>weights + 4 * ((k + ROWS_AHEAD) * stride + v * LANES))
            store_f32(packed + k * WIDTH + v * LANES, load_f32(weights + k * stride + v * LANES))


cdef class Pack(Step):
    """Operands: weights [channels, depth], bias [channels], packed weights.

    With `by_columns`, the weights are [depth, channels]. A tile is a panel.
    """

    cdef Py_ssize_t channels, group_channels, depth
    cdef bint by_columns

    def __init__(
        self, Py_ssize_t channels, Py_ssize_t depth, Py_ssize_t groups=1, bint by_columns=False
    ):
        self.channels, self.group_channels, self.depth = channels, channels // groups, depth
        self.by_columns = by_columns
        self.tiles = groups * divide_up(self.group_channels, WIDTH)
        self.operand_nbytes = (4 * channels * depth, 4 * channels, self.tiles * panel_nbytes(depth))
        self.nanoseconds = 0.15 * channels * depth

    cdef bint run(
        self, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil:
        cdef Py_ssize_t depth = self.depth
        cdef Py_ssize_t panels = divide_up(self.group_channels, WIDTH)
        cdef const float* weights = <const float*>operands[0]
        cdef Py_ssize_t tile, channel, columns
        cdef float* panel
        for tile in range(first, last):
            channel = tile // panels * self.group_channels + tile % panels * WIDTH
            panel = <float*>(operands[2] + tile * panel_nbytes(depth))
            columns = min(<Py_ssize_t>WIDTH, self.group_channels - tile % panels * WIDTH)
            if columns < vectors_for(columns) * LANES:  # idle lanes must hold no slow numbers
                memset(panel, 0, panel_nbytes(depth))
            memcpy(panel, <const float*>operands[1] + channel, columns * sizeof(float))
            if self.by_columns:
                pack_columns(weights + channel, panel + WIDTH, columns, depth, self.channels)
            else:
                pack_rows(weights + channel * depth, panel + WIDTH, columns, depth)
        return False


cdef inline void multiply_tile(
    const Job* job, const Py_ssize_t* pixels, Py_ssize_t last_row, float* out, Py_ssize_t stride,
    int rows, int vectors, bint is_depthwise,
) noexcept nogil:
    # Constant counts keep the sums in registers. Rows beyond the last repeat it.
    cdef vf32 sums[TILE_ROWS][TILE_VECTORS]
    cdef vf32 weights[TILE_VECTORS]
    cdef const char* at[TILE_ROWS]
    cdef const float* panel = job.panel
    cdef vf32 value
    cdef Py_ssize_t run, k, end
    cdef int r, v
    for r in range(rows):
        at[r] = job.band + pixels[min(r, last_row)]
        for v in range(vectors):
            sums[r][v] = load_f32(job.bias + v * LANES)
    for run in range(job.runs):
        k = job.taps[run]
        end = k + (4 if is_depthwise else 4 * job.run_length)
        while k != end:
            panel += WIDTH
            if rows == TILE_ROWS and not is_depthwise:
                prefetch(<size_t>panel + PANEL_AHEAD)
            for v in range(vectors):
                weights[v] = load_f32(panel + v * LANES)
            for r in range(rows):
                value = splat_f32((<const float*>(at[r] + k))[0])
                for v in range(vectors):
                    if is_depthwise:
                        value = load_f32(at[r] + k + 4 * v * LANES)
                    sums[r][v] = multiply_add(sums[r][v], value, weights[v])
            k += 4
    for r in range(rows):
        for v in range(vectors):
            # The sum goes second, so that a NaN passes through the clamp.
            value = min_f32(splat_f32(job.high), max_f32(splat_f32(job.low), sums[r][v]))
            store_f32(out + min(r, last_row) * stride + v * LANES, value)


cdef inline void multiply_strip(
    Job job, const Py_ssize_t* pixels, Py_ssize_t rows, float* out, Py_ssize_t stride,
    int vectors, bint is_depthwise,
) noexcept nogil:
    while rows > TILE_ROWS // 2:
        multiply_tile(&job, pixels, rows - 1, out, stride, TILE_ROWS, vectors, is_depthwise)
        pixels, out, rows = pixels + TILE_ROWS, out + TILE_ROWS * stride, rows - TILE_ROWS
    if rows > 1:
        multiply_tile(&job, pixels, rows - 1, out, stride, TILE_ROWS // 2, vectors, is_depthwise)
    elif rows == 1:
        multiply_tile(&job, pixels, 0, out, stride, 1, vectors, is_depthwise)


cdef inline void multiply_columns(
    Job job, const Py_ssize_t* pixels, Py_ssize_t rows, float* out, Py_ssize_t stride,
    int vectors, bint is_depthwise,
) noexcept nogil:
    if vectors == TILE_VECTORS:
        multiply_strip(job, pixels, rows, out, stride, TILE_VECTORS, is_depthwise)
    elif vectors == 1:
        multiply_strip(job, pixels, rows, out, stride, 1, is_depthwise)
    elif TILE_VECTORS > 2:
        multiply_strip(job, pixels, rows, out, stride, 2, is_depthwise)


cdef class Gemm(IndirectGemm):
    """If depthwise, each channel reads the input channel of its own index, once in every run.

    With `has_bias`, a fourth operand takes the place of the panels' biases: panels of depth 0.
    Scratch holds the address of the band, then its padded copy if it needs one.
    """

    cdef Job job
    cdef bint is_depthwise, reads_beyond, has_bias

    def __init__(
        self, Band band not None, Py_ssize_t run_length, Py_ssize_t channels, float low, float high,
        Py_ssize_t groups=1, bint is_depthwise=False, bint has_bias=False,
    ):
        self.depth = len(band.taps) * run_length
        self.follow(band, STRIP_ROWS, channels, groups, WIDTH, panel_nbytes(self.depth), 4)
        self.job = Job(NULL, self.taps, NULL, NULL, self.tap_count, run_length, low, high)
        self.is_depthwise, self.has_bias = is_depthwise, has_bias
        self.operand_nbytes += (self.panels * panel_nbytes(0),) * has_bias
        rest = channels % WIDTH
        self.reads_beyond = is_depthwise and rest and rest != vectors_for(rest) * LANES
        self.scratch_nbytes = ALIGNMENT + self.band_lines * self.image.padded_nbytes + 4 * WIDTH
        self.nanoseconds = self.rows * (0.025 * self.depth + 0.1) * channels

    cdef void prepare(
        self, const char* x, Py_ssize_t row, Py_ssize_t rows, char* scratch
    ) noexcept nogil:
        (<const char**>scratch)[0] = self.pad_band(
            x, row, self.lines_for(rows), self.reads_beyond, scratch + ALIGNMENT
        )

    cdef void multiply(self, const Patch* patch, char** operands, char* scratch) noexcept nogil:
        cdef float spare[STRIP_ROWS * WIDTH]
        cdef const Py_ssize_t* pixels = &self.pixels[patch.row_in_band]
        cdef float* y = <float*>operands[2] + patch.row * self.channels + patch.column
        cdef int vectors = vectors_for(patch.columns)
        cdef bint is_whole = patch.columns == vectors * LANES
        cdef float* out = y if is_whole else spare
        cdef Py_ssize_t stride = self.channels if is_whole else WIDTH
        cdef Job job = self.job
        cdef Py_ssize_t r
        job.band, job.panel = (<const char**>scratch)[0], <const float*>patch.panel
        job.bias = job.panel
        if self.has_bias:
            job.bias = <const float*>(operands[3] + (patch.panel - operands[1]) // (self.depth + 1))
        if self.is_depthwise:
            job.band += 4 * patch.column
            multiply_columns(job, pixels, patch.rows, out, stride, vectors, True)
        else:
            job.band += 4 * patch.group * job.run_length
            multiply_columns(job, pixels, patch.rows, out, stride, vectors, False)
        if not is_whole:
            for r in range(patch.rows):
                memcpy(y + r * self.channels, spare + r * WIDTH, patch.columns * sizeof(float))
