/* x86-64-v3, with AVX-VNNI or without. */
#include <immintrin.h>

#define I(x) ((__m256i)(x))
#define IN_ORDER(x) _mm256_permutevar8x32_epi32(x, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))

OP vi32 widen_i8(const void *p) { return (vi32)_mm256_cvtepi8_epi32(_mm_loadl_epi64(p)); }
OP vi32 widen_u8(const void *p) { return (vi32)_mm256_cvtepu8_epi32(_mm_loadl_epi64(p)); }
OP vi32 widen_i16(const void *p) { return (vi32)_mm256_cvtepi16_epi32(_mm_loadu_si128(p)); }
OP vi8 narrow_i8(vi32 a, vi32 b, vi32 c, vi32 d) { return (vi8)IN_ORDER(_mm256_packs_epi16(_mm256_packs_epi32(I(a), I(b)), _mm256_packs_epi32(I(c), I(d)))); }
OP vi8 narrow_u8(vi32 a, vi32 b, vi32 c, vi32 d) { return (vi8)IN_ORDER(_mm256_packus_epi16(_mm256_packs_epi32(I(a), I(b)), _mm256_packs_epi32(I(c), I(d)))); }
OP vi16 narrow_pair(vi32 a, vi32 b) { return (vi16)_mm256_packs_epi32(I(a), I(b)); }
OP vi8 narrow_pairs(vi16 first, vi16 second) { return (vi8)IN_ORDER(_mm256_packs_epi16(I(first), I(second))); }
OP vi16 saturating_add_i16(vi16 a, vi16 b) { return (vi16)_mm256_adds_epi16(I(a), I(b)); }
OP void store_narrow_i16(void *p, vi32 a, vi32 b) { _mm256_storeu_si256(p, _mm256_permute4x64_epi64(_mm256_packs_epi32(I(a), I(b)), 0xd8)); }
OP void store_saturated_i16(void *p, vi32 x) { _mm_storeu_si128(p, _mm_packs_epi32(_mm256_castsi256_si128(I(x)), _mm256_extracti128_si256(I(x), 1))); }
OP void store_low_bytes(void *p, vi32 x) { _mm_storel_epi64(p, _mm256_castsi256_si128(IN_ORDER(_mm256_shuffle_epi8(I(x), _mm256_set1_epi32(0x0c080400))))); }

OP vi32 quarter(vi8 x, int n) { return (vi32)_mm256_shuffle_epi8(I(x), I(((vi32){0, 1, 2, 3, 0, 1, 2, 3}) + (4 * n - 256))); }
OP vi8 beside_exponents(vi8 x, int half) { return (vi8)(half ? _mm256_blend_epi32(I(x), I(splat_f32(0x1p23f)), 0x33) : _mm256_blend_epi32(I(x), I(splat_f32(0x1p23f)), 0xcc)); }
OP vf32 raised_quarter(vi8 x, int n) { return (vf32)_mm256_shuffle_epi8(I(beside_exponents(x, n / 2)), I(((vi32){0, 1, 2, 3, 0, 1, 2, 3}) + (4 * n + (n / 2 ? 0x03020100 : 0x0b0a0900)))); }
OP vi8 zip_low(vi8 a, vi8 b) { return (vi8)_mm256_unpacklo_epi8(I(a), I(b)); }
OP vi8 zip_high(vi8 a, vi8 b) { return (vi8)_mm256_unpackhi_epi8(I(a), I(b)); }
OP vi8 narrow_zipped(vi16 low, vi16 high) { return (vi8)_mm256_packs_epi16(I(low), I(high)); }
OP vi16 weigh_pairs(vi8 pairs, vi16 weights) { return (vi16)_mm256_maddubs_epi16(I(weights), I(pairs)); }
OP int any_zero_i16(vi16 a, vi16 b) { return _mm256_movemask_epi8(I((vi16)_mm256_min_epu16(I(a), I(b)) == 0)); }
OP int any_least_i16(vi16 a, vi16 b) { return _mm256_movemask_epi8(I((vi16)_mm256_min_epi16(I(a), I(b)) == INT16_MIN)); }
OP int any_nonzero(vi32 x) { return !_mm256_testz_si256(I(x), I(x)); }

