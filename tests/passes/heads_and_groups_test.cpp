#include "passes/pass_test.h"

namespace ingot::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Not;
using ShareHeads = PassTest;
using GroupNorms = PassTest;

TEST_F(ShareHeads, GivesTheGroupsAnAxis) {
  const ValueId keys = net.broadcast(net.floats("k", {batch, 2, 1, 5, 4}), {batch, 2, 3, 5, 4});
  const ValueId turned = net.transpose(net.reshape(keys, {batch, 6, 5, 4}), {0, 1, 3, 2});
  const ValueId scaled = net.map(Fn::Mul, {turned, net.number(0.5)});
  const Graph after = run(passes::share_heads, net.add(op::Matmul{}, {net.floats("q", {batch, 6, 7, 4}), scaled}));
  const auto product =
      std::ranges::find_if(after.nodes, [](const Node& n) { return std::holds_alternative<op::Matmul>(n.op); });
  EXPECT_TRUE(after.made_by<op::Broadcast>(product->inputs[1]));
  EXPECT_EQ(after.type(product->result).shape, (Shape{batch, 2, 3, 7, 5}));
}

TEST_F(ShareHeads, SeesHeadsThatAreRepeatedBeforeTheirTransposition) {
  const ValueId keys = net.broadcast(net.floats("k", {batch, 5, 2, 1, 4}), {batch, 5, 2, 3, 4});
  const ValueId turned = net.transpose(net.reshape(keys, {batch, 5, 6, 4}), {0, 2, 3, 1});
  const Graph after = run(passes::share_heads, net.add(op::Matmul{}, {net.floats("q", {batch, 6, 7, 4}), turned}));
  EXPECT_EQ(steps(after).back(), "reshape");
}

TEST_F(ShareHeads, LeavesHeadsThatAreTiled) {
  const ValueId keys = net.broadcast(net.floats("k", {batch, 1, 2, 4, 5}), {batch, 3, 2, 4, 5});
  const ValueId product =
      net.add(op::Matmul{}, {net.floats("q", {batch, 6, 7, 4}), net.reshape(keys, {batch, 6, 4, 5})});
  EXPECT_THAT(steps(run(passes::share_heads, product)), ElementsAre("reshape", "matmul"));
}

TEST_F(GroupNorms, SumByChannelAndEndInOneScaleAndShift) {
  const Shape shape = {batch, 6, 5, 4};
  const ValueId normal = net.normalize(net.reshape(net.floats("x", shape), {batch, 2, 60}), {2});
  const Graph after = run(passes::split_group_norms, net.batch_norm(net.reshape(normal, shape)));
  std::vector<std::string> large;
  for (const Node& node : after.nodes) {
    if (after.type(node.result).shape == shape && !std::holds_alternative<op::Broadcast>(node.op))
      large.push_back(to_string(node.op));
  }
  EXPECT_THAT(large, ElementsAre("input", "sub", "mul", "mul", "add"));
  EXPECT_THAT(steps(after), Contains("reduce_add[2, 3]").Times(2));
}

TEST_F(GroupNorms, OtherReadersOfTheGroupsKeepTheirValues) {
  const ValueId groups = net.reshape(net.floats("x", {batch, 6, 5, 4}), {batch, 2, 3, 20});
  const ValueId centred = net.map(Fn::Sub, {groups, net.mean(groups, {2, 3})});
  const ValueId cubes = net.mean(net.map(Fn::Mul, {centred, net.map(Fn::Mul, {centred, centred})}), {2, 3});
  run(passes::split_group_norms, net.map(Fn::Add, {net.map(Fn::Sub, {cubes, centred}), net.mean(centred, {2, 3})}));
}

TEST_F(GroupNorms, ALayerNormOfMergedHeadsIsLeftAlone) {
  const ValueId rows = net.reshape(net.floats("x", {batch, 6, 5, 4}), {batch, 6, 20});
  EXPECT_THAT(steps(run(passes::split_group_norms, net.normalize(rows, {2}))), Not(Contains("reduce_add[2, 3]")));
}

}  // namespace
}  // namespace ingot::testing
