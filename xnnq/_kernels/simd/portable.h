/* The baseline on any other little-endian CPU: GCC and Clang vector types alone. */
#define CONVERT __builtin_convertvector

typedef VECTOR(int8_t, 4) i8x4;
typedef VECTOR(uint8_t, 4) u8x4;
typedef VECTOR(int8_t, 8) i8x8;
typedef VECTOR(int16_t, 8) i16x4;
typedef VECTOR(int32_t, 8) i32x2;
typedef VECTOR(int16_t, 32) i16x16;
typedef VECTOR(int32_t, 32) i32x8;

OP vi8 clamp_i8(vi8 x, vi8 low, vi8 high) { return SELECT((vi8)(x < low), low, SELECT((vi8)(x > high), high, x)); }
OP vi8 max_i8(vi8 a, vi8 b) { return SELECT((vi8)(a > b), a, b); }
OP vi32 min_i32(vi32 a, vi32 b) { return select_i32(a < b, a, b); }
OP vi32 max_i32(vi32 a, vi32 b) { return select_i32(a > b, a, b); }
OP vf32 min_f32(vf32 a, vf32 b) { return (vf32)select_i32(a < b, (vi32)a, (vi32)b); }
OP vf32 max_f32(vf32 a, vf32 b) { return (vf32)select_i32(a > b, (vi32)a, (vi32)b); }
OP vf64 min_f64(vf64 a, vf64 b) { return (vf64)SELECT((vi64)(a < b), (vi64)a, (vi64)b); }
OP vf64 max_f64(vf64 a, vf64 b) { return (vf64)SELECT((vi64)(a > b), (vi64)a, (vi64)b); }
OP int any_nonzero(vi32 x) { return (((vi64)x)[0] | ((vi64)x)[1]) != 0; }
OP int any_zero_i16(vi16 a, vi16 b) { return any_nonzero((vi32)((a == 0) | (b == 0))); }
OP int any_nan(vf32 a, vf32 b, vf32 c, vf32 d) { return any_nonzero(is_nan(a) | is_nan(b) | is_nan(c) | is_nan(d)); }

OP vi32 clamp(vi32 x, int low, int high) { return min_i32(max_i32(x, splat_i32(low)), splat_i32(high)); }
OP int32_t low_bytes(vi32 x) { return (int32_t)CONVERT(x, i8x4); }
OP vi8 narrow(vi32 a, vi32 b, vi32 c, vi32 d, int low, int high) { return (vi8)(vi32){low_bytes(clamp(a, low, high)), low_bytes(clamp(b, low, high)), low_bytes(clamp(c, low, high)), low_bytes(clamp(d, low, high))}; }
OP vi32 widen_i8(const void *p) { return CONVERT(AT(i8x4, p), vi32); }
OP vi32 widen_u8(const void *p) { return CONVERT(AT(u8x4, p), vi32); }
OP vi32 widen_i16(const void *p) { return CONVERT(AT(i16x4, p), vi32); }
OP vi8 narrow_i8(vi32 a, vi32 b, vi32 c, vi32 d) { return narrow(a, b, c, d, INT8_MIN, INT8_MAX); }
OP vi8 narrow_u8(vi32 a, vi32 b, vi32 c, vi32 d) { return narrow(a, b, c, d, 0, UINT8_MAX); }
OP int64_t narrow_i16(vi32 x) { return (int64_t)CONVERT(clamp(x, INT16_MIN, INT16_MAX), i16x4); }
OP void store_narrow_i16(void *p, vi32 a, vi32 b) { AT(vi64, p) = (vi64){narrow_i16(a), narrow_i16(b)}; }
OP void store_saturated_i16(void *p, vi32 x) { AT(int64_t, p) = narrow_i16(x); }
OP void store_low_bytes(void *p, vi32 x) { AT(int32_t, p) = low_bytes(x); }

OP vi16 min_i16(vi16 a, vi16 b) { return SELECT((vi16)(a < b), a, b); }
OP vu16 saturated_byte(vi16 x) { return (vu16)~min_i16(~min_i16(x, splat_i16(127)), splat_i16(127)) & 0xff; }
OP vi16 narrow_pair(vi32 a, vi32 b) { return (vi16)(vi64){narrow_i16(a), narrow_i16(b)}; }
OP vi8 narrow_pairs(vi16 first, vi16 second) { return (vi8)(vi64){(int64_t)CONVERT(saturated_byte(first), i8x8), (int64_t)CONVERT(saturated_byte(second), i8x8)}; }
OP vi16 saturating_add_i16(vi16 a, vi16 b) { return SELECT((vi16)((~(a ^ b) & (a ^ (a + b))) < 0), (a >> 15) ^ INT16_MAX, a + b); }
OP int any_least_i16(vi16 a, vi16 b) { return any_zero_i16(a ^ INT16_MIN, b ^ INT16_MIN); }
OP vi8 zip_low(vi8 a, vi8 b) { return (vi8)(((vu16)a & 0xff) | (vu16)b << 8); }
OP vi8 zip_high(vi8 a, vi8 b) { return (vi8)((vu16)a >> 8 | ((vu16)b & 0xff00)); }
OP vi32 quarter(vi8 x, int n) { return CONVERT((i16x4)((vi64)(n / 2 ? zip_high(x, (vi8){0}) : zip_low(x, (vi8){0})))[n % 2], vi32); }
OP vf32 raised_quarter(vi8 x, int n) { return (vf32)(quarter(x, n) | (vi32)splat_f32(0x1p23f)); }
OP vi8 narrow_zipped(vi16 low, vi16 high) { return (vi8)(saturated_byte(low) | saturated_byte(high) << 8); }
OP vi16 weigh_pairs(vi8 pairs, vi16 weights) { return ((vi16)pairs << 8 >> 8) * (weights & 0xff) + ((vi16)pairs >> 8) * (weights >> 8); }

