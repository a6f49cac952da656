/* Vector types, and the operations that GCC and Clang spell the same way on every CPU.
   vector.pxd documents the vocabulary. The compiler's flags pick the instruction set. */
#ifndef XNNQ_VECTOR_H
#define XNNQ_VECTOR_H

#include <stdint.h>

/* Kernels specialise a loop by calling an inline function with constant arguments. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline, unused))
#define OP static inline __attribute__((always_inline))

#if defined(XNNQ_VARIANT_avx512) || defined(XNNQ_VARIANT_avx512bw)
#define VECTOR_BYTES 64
#define INSTRUCTION_SET "avx512.h"
#elif defined(XNNQ_VARIANT_avx_vnni) || defined(XNNQ_VARIANT_avx2)
#define VECTOR_BYTES 32
#define INSTRUCTION_SET "avx2.h"
#elif defined(XNNQ_VARIANT_neon_dot)
#define VECTOR_BYTES 16
#define INSTRUCTION_SET "neon_dot.h"
#elif defined(__SSE2__) && !defined(XNNQ_PORTABLE)
#define VECTOR_BYTES 16
#define INSTRUCTION_SET "sse2.h"
#else
#define VECTOR_BYTES 16
#define INSTRUCTION_SET "portable.h"
#endif

#define LANES (VECTOR_BYTES / 4)
#define BLOCK (4 * LANES)

/* Not __m512i: GCC 12 spills accumulators of that type in a product's inner loop. */
#define VECTOR(type, bytes) type __attribute__((vector_size(bytes)))
typedef VECTOR(int8_t, VECTOR_BYTES) vi8;
typedef VECTOR(uint8_t, VECTOR_BYTES) vu8;
typedef VECTOR(int16_t, VECTOR_BYTES) vi16;
typedef VECTOR(uint16_t, VECTOR_BYTES) vu16;
typedef VECTOR(int32_t, VECTOR_BYTES) vi32;
typedef VECTOR(uint32_t, VECTOR_BYTES) vu32;
typedef VECTOR(int64_t, VECTOR_BYTES) vi64;
typedef VECTOR(uint64_t, VECTOR_BYTES) vu64;
typedef VECTOR(float, VECTOR_BYTES) vf32;
typedef VECTOR(double, VECTOR_BYTES) vf64;

/* The value of `type` at an address of any alignment. */
#define AT(type, p) (((struct __attribute__((packed, may_alias)) { type value; } *)(p))->value)

OP void prefetch(uintptr_t address) { __builtin_prefetch((const void *)address); }
OP vi8 load_i8(const void *p) { return AT(vi8, p); }
OP vi16 load_i16(const void *p) { return AT(vi16, p); }
OP vi32 load_i32(const void *p) { return AT(vi32, p); }
OP vi64 load_i64(const void *p) { return AT(vi64, p); }
OP vf32 load_f32(const void *p) { return AT(vf32, p); }
OP vf64 load_f64(const void *p) { return AT(vf64, p); }
OP void store_i8(void *p, vi8 x) { AT(vi8, p) = x; }
OP void store_i16(void *p, vi16 x) { AT(vi16, p) = x; }
OP void store_i32(void *p, vi32 x) { AT(vi32, p) = x; }
OP void store_i64(void *p, vi64 x) { AT(vi64, p) = x; }
OP void store_f32(void *p, vf32 x) { AT(vf32, p) = x; }

/* Subtracting zero keeps the sign of -0.0; adding it would not. */
OP vi8 splat_i8(int x) { return (int8_t)x - (vi8){0}; }
OP vi16 splat_i16(int x) { return (int16_t)x - (vi16){0}; }
OP vi32 splat_i32(int32_t x) { return x - (vi32){0}; }
OP vi64 splat_i64(int64_t x) { return x - (vi64){0}; }
OP vf32 splat_f32(float x) { return x - (vf32){0}; }
OP vf64 splat_f64(double x) { return x - (vf64){0}; }
OP vi32 splat_word(const void *p) { return splat_i32(AT(int32_t, p)); }

