/* Stands in for <immintrin.h>, so that platforms.sh can run the AVX-512 kernels with AVX2. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include "dpbusd.h"

/* Inlining the emulation would make the build take several times as long. */
#ifdef OP
#undef OP
#define OP static __attribute__((noinline, unused))
#endif

/* What SIMDe lacks. Conversions from float go through AVX2, which treats NaN and overflow alike. */
#define VECTOR(type, bytes) type __attribute__((vector_size(bytes)))
#define AS(type, bytes, x) ((VECTOR(type, bytes))(x))
#define RESIZE(from, from_bytes, to, to_bytes, x) __builtin_convertvector(AS(from, from_bytes, x), VECTOR(to, to_bytes))
#define BY_HALVES(f, x) ({ union { __m512 all; __m256 in[2]; __m256i out[2]; __m512i result; } u = {x}; u.out[0] = f(u.in[0]); u.out[1] = f(u.in[1]); u.result; })

#undef _mm512_cvtps_epi32
#undef _mm512_cvttps_epi32
#define _mm512_cvtps_epi32(x) BY_HALVES(_mm256_cvtps_epi32, x)
#define _mm512_cvttps_epi32(x) BY_HALVES(_mm256_cvttps_epi32, x)
#define _kortestz_mask16_u8(a, b) (((a) | (b)) == 0)
#define _mm512_cmpeq_epi16_mask(a, b) _mm512_movepi16_mask((__m512i)(AS(int16_t, 64, a) == AS(int16_t, 64, b)))
#undef _mm512_cmplt_epu16_mask
#define _mm512_cmplt_epu16_mask(a, b) _mm512_movepi16_mask((__m512i)(AS(uint16_t, 64, a) < AS(uint16_t, 64, b)))
#define _mm512_cvtepi8_epi32(x) RESIZE(int8_t, 16, int32_t, 64, x)
#define _mm512_cvtepu8_epi32(x) RESIZE(uint8_t, 16, int32_t, 64, x)
#define _mm512_cvtepi32_epi64(x) RESIZE(int32_t, 32, int64_t, 64, x)
#define _mm512_cvtepi32_epi8(x) ((__m128i)RESIZE(int32_t, 64, int8_t, 16, x))
#define _mm512_cvtepi32_pd(x) RESIZE(int32_t, 32, double, 64, x)
#define _mm512_cvttpd_epi32(x) ((__m256i)RESIZE(double, 64, int32_t, 32, x))
#undef _mm512_mask_shuffle_epi32
#define _mm512_mask_shuffle_epi32(kept, mask, x, order) _mm512_mask_mov_epi32(kept, mask, BY_HALVES_OF_WORDS(x, order))
#define BY_HALVES_OF_WORDS(x, order) ({ union { __m512i all; __m256i half[2]; } u = {x}; u.half[0] = _mm256_shuffle_epi32(u.half[0], order); u.half[1] = _mm256_shuffle_epi32(u.half[1], order); u.all; })
#undef _mm512_cvtps_pd
#undef _mm512_cvtpd_ps
#undef _mm512_cvtps_ph
#undef _mm512_cvtph_ps
#define _mm512_cvtps_pd(x) RESIZE(float, 32, double, 64, x)
#define _mm512_cvtpd_ps(x) RESIZE(double, 64, float, 32, x)
#define _mm512_cvtps_ph(x, mode) ({ union { __m512 all; __m256 half[2]; } u = {x}; _mm256_set_m128i(_mm256_cvtps_ph(u.half[1], mode), _mm256_cvtps_ph(u.half[0], mode)); })
#define _mm512_cvtph_ps(x) ({ __m256i in = x; union { __m256 half[2]; __m512 all; } u = {{_mm256_cvtph_ps(_mm256_castsi256_si128(in)), _mm256_cvtph_ps(_mm256_extracti128_si256(in, 1))}}; u.all; })
#define _mm512_cvtepu8_epi16(x) ((__m512i)RESIZE(uint8_t, 32, int16_t, 64, x))
#define _mm512_testn_epi8_mask(a, b) _mm512_movepi8_mask((__m512i)((AS(int8_t, 64, a) & AS(int8_t, 64, b)) == 0))
#define _mm512_i32gather_epi32(i, table, scale) ({ union { __m512i all; __m256i half[2]; } u = {i}; u.half[0] = _mm256_i32gather_epi32(table, u.half[0], scale); u.half[1] = _mm256_i32gather_epi32(table, u.half[1], scale); u.all; })

/* SIMDe's own products take so long that a model would run for minutes. */
#define PAIRWISE(f, a, b) ({ union { __m512i all; __m256i half[2]; } p = {a}, q = {b}; p.half[0] = f(p.half[0], q.half[0]); p.half[1] = f(p.half[1], q.half[1]); p.all; })
#define DOT(u, s) dpbusd(_mm256_setzero_si256(), u, s)
#undef _mm512_madd_epi16
#undef _mm512_dpbusd_epi32
#define _mm512_madd_epi16(a, b) PAIRWISE(_mm256_madd_epi16, a, b)
#define _mm512_dpbusd_epi32(sum, u, s) (AS(int32_t, 64, sum) + AS(int32_t, 64, PAIRWISE(DOT, u, s)))
