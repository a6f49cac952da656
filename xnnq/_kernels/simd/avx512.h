/* x86-64-v4, with VNNI and VBMI or without. */
#include <immintrin.h>

#define I(x) ((__m512i)(x))
#define IN_ORDER(x) _mm512_permutexvar_epi32(I(((vi32){0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15})), x)

OP vi32 widen_i8(const void *p) { return (vi32)_mm512_cvtepi8_epi32(_mm_loadu_si128(p)); }
OP vi32 widen_u8(const void *p) { return (vi32)_mm512_cvtepu8_epi32(_mm_loadu_si128(p)); }
OP vi32 widen_i16(const void *p) { return (vi32)_mm512_cvtepi16_epi32(_mm256_loadu_si256(p)); }
OP vi8 narrow_i8(vi32 a, vi32 b, vi32 c, vi32 d) { return (vi8)IN_ORDER(_mm512_packs_epi16(_mm512_packs_epi32(I(a), I(b)), _mm512_packs_epi32(I(c), I(d)))); }
OP vi8 narrow_u8(vi32 a, vi32 b, vi32 c, vi32 d) { return (vi8)IN_ORDER(_mm512_packus_epi16(_mm512_packs_epi32(I(a), I(b)), _mm512_packs_epi32(I(c), I(d)))); }
OP vi16 narrow_pair(vi32 a, vi32 b) { return (vi16)_mm512_packs_epi32(I(a), I(b)); }
OP vi8 narrow_pairs(vi16 first, vi16 second) { return (vi8)IN_ORDER(_mm512_packs_epi16(I(first), I(second))); }
OP vi16 saturating_add_i16(vi16 a, vi16 b) { return (vi16)_mm512_adds_epi16(I(a), I(b)); }
OP void store_narrow_i16(void *p, vi32 a, vi32 b) { _mm512_storeu_si512(p, _mm512_permutexvar_epi64(I(((vi64){0, 2, 4, 6, 1, 3, 5, 7})), _mm512_packs_epi32(I(a), I(b)))); }
OP void store_saturated_i16(void *p, vi32 x) { _mm256_storeu_si256(p, _mm512_cvtsepi32_epi16(I(x))); }
OP void store_low_bytes(void *p, vi32 x) { _mm_storeu_si128(p, _mm512_cvtepi32_epi8(I(x))); }

OP vi32 quarter(vi8 x, int n) { return (vi32)_mm512_shuffle_epi8(I(x), I(((vi32){0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3}) + (4 * n - 256))); }
OP vf32 raised_quarter(vi8 x, int n) { return (vf32)_mm512_mask_shuffle_epi8(I(splat_f32(0x1p23f)), 0x1111111111111111, I(x), I(((vi32){0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3}) + 4 * n)); }
OP vi8 zip_low(vi8 a, vi8 b) { return (vi8)_mm512_unpacklo_epi8(I(a), I(b)); }
OP vi8 zip_high(vi8 a, vi8 b) { return (vi8)_mm512_unpackhi_epi8(I(a), I(b)); }
OP vi8 narrow_zipped(vi16 low, vi16 high) { return (vi8)_mm512_packs_epi16(I(low), I(high)); }
OP vi16 weigh_pairs(vi8 pairs, vi16 weights) { return (vi16)_mm512_maddubs_epi16(I(weights), I(pairs)); }
OP int any_zero_i16(vi16 a, vi16 b) { return _mm512_cmpeq_epi16_mask(_mm512_min_epu16(I(a), I(b)), _mm512_setzero_si512()) != 0; }
OP int any_least_i16(vi16 a, vi16 b) { return _mm512_cmpeq_epi16_mask(_mm512_min_epi16(I(a), I(b)), I(splat_i16(INT16_MIN))) != 0; }
OP int any_nonzero(vi32 x) { return _mm512_test_epi32_mask(I(x), I(x)) != 0; }

