"""Shortcuts for every rule of 8-bit addition, subtraction and multiplication.

An estimate is cheap, and stands within a known distance of what a rule rounds, so the two agree
unless it is that close to a tie. Blocks that hold such a value, about one in a hundred, go to the
rule's own kernel. A sum has 21-bit multipliers, taken 7 bits at a time in 16-bit lanes. A product
is scaled in float32 to 16 whole bits and 16 of fraction.
"""
from libc.stdint cimport uint8_t
from libc.string cimport memchr, memset

from ..engine.elementwise cimport Elementwise
from ..simd.vector cimport (
    BLOCK, any_below_u16, any_zero_i16, as_bytes, as_shorts, as_words, bits_of, clamp_i8,
    greater_i16, greater_i8, high_halves, load_i8, min_u16, multiply_add, multiply_pairs,
    multiply_q15, narrow_zipped, round_even, saturating_add_i16, splat_f32, splat_i16, splat_i32,
    splat_i8, store_i8, to_f32, vf32, vi16, vi32, vi8, weigh_pairs, widen_high, widen_low,
    with_sign_i32, zip_high, zip_low,
)
from .pairs cimport RUN, Ends, describe_ends, load_unsigned, prefetch_operands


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


cdef inline vi16 weigh(
    vi8 pairs, const Digits* d, vi16* clearance, bint is_exact, bint is_plain
) noexcept nogil:
    cdef vi16 last = weigh_pairs(pairs, splat_i16(d.weights[2]))
    cdef vi16 middle = weigh_pairs(pairs, splat_i16(d.weights[1])) + splat_i16(d.offset[1])
    cdef vi16 first = weigh_pairs(pairs, splat_i16(d.weights[0])) + splat_i16(d.offset[0])
    if is_exact:  # otherwise the offset's last digit is 0
        last = last + splat_i16(d.offset[2])
    middle = middle + (last >> 7)
    first = first + (middle >> 7)
    clearance[0] = (first & splat_i16(d.doubt[0])) | (middle & splat_i16(d.doubt[1]))
    return (first >> d.shift) + splat_i16(0 if is_plain else d.whole)


cdef inline void estimate_sums(
    char** operands, int count, uint8_t* doubtful, Digits d, bint is_exact, bint is_plain
) noexcept nogil:
    # A plain sum has signed codes, no whole part, and no bounds but those of int8.
    cdef const char* a_codes = operands[0]
    cdef const char* b_codes = operands[1]
    cdef char* output = operands[2]
    cdef vi8 a, b, y
    cdef vi16 low, high, low_clearance, high_clearance
    cdef Py_ssize_t i = 0
    while i < count:
        a, b = load_i8(a_codes + i), load_i8(b_codes + i)
        if not is_plain:
            a, b = a ^ splat_i8(d.flip[0]), b ^ splat_i8(d.flip[1])
        low = weigh(zip_low(a, b), &d, &low_clearance, is_exact, is_plain)
        high = weigh(zip_high(a, b), &d, &high_clearance, is_exact, is_plain)
        y = narrow_zipped(low, high)
        if not is_plain:
            y = clamp_i8(y, splat_i8(d.low), splat_i8(d.high)) ^ splat_i8(d.flip[2])
        store_i8(output + i, y)
        if not is_exact:  # without a branch, which would be mispredicted at every doubt
            doubtful[0] = any_zero_i16(low_clearance, high_clearance) != 0
            doubtful += 1
        i += BLOCK


cdef struct Scaling:
    Ends ends
    float ratio, offset
    int doubt  # a fraction below this is in doubt
    int push  # away from zero, which is what rounding twice comes to


cdef inline void multiply_block(
    const char* a_codes, const char* b_codes, const Scaling* s, bint is_plain, vf32* products
) noexcept nogil:
    # The even and the odd lanes of the low half, and then of the high one.
    cdef vi8 a = load_unsigned(a_codes, &s.ends, is_plain)
    cdef vi8 b = load_unsigned(b_codes, &s.ends, is_plain)
    cdef vi16 is_even = as_shorts(splat_i32(0xffff))
    cdef vi16 x, y
    cdef int half
    for half in range(2):
        x = (widen_high(a) if half else widen_low(a)) - splat_i16(s.ends.zero_point[0])
        y = (widen_high(b) if half else widen_low(b)) - splat_i16(s.ends.zero_point[1])
        products[2 * half] = to_f32(multiply_pairs(x & is_even, y))
        products[2 * half + 1] = to_f32(multiply_pairs(x & ~is_even, y))


