/* The baseline on x86-64. */
#include <emmintrin.h>

#define I(x) ((__m128i)(x))
#define ZERO _mm_setzero_si128()

OP vi32 bytes_on_top(const void *p) { return (vi32)_mm_unpacklo_epi16(ZERO, _mm_unpacklo_epi8(ZERO, _mm_cvtsi32_si128(AT(int32_t, p)))); }
OP vi32 widen_i8(const void *p) { return bytes_on_top(p) >> 24; }
OP vi32 widen_u8(const void *p) { return (vi32)((vu32)bytes_on_top(p) >> 24); }
OP vi32 widen_i16(const void *p) { return (vi32)_mm_unpacklo_epi16(ZERO, _mm_loadl_epi64(p)) >> 16; }
OP vi8 narrow_i8(vi32 a, vi32 b, vi32 c, vi32 d) { return (vi8)_mm_packs_epi16(_mm_packs_epi32(I(a), I(b)), _mm_packs_epi32(I(c), I(d))); }
OP vi8 narrow_u8(vi32 a, vi32 b, vi32 c, vi32 d) { return (vi8)_mm_packus_epi16(_mm_packs_epi32(I(a), I(b)), _mm_packs_epi32(I(c), I(d))); }
OP vi16 narrow_pair(vi32 a, vi32 b) { return (vi16)_mm_packs_epi32(I(a), I(b)); }
OP vi8 narrow_pairs(vi16 first, vi16 second) { return (vi8)_mm_packs_epi16(I(first), I(second)); }
OP vi16 saturating_add_i16(vi16 a, vi16 b) { return (vi16)_mm_adds_epi16(I(a), I(b)); }
OP void store_narrow_i16(void *p, vi32 a, vi32 b) { _mm_storeu_si128(p, _mm_packs_epi32(I(a), I(b))); }
OP void store_saturated_i16(void *p, vi32 x) { _mm_storel_epi64(p, _mm_packs_epi32(I(x), ZERO)); }
OP void store_low_bytes(void *p, vi32 x) { AT(int32_t, p) = _mm_cvtsi128_si32(_mm_packus_epi16(_mm_packs_epi32(I(x & 0xff), ZERO), ZERO)); }

OP vi8 zip_low(vi8 a, vi8 b) { return (vi8)_mm_unpacklo_epi8(I(a), I(b)); }
OP vi8 zip_high(vi8 a, vi8 b) { return (vi8)_mm_unpackhi_epi8(I(a), I(b)); }
OP vi32 half_of(vi8 x, int n, int top) { return (vi32)(n ? _mm_unpackhi_epi16(I(x), I(splat_i16(top))) : _mm_unpacklo_epi16(I(x), I(splat_i16(top)))); }
OP vi32 quarter_under(vi8 x, int n, int top) { return half_of(n / 2 ? zip_high(x, (vi8)ZERO) : zip_low(x, (vi8)ZERO), n % 2, top); }
OP vi32 quarter(vi8 x, int n) { return quarter_under(x, n, 0); }
OP vf32 raised_quarter(vi8 x, int n) { return (vf32)quarter_under(x, n, 0x4b00); }
OP vi8 narrow_zipped(vi16 low, vi16 high) { return (vi8)_mm_packs_epi16(I(low), I(high)); }
OP vi16 weigh_pairs(vi8 pairs, vi16 weights) { return ((vi16)pairs << 8 >> 8) * (weights & 0xff) + ((vi16)pairs >> 8) * (weights >> 8); }
OP int any_zero_i16(vi16 a, vi16 b) { return _mm_movemask_epi8(I((a == 0) | (b == 0))); }
OP int any_least_i16(vi16 a, vi16 b) { return _mm_movemask_epi8(I((vi16)_mm_min_epi16(I(a), I(b)) == INT16_MIN)); }
OP int any_nonzero(vi32 x) { return _mm_movemask_epi8(I(x == 0)) != 0xffff; }

OP vi8 clamp_u8(vi8 x, vi8 low, vi8 high) { return (vi8)_mm_min_epu8(_mm_max_epu8(I(x), I(low)), I(high)); }
OP vi8 clamp_i8(vi8 x, vi8 low, vi8 high) { return clamp_u8(x ^ INT8_MIN, low ^ INT8_MIN, high ^ INT8_MIN) ^ INT8_MIN; }
OP vi8 max_i8(vi8 a, vi8 b) { return (vi8)_mm_max_epu8(I(a ^ INT8_MIN), I(b ^ INT8_MIN)) ^ INT8_MIN; }
OP vi32 min_i32(vi32 a, vi32 b) { return select_i32(a < b, a, b); }
OP vi32 max_i32(vi32 a, vi32 b) { return select_i32(a > b, a, b); }
OP vf32 min_f32(vf32 a, vf32 b) { return _mm_min_ps(a, b); }
OP vf32 max_f32(vf32 a, vf32 b) { return _mm_max_ps(a, b); }
OP vf64 min_f64(vf64 a, vf64 b) { return _mm_min_pd(a, b); }
OP vf64 max_f64(vf64 a, vf64 b) { return _mm_max_pd(a, b); }
OP int any_nan(vf32 a, vf32 b, vf32 c, vf32 d) { return _mm_movemask_ps(_mm_or_ps(_mm_cmpunord_ps(a, b), _mm_cmpunord_ps(c, d))); }