OP vi8 clamp_i8(vi8 x, vi8 low, vi8 high) { return (vi8)_mm512_min_epi8(_mm512_max_epi8(I(x), I(low)), I(high)); }
OP vi8 max_i8(vi8 a, vi8 b) { return (vi8)_mm512_max_epi8(I(a), I(b)); }
OP vi32 min_i32(vi32 a, vi32 b) { return (vi32)_mm512_min_epi32(I(a), I(b)); }
OP vi32 max_i32(vi32 a, vi32 b) { return (vi32)_mm512_max_epi32(I(a), I(b)); }
OP vf32 min_f32(vf32 a, vf32 b) { return _mm512_min_ps(a, b); }
OP vf32 max_f32(vf32 a, vf32 b) { return _mm512_max_ps(a, b); }
OP vf64 min_f64(vf64 a, vf64 b) { return _mm512_min_pd(a, b); }
OP vf64 max_f64(vf64 a, vf64 b) { return _mm512_max_pd(a, b); }
OP int any_nan(vf32 a, vf32 b, vf32 c, vf32 d) { return !_kortestz_mask16_u8(_mm512_cmp_ps_mask(a, b, _CMP_UNORD_Q), _mm512_cmp_ps_mask(c, d, _CMP_UNORD_Q)); }

OP vi32 round_even(vf32 x) { return (vi32)_mm512_cvtps_epi32(x); }
OP vi32 round_or_flag(vf32 x) { return round_even(x); }
OP vi32 truncate_f32(vf32 x) { return (vi32)_mm512_cvttps_epi32(x); }
OP vf64 low_to_f64(vi32 x) { return _mm512_cvtepi32_pd(_mm512_castsi512_si256(I(x))); }
OP vf64 high_to_f64(vi32 x) { return _mm512_cvtepi32_pd(_mm512_extracti64x4_epi64(I(x), 1)); }
OP vi32 truncate_f64(vf64 low, vf64 high) { return (vi32)_mm512_inserti64x4(_mm512_castsi256_si512(_mm512_cvttpd_epi32(low)), _mm512_cvttpd_epi32(high), 1); }

OP vi16 times_sign(vi16 x, vi16 sign) { return ((x ^ (sign >> 15)) - (sign >> 15)) & (sign != 0); }
OP vi16 select_by_bit(vi16 twins, int bit, vi16 yes, vi16 no) { return select_i16((twins & (int16_t)(1 << bit)) == 0, no, yes); }
OP vi16 min_u16(vi16 a, vi16 b) { return (vi16)_mm512_min_epu16(I(a), I(b)); }
OP int any_below_u16(vi16 x, vi16 limit) { return _mm512_cmplt_epu16_mask(I(x), I(limit)) != 0; }
OP vi16 high_halves(vi32 even, vi32 odd) { return (vi16)((vi32)((vu32)even >> 16) | (odd & ~0xffff)); }
OP vi16 multiply_q15(vi16 a, vi16 b) { return (vi16)_mm512_mulhrs_epi16(I(a), I(b)); }
OP vi16 min_i16(vi16 a, vi16 b) { return (vi16)_mm512_min_epi16(I(a), I(b)); }
OP vi32 multiply_pairs(vi16 a, vi16 b) { return (vi32)_mm512_madd_epi16(I(a), I(b)); }
OP vi64 multiply_even(vi32 a, vi32 b) { return (vi64)_mm512_mul_epi32(I(a), I(b)); }
OP vi64 multiply_odd(vi32 a, vi32 b) { return multiply_even((vi32)odd_lanes_unsigned(a), (vi32)odd_lanes_unsigned(b)); }
OP vi32 high_words(vi64 even, vi64 odd) { return (vi32)_mm512_mask_shuffle_epi32(I(odd), 0x5555, I(even), _MM_PERM_DDBB); }
OP void store_low_words(void *p, vi64 x) { _mm256_storeu_si256(p, _mm512_cvtepi64_epi32(I(x))); }
OP vi64 widen_i32(const void *p) { return (vi64)_mm512_cvtepi32_epi64(_mm256_loadu_si256(p)); }

#define TILE_ROWS 6
#define TILE_VECTORS 4
OP vf32 multiply_add(vf32 sum, vf32 a, vf32 b) { return _mm512_fmadd_ps(a, b, sum); }

OP vf64 low_f32_to_f64(vf32 x) { return _mm512_cvtps_pd(_mm512_castps512_ps256(x)); }
OP vf64 high_f32_to_f64(vf32 x) { return _mm512_cvtps_pd(_mm512_extractf32x8_ps(x, 1)); }
OP vf32 narrow_f64(vf64 low, vf64 high) { return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(low)), _mm512_cvtpd_ps(high), 1); }