cdef inline void estimate_products(
    char** operands, int count, uint8_t* doubtful, Scaling s, bint is_plain, bint pushes
) noexcept nogil:
    # Each block's products are made a turn ahead, which shortens the chain that the CPU waits for.
    cdef const char* a = operands[0]
    cdef const char* b = operands[1]
    cdef char* output = operands[2]
    cdef vf32 products[4]
    cdef vi32 scaled[4]
    cdef vi16 least
    cdef vi8 y
    cdef Py_ssize_t i = 0
    cdef Py_ssize_t ahead
    cdef int v
    multiply_block(a, b, &s, is_plain, products)
    while i < count:
        for v in range(4):
            scaled[v] = round_even(
                multiply_add(splat_f32(s.offset), products[v], splat_f32(s.ratio))
            )
            if pushes:  # a product of zero is far from a tie, so its push does not matter
                scaled[v] = scaled[v] + with_sign_i32(splat_i32(s.push), bits_of(products[v]))
        ahead = min(i + BLOCK, <Py_ssize_t>count - BLOCK)
        multiply_block(a + ahead, b + ahead, &s, is_plain, products)
        y = narrow_zipped(high_halves(scaled[0], scaled[1]), high_halves(scaled[2], scaled[3]))
        if not is_plain:
            y = clamp_i8(y, splat_i8(s.ends.low), splat_i8(s.ends.high))
            y = y ^ splat_i8(s.ends.to_signed)
        store_i8(output + i, y)
        least = min_u16(
            min_u16(as_shorts(scaled[0]), as_shorts(scaled[1])),
            min_u16(as_shorts(scaled[2]), as_shorts(scaled[3])),
        )
        doubtful[0] = any_below_u16(least, as_shorts(splat_i32(s.doubt))) != 0
        doubtful += 1
        i += BLOCK


