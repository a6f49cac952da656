"""The float32 matrix product.

Each output is summed in order along the depth, so it does not depend on the batch or the threads.
A panel holds WIDTH biases, then WIDTH weights for each step along the depth.
"""
from libc.string cimport memcpy, memset

from .scheduler cimport Step, divide_up
from .simd cimport (
    LANES, TILE_ROWS, TILE_VECTORS, load_f32, max_f32, min_f32, multiply_add, splat_f32, store_f32,
    vf32,
)
from .tiling cimport Patch, TiledProduct


cdef enum:
    WIDTH = TILE_VECTORS * LANES


cdef inline Py_ssize_t panel_nbytes(Py_ssize_t depth) noexcept nogil:
    return (depth + 1) * WIDTH * sizeof(float)


cdef class Pack(Step):
    """Operands: weights [channels, depth], bias [channels], packed weights."""

    cdef Py_ssize_t channels, depth

    def __init__(self, Py_ssize_t channels, Py_ssize_t depth):
        self.channels, self.depth = channels, depth
        self.tiles = divide_up(channels, WIDTH)
        self.operand_nbytes = (4 * channels * depth, 4 * channels, self.tiles * panel_nbytes(depth))
        self.nanoseconds = 0.5 * channels * depth

    cdef bint run(
        self, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil:
        cdef Py_ssize_t depth = self.depth
        cdef Py_ssize_t tile, k, j, columns
        cdef const float* weights
        cdef float* panel
        for tile in range(first, last):
            weights = <const float*>operands[0] + tile * WIDTH * depth
            panel = <float*>(operands[2] + tile * panel_nbytes(depth))
            columns = min(<Py_ssize_t>WIDTH, self.channels - tile * WIDTH)
            if columns < WIDTH:
                memset(panel, 0, panel_nbytes(depth))
            memcpy(panel, <const float*>operands[1] + tile * WIDTH, columns * sizeof(float))
            for k in range(depth):
                for j in range(columns):
                    panel[(k + 1) * WIDTH + j] = weights[j * depth + k]
        return False


cdef inline void multiply_rows(
    const float* x, const float* panel, Py_ssize_t depth, float low, float high,
    float* out, Py_ssize_t out_stride, int rows,
) noexcept nogil:
    cdef vf32 sums[TILE_ROWS][TILE_VECTORS]
    cdef vf32 weights[TILE_VECTORS]
    cdef vf32 value
    cdef Py_ssize_t k
    cdef int r, v
    for r in range(rows):
        for v in range(TILE_VECTORS):
            sums[r][v] = load_f32(panel + v * LANES)
    for k in range(depth):
        panel += WIDTH
        for v in range(TILE_VECTORS):
            weights[v] = load_f32(panel + v * LANES)
        for r in range(rows):
            value = splat_f32(x[r * depth + k])
            for v in range(TILE_VECTORS):
                sums[r][v] = multiply_add(sums[r][v], value, weights[v])
    for r in range(rows):
        for v in range(TILE_VECTORS):
            # The sum goes second, so that a NaN passes through the clamp.
            value = min_f32(splat_f32(high), max_f32(splat_f32(low), sums[r][v]))
            store_f32(out + r * out_stride + v * LANES, value)


cdef class Product(TiledProduct):
    cdef float low, high

    def __init__(
        self, Py_ssize_t rows, Py_ssize_t depth, Py_ssize_t channels, float low, float high
    ):
        super().__init__(rows, depth, channels, 4, TILE_ROWS, 4 * depth, WIDTH, panel_nbytes(depth))
        self.low, self.high = low, high

    cdef void multiply(self, const Patch* patch, char** operands, char* scratch) noexcept nogil:
        cdef float spare[TILE_ROWS * WIDTH]
        cdef const float* x = <const float*>operands[0] + patch.row * self.depth
        cdef const float* panel = <const float*>patch.panel
        cdef float* y = <float*>operands[2] + patch.row * self.channels + patch.column
        cdef bint is_whole = patch.columns == WIDTH
        cdef float* out = y if is_whole else spare
        cdef Py_ssize_t stride = self.channels if is_whole else WIDTH
        cdef Py_ssize_t r
        # A constant row count keeps the sums in registers.
        if patch.rows == TILE_ROWS:
            multiply_rows(x, panel, self.depth, self.low, self.high, out, stride, TILE_ROWS)
        elif patch.rows == 1:
            multiply_rows(x, panel, self.depth, self.low, self.high, out, stride, 1)
        elif patch.rows == 2:
            multiply_rows(x, panel, self.depth, self.low, self.high, out, stride, 2)
        elif patch.rows == 3:
            multiply_rows(x, panel, self.depth, self.low, self.high, out, stride, 3)
        elif patch.rows == 4:
            multiply_rows(x, panel, self.depth, self.low, self.high, out, stride, 4)
        elif TILE_ROWS > 5:
            multiply_rows(x, panel, self.depth, self.low, self.high, out, stride, 5)
        if not is_whole:
            for r in range(patch.rows):
                memcpy(y + r * self.channels, spare + r * WIDTH, patch.columns * sizeof(float))