OP vi8 greater_i8(vi8 a, vi8 b) { return (vi8)(a > b); }
OP vi16 equal_i16(vi16 a, vi16 b) { return a == b; }
OP vi16 greater_i16(vi16 a, vi16 b) { return a > b; }
OP vi32 equal_i32(vi32 a, vi32 b) { return a == b; }
OP vi32 greater_i32(vi32 a, vi32 b) { return a > b; }
OP vi32 greater_f32(vf32 a, vf32 b) { return a > b; }
OP vi64 greater_f64(vf64 a, vf64 b) { return (vi64)(a > b); }
OP vi32 is_nan(vf32 x) { return x != x; }
#define SELECT(mask, yes, no) (((mask) & (yes)) | (~(mask) & (no)))
OP vi16 select_i16(vi16 mask, vi16 yes, vi16 no) { return SELECT(mask, yes, no); }
OP vi32 select_i32(vi32 mask, vi32 yes, vi32 no) { return SELECT(mask, yes, no); }
OP vf32 select_f32(vi32 mask, vf32 yes, vf32 no) { return (vf32)SELECT(mask, (vi32)yes, (vi32)no); }
OP vf64 select_f64(vi64 mask, vf64 yes, vf64 no) { return (vf64)SELECT(mask, (vi64)yes, (vi64)no); }
OP vi64 min_i64(vi64 a, vi64 b) { return SELECT((vi64)(a < b), a, b); }
OP vi64 max_i64(vi64 a, vi64 b) { return SELECT((vi64)(a > b), a, b); }

OP vi8 high_nibbles(vi8 x) { return (vi8)((vu16)x >> 4) & 15; }
OP vi16 as_shorts(vi32 x) { return (vi16)x; }
OP vi8 as_bytes(vi32 x) { return (vi8)x; }
OP vi32 as_words(vi8 x) { return (vi32)x; }
OP vi32 bits_of(vf32 x) { return (vi32)x; }
OP vf32 float_with_bits(vi32 x) { return (vf32)x; }
OP vi64 bits_of_f64(vf64 x) { return (vi64)x; }
OP vf64 double_with_bits(vi64 x) { return (vf64)x; }
OP vi32 shift_right_unsigned(vi32 x, vi32 count) { return (vi32)((vu32)x >> (vu32)count); }
OP vf32 to_f32(vi32 x) { return __builtin_convertvector(x, vf32); }
OP vf32 with_sign_f32(vf32 size, vf32 sign) { return (vf32)((vi32)size | ((vi32)sign & INT32_MIN)); }
OP vf64 with_sign_f64(vf64 size, vf64 sign) { return (vf64)((vi64)size | ((vi64)sign & INT64_MIN)); }
OP vi64 even_lanes_unsigned(vi32 x) { return (vi64)x & 0xffffffff; }
OP vi64 odd_lanes_unsigned(vi32 x) { return (vi64)((vu64)x >> 32); }

/* Tiles of a transposition are 16 bytes wide on every CPU. */
typedef VECTOR(int8_t, 16) vtile;
#ifdef __clang__
#define MIX(indices, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define MIX(indices, a, b, ...) __builtin_shuffle(a, b, (indices){__VA_ARGS__})
#endif
#define SIDE(i, n, half) ((i) / (n) % 2 * 16 + (half) * 8 + (i) / (2 * (n)) * (n) + (i) % (n))
#define SIDES(i, n, half) SIDE(i, n, half), SIDE(i + 1, n, half), SIDE(i + 2, n, half), SIDE(i + 3, n, half)
#define INTERLEAVE(a, b, n, half) MIX(vtile, a, b, SIDES(0, n, half), SIDES(4, n, half), SIDES(8, n, half), SIDES(12, n, half))
OP vtile load_tile(const void *p) { return AT(vtile, p); }
OP void store_tile(void *p, vtile x) { AT(vtile, p) = x; }
OP vtile interleave_low(vtile a, vtile b, int n) { return n == 1 ? INTERLEAVE(a, b, 1, 0) : n == 2 ? INTERLEAVE(a, b, 2, 0) : INTERLEAVE(a, b, 4, 0); }
OP vtile interleave_high(vtile a, vtile b, int n) { return n == 1 ? INTERLEAVE(a, b, 1, 1) : n == 2 ? INTERLEAVE(a, b, 2, 1) : INTERLEAVE(a, b, 4, 1); }

