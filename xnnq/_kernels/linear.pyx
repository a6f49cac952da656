"""A weighted sum of two 8-bit codes in 16-bit lanes: a shortcut for every rule of addition.

The sum has 21-bit multipliers, taken 7 bits at a time so that no lane overflows. It stands within a
known distance of what a rule rounds, so the two agree unless the sum is that close to a tie. Blocks
that hold such a sum, about one in a hundred, go to the rule's own kernel.
"""
from .elementwise cimport Elementwise
from .simd cimport (
    BLOCK, any_zero_i16, clamp_i8, load_i8, narrow_zipped, splat_i8, splat_i16, store_i8, vi8, vi16,
    weigh_pairs, zip_high, zip_low,
)


cdef enum:
    FIRST_RUN = 512
    MOST_BLOCKS = 256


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


cdef inline int estimate(
    char** operands, int count, int* doubtful, Digits d, bint is_exact, bint is_plain
) noexcept nogil:
    # Lists where the doubtful blocks start, and returns their number. A plain sum has signed codes,
    # and no bounds but those of int8.
    cdef const char* a_codes = operands[0]
    cdef const char* b_codes = operands[1]
    cdef char* output = operands[2]
    cdef vi8 a, b, y
    cdef vi16 low, high, low_clearance, high_clearance
    cdef Py_ssize_t doubts = 0
    cdef Py_ssize_t i = 0
    while i < count:
        a, b = load_i8(a_codes + i), load_i8(b_codes + i)
        if not is_plain:
            a, b = a ^ splat_i8(d.flip[0]), b ^ splat_i8(d.flip[1])
        low = weigh(zip_low(a, b), &d, &low_clearance)
        high = weigh(zip_high(a, b), &d, &high_clearance)
        y = narrow_zipped(low, high)
        if not is_plain:
            y = clamp_i8(y, splat_i8(d.low), splat_i8(d.high)) ^ splat_i8(d.flip[2])
        store_i8(output + i, y)
        if not is_exact:  # without a branch, which would be mispredicted at every doubt
            doubtful[doubts] = i
            doubts += any_zero_i16(low_clearance, high_clearance) != 0
        i += BLOCK
    return doubts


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
        cdef char* operands[3]
        cdef int doubtful[MOST_BLOCKS]
        cdef Py_ssize_t run = FIRST_RUN
        cdef Py_ssize_t done = 0
        cdef int doubts, k
        while done < count:
            run = min(run, count - done)
            point_at(operands, inputs, outputs, done)
            doubts = self.estimate(operands, run, doubtful)
            for k in range(doubts):
                point_at(operands, inputs, outputs, done + doubtful[k])
                self.rule.apply(operands, operands + 2, BLOCK)
            done += run
            if 4 * doubts * BLOCK <= run:
                run = min(4 * run, MOST_BLOCKS * BLOCK)
            else:  # scales such as powers of two make ties all the time
                run = min(64 * FIRST_RUN, count - done)
                point_at(operands, inputs, outputs, done)
                self.rule.apply(operands, operands + 2, run)
                done, run = done + run, FIRST_RUN
        return False

    cdef int estimate(self, char** operands, int count, int* doubtful) noexcept nogil:
        if self.rule is None and self.is_plain:
            return estimate(operands, count, doubtful, self.digits, True, True)
        if self.rule is None:
            return estimate(operands, count, doubtful, self.digits, True, False)
        if self.is_plain:
            return estimate(operands, count, doubtful, self.digits, False, True)
        return estimate(operands, count, doubtful, self.digits, False, False)


cdef inline void point_at(
    char** operands, char** inputs, char** outputs, Py_ssize_t index
) noexcept nogil:
    operands[0], operands[1], operands[2] = inputs[0] + index, inputs[1] + index, outputs[0] + index
