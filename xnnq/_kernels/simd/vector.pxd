"""The vector vocabulary. One header in simd/ implements it for each instruction set.

Cython is told that vectors are plain numbers, so that + - * / & | ^ ~ << >> reach the C compiler,
which applies them to every lane. Integer lanes wrap. Comparisons, casts and Python's min and max do
not carry over: use the functions below. Nor does a shift inside a tuple assignment or a conditional
expression, which Cython holds in a `long`. Loads and stores need no alignment.
"""
from libc.stdint cimport int32_t, int64_t


cdef extern from "<simd/vector.h>" nogil:
    ctypedef int vi8
    ctypedef int vi16
    ctypedef int vi32
    ctypedef long long vi64
    ctypedef float vf32
    ctypedef double vf64

    enum:
        VECTOR_BYTES
        LANES  # 32-bit lanes in a vector
        BLOCK  # lanes in four vectors, which narrow to one vector of bytes

    void prefetch(size_t address)  # a hint, so any address will do
    vi8 load_i8(const void* p)
    vi16 load_i16(const void* p)
    vi32 load_i32(const void* p)
    vi64 load_i64(const void* p)
    vf32 load_f32(const void* p)
    vf64 load_f64(const void* p)
    void store_i8(void* p, vi8 x)
    void store_i16(void* p, vi16 x)
    void store_i32(void* p, vi32 x)
    void store_i64(void* p, vi64 x)
    void store_f32(void* p, vf32 x)

    vi8 splat_i8(int x)
    vi16 splat_i16(int x)
    vi32 splat_i32(int32_t x)
    vi64 splat_i64(int64_t x)
    vf32 splat_f32(float x)
    vf64 splat_f64(double x)
    vi32 splat_word(const void* p)

    # Widening loads read one element for each lane of their result, and no more.
    vi32 widen_i8(const void* p)
    vi32 widen_u8(const void* p)
    vi32 widen_i16(const void* p)
    vi64 widen_i32(const void* p)

    # "narrow" saturates; "low" keeps the low bits of each lane.
    vi8 narrow_i8(vi32 a, vi32 b, vi32 c, vi32 d)
    vi8 narrow_u8(vi32 a, vi32 b, vi32 c, vi32 d)
    vi16 narrow_pair(vi32 a, vi32 b)  # in an order that narrow_pairs knows
    vi8 narrow_pairs(vi16 first, vi16 second)
    vi16 saturating_add_i16(vi16 a, vi16 b)
    void store_narrow_i16(void* p, vi32 a, vi32 b)
    void store_saturated_i16(void* p, vi32 x)
    void store_low_bytes(void* p, vi32 x)
    void store_part(void* p, vi8 x, int index, int nbytes)  # a half or a quarter of x
    void store_low_words(void* p, vi64 x)

    # Pairs of bytes, one from a and one from b. Each zip takes half of them, in an order that only
    # narrow_zipped knows and undoes. Weights are bytes from 0 to 127, with a's in the low one,
    # which may go up to 255 while the result fits.
    vi8 zip_low(vi8 a, vi8 b)
    vi8 zip_high(vi8 a, vi8 b)
    vi16 widen_low(vi8 x)  # as unsigned
    vi16 widen_high(vi8 x)
    vi16 weigh_pairs(vi8 pairs, vi16 weights)
    vi8 narrow_zipped(vi16 low, vi16 high)
    # Unsigned bytes, in the order that narrow_zipped(narrow_pair(0, 1), narrow_pair(2, 3)) undoes.
    vi32 quarter(vi8 x, int n)
    vf32 raised_quarter(vi8 x, int n)  # the same plus 2**23, which takes no conversion

    # A mask is -1 where the comparison holds and 0 elsewhere.
    vi8 greater_i8(vi8 a, vi8 b)
    vi16 equal_i16(vi16 a, vi16 b)
    vi16 greater_i16(vi16 a, vi16 b)
    vi32 equal_i32(vi32 a, vi32 b)
    vi32 greater_i32(vi32 a, vi32 b)
    vi32 greater_f32(vf32 a, vf32 b)
    vi64 greater_f64(vf64 a, vf64 b)
    vi32 is_nan(vf32 x)
    vi16 select_i16(vi16 mask, vi16 yes, vi16 no)
    vi16 select_by_bit(vi16 twins, int bit, vi16 yes, vi16 no)  # both bytes of a lane are alike
    vi32 select_i32(vi32 mask, vi32 yes, vi32 no)
    vf32 select_f32(vi32 mask, vf32 yes, vf32 no)
    vf64 select_f64(vi64 mask, vf64 yes, vf64 no)
    bint any_nan(vf32 a, vf32 b, vf32 c, vf32 d)
    bint any_zero_i16(vi16 a, vi16 b)
    bint any_least_i16(vi16 a, vi16 b)  # -32768
    bint any_below_u16(vi16 x, vi16 limit)
    bint any_nonzero(vi32 x)

    # The float forms give b when either side is NaN, or both are zeros.
    vi8 clamp_i8(vi8 x, vi8 low, vi8 high)
    vi8 max_i8(vi8 a, vi8 b)
    vi16 min_i16(vi16 a, vi16 b)
    vi16 min_u16(vi16 a, vi16 b)
    vi32 min_i32(vi32 a, vi32 b)
    vi32 max_i32(vi32 a, vi32 b)
    vi64 min_i64(vi64 a, vi64 b)
    vi64 max_i64(vi64 a, vi64 b)
    vf32 min_f32(vf32 a, vf32 b)
    vf32 max_f32(vf32 a, vf32 b)
    vf64 min_f64(vf64 a, vf64 b)
    vf64 max_f64(vf64 a, vf64 b)

    # `size` must not be negative.
    vf32 with_sign_f32(vf32 size, vf32 sign)
    vf64 with_sign_f64(vf64 size, vf64 sign)

    vi16 as_shorts(vi32 x)
    vi8 as_bytes(vi32 x)
    vi32 as_words(vi8 x)
    vi16 high_halves(vi32 even, vi32 odd)
    vi32 bits_of(vf32 x)
    vi64 bits_of_f64(vf64 x)
    vf32 float_with_bits(vi32 x)
    vf64 double_with_bits(vi64 x)
    vi32 shift_right_unsigned(vi32 x, vi32 count)

    # From float32, x must be below 2**31, and anything below -2**31 gives -2**31.
    # From float64, x must fit. "low" and "high" are the first and the second half of the lanes.
    vf32 to_f32(vi32 x)
    vi32 round_even(vf32 x)
    vi32 round_or_flag(vf32 x)  # round_even, and -2**31 for NaN and all that does not fit
    vi32 truncate_f32(vf32 x)
    vf64 low_to_f64(vi32 x)
    vf64 high_to_f64(vi32 x)
    vi32 truncate_f64(vf64 low, vf64 high)
    vf64 low_f32_to_f64(vf32 x)
    vf64 high_f32_to_f64(vf32 x)
    vf32 narrow_f64(vf64 low, vf64 high)

    # These two exist where HAS_F16 is true, and these three where PERMUTE_BYTES is not 0.
    enum:
        HAS_F16
        PERMUTE_BYTES

    vf32 widen_f16(const void* p)
    void store_f16(void* p, vf32 x)

    ctypedef int vbytes
    vbytes load_bytes(const void* p)
    void store_bytes(void* p, vbytes x)
    vbytes permute(vbytes x, vbytes order)  # a negative index gives 0

    # This one exists where LOOKUP_BYTES is not 0. An index outside a table of that size gives 0.
    enum:
        LOOKUP_BYTES

    vi8 look_up(const void* table, vi8 index)
    vi32 gather_i32(const int32_t* table, vi32 index)

    # Items of 1, 2 or 4 bytes, in turn from a and from b: their first halves, or their second.
    ctypedef int vtile  # 16 bytes
    vtile load_tile(const void* p)
    void store_tile(void* p, vtile x)
    vtile interleave_low(vtile a, vtile b, int itemsize)
    vtile interleave_high(vtile a, vtile b, int itemsize)

    # The even or the odd ones of a, and then of b. Lanes stay within their tile of 16 bytes.
    vi32 every_other_lane(vi32 a, vi32 b, bint odd)
    vi32 every_other_tile(vi32 a, vi32 b, bint odd)  # where a vector has more than one

    vi32 with_sign_i32(vi32 size, vi32 sign)  # where `sign` is 0, `size` must be too
    vi16 times_sign(vi16 x, vi16 sign)  # -x, 0 or x
    vi16 multiply_q15(vi16 a, vi16 b)  # a * b / 2**15, ties up; -32768 * -32768 wraps
    vi32 multiply_pairs(vi16 a, vi16 b)  # and add each two neighbouring products

    # 64-bit work on 32-bit lanes: split into even and odd lanes, and join with high_words.
    vi64 even_lanes_unsigned(vi32 x)
    vi64 odd_lanes_unsigned(vi32 x)
    vi64 multiply_even(vi32 a, vi32 b)
    vi64 multiply_odd(vi32 a, vi32 b)
    vi32 high_words(vi64 even, vi64 odd)

    # Matrix products keep TILE_ROWS x TILE_VECTORS accumulators in registers. In each lane, `dot`
    # adds DOT_DEPTH products of an unsigned byte (an input) and a signed one (a weight).
    # Where the CPU multiplies only signed bytes, inputs are held less a DOT_OFFSET of 128.
    enum:
        DOT_OFFSET
        TILE_ROWS
        TILE_VECTORS
        DOT_DEPTH

    void store_dot_inputs(void* p, vi8 x)  # writes one 32-bit word for each DOT_DEPTH bytes
    vi32 load_dot_taps(const char* p, Py_ssize_t step)  # lane i has p[i], p[i + step], ...
    vi32 load_three_taps(const char* p, Py_ssize_t step)  # of four, the last being any byte
    vi32 load_dot_weights(const void* p)  # reads DOT_DEPTH bytes for each lane
    vi32 dot(vi32 sum, vi32 inputs, vi32 weights)
    vf32 multiply_add(vf32 sum, vf32 a, vf32 b)  # fused where the CPU can: not for exact rules

    # In each lane, four products of a nibble and a signed byte. At most eight dots may add to one
    # sum, which only nibble_total can read.
    vi8 high_nibbles(vi8 x)
    vi32 nibble_dot(vi32 sum, vi8 nibbles, vi32 inputs)
    vi32 nibble_total(vi32 sum)
