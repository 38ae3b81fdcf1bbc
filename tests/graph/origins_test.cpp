#include "graph/origins.h"

#include <gmock/gmock.h>

namespace ingot {
namespace {

using ::testing::ElementsAre;

TEST(Origins, JoinInOrderAndLeaveTheirOperands) {
  const Origins a("a"), b("b"), ab = joined(a, b), ac = joined(a, Origins("c")), ba = joined(b, ab);
  EXPECT_THAT(a.names(), ElementsAre("a"));
  EXPECT_THAT(b.names(), ElementsAre("b"));
  EXPECT_THAT(ab.names(), ElementsAre("a", "b"));
  EXPECT_THAT(ac.names(), ElementsAre("a", "c"));
  EXPECT_THAT(ba.names(), ElementsAre("b", "a"));
  EXPECT_THAT(joined(a, ab).names(), ElementsAre("a", "b"));
  EXPECT_THAT(joined({}, joined(ac, ba)).names(), ElementsAre("a", "c", "b"));
}

TEST(Origins, HoldEachOfManyNamesOnce) {
  Origins all, half;
  std::vector<std::string> names;
  for (int k = 0; k < 200; ++k) {
    all = joined(joined(all, Origins(names.emplace_back(std::to_string(k)))), Origins(std::to_string(k / 2)));
    if (k < 100) half = all;
  }
  EXPECT_EQ(all.names(), names);
  EXPECT_EQ(joined(half, Origins("70")).size(), 100);
  EXPECT_EQ(joined(half, Origins("150")).names().back(), "150");
}

}  // namespace
}  // namespace ingot