cdef class FastBinary(Elementwise):
    cdef Elementwise rule

    def __init__(self, loops, Elementwise rule):
        super().__init__(loops, (1, 1, 1))
        self.rule = rule

    cdef void estimate(self, char** operands, int count, uint8_t* doubtful) noexcept nogil:
        # Sets a flag for each block.
        pass

    cdef bint apply(self, char** inputs, char** outputs, Py_ssize_t count) noexcept nogil:
        cdef char* operands[3]
        cdef uint8_t doubtful[MOST_BLOCKS]
        cdef uint8_t* flag
        cdef Py_ssize_t run = FIRST_RUN
        cdef Py_ssize_t done = 0
        cdef int doubts
        memset(doubtful, 0, MOST_BLOCKS)
        while done < count:
            run = min(run, count - done)
            point_at(operands, inputs, outputs, done)
            self.estimate(operands, run, doubtful)
            doubts, flag = 0, <uint8_t*>memchr(doubtful, 1, run // BLOCK)
            while flag != NULL:
                point_at(operands, inputs, outputs, done + (flag - doubtful) * BLOCK)
                self.rule.apply(operands, operands + 2, BLOCK)
                doubts += 1
                flag = <uint8_t*>memchr(flag + 1, 1, doubtful + run // BLOCK - flag - 1)
            done += run
            if 4 * doubts * BLOCK <= run:
                run = min(4 * run, MOST_BLOCKS * BLOCK)
            else:  # scales such as powers of two make ties all the time
                run = min(64 * FIRST_RUN, count - done)
                point_at(operands, inputs, outputs, done)
                self.rule.apply(operands, operands + 2, run)
                done, run = done + run, FIRST_RUN
        return False


cdef class FastMultiply(FastBinary):
    """`margin` bounds the estimate's distance from the rule. It and `push` are in 2**-16."""

    cdef Scaling scaling

    def __init__(self, loops, ends, double ratio, int margin, int push, Elementwise rule not None):
        super().__init__(loops, rule)
        dtype, zero_points, low, high = ends
        cdef Ends described = describe_ends(dtype, zero_points, low, high)
        cdef int centre = described.zero_point[2] - described.to_signed
        # The offset moves the doubtful values from both sides of a tie to just above it.
        offset = 65536 * (centre + 0.5) + margin
        self.scaling.ends, self.scaling.doubt = described, 2 * margin + 1
        self.scaling.ratio, self.scaling.offset = 65536 * ratio, offset
        self.scaling.push = push

    cdef void estimate(self, char** operands, int count, uint8_t* doubtful) noexcept nogil:
        cdef bint is_plain = self.scaling.ends.is_plain
        if self.scaling.push:
            estimate_products(operands, count, doubtful, self.scaling, is_plain, True)
        elif is_plain:
            estimate_products(operands, count, doubtful, self.scaling, True, False)
        else:
            estimate_products(operands, count, doubtful, self.scaling, False, False)


cdef class FastAdd(FastBinary):
    """`digits` is a dict of the fields of Digits. `rule` is None if the sum is the rule itself."""

    cdef Digits digits
    cdef bint is_plain

    def __init__(self, loops, dict digits, Elementwise rule):
        super().__init__(loops, rule)
        self.digits = digits
        bounds = digits["low"], digits["high"]
        self.is_plain = not any(digits["flip"]) and not digits["whole"] and bounds == (-128, 127)

    cdef void estimate(self, char** operands, int count, uint8_t* doubtful) noexcept nogil:
        if self.rule is None and self.is_plain:
            estimate_sums(operands, count, doubtful, self.digits, True, True)
        elif self.rule is None:
            estimate_sums(operands, count, doubtful, self.digits, True, False)
        elif self.is_plain:
            estimate_sums(operands, count, doubtful, self.digits, False, True)
        else:
            estimate_sums(operands, count, doubtful, self.digits, False, False)


cdef struct ShortSum:
    int weights, offset, shift  # the real result is (weighed codes + offset) / 2**shift
    int zero_point, low, high
    int flip[3]  # as in Digits


cdef inline vi16 round_short_sum(vi8 pairs, const ShortSum* s, bint ties_away) noexcept nogil:
    cdef vi16 total = weigh_pairs(pairs, splat_i16(s.weights)) + splat_i16(s.offset)
    cdef vi16 less  # -1 where a tie goes down
    if ties_away:
        less = total >> 15
    else:
        less = ((total >> s.shift) + splat_i16(s.zero_point) & splat_i16(1)) - splat_i16(1)
    return ((total + splat_i16(1 << s.shift >> 1) + less) >> s.shift) + splat_i16(s.zero_point)


cdef inline void add_short_sums(
    const char* a_codes, const char* b_codes, char* output, Py_ssize_t count, ShortSum s,
    bint ties_away,
) noexcept nogil:
    cdef Py_ssize_t i = 0
    cdef vi8 a, b, y
    while i < count:
        a = load_i8(a_codes + i) ^ splat_i8(s.flip[0])
        b = load_i8(b_codes + i) ^ splat_i8(s.flip[1])
        y = narrow_zipped(
            round_short_sum(zip_low(a, b), &s, ties_away),
            round_short_sum(zip_high(a, b), &s, ties_away),
        )
        store_i8(output + i, clamp_i8(y, splat_i8(s.low), splat_i8(s.high)) ^ splat_i8(s.flip[2]))
        i += BLOCK


cdef class ShortAdd(Elementwise):
    """A sum whose ratios have one digit, as powers of two do. It makes ties all the time.

    `fields` is a dict of those of ShortSum. Ties go away from zero, or else to an even code.
    """

    cdef ShortSum fields
    cdef bint ties_away

    def __init__(self, loops, dict fields, bint ties_away):
        super().__init__(loops, (1, 1, 1))
        self.fields, self.ties_away = fields, ties_away

    cdef bint apply(self, char** inputs, char** outputs, Py_ssize_t count) noexcept nogil:
        if self.ties_away:
            add_short_sums(inputs[0], inputs[1], outputs[0], count, self.fields, True)
        else:
            add_short_sums(inputs[0], inputs[1], outputs[0], count, self.fields, False)
        return False


cdef struct TiedSum:
    # ops/math/binary_ties.py derives these. All factors are in Q15.
    int weights, offset
    int reciprocals[2]  # their product takes the total to a code. The second is a power of two
    int zero  # the total of a real sum of 0
    int centre, mark  # a b below its centre has this mark as its high byte
    int step, phase  # from a marked b to the fraction that its rounding drops
    int marked_weights, fraction_weight, total_weight
    int limits[2]  # for a positive sum, and what a negative one adds
    int flip[3]  # as in Digits
    int low, high


cdef inline void weigh_tied(
    vi8 pairs, vi8 marked_bytes, const TiedSum* s, vi16* total, vi16* excess
) noexcept nogil:
    cdef vi16 marked = as_shorts(as_words(marked_bytes))
    cdef vi16 fraction = marked * splat_i16(s.step) + splat_i16(s.phase)
    cdef vi16 linear = weigh_pairs(as_bytes(splat_i32(s.marked_weights)), marked)
    total[0] = saturating_add_i16(weigh_pairs(pairs, splat_i16(s.weights)), splat_i16(s.offset))
    excess[0] = linear - multiply_q15(fraction, splat_i16(s.fraction_weight))


cdef inline vi16 round_tied(vi16 total, vi16 excess, const TiedSum* s) noexcept nogil:
    cdef vi16 limit = greater_i16(splat_i16(s.zero), total) & splat_i16(s.limits[1])
    limit = saturating_add_i16(
        limit + splat_i16(s.limits[0]), multiply_q15(total, splat_i16(s.total_weight))
    )
    # Taking 1 off changes the result only at a tie.
    total = multiply_q15(total, splat_i16(s.reciprocals[0])) + greater_i16(limit, excess)
    return multiply_q15(total, splat_i16(s.reciprocals[1]))


cdef inline void add_tied_sums(
    const char* a_codes, const char* b_codes, char* output, Py_ssize_t count, TiedSum s,
    bint has_flips, bint has_bounds,
) noexcept nogil:
    # In two passes, each of which has registers for its constants.
    cdef vi16 halves[4 * RUN / BLOCK]
    cdef vi16* half
    cdef Py_ssize_t i, run
    cdef vi8 a, b, marks, unsigned_b, y
    while count:
        i, half, run = 0, halves, min(count, <Py_ssize_t>RUN)
        while i < run:
            a, b = load_i8(a_codes + i), load_i8(b_codes + i)
            if has_flips:
                a, b = a ^ splat_i8(s.flip[0]), b ^ splat_i8(s.flip[1])
            marks = greater_i8(splat_i8(s.centre), b) & splat_i8(s.mark)
            unsigned_b = b ^ splat_i8(128)
            weigh_tied(zip_low(a, b), zip_low(unsigned_b, marks), &s, half, half + 1)
            weigh_tied(zip_high(a, b), zip_high(unsigned_b, marks), &s, half + 2, half + 3)
            i, half = i + BLOCK, half + 4
        i, half = 0, halves
        while i < run:
            prefetch_operands(a_codes + i, b_codes + i, output + i)
            y = narrow_zipped(round_tied(half[0], half[1], &s), round_tied(half[2], half[3], &s))
            if has_bounds:
                y = clamp_i8(y, splat_i8(s.low), splat_i8(s.high))
            if has_flips:
                y = y ^ splat_i8(s.flip[2])
            store_i8(output + i, y)
            i, half = i + BLOCK, half + 4
        a_codes, b_codes, output, count = a_codes + run, b_codes + run, output + run, count - run


cdef class TiedAdd(Elementwise):
    """A fixed-point sum whose ratios are nearly short fractions, as those of round scales are.

    The fractions decide every result but their own ties. Those go by what the rule has beyond
    them, which is linear but for one rounding. `fields` is a dict of those of TiedSum.
    """

    cdef TiedSum fields

    def __init__(self, loops, dict fields):
        super().__init__(loops, (1, 1, 1))
        self.fields = fields

    cdef bint apply(self, char** inputs, char** outputs, Py_ssize_t count) noexcept nogil:
        if self.fields.low != -128 or self.fields.high != 127:
            add_tied_sums(inputs[0], inputs[1], outputs[0], count, self.fields, True, True)
        elif self.fields.flip[0] or self.fields.flip[1] or self.fields.flip[2]:
            add_tied_sums(inputs[0], inputs[1], outputs[0], count, self.fields, True, False)
        else:
            add_tied_sums(inputs[0], inputs[1], outputs[0], count, self.fields, False, False)
        return False


cdef inline void point_at(
    char** operands, char** inputs, char** outputs, Py_ssize_t index
) noexcept nogil:
    operands[0], operands[1], operands[2] = inputs[0] + index, inputs[1] + index, outputs[0] + index
