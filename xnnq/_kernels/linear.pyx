"""A weighted sum of two 8-bit codes in 16-bit lanes: a shortcut for every rule of addition.

The sum has 21-bit multipliers, taken 7 bits at a time so that no lane overflows. It stands within a
known distance of what a rule rounds, so the two agree unless the sum is that close to a tie. Blocks
that hold such a sum, about one in a hundred, go to the rule's own kernel.
"""
from .blocks cimport next_careful_run
from .elementwise cimport Elementwise
from .simd cimport (
    BLOCK, any_zero_i16, clamp_i8, load_i8, narrow_zipped, splat_i8, splat_i16, store_i8, vi8, vi16,
    weigh_pairs, zip_high, zip_low,
)


cdef struct Digits:
    # Each array has the most significant digit first.
    int weights[3]
    int offset[3]
    int whole, shift  # the result is ((the first digit's sum) >> shift) + whole
    int doubt[2]  # a sum is in doubt if its first two digits have none of these bits
    int flip[3]  # for a, b and the result: what makes a code signed
    int low, high


cdef inline vi16 weigh(vi8 pairs, const Digits* d, vi16* clearance) noexcept nogil:
    cdef vi16 last = weigh_pairs(pairs, splat_i16(d.weights[2])) + splat_i16(d.offset[2])
    cdef vi16 middle = weigh_pairs(pairs, splat_i16(d.weights[1])) + splat_i16(d.offset[1])
    cdef vi16 first = weigh_pairs(pairs, splat_i16(d.weights[0])) + splat_i16(d.offset[0])
    middle = middle + (last >> 7)
    first = first + (middle >> 7)
    clearance[0] = (first & splat_i16(d.doubt[0])) | (middle & splat_i16(d.doubt[1]))
    return (first >> d.shift) + splat_i16(d.whole)


cdef inline Py_ssize_t sum_until_doubt(
    const char* a_codes, const char* b_codes, char* output, Py_ssize_t count,
    Digits d, bint is_exact, bint is_plain,
) noexcept nogil:
    # A plain sum has signed codes, and no bounds but those of int8.
    cdef vi8 a, b, y
    cdef vi16 low, high, low_clearance, high_clearance
    cdef Py_ssize_t i = 0
    while i < count:
        a, b = load_i8(a_codes + i), load_i8(b_codes + i)
        if not is_plain:
            a, b = a ^ splat_i8(d.flip[0]), b ^ splat_i8(d.flip[1])
        low = weigh(zip_low(a, b), &d, &low_clearance)
        high = weigh(zip_high(a, b), &d, &high_clearance)
        if not is_exact and any_zero_i16(low_clearance, high_clearance):
            break
        y = narrow_zipped(low, high)
        if not is_plain:
            y = clamp_i8(y, splat_i8(d.low), splat_i8(d.high)) ^ splat_i8(d.flip[2])
        store_i8(output + i, y)
        i += BLOCK
    return i


cdef class LinearSum(Elementwise):
    """`digits` is a dict of the fields of Digits. `rule` is None if the sum is the rule itself."""

    cdef Digits digits
    cdef Elementwise rule
    cdef bint is_plain

    def __init__(self, loops, dict digits, Elementwise rule):
        super().__init__(loops, (1, 1, 1))
        self.digits, self.rule = digits, rule
        self.is_plain = not any(digits["flip"]) and (digits["low"], digits["high"]) == (-128, 127)

    cdef bint apply(self, char** inputs, char** outputs, Py_ssize_t count) noexcept nogil:
        cdef char* rest[3]
        cdef Py_ssize_t careful = BLOCK
        cdef Py_ssize_t quick
        rest[0], rest[1], rest[2] = inputs[0], inputs[1], outputs[0]
        while count:
            quick = self.apply_until_doubt(rest[0], rest[1], rest[2], count)
            careful = min(next_careful_run(careful, quick), count - quick)
            advance(rest, quick)
            if careful:
                self.rule.apply(rest, rest + 2, careful)
            advance(rest, careful)
            count -= quick + careful
        return False

    cdef Py_ssize_t apply_until_doubt(
        self, const char* a, const char* b, char* y, Py_ssize_t count
    ) noexcept nogil:
        if self.rule is None and self.is_plain:
            return sum_until_doubt(a, b, y, count, self.digits, True, True)
        if self.rule is None:
            return sum_until_doubt(a, b, y, count, self.digits, True, False)
        if self.is_plain:
            return sum_until_doubt(a, b, y, count, self.digits, False, True)
        return sum_until_doubt(a, b, y, count, self.digits, False, False)


cdef inline void advance(char** pointers, Py_ssize_t count) noexcept nogil:
    cdef int k
    for k in range(3):
        pointers[k] += count