OP vi8 clamp_i8(vi8 x, vi8 low, vi8 high) { return (vi8)_mm256_min_epi8(_mm256_max_epi8(I(x), I(low)), I(high)); }
OP vi8 max_i8(vi8 a, vi8 b) { return (vi8)_mm256_max_epi8(I(a), I(b)); }
OP vi32 min_i32(vi32 a, vi32 b) { return (vi32)_mm256_min_epi32(I(a), I(b)); }
OP vi32 max_i32(vi32 a, vi32 b) { return (vi32)_mm256_max_epi32(I(a), I(b)); }
OP vf32 min_f32(vf32 a, vf32 b) { return _mm256_min_ps(a, b); }
OP vf32 max_f32(vf32 a, vf32 b) { return _mm256_max_ps(a, b); }
OP vf64 min_f64(vf64 a, vf64 b) { return _mm256_min_pd(a, b); }
OP vf64 max_f64(vf64 a, vf64 b) { return _mm256_max_pd(a, b); }
OP int any_nan(vf32 a, vf32 b, vf32 c, vf32 d) { return _mm256_movemask_ps(_mm256_or_ps(_mm256_cmp_ps(a, b, _CMP_UNORD_Q), _mm256_cmp_ps(c, d, _CMP_UNORD_Q))); }

OP vi32 round_even(vf32 x) { return (vi32)_mm256_cvtps_epi32(x); }
OP vi32 round_or_flag(vf32 x) { return round_even(x); }
OP vi32 truncate_f32(vf32 x) { return (vi32)_mm256_cvttps_epi32(x); }
OP vf64 low_to_f64(vi32 x) { return _mm256_cvtepi32_pd(_mm256_castsi256_si128(I(x))); }
OP vf64 high_to_f64(vi32 x) { return _mm256_cvtepi32_pd(_mm256_extracti128_si256(I(x), 1)); }
OP vi32 truncate_f64(vf64 low, vf64 high) { return (vi32)_mm256_set_m128i(_mm256_cvttpd_epi32(high), _mm256_cvttpd_epi32(low)); }

OP vi16 times_sign(vi16 x, vi16 sign) { return (vi16)_mm256_sign_epi16(I(x), I(sign)); }
OP vi16 select_by_bit(vi16 twins, int bit, vi16 yes, vi16 no) { return (vi16)_mm256_blendv_epi8(I(no), I(yes), I(twins << (7 - bit))); }
OP vi16 min_u16(vi16 a, vi16 b) { return (vi16)_mm256_min_epu16(I(a), I(b)); }
OP int any_below_u16(vi16 x, vi16 limit) { return ~_mm256_movemask_epi8(I(min_u16(x, limit) == limit)); }
OP vi16 high_halves(vi32 even, vi32 odd) { return (vi16)_mm256_blend_epi16(_mm256_srli_epi32(I(even), 16), I(odd), 0xaa); }
OP vi16 multiply_q15(vi16 a, vi16 b) { return (vi16)_mm256_mulhrs_epi16(I(a), I(b)); }
OP vi16 min_i16(vi16 a, vi16 b) { return (vi16)_mm256_min_epi16(I(a), I(b)); }
OP vi32 multiply_pairs(vi16 a, vi16 b) { return (vi32)_mm256_madd_epi16(I(a), I(b)); }
OP vi64 multiply_even(vi32 a, vi32 b) { return (vi64)_mm256_mul_epi32(I(a), I(b)); }
OP vi64 multiply_odd(vi32 a, vi32 b) { return multiply_even((vi32)odd_lanes_unsigned(a), (vi32)odd_lanes_unsigned(b)); }
OP vi32 high_words(vi64 even, vi64 odd) { return (vi32)_mm256_blend_epi32(_mm256_srli_epi64(I(even), 32), I(odd), 0xaa); }
OP void store_low_words(void *p, vi64 x) { _mm_storeu_si128(p, _mm256_castsi256_si128(_mm256_permutevar8x32_epi32(I(x), _mm256_setr_epi32(0, 2, 4, 6, 0, 0, 0, 0)))); }
OP vi64 widen_i32(const void *p) { return (vi64)_mm256_cvtepi32_epi64(_mm_loadu_si128(p)); }

#define TILE_ROWS 6
#define TILE_VECTORS 2
OP vf32 multiply_add(vf32 sum, vf32 a, vf32 b) { return _mm256_fmadd_ps(a, b, sum); }

OP vf64 low_f32_to_f64(vf32 x) { return _mm256_cvtps_pd(_mm256_castps256_ps128(x)); }
OP vf64 high_f32_to_f64(vf32 x) { return _mm256_cvtps_pd(_mm256_extractf128_ps(x, 1)); }
OP vf32 narrow_f64(vf64 low, vf64 high) { return _mm256_set_m128(_mm256_cvtpd_ps(high), _mm256_cvtpd_ps(low)); }

