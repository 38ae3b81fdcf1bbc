// The evaluator is every other test's reference, so these expectations are worked out by hand.
#include "graph/evaluate.h"

#include "graph/helpers.h"

namespace ingot {
namespace {

using testing::ElementsAre;

std::vector<double> run(const Op& op, const std::vector<Tensor>& operands) {
  return elements(evaluate(op, operands, {}));
}

Tensor grid() { return floats({2, 3}, {1, 2, 3, 4, 5, 6}); }

TEST(Evaluate, MovesElements) {
  EXPECT_THAT(run(op::Transpose{{1, 0}}, {grid()}), ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_THAT(run(op::Slice{{1, 2}, {-1, -2}, {2, 2}}, {grid()}), ElementsAre(6, 4, 3, 1));
  EXPECT_THAT(run(op::Broadcast{{2, 3}}, {floats({2, 1}, {7, 8})}), ElementsAre(7, 7, 7, 8, 8, 8));
  EXPECT_THAT(run(op::Concat{1}, {grid(), floats({2, 1}, {7, 8})}), ElementsAre(1, 2, 3, 7, 4, 5, 6, 8));
}

TEST(Evaluate, NegativePadsCrop) {
  EXPECT_THAT(run(op::Pad{{-1, 1}, {1, -1}}, {grid(), floats({}, {9})}), ElementsAre(9, 4, 5, 9, 9, 9));
  EXPECT_THAT(run(op::Pad{{0, -4}, {0, 2}}, {grid(), floats({}, {9})}), ElementsAre(9, 9));
}

TEST(Evaluate, GatherClampsItsIndices) {
  const Tensor indices = tensor(DType::I64, {2, 2}, {-5, 1, 2, 70});
  EXPECT_THAT(run(op::Gather{{0, op::Gather::kIndexed}}, {grid(), indices}), ElementsAre(1, 2, 6, 6));
}

TEST(Evaluate, SumsInDouble) {
  EXPECT_THAT(run(op::Reduce{Fn::Add, {0}}, {floats({3}, {1e8, 1, -1e8})}), ElementsAre(1));
  EXPECT_THAT(run(op::Reduce{Fn::Mul, {1}}, {Tensor(DType::F32, {2, 0})}), ElementsAre(1, 1));
}

TEST(Evaluate, PaddingTakesNoPartInAWindow) {
  EXPECT_THAT(run(op::Window{Fn::Max, {{2, 2, 1, 1, 1}}}, {floats({4}, {-4, -3, -2, -1})}), ElementsAre(-4, -2, -1));
}

TEST(Evaluate, MultipliesByBatchedAndSharedMatrices) {
  const Tensor rows = reshaped(grid(), {2, 1, 3});
  EXPECT_THAT(run(op::Matmul{}, {rows, floats({3, 1}, {1, 10, 100})}), ElementsAre(321, 654));
  EXPECT_THAT(run(op::Matmul{}, {rows, reshaped(grid(), {2, 3, 1})}), ElementsAre(14, 77));
}

TEST(Evaluate, ConvolvesInGroupsAndTransposed) {
  const Tensor x = reshaped(grid(), {1, 2, 3}), weights = floats({2, 1, 2}, {1, 10, 100, 1000});
  EXPECT_THAT(run(op::Conv{{{2, 2, 1, 1, 0}}, 2}, {x, weights}), ElementsAre(10, 32, 4000, 6500));
  EXPECT_THAT(run(op::Conv{{{2, 2, 1, 1, -1}}, 1, true}, {x, weights}), ElementsAre(4010, 502, 5020, 603, 6030, 0));
}

TEST(Evaluate, ReadsSizesOffTheInputsAndChecksGuards) {
  Graph graph;
  Builder b(graph);
  const Expr n = b.size("n", {1, 8}, 2);
  const ValueId x = b.input("x", {DType::I64, {n}});
  b.output("y", b.map(Fn::Add, {x, b.add(op::Iota{n})}));
  b.require(n - 2, "too short");
  const auto on = [&](int64_t count) {
    return evaluate(graph, std::vector{filled(DType::I64, {count}, int64_t{5})})[0];
  };
  EXPECT_THAT(elements(on(3)), ElementsAre(5, 6, 7));
  EXPECT_THAT([&] { on(1); }, Fails("too short"));
  EXPECT_THAT([&] { on(9); }, Fails("expected int64[s0], found int64[9]"));
}

}  // namespace
}  // namespace ingot
