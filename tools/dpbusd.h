/* VNNI's dot product of unsigned and signed bytes, for a CPU that has only AVX2. */
#ifndef XNNQ_DPBUSD_H
#define XNNQ_DPBUSD_H

#include <immintrin.h>

static inline __m256i dpbusd(__m256i sum, __m256i u, __m256i s) {
    __m256i even = _mm256_madd_epi16(u & _mm256_set1_epi16(255), _mm256_srai_epi16(_mm256_slli_epi16(s, 8), 8));
    __m256i odd = _mm256_madd_epi16(_mm256_srli_epi16(u, 8), _mm256_srai_epi16(s, 8));
    return _mm256_add_epi32(sum, _mm256_add_epi32(even, odd));
}

#endif
