#include "kernels.h"

#include <arm_neon.h>

namespace kernels {

void Relu(float* values, std::size_t count) {
  std::size_t i = 0;
  for (; i + 4 <= count; i += 4) {
    vst1q_f32(values + i, vmaxq_f32(vld1q_f32(values + i), vdupq_n_f32(0)));
  }
  for (; i < count; ++i) {
    if (values[i] < 0) values[i] = 0;
  }
}

std::int32_t Dot(const std::int8_t* a, const std::int8_t* b, std::size_t count) {
  int32x4_t sums = vdupq_n_s32(0);
  std::size_t i = 0;
  for (; i + 8 <= count; i += 8) {
    sums = vpadalq_s16(sums, vmull_s8(vld1_s8(a + i), vld1_s8(b + i)));
  }
  std::int32_t sum = vaddvq_s32(sums);
  for (; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

}  // namespace kernels