#define HAS_F16 1
OP vf32 widen_f16(const void *p) { return _mm512_cvtph_ps(_mm256_loadu_si256(p)); }
OP void store_f16(void *p, vf32 x) { _mm256_storeu_si256(p, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT)); }

OP vi32 gather_i32(const int32_t *table, vi32 i) { return (vi32)_mm512_i32gather_epi32(I(i), table, 4); }
OP vi32 with_sign_i32(vi32 size, vi32 sign) { return (size ^ (sign >> 31)) - (sign >> 31); }

#ifdef XNNQ_VARIANT_avx512
#define DOT_DEPTH 4
OP void store_dot_inputs(void *p, vi8 x) { store_i8(p, x); }
OP vi32 load_dot_weights(const void *p) { return load_i32(p); }
OP vi32 dot(vi32 sum, vi32 inputs, vi32 weights) { return (vi32)_mm512_dpbusd_epi32(I(sum), I(inputs), I(weights)); }
#define PERMUTE_BYTES 64
typedef vi8 vbytes;
OP vbytes permute(vbytes x, vbytes order) { return (vbytes)_mm512_maskz_permutexvar_epi8(_mm512_movepi8_mask(I(~order)), I(order), I(x)); }
OP vi32 nibble_dot(vi32 sum, vi8 nibbles, vi32 inputs) { return dot(sum, (vi32)nibbles, inputs); }
OP vi32 nibble_total(vi32 sum) { return sum; }
#define TWO_TAPS(p, step) _mm512_castsi256_si512(_mm256_loadu2_m128i((const __m128i *)((p) + (step)), (const __m128i *)(p)))
OP vi32 load_dot_taps(const char *p, intptr_t step) { return (vi32)_mm512_permutex2var_epi8(TWO_TAPS(p, step), I(((vi32){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}) * 0x01010101 + 0x50401000), TWO_TAPS(p + 2 * step, step)); }
OP vi32 load_three_taps(const char *p, intptr_t step) { return (vi32)_mm512_permutex2var_epi8(TWO_TAPS(p, step), I(((vi32){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}) * 0x01010101 + 0x40401000), _mm512_castsi128_si512(_mm_loadu_si128((const __m128i *)(p + 2 * step)))); }
#define LOOKUP_BYTES 64
OP vi8 look_up(const void *table, vi8 index) { return (vi8)_mm512_maskz_permutexvar_epi8(_mm512_testn_epi8_mask(I(index), I(splat_i8(0xc0))), I(index), I(load_i8(table))); }
#else /* avx2.h has the reasons */
#define DOT_DEPTH 2
OP void store_dot_inputs(void *p, vi8 x) { _mm512_storeu_si512(p, _mm512_cvtepu8_epi16(_mm512_castsi512_si256(I(x)))); _mm512_storeu_si512((__m512i *)p + 1, _mm512_cvtepu8_epi16(_mm512_extracti64x4_epi64(I(x), 1))); }
OP vi32 load_dot_weights(const void *p) { return (vi32)_mm512_cvtepi8_epi16(_mm256_loadu_si256(p)); }
OP vi32 dot(vi32 sum, vi32 inputs, vi32 weights) { return sum + multiply_pairs((vi16)inputs, (vi16)weights); }
#define PERMUTE_BYTES 16
typedef VECTOR(int8_t, 16) vbytes;
OP vbytes permute(vbytes x, vbytes order) { return (vbytes)_mm_shuffle_epi8((__m128i)x, (__m128i)order); }
OP vi32 nibble_dot(vi32 sum, vi8 nibbles, vi32 inputs) { return (vi32)((vi16)sum + weigh_pairs((vi8)inputs, (vi16)nibbles)); }
OP vi32 nibble_total(vi32 sum) { return multiply_pairs((vi16)sum, splat_i16(1)); }
OP vi32 load_dot_taps(const char *p, intptr_t step) { return widen_u8(p) | widen_u8(p + step) << 16; }
#define LOOKUP_BYTES 16
OP vi8 look_up(const void *table, vi8 index) { return (vi8)_mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128(table)), _mm512_adds_epu8(I(index), I(splat_i8(0x70)))); }
#endif