/* Every other item of n lanes, in each group of g lanes: a's fill its first half, and b's the rest. */
#define OTHER(i, n, g, odd) (((i) % g / (g / 2) * LANES + (i) / g * g + ((i) % (g / 2) / n * 2 + odd) * n + (i) % n) % (2 * LANES))
#define OTHERS_16(i, ...) OTHER(i, __VA_ARGS__), OTHER(i + 1, __VA_ARGS__), OTHER(i + 2, __VA_ARGS__), OTHER(i + 3, __VA_ARGS__)
#define OTHERS_32(i, ...) OTHERS_16(i, __VA_ARGS__), OTHERS_16(i + 4, __VA_ARGS__)
#define OTHERS_64(i, ...) OTHERS_32(i, __VA_ARGS__), OTHERS_32(i + 8, __VA_ARGS__)
#define OTHERS_OF(bytes) OTHERS_##bytes
#define EVERY_OTHER(a, b, bytes, ...) (vi32)MIX(vi32, (vf32)a, (vf32)b, OTHERS_OF(bytes)(0, __VA_ARGS__))
OP vi32 every_other_lane(vi32 a, vi32 b, int odd) { return odd ? EVERY_OTHER(a, b, VECTOR_BYTES, 1, 4, 1) : EVERY_OTHER(a, b, VECTOR_BYTES, 1, 4, 0); }
OP vi32 every_other_tile(vi32 a, vi32 b, int odd) { return odd ? EVERY_OTHER(a, b, VECTOR_BYTES, 4, LANES, 1) : EVERY_OTHER(a, b, VECTOR_BYTES, 4, LANES, 0); }

#include INSTRUCTION_SET

#ifndef DOT_OFFSET
#define DOT_OFFSET 0
#endif
#if VECTOR_BYTES == 16
OP vi32 gather_i32(const int32_t *table, vi32 i) { return (vi32){table[i[0]], table[i[1]], table[i[2]], table[i[3]]}; }
OP vi32 with_sign_i32(vi32 size, vi32 sign) { return (size ^ (sign >> 31)) - (sign >> 31); }
#endif

/* What an instruction set lacks is never called, but must compile. */
#ifndef HAS_F16
#define HAS_F16 0
#define widen_f16(p) splat_f32(0)
#define store_f16(p, x)
#endif
#if DOT_DEPTH < 4
#define load_three_taps load_dot_taps
#endif
#ifndef LOOKUP_BYTES
#define LOOKUP_BYTES 0
#define look_up(table, index) (index)
#endif
#ifndef PERMUTE_BYTES
#define PERMUTE_BYTES 0
typedef vi8 vbytes;
#define permute(x, order) ((x) & (order))
#endif

typedef VECTOR(int8_t, VECTOR_BYTES / 2) vhalf;
typedef VECTOR(int8_t, VECTOR_BYTES / 4) vquarter;
typedef union { vi8 whole; vhalf halves[2]; vquarter quarters[4]; } vparts;
OP void store_part(void *p, vi8 x, int index, int nbytes) { if (nbytes == sizeof(vhalf)) AT(vhalf, p) = ((vparts){x}).halves[index]; else AT(vquarter, p) = ((vparts){x}).quarters[index]; }
OP vi16 widen_low(vi8 x) { return (vi16)zip_low(x, (vi8){0}); }
OP vi16 widen_high(vi8 x) { return (vi16)zip_high(x, (vi8){0}); }
OP vbytes load_bytes(const void *p) { return AT(vbytes, p); }
OP void store_bytes(void *p, vbytes x) { AT(vbytes, p) = x; }

#endif
