#include <gtest/gtest.h>

#include <numeric>
#include <vector>

#include "kernels.h"

class DotOfLength : public testing::TestWithParam<int> {};

TEST_P(DotOfLength, MatchesThePlainLoop) {
  std::vector<std::int8_t> a(GetParam()), b(GetParam());
  std::iota(a.begin(), a.end(), -20);
  std::iota(b.begin(), b.end(), 3);
  EXPECT_EQ(kernels::Dot(a.data(), b.data(), a.size()),
            std::inner_product(a.begin(), a.end(), b.begin(), 0));
}

INSTANTIATE_TEST_SUITE_P(AroundOneVector, DotOfLength, testing::Values(0, 7, 8, 9, 64));

TEST(Dot, SumsBeyondSixteenBits) {
  const std::vector<std::int8_t> a(256, -128);
  EXPECT_EQ(kernels::Dot(a.data(), a.data(), a.size()), 256 * 128 * 128);
}
