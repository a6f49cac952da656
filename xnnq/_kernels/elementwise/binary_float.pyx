"""The binary operators on floats: floats of any width, and 8-bit codes through float32."""
from ..engine.codes cimport (
    ADD, ATAN2, COPYSIGN, DIVIDE, MAXIMUM, MINIMUM, MODULUS, MULTIPLY, POW, PRELU,
    SQUARED_DIFFERENCE, SUBTRACT, Operation, operation_named,
)
from ..engine.elementwise cimport Elementwise
from ..engine.loops cimport Loops
from ..fixedpoint.rounding cimport round_nearest
from ..movement.rows cimport word_of_copies
from ..simd.blocks cimport prefetch_block
from ..simd.floats cimport FP32, Format, format_named, load_floats, store_floats
from ..simd.transcendental cimport atan2, modulus, power, size_of
from ..simd.vector cimport (
    BLOCK, LANES, VECTOR_BYTES, greater_f32, is_nan, max_f32, min_f32, quarter, select_f32,
    splat_f32, splat_i32, splat_i64, to_f32, vf32, vi32, vi64, vi8, with_sign_f32,
)
from .pairs cimport Ends, describe_ends, load_unsigned, store_quarters


cdef enum:
    LONG_ROW = 256  # from here on, a call for each row beats spreading its one value of b out


cdef vf32 costly_formula(Operation operation, vf32 a, vf32 b) noexcept nogil:
    if operation == MODULUS:
        return modulus(a, b)
    if operation == ATAN2:
        return atan2(a, b)
    return power(a, b)


cdef inline vf32 formula(Operation operation, vf32 a, vf32 b) noexcept nogil:
    if operation == ADD:
        return a + b
    if operation == SUBTRACT:
        return a - b
    if operation == MULTIPLY:
        return a * b
    if operation == DIVIDE:
        return a / b
    if operation == MAXIMUM:
        return max_f32(a, b)
    if operation == MINIMUM:
        return min_f32(a, b)
    if operation == COPYSIGN:
        return with_sign_f32(size_of(a), b)
    if operation == SQUARED_DIFFERENCE:
        return (a - b) * (a - b)
    if operation == PRELU:
        return select_f32(greater_f32(splat_f32(0), a), a * b, a)
    return costly_formula(operation, a, b)


cdef struct Job:
    const char* a
    const char* b
    char* y
    Py_ssize_t count
    bint has_codes
    # For floats:
    Format format
    bint is_scalar  # b is one vector of a single value
    float low, high
    bint passes_nan  # a maximum or minimum does so from a too, and not only from b
    # For codes:
    Ends ends
    float factors[3]  # both inputs' scales, and 1 / the output's
    bint ties_away, is_guarded  # a guard is for results that may be NaN, or leave int32


cdef inline void on_vector(
    Operation operation, const Job* job, Format format, Py_ssize_t i, vf32 b
) noexcept nogil:
    cdef vf32 a = load_floats(job.a, i, format)
    cdef vf32 y = formula(operation, a, b)
    if operation in (MAXIMUM, MINIMUM) and job.passes_nan:
        y = select_f32(is_nan(a), a, y)
    # The result goes second, so that a NaN passes through the clamp.
    y = min_f32(splat_f32(job.high), max_f32(splat_f32(job.low), y))
    store_floats(job.y, i, y, format)


cdef inline void on_halves(Operation operation, Job job) noexcept nogil:
    cdef Format format = job.format
    cdef Py_ssize_t i = 0
    while i < job.count:
        on_vector(operation, &job, format, i, load_floats(job.b, 0 if job.is_scalar else i, format))
        i += LANES


cdef inline void on_fp32(Operation operation, Job job, bint is_scalar) noexcept nogil:
    # Beside a scalar the job may be one row, which is too short for the caller to align. So the
    # first and the last vector overlap those between, whose stores are aligned.
    cdef vf32 b = load_floats(job.b, 0, FP32)
    cdef Py_ssize_t i = -<size_t>job.y % VECTOR_BYTES // 4 if is_scalar else 0
    if i:
        on_vector(operation, &job, FP32, 0, b)
    while i + BLOCK <= job.count:
        prefetch_block(job.a + 4 * i, 4)
        prefetch_block(job.y + 4 * i, 4)
        if not is_scalar:
            prefetch_block(job.b + 4 * i, 4)
        for _ in range(4):
            on_vector(operation, &job, FP32, i, b if is_scalar else load_floats(job.b, i, FP32))
            i += LANES
    while is_scalar and i < job.count:
        on_vector(operation, &job, FP32, min(i, job.count - LANES), b)
        i += LANES