/* Adding 2^23 leaves no fraction bits, and a float that is larger has none to lose. */
OP vf32 rounder(vf32 x) { return with_sign_f32((vf32)((x < 0x1p23f) & (x > -0x1p23f) & (vi32)splat_f32(0x1p23f)), x); }
OP vi32 truncate_f32(vf32 x) { return CONVERT(max_f32(x, splat_f32(-0x1p31f)), vi32); }
OP vi32 round_even(vf32 x) { return truncate_f32((x + rounder(x)) - rounder(x)); }
OP vi32 round_or_flag(vf32 x) { return round_even((vf32)select_i32(x < 0x1p31f, (vi32)x, (vi32)splat_f32(-0x1p31f))); }
OP vf64 low_to_f64(vi32 x) { return (vf64){x[0], x[1]}; }
OP vf64 high_to_f64(vi32 x) { return (vf64){x[2], x[3]}; }
OP vi32 truncate_f64(vf64 low, vf64 high) { return (vi32){low[0], low[1], high[0], high[1]}; }

OP vi16 times_sign(vi16 x, vi16 sign) { return ((x ^ (sign >> 15)) - (sign >> 15)) & (sign != 0); }
OP vi16 select_by_bit(vi16 twins, int bit, vi16 yes, vi16 no) { return select_i16((twins & (int16_t)(1 << bit)) == 0, no, yes); }
OP vi16 multiply_q15(vi16 a, vi16 b) { return CONVERT((CONVERT(a, i32x8) * CONVERT(b, i32x8) + 0x4000) >> 15, vi16); }
OP vi32 multiply_pairs(vi16 a, vi16 b) { return ((vi32)a << 16 >> 16) * ((vi32)b << 16 >> 16) + ((vi32)a >> 16) * ((vi32)b >> 16); }
OP vi64 multiply_even(vi32 a, vi32 b) { return (vi64){(int64_t)a[0] * b[0], (int64_t)a[2] * b[2]}; }
OP vi64 multiply_odd(vi32 a, vi32 b) { return (vi64){(int64_t)a[1] * b[1], (int64_t)a[3] * b[3]}; }
OP vi32 high_words(vi64 even, vi64 odd) { return (vi32)(odd_lanes_unsigned((vi32)even) | (odd & ~(int64_t)0xffffffff)); }
OP void store_low_words(void *p, vi64 x) { AT(i32x2, p) = CONVERT(x, i32x2); }
OP vi64 widen_i32(const void *p) { return CONVERT(AT(i32x2, p), vi64); }

#ifndef DOT_DEPTH
/* An unsigned byte times a signed one fits 16 bits. */
#define TILE_ROWS 4
#define TILE_VECTORS 2
#define DOT_DEPTH 2
OP vi32 add_pairs(vi16 x) { return ((vi32)x >> 16) + ((vi32)((vu32)x << 16) >> 16); }
OP void store_dot_inputs(void *p, vi8 x) { AT(i16x16, p) = CONVERT((vu8)x, i16x16); }
OP vi32 load_dot_taps(const char *p, intptr_t step) { return widen_u8(p) | widen_u8(p + step) << 16; }
OP vi32 load_dot_weights(const void *p) { return (vi32)CONVERT(AT(i8x8, p), vi16); }
OP vi32 dot(vi32 sum, vi32 inputs, vi32 weights) { return sum + add_pairs((vi16)inputs * (vi16)weights); }
OP vi32 nibble_dot(vi32 sum, vi8 nibbles, vi32 inputs) { return (vi32)((vi16)sum + weigh_pairs((vi8)inputs, (vi16)nibbles)); }
OP vi32 nibble_total(vi32 sum) { return multiply_pairs((vi16)sum, splat_i16(1)); }
OP vf32 multiply_add(vf32 sum, vf32 a, vf32 b) { return sum + a * b; }
#endif

OP vf64 low_f32_to_f64(vf32 x) { return (vf64){x[0], x[1]}; }
OP vf64 high_f32_to_f64(vf32 x) { return (vf64){x[2], x[3]}; }
OP vf32 narrow_f64(vf64 low, vf64 high) { return (vf32){low[0], low[1], high[0], high[1]}; }
OP vi16 min_u16(vi16 a, vi16 b) { return min_i16(a ^ INT16_MIN, b ^ INT16_MIN) ^ INT16_MIN; }
OP int any_below_u16(vi16 x, vi16 limit) { return any_nonzero((vi32)((vu16)x < (vu16)limit)); }
OP vi16 high_halves(vi32 even, vi32 odd) { return (vi16)((vi32)((vu32)even >> 16) | (odd & ~0xffff)); }
