/* aarch64 with the dot product extension. All that is not a product comes from portable.h. */
#include <arm_neon.h>

/* sdot multiplies signed bytes by signed ones; the mixed form needs a later extension. */
#define TILE_ROWS 6
#define TILE_VECTORS 4
#define DOT_DEPTH 4
#define DOT_OFFSET 128
#include "portable.h"

OP void store_dot_inputs(void *p, vi8 x) { store_i8(p, x); }
OP vi32 load_dot_taps(const char *p, intptr_t step) { return (vi32)vqtbl1q_u8((uint8x16_t)(vi32){AT(int32_t, p), AT(int32_t, p + step), AT(int32_t, p + 2 * step), AT(int32_t, p + 3 * step)}, (uint8x16_t){0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15}); }
OP vi32 load_three_taps(const char *p, intptr_t step) { return (vi32)vqtbl1q_u8((uint8x16_t)(vi32){AT(int32_t, p), AT(int32_t, p + step), AT(int32_t, p + 2 * step), 0}, (uint8x16_t){0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15}); }
OP vi32 load_dot_weights(const void *p) { return load_i32(p); }
OP vi32 dot(vi32 sum, vi32 inputs, vi32 weights) { return (vi32)vdotq_s32((int32x4_t)sum, (int8x16_t)inputs, (int8x16_t)weights); }
OP vi32 nibble_dot(vi32 sum, vi8 nibbles, vi32 inputs) { return dot(sum, (vi32)nibbles, inputs); }
OP vi32 nibble_total(vi32 sum) { return sum; }
OP vf32 multiply_add(vf32 sum, vf32 a, vf32 b) { return (vf32)vfmaq_f32((float32x4_t)sum, (float32x4_t)a, (float32x4_t)b); }

#define LOOKUP_BYTES 64
OP vi8 look_up(const void *table, vi8 index) { return (vi8)vqtbl4q_u8(vld1q_u8_x4(table), (uint8x16_t)index); }

#define PERMUTE_BYTES 16
typedef vi8 vbytes;
OP vbytes permute(vbytes x, vbytes order) { return (vbytes)vqtbl1q_u8((uint8x16_t)x, (uint8x16_t)order); }