cdef inline vf32 float_quarter(vi8 codes, int v, const Job* job, int side) noexcept nogil:
    cdef vi32 centred = quarter(codes, v) - splat_i32(job.ends.zero_point[side])
    return to_f32(centred) * splat_f32(job.factors[side])


cdef inline void on_codes(
    Operation operation, Job job, bint is_plain, bint is_usual
) noexcept nogil:
    cdef Py_ssize_t i = 0
    cdef vi32 y[4]
    cdef vi8 a, b
    cdef vf32 code
    cdef int v
    while i < job.count:
        a = load_unsigned(job.a + i, &job.ends, is_plain)
        b = load_unsigned(job.b + i, &job.ends, is_plain)
        for v in range(4):
            code = formula(operation, float_quarter(a, v, &job, 0), float_quarter(b, v, &job, 1))
            code = code * splat_f32(job.factors[2]) + splat_f32(job.ends.zero_point[2])
            if is_usual:
                y[v] = round_nearest(code, False)
            else:
                y[v] = round_nearest(min_f32(code, splat_f32(256)), job.ties_away) & ~is_nan(code)
        store_quarters(job.y + i, y, &job.ends, is_plain)
        i += BLOCK


cdef inline void on_any_type(Operation operation, const Job* job) noexcept nogil:
    if not job.has_codes and job.format == FP32 and job.is_scalar:
        on_fp32(operation, job[0], True)
    elif not job.has_codes and job.format == FP32:
        on_fp32(operation, job[0], False)
    elif not job.has_codes:
        on_halves(operation, job[0])
    elif job.ties_away or job.is_guarded:
        on_codes(operation, job[0], False, False)
    elif job.ends.is_plain:
        on_codes(operation, job[0], True, True)
    else:
        on_codes(operation, job[0], False, True)


cdef class FloatOperator(Elementwise):
    cdef Operation operation
    cdef Job job

    def __init__(self, loops, str operation, int itemsize, bint scalars=False):
        super().__init__(loops, (itemsize,) * 3, scalars)
        self.operation = operation_named(operation)
        self.nanoseconds *= 40 if self.operation in (MODULUS, ATAN2, POW) else 1.5

    cdef bint apply(self, char** inputs, char** outputs, Py_ssize_t count) noexcept nogil:
        cdef Job job = self.job
        cdef vi64 copies
        job.a, job.b, job.y, job.count = inputs[0], inputs[1], outputs[0], count
        job.is_scalar = self.reads_scalars
        if job.is_scalar:
            copies = splat_i64(word_of_copies(inputs[1], self.steps[0]))
            job.b = <char*>&copies
        # A loop of its own for each formula that is cheaper than a branch.
        if self.operation == ADD:
            on_any_type(ADD, &job)
        elif self.operation == SUBTRACT:
            on_any_type(SUBTRACT, &job)
        elif self.operation == MULTIPLY:
            on_any_type(MULTIPLY, &job)
        elif self.operation == MAXIMUM:
            on_any_type(MAXIMUM, &job)
        elif self.operation == MINIMUM:
            on_any_type(MINIMUM, &job)
        elif self.operation == SQUARED_DIFFERENCE:
            on_any_type(SQUARED_DIFFERENCE, &job)
        elif self.operation == PRELU:
            on_any_type(PRELU, &job)
        else:
            on_any_type(self.operation, &job)
        return False


cdef class OnFloats(FloatOperator):
    def __init__(
        self, Loops loops not None, str operation, str format, float low, float high,
        bint passes_nan=False,
    ):
        cdef int inner = loops.rank - 1
        is_column = loops.sources[1].strides[inner] == 0 and loops.shape[inner] >= LONG_ROW
        super().__init__(loops, operation, 4 if format == "fp32" else 2, is_column)
        self.job.format, self.job.low, self.job.high = format_named(format), low, high
        self.job.passes_nan = passes_nan


cdef class ThroughFloat(FloatOperator):
    """`ends` is (dtype, the three zero points, the least code, the greatest code)."""

    def __init__(self, loops, str operation, ends, factors, bint ties_away, bint is_guarded):
        super().__init__(loops, operation, 1)
        dtype, zero_points, low, high = ends
        self.job.has_codes, self.job.ends = True, describe_ends(dtype, zero_points, low, high)
        self.job.factors = factors
        self.job.ties_away, self.job.is_guarded = ties_away, is_guarded
