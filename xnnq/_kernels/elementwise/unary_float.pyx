"""Activation functions on float32."""
from ..engine.elementwise cimport Elementwise
from ..simd.exponential cimport hyperbolic_tangent, logistic, minus_size
from ..simd.vector cimport (
    LANES, bits_of, float_with_bits, greater_f32, load_f32, max_f32, min_f32, select_f32,
    splat_f32, store_f32, vf32,
)


cdef enum Function:
    CLAMP
    LEAKY_RELU
    HARD_SIGMOID
    HARD_SWISH
    SIGMOID
    TANH
    GELU
    GELU_BY_TANH


cdef inline vf32 bounded(vf32 x, float low, float high) noexcept nogil:
    return min_f32(splat_f32(high), max_f32(splat_f32(low), x))  # a NaN passes through


cdef inline vf32 gelu_by_tanh(vf32 x) noexcept nogil:
    # It is max(x, 0) + m * q / (q + 1), where m = -|x| and q = exp(2u) = 2**octaves. What is left
    # after whole octaves is (even + odd) / (even - odd) within 5e-7, which shares the division.
    cdef vf32 m = max_f32(splat_f32(-10.032), minus_size(x))  # where `power` has just become 0
    cdef vf32 octaves = m * (splat_f32(2.3022082) + splat_f32(0.10294324) * (m * m))
    cdef vf32 rounder = splat_f32(12582912 + 127)  # leaves an exponent in a sum's low bits
    cdef vf32 whole = octaves + rounder
    cdef vf32 power = float_with_bits(bits_of(whole) << 23)
    cdef vf32 rest = octaves - (whole - rounder)
    cdef vf32 even = rest * rest + splat_f32(25.03892)
    cdef vf32 odd = rest * splat_f32(8.677775)
    cdef vf32 above = (even + odd) * power
    return max_f32(splat_f32(0), x) + m * above / (above + (even - odd))


cdef inline vf32 gelu(vf32 x) noexcept nogil:
    # It is max(x, 0) + m * P(m), where m = -|x| and P is the normal distribution function.
    cdef vf32 m = max_f32(splat_f32(-1000), minus_size(x))
    cdef vf32 q
    # P(m) is 0.5 / q**16, with q fitted so that the result is within 6e-7, and closer in the tail.
    q = (splat_f32(-1.00930722e-6) * m - splat_f32(3.97598360e-6)) * m - splat_f32(8.19961927e-5)
    q = (q * m - splat_f32(1.84108960e-5)) * m - splat_f32(3.32560186e-3)
    q = (q * m + splat_f32(2.11221736e-2)) * m - splat_f32(4.98699191e-2)
    q = q * m + splat_f32(1)
    for _ in range(4):
        q = q * q
    return max_f32(splat_f32(0), x) + splat_f32(0.5) * m / q


cdef inline void evaluate(
    Function function, const char* x, char* y, Py_ssize_t count, float first, float second
) noexcept nogil:
    cdef Py_ssize_t i = 0
    cdef vf32 v
    while i < count:
        v = load_f32(x + 4 * i)
        if function == CLAMP:
            v = bounded(v, first, second)
        elif function == LEAKY_RELU:
            v = select_f32(greater_f32(v, splat_f32(0)), v, v * splat_f32(first))
        elif function == HARD_SIGMOID:
            v = bounded(v * splat_f32(first) + splat_f32(second), 0, 1)
        elif function == HARD_SWISH:
            v = v * bounded(v + splat_f32(3), 0, 6) / splat_f32(6)
        elif function == SIGMOID:
            v = logistic(v)
        elif function == TANH:
            v = hyperbolic_tangent(v)
        else:
            v = gelu(v) if function == GELU else gelu_by_tanh(v)
        store_f32(y + 4 * i, v)
        i += LANES


cdef class UnaryFloat(Elementwise):
    """The parameters are a clamp's bounds, leaky_relu's slope, or hard_sigmoid's line."""

    cdef Function function
    cdef float first, second

    def __init__(self, loops, str function, float first, float second):
        super().__init__(loops, (4, 4))
        names = (
            "clamp", "leaky_relu", "hard_sigmoid", "hard_swish", "sigmoid", "tanh", "gelu",
            "gelu_by_tanh",
        )
        self.function, self.first, self.second = <Function><int>names.index(function), first, second
        self.nanoseconds *= 4 if self.function >= SIGMOID else 1

    cdef bint apply(self, char** inputs, char** outputs, Py_ssize_t count) noexcept nogil:
        if self.function == CLAMP:
            evaluate(CLAMP, inputs[0], outputs[0], count, self.first, self.second)
        elif self.function == LEAKY_RELU:
            evaluate(LEAKY_RELU, inputs[0], outputs[0], count, self.first, 0)
        elif self.function == HARD_SIGMOID:
            evaluate(HARD_SIGMOID, inputs[0], outputs[0], count, self.first, self.second)
        elif self.function == HARD_SWISH:
            evaluate(HARD_SWISH, inputs[0], outputs[0], count, 0, 0)
        elif self.function == SIGMOID:
            evaluate(SIGMOID, inputs[0], outputs[0], count, 0, 0)
        elif self.function == TANH:
            evaluate(TANH, inputs[0], outputs[0], count, 0, 0)
        elif self.function == GELU:
            evaluate(GELU, inputs[0], outputs[0], count, 0, 0)
        else:
            evaluate(GELU_BY_TANH, inputs[0], outputs[0], count, 0, 0)
        return False
