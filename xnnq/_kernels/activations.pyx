"""The int16 curves as a step."""
from libc.stdint cimport int16_t

from .curves cimport EXP, SIGMOID, TANH, Curve, apply_curve
from .elementwise cimport Elementwise


cdef enum:
    USUAL_BITS = 3


cdef class Activation(Elementwise):
    cdef Curve curve
    cdef int integer_bits

    def __init__(self, loops, str curve, int integer_bits):
        super().__init__(loops, (2, 2))
        self.curve = <Curve><int>("exp", "tanh", "sigmoid").index(curve)
        self.integer_bits = integer_bits
        self.nanoseconds *= 4

    cdef bint apply(self, char** inputs, char** outputs, Py_ssize_t count) noexcept nogil:
        cdef const int16_t* x = <const int16_t*>inputs[0]
        cdef int16_t* y = <int16_t*>outputs[0]
        if self.curve == EXP:
            apply_curve(EXP, x, y, count, self.integer_bits)
        elif self.curve == TANH and self.integer_bits == USUAL_BITS:
            apply_curve(TANH, x, y, count, USUAL_BITS)
        elif self.curve == TANH:
            apply_curve(TANH, x, y, count, self.integer_bits)
        elif self.integer_bits == USUAL_BITS:
            apply_curve(SIGMOID, x, y, count, USUAL_BITS)
        else:
            apply_curve(SIGMOID, x, y, count, self.integer_bits)
        return False
