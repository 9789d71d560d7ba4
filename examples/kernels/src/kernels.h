#pragma once

#include <cstddef>
#include <cstdint>

namespace kernels {

// Replaces each negative value with zero.
void Relu(float* values, std::size_t count);

// The dot product of two 8-bit vectors, summed in 32 bits.
std::int32_t Dot(const std::int8_t* a, const std::int8_t* b, std::size_t count);

}  // namespace kernels
