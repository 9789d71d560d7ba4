#include <gtest/gtest.h>

#include <vector>

#include "kernels.h"

TEST(Relu, Clamps) {
  std::vector<float> values = {-2, 0.5f, -0.25f, 3};
  kernels::Relu(values.data(), values.size());
  EXPECT_EQ(values, (std::vector<float>{0, 0.5f, 0, 3}));
}

TEST(Relu, ReachesTheTailAndNoFurther) {
  std::vector<float> values(7, -1);
  kernels::Relu(values.data(), 6);
  EXPECT_EQ(values, (std::vector<float>{0, 0, 0, 0, 0, 0, -1}));
}
