"""Sums, products, extremes and their places, along the middle axis of [outer, length, inner]."""
from libc.stdint cimport INT32_MIN, int8_t, int16_t, int32_t, int64_t
from libc.string cimport memchr, memset

from ..engine.codes cimport INT16, INT32, INT8, UINT8, Storage
from ..engine.scheduler cimport Step, divide_up, round_up
from ..simd.blocks cimport load_codes, prefetch_block
from ..simd.lanes cimport first_lanes, lane_numbers, lane_storage, load_before, size_of
from ..simd.vector cimport (
    BLOCK, LANES, VECTOR_BYTES, as_words, bits_of, every_other_lane, every_other_tile,
    float_with_bits, greater_f32, greater_i32, load_i32, load_i8, max_f32, max_i32, max_i8,
    nibble_dot, nibble_total, prefetch, select_i32, splat_f32, splat_i32, splat_i8, store_i32,
    store_i8, vi32, vi8,
)


cdef enum:
    CHUNK = 512  # the columns of a tile
    WIDEST = 4 * CHUNK  # columns whose running results stay in the L1 cache
    TOGETHER = 8  # rows that pass while a running result stays in a register
    SHORT_ROW = 128
    FLOAT_TERMS = 4096  # a longer float32 sum would lose its later terms

# A minimum is the maximum of elements that are flipped: all bits of an integer, or a float's sign.
cdef enum Goal:
    SUM
    SUM_FLOAT
    PRODUCT
    PRODUCT_FLOAT
    MAX
    MAX_FLOAT
    ARG_MAX
    ARG_MAX_FLOAT

_GOALS = {
    "sum": SUM, "mean": SUM, "prod": PRODUCT, "max": MAX, "min": MAX, "argmax": ARG_MAX,
    "argmin": ARG_MAX,
}


cdef struct Rows:
    const char* end  # of the operand
    Py_ssize_t length, inner
    int32_t flip
    Py_ssize_t ahead  # bytes to prefetch by. Long rows are streams that the CPU foresees itself


cdef struct Running:
    vi32 value, place


cdef inline Running running(vi32 value, vi32 place) noexcept nogil:
    cdef Running both  # a struct literal would make Cython convert vectors to Python
    both.value = value
    both.place = place
    return both


cdef inline vi32 neutral(Goal goal) noexcept nogil:
    if goal == MAX_FLOAT:
        return splat_i32(-(1 << 23))  # minus infinity
    if goal == PRODUCT_FLOAT:
        return bits_of(splat_f32(1))
    return splat_i32(INT32_MIN if goal == MAX else goal == PRODUCT)


cdef inline vi32 flipped(vi32 x, int32_t flip, Goal goal) noexcept nogil:
    if goal < MAX:
        return x
    return x ^ splat_i32(flip)


cdef inline vi32 combine(vi32 so_far, vi32 x, Goal goal) noexcept nogil:
    if goal == SUM:
        return so_far + x
    if goal == SUM_FLOAT:
        return bits_of(float_with_bits(so_far) + float_with_bits(x))
    if goal == PRODUCT:
        return so_far * x
    if goal == PRODUCT_FLOAT:
        return bits_of(float_with_bits(so_far) * float_with_bits(x))
    if goal == MAX:
        return max_i32(x, so_far)
    return bits_of(max_f32(float_with_bits(x), float_with_bits(so_far)))


cdef inline Running take(Running so_far, vi32 x, vi32 place, Goal goal) noexcept nogil:
    cdef vi32 is_larger
    if goal < ARG_MAX:
        return running(combine(so_far.value, x, goal), place)
    if goal == ARG_MAX:
        is_larger = greater_i32(x, so_far.value)
    else:
        is_larger = greater_f32(float_with_bits(x), float_with_bits(so_far.value))
    return running(
        select_i32(is_larger, x, so_far.value), select_i32(is_larger, place, so_far.place)
    )