OP vi32 round_even(vf32 x) { return (vi32)_mm_cvtps_epi32(x); }
OP vi32 round_or_flag(vf32 x) { return round_even(x); }
OP vi32 truncate_f32(vf32 x) { return (vi32)_mm_cvttps_epi32(x); }
OP vf64 low_to_f64(vi32 x) { return _mm_cvtepi32_pd(I(x)); }
OP vf64 high_to_f64(vi32 x) { return _mm_cvtepi32_pd(_mm_unpackhi_epi64(I(x), I(x))); }
OP vi32 truncate_f64(vf64 low, vf64 high) { return (vi32)_mm_unpacklo_epi64(_mm_cvttpd_epi32(low), _mm_cvttpd_epi32(high)); }

OP vi16 times_sign(vi16 x, vi16 sign) { return ((x ^ (sign >> 15)) - (sign >> 15)) & (sign != 0); }
OP vi16 select_by_bit(vi16 twins, int bit, vi16 yes, vi16 no) { return select_i16((twins & (int16_t)(1 << bit)) == 0, no, yes); }
OP vi16 multiply_q15(vi16 a, vi16 b) { return ((vi16)_mm_mulhi_epi16(I(a), I(b)) << 1) + (vi16)_mm_avg_epu16(I((vu16)(a * b) >> 14), ZERO); }
OP vi16 min_i16(vi16 a, vi16 b) { return (vi16)_mm_min_epi16(I(a), I(b)); }
OP vi32 multiply_pairs(vi16 a, vi16 b) { return (vi32)_mm_madd_epi16(I(a), I(b)); }
/* SSE2 only multiplies unsigned words; the second term corrects for the signs. */
OP vi64 multiply_even(vi32 a, vi32 b) { return (vi64)_mm_mul_epu32(I(a), I(b)) - ((vi64)(((a >> 31) & b) + ((b >> 31) & a)) << 32); }
OP vi64 multiply_odd(vi32 a, vi32 b) { return multiply_even((vi32)odd_lanes_unsigned(a), (vi32)odd_lanes_unsigned(b)); }
OP vi32 high_words(vi64 even, vi64 odd) { return (vi32)(odd_lanes_unsigned((vi32)even) | (odd & ~(int64_t)0xffffffff)); }
OP void store_low_words(void *p, vi64 x) { _mm_storel_epi64(p, _mm_shuffle_epi32(I(x), 0x08)); }
OP vi64 widen_i32(const void *p) { return (vi64)_mm_unpacklo_epi32(_mm_loadl_epi64(p), _mm_srai_epi32(_mm_loadl_epi64(p), 31)); }

#define TILE_ROWS 4
#define TILE_VECTORS 2
#define DOT_DEPTH 2
OP void store_dot_inputs(void *p, vi8 x) { _mm_storeu_si128(p, _mm_unpacklo_epi8(I(x), ZERO)); _mm_storeu_si128((__m128i *)p + 1, _mm_unpackhi_epi8(I(x), ZERO)); }
OP vi32 load_dot_weights(const void *p) { return (vi32)_mm_srai_epi16(_mm_unpacklo_epi8(ZERO, _mm_loadl_epi64(p)), 8); }
OP vi32 dot(vi32 sum, vi32 inputs, vi32 weights) { return sum + (vi32)_mm_madd_epi16(I(inputs), I(weights)); }
OP vf32 multiply_add(vf32 sum, vf32 a, vf32 b) { return sum + a * b; }

OP vf64 low_f32_to_f64(vf32 x) { return _mm_cvtps_pd(x); }
OP vf64 high_f32_to_f64(vf32 x) { return _mm_cvtps_pd(_mm_movehl_ps(x, x)); }
OP vf32 narrow_f64(vf64 low, vf64 high) { return _mm_movelh_ps(_mm_cvtpd_ps(low), _mm_cvtpd_ps(high)); }
OP vi16 min_u16(vi16 a, vi16 b) { return min_i16(a ^ INT16_MIN, b ^ INT16_MIN) ^ INT16_MIN; }
OP int any_below_u16(vi16 x, vi16 limit) { return any_nonzero((vi32)((vu16)x < (vu16)limit)); }
OP vi16 high_halves(vi32 even, vi32 odd) { return (vi16)((vi32)((vu32)even >> 16) | (odd & ~0xffff)); }

OP vi32 nibble_dot(vi32 sum, vi8 nibbles, vi32 inputs) { return (vi32)((vi16)sum + weigh_pairs((vi8)inputs, (vi16)nibbles)); }
OP vi32 nibble_total(vi32 sum) { return multiply_pairs((vi16)sum, splat_i16(1)); }
OP vi32 load_dot_taps(const char *p, intptr_t step) { return (vi32)_mm_unpacklo_epi8(_mm_unpacklo_epi8(_mm_cvtsi32_si128(AT(int32_t, p)), _mm_cvtsi32_si128(AT(int32_t, p + step))), ZERO); }