#define HAS_F16 1
OP vf32 widen_f16(const void *p) { return _mm256_cvtph_ps(_mm_loadu_si128(p)); }
OP void store_f16(void *p, vf32 x) { _mm_storeu_si128(p, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT)); }

/* vpshufb does not cross the halves of a vector, so a half is all that it can permute. */
#define PERMUTE_BYTES 16
typedef VECTOR(int8_t, 16) vbytes;
OP vbytes permute(vbytes x, vbytes order) { return (vbytes)_mm_shuffle_epi8((__m128i)x, (__m128i)order); }

OP vi32 gather_i32(const int32_t *table, vi32 i) { return (vi32)_mm256_i32gather_epi32(table, I(i), 4); }
OP vi32 with_sign_i32(vi32 size, vi32 sign) { return (vi32)_mm256_sign_epi32(I(size), I(sign)); }

#define LOOKUP_BYTES 16
OP vi8 look_up(const void *table, vi8 index) { return (vi8)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(table)), _mm256_adds_epu8(I(index), _mm256_set1_epi8(0x70))); }

#define BOTH_HALVES(p) _mm256_broadcastq_epi64(_mm_loadl_epi64((const __m128i *)(p)))
#ifdef XNNQ_VARIANT_avx_vnni
#define DOT_DEPTH 4
OP void store_dot_inputs(void *p, vi8 x) { store_i8(p, x); }
OP vi32 load_dot_weights(const void *p) { return load_i32(p); }
OP vi32 dot(vi32 sum, vi32 inputs, vi32 weights) { return (vi32)_mm256_dpbusd_avx_epi32(I(sum), I(inputs), I(weights)); }
OP vi32 nibble_dot(vi32 sum, vi8 nibbles, vi32 inputs) { return dot(sum, (vi32)nibbles, inputs); }
OP vi32 nibble_total(vi32 sum) { return sum; }
#define TWO_TAPS(p, step) _mm256_unpacklo_epi32(BOTH_HALVES(p), BOTH_HALVES((p) + (step)))
#define BY_LANE(x, low, high) (vi32)_mm256_shuffle_epi8(x, I(((vi32){0, 1, 2, 3, 0, 1, 2, 3}) * 0x01010101 + ((vi32){low, low, low, low, high, high, high, high})))
OP vi32 load_dot_taps(const char *p, intptr_t step) { return BY_LANE(_mm256_blend_epi32(TWO_TAPS(p, step), _mm256_shuffle_epi32(TWO_TAPS(p + 2 * step, step), 0x4e), 0x3c), 0x0c080400, 0x04000c08); }
OP vi32 load_three_taps(const char *p, intptr_t step) { return BY_LANE(_mm256_blend_epi32(TWO_TAPS(p, step), BOTH_HALVES(p + 2 * step), 0x24), 0x00080400, 0x00040c08); }
#else /* vpmaddubsw saturates, so an exact product widens both sides to 16 bits. */
#define DOT_DEPTH 2
OP void store_dot_inputs(void *p, vi8 x) { _mm256_storeu_si256(p, _mm256_cvtepu8_epi16(_mm256_castsi256_si128(I(x)))); _mm256_storeu_si256((__m256i *)p + 1, _mm256_cvtepu8_epi16(_mm256_extracti128_si256(I(x), 1))); }
OP vi32 load_dot_weights(const void *p) { return (vi32)_mm256_cvtepi8_epi16(_mm_loadu_si128(p)); }
OP vi32 dot(vi32 sum, vi32 inputs, vi32 weights) { return sum + (vi32)_mm256_madd_epi16(I(inputs), I(weights)); }
OP vi32 nibble_dot(vi32 sum, vi8 nibbles, vi32 inputs) { return (vi32)((vi16)sum + weigh_pairs((vi8)inputs, (vi16)nibbles)); }
OP vi32 nibble_total(vi32 sum) { return multiply_pairs((vi16)sum, splat_i16(1)); }
OP vi32 load_dot_taps(const char *p, intptr_t step) { return (vi32)_mm256_shuffle_epi8(_mm256_blend_epi32(BOTH_HALVES(p), BOTH_HALVES(p + step), 0xcc), I(((vi32){0, 1, 2, 3, 4, 5, 6, 7}) * 0x10001 + (int32_t)0x80088000)); }
#endif