cdef class Reduce(Step):
    """Operands: x, and the results [outer, inner]. `function` is a key of `_GOALS`.

    Integers wrap in 32 bits, which is all that "prod" takes, and "mean" takes only floats. "max"
    and "min" pass over NaN. Of equal extremes, the first counts. The length is at least 1, and the
    caller has checked that it fits int32.
    """

    cdef Py_ssize_t length, inner, chunks, nbytes, result_size
    cdef Storage storage
    cdef Goal goal
    cdef int32_t flip
    cdef float divisor

    def __init__(
        self, Py_ssize_t outer, Py_ssize_t length, Py_ssize_t inner, dtype, str function,
        Py_ssize_t result_size=4,
    ):
        self.length, self.inner, self.storage = length, inner, lane_storage(dtype)
        self.goal = <Goal><int>(_GOALS[function] + (dtype.kind == "f"))
        self.flip = function.endswith("min") and (INT32_MIN if dtype.kind == "f" else -1)
        self.divisor = length if function == "mean" else 1
        self.chunks, self.result_size = divide_up(inner, CHUNK), result_size
        self.tiles, self.nbytes = outer * self.chunks, outer * length * inner * dtype.itemsize
        self.operand_nbytes = (self.nbytes, outer * inner * result_size)
        self.nanoseconds = 0.1 * outer * length * inner

    cdef bint run(
        self, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil:
        cdef int32_t values[WIDEST]
        cdef int32_t places[WIDEST]
        cdef Py_ssize_t ahead = 4 * TOGETHER * self.inner if self.inner <= SHORT_ROW else 0
        cdef Rows rows = Rows(operands[0] + self.nbytes, self.length, self.inner, self.flip, ahead)
        cdef bint is_long = self.goal == SUM_FLOAT and self.length > FLOAT_TERMS
        cdef bint in_batches = self.inner == 1 and self.goal < ARG_MAX and not is_long
        cdef Py_ssize_t outer, column, count
        cdef const char* x
        while first < last:
            outer, column = first // self.chunks, first % self.chunks * CHUNK
            count = min(<Py_ssize_t>WIDEST, (last - first) * CHUNK, self.inner - column)
            if in_batches:
                count = min(<Py_ssize_t>(CHUNK // LANES), last - first)
            x = operands[0] + (outer * self.length * self.inner + column) * size_of(self.storage)
            if is_long:
                sum_in_pieces(x, rows, count, values, places)
            else:
                reduce_any(x, rows, count, values, places, self.storage, self.goal)
            self.deliver(
                &values[0] if self.goal < ARG_MAX else &places[0], count,
                operands[1] + (outer * self.inner + column) * self.result_size,
            )
            first += count if in_batches else divide_up(count, CHUNK)
        return False

    cdef void deliver(self, const int32_t* results, Py_ssize_t count, char* out) noexcept nogil:
        cdef int32_t flip = self.flip if self.goal < ARG_MAX else 0
        cdef float divisor = self.divisor
        cdef Py_ssize_t j
        if divisor != 1:
            for j in range(count):
                (<float*>out)[j] = (<const float*>results)[j] / divisor
        elif self.result_size == 8:
            for j in range(count):
                (<int64_t*>out)[j] = results[j]
        elif self.result_size == 4:
            for j in range(count):
                (<int32_t*>out)[j] = results[j] ^ flip
        elif self.result_size == 2:
            for j in range(count):
                (<int16_t*>out)[j] = <int16_t>(results[j] ^ flip)
        else:
            for j in range(count):
                out[j] = <char>(results[j] ^ flip)


cdef void reduce_any(
    const char* x, Rows rows, Py_ssize_t count, int32_t* values, int32_t* places, Storage storage,
    Goal goal,
) noexcept nogil:
    # `count` columns, or as many rows where `inner` is 1. Each common case has loops of its own.
    if goal == SUM_FLOAT:
        reduce_rows(x, rows, count, values, places, INT32, SUM_FLOAT)
    elif goal == PRODUCT:
        reduce_rows(x, rows, count, values, places, INT32, PRODUCT)
    elif goal == PRODUCT_FLOAT:
        reduce_rows(x, rows, count, values, places, INT32, PRODUCT_FLOAT)
    elif goal == MAX_FLOAT:
        reduce_rows(x, rows, count, values, places, INT32, MAX_FLOAT)
    elif goal == ARG_MAX_FLOAT:
        reduce_rows(x, rows, count, values, places, INT32, ARG_MAX_FLOAT)
    elif goal == ARG_MAX:
        reduce_rows(x, rows, count, values, places, storage, ARG_MAX)
    elif goal == MAX:
        reduce_integers(x, rows, count, values, places, storage, MAX)
    else:
        reduce_integers(x, rows, count, values, places, storage, SUM)


cdef inline void reduce_integers(
    const char* x, Rows rows, Py_ssize_t count, int32_t* values, int32_t* places, Storage storage,
    Goal goal,
) noexcept nogil:
    if storage == INT8:
        reduce_rows(x, rows, count, values, places, INT8, goal)
    elif storage == UINT8:
        reduce_rows(x, rows, count, values, places, UINT8, goal)
    else:
        reduce_rows(x, rows, count, values, places, INT16 if storage == INT16 else INT32, goal)


cdef void sum_in_pieces(
    const char* x, Rows rows, Py_ssize_t count, int32_t* values, int32_t* places
) noexcept nogil:
    cdef double totals[WIDEST]
    cdef Py_ssize_t left = rows.length
    cdef Py_ssize_t j
    memset(totals, 0, count * sizeof(double))
    while left:
        rows.length = min(left, <Py_ssize_t>FLOAT_TERMS)
        reduce_any(x, rows, count, values, places, INT32, SUM_FLOAT)
        for j in range(count):
            totals[j] += (<float*>values)[j]
        x, left = x + 4 * rows.length * rows.inner, left - rows.length
    for j in range(count):
        (<float*>values)[j] = <float>totals[j]


cdef inline void reduce_rows(
    const char* x, Rows rows, Py_ssize_t count, int32_t* values, int32_t* places, Storage storage,
    Goal goal,
) noexcept nogil:
    cdef Py_ssize_t stride = rows.inner * size_of(storage)
    cdef Py_ssize_t reach = (TOGETHER - 1) * stride + round_up(count, LANES) * size_of(storage)
    cdef int32_t sign = INT32_MIN if goal == SUM_FLOAT else 0  # adding to -0.0 keeps either zero
    cdef Py_ssize_t i = 0, j
    if rows.inner == 1 and goal == ARG_MAX and stride == 1 and rows.length >= VECTOR_BYTES:
        places[0] = search_bytes(x, rows.length, rows.flip ^ (128 if storage == UINT8 else 0))
        return
    if rows.inner == 1 and goal >= ARG_MAX:
        search_row(x, rows, values, places, storage, goal)
        return
    if rows.inner == 1:
        for i in range(count):
            store_i32(values + i * LANES, fold_row(x, rows, storage, goal))
            x += rows.length * stride
        merge_lanes(values, count, goal)
        return
    if goal < ARG_MAX:  # a search starts from its first row instead
        for j in range(divide_up(count, LANES)):
            store_i32(values + j * LANES, neutral(goal) | splat_i32(sign))
    while i < rows.length:
        if (i or goal < ARG_MAX) and i + TOGETHER <= rows.length and x + reach <= rows.end:
            take_rows(x, rows, i, TOGETHER, count, values, places, storage, goal)
            x, i = x + TOGETHER * stride, i + TOGETHER
        else:
            take_rows(x, rows, i, 1, count, values, places, storage, goal)
            x, i = x + stride, i + 1


cdef inline void take_rows(
    const char* x, Rows rows, Py_ssize_t first, int together, Py_ssize_t count, int32_t* values,
    int32_t* places, Storage storage, Goal goal,
) noexcept nogil:
    # Rows may share a set of the L1 cache, so floats take two vectors of a line while it is there.
    cdef Py_ssize_t j = 0
    if together > 1 and goal in (SUM_FLOAT, MAX_FLOAT):
        while j + LANES < count:
            take_columns(x, rows, first, together, j, 2, values, places, storage, goal)
            j += 2 * LANES
    while j < count:
        take_columns(x, rows, first, together, j, 1, values, places, storage, goal)
        j += LANES


cdef inline void take_columns(
    const char* x, Rows rows, Py_ssize_t first, int together, Py_ssize_t j, int vectors,
    int32_t* values, int32_t* places, Storage storage, Goal goal,
) noexcept nogil:
    # Only a lone row may start a search, or come within a vector of the end.
    cdef Py_ssize_t size = size_of(storage)
    cdef Running so_far[2]
    cdef vi32 loaded
    cdef int r, v
    for v in range(vectors):
        so_far[v] = running(load_i32(values + j + v * LANES), load_i32(places + j + v * LANES))
    for r in range(together):
        if vectors > 1 and rows.ahead:
            prefetch(<size_t>x + (r * rows.inner + j) * size + rows.ahead)
        for v in range(vectors):
            if together == 1:
                loaded = load_before(x + j * size, rows.end, storage)
            else:
                loaded = load_codes(x, r * rows.inner + j + v * LANES, storage)
            loaded = flipped(loaded, rows.flip, goal)
            if together > 1 or first or goal < ARG_MAX:
                so_far[v] = take(so_far[v], loaded, splat_i32(first + r), goal)
            else:
                so_far[v] = running(loaded, splat_i32(0))
    for v in range(vectors):
        store_i32(values + j + v * LANES, so_far[v].value)
        if goal >= ARG_MAX:
            store_i32(places + j + v * LANES, so_far[v].place)


cdef inline vi32 next_lanes(
    const char* x, Rows rows, Py_ssize_t i, vi32 beyond, Storage storage, Goal goal
) noexcept nogil:
    cdef vi32 loaded = load_before(x + i * size_of(storage), rows.end, storage)
    return select_i32(first_lanes(rows.length - i), flipped(loaded, rows.flip, goal), beyond)


cdef inline vi32 sum_fours(const char* x, Storage storage) noexcept nogil:
    # Of a vector of bytes, which the dot product takes as signed.
    cdef int shift = 128 if storage == UINT8 else 0
    cdef vi32 words = as_words(load_i8(x) ^ splat_i8(shift))
    return nibble_total(nibble_dot(splat_i32(0), splat_i8(1), words)) + splat_i32(4 * shift)


cdef inline vi32 fold_row(const char* x, Rows rows, Storage storage, Goal goal) noexcept nogil:
    # Each lane takes a share of the row. Four running results hide the time that a step takes.
    cdef vi32 parts[4]
    cdef vi32 total = neutral(goal)
    cdef Py_ssize_t i = 0
    cdef int v
    if goal == SUM and size_of(storage) == 1:
        while i + VECTOR_BYTES <= rows.length:
            total, i = total + sum_fours(x + i, storage), i + VECTOR_BYTES
    elif rows.length >= BLOCK:
        for v in range(4):
            parts[v] = total
        while i + BLOCK <= rows.length:
            prefetch_block(x + i * size_of(storage), size_of(storage))
            for v in range(4):
                parts[v] = combine(
                    parts[v], flipped(load_codes(x, i + v * LANES, storage), rows.flip, goal), goal
                )
            i += BLOCK
        total = combine(combine(parts[0], parts[1], goal), combine(parts[2], parts[3], goal), goal)
    while i < rows.length:
        total = combine(total, next_lanes(x, rows, i, neutral(goal), storage, goal), goal)
        i += LANES
    return total


cdef inline void merge_lanes(int32_t* values, Py_ssize_t count, Goal goal) noexcept nogil:
    # From a vector for each of `count` rows, to one value for each. Neighbours combine first.
    cdef vi32 parts[LANES]
    cdef Py_ssize_t row
    cdef int v
    for row in range(count, round_up(count, LANES)):
        store_i32(values + row * LANES, neutral(goal))
    for row in range(divide_up(count, LANES)):
        for v in range(LANES):
            parts[v] = load_i32(values + (row * LANES + v) * LANES)
        halve(parts, LANES // 2, False, goal)
        halve(parts, LANES // 4, False, goal)
        halve(parts, LANES // 8, True, goal)
        halve(parts, LANES // 16, True, goal)
        store_i32(values + row * LANES, parts[0])


cdef inline void halve(vi32* parts, int pairs, bint by_tiles, Goal goal) noexcept nogil:
    cdef vi32 a, b
    cdef int v
    for v in range(pairs):
        a, b = parts[2 * v], parts[2 * v + 1]
        if by_tiles:
            parts[v] = combine(every_other_tile(a, b, 0), every_other_tile(a, b, 1), goal)
        else:
            parts[v] = combine(every_other_lane(a, b, 0), every_other_lane(a, b, 1), goal)


cdef inline void search_row(
    const char* x, Rows rows, int32_t* values, int32_t* places, Storage storage, Goal goal
) noexcept nogil:
    # Each lane takes a share of the row. The result is left in the first elements of the arrays.
    cdef Py_ssize_t i = 0
    cdef bint is_larger
    cdef int lane
    store_i32(values, load_before(x, rows.end, storage))
    cdef vi32 first = splat_i32(values[0] ^ rows.flip)
    cdef Running so_far = running(first, splat_i32(0))
    cdef vi32 loaded
    while i < rows.length:
        loaded = next_lanes(x, rows, i, first, storage, goal)
        so_far = take(so_far, loaded, lane_numbers() + splat_i32(i), goal)
        i += LANES
    store_i32(values, so_far.value)
    store_i32(places, so_far.place)
    for lane in range(1, LANES):
        if goal == ARG_MAX:
            is_larger = values[lane] > values[0]
        else:
            is_larger = (<float*>values)[lane] > (<float*>values)[0]
        if is_larger or (places[lane] < places[0] and is_same(values, lane, goal)):
            values[0], places[0] = values[lane], places[lane]


cdef int32_t search_bytes(const char* x, Py_ssize_t length, int8_t flip) noexcept nogil:
    # Finds the greatest of the flipped bytes, and then the first place that holds it.
    cdef int8_t greatest = -128
    cdef Py_ssize_t i = 0
    cdef int k
    cdef int8_t lanes[VECTOR_BYTES]
    cdef vi8 so_far = load_i8(x + length - VECTOR_BYTES) ^ splat_i8(flip)
    while i < length - VECTOR_BYTES:
        so_far = max_i8(load_i8(x + i) ^ splat_i8(flip), so_far)
        i += VECTOR_BYTES
    store_i8(lanes, so_far)
    for k in range(VECTOR_BYTES):
        greatest = max(greatest, lanes[k])
    return <int32_t>(<const char*>memchr(x, greatest ^ flip, length) - x)


cdef inline bint is_same(const int32_t* values, int lane, Goal goal) noexcept nogil:
    if goal == ARG_MAX:
        return values[lane] == values[0]
    return (<const float*>values)[lane] == (<const float*>values)[0]  # the two zeros too
