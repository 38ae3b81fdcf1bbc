#include "passes/rescale.h"

#include <cmath>

#include "base/tensors.h"
#include "passes/pass_test.h"
#include "passes/rewriter.h"
#include "support/random_graph.h"

namespace ingot::testing {
namespace {

using ::testing::ElementsAre;

std::vector<Tensor> scaled_inputs(const Graph& graph, const Sizes& sizes, float scale) {
  const std::vector<Tensor> inputs = random_inputs(graph, sizes);
  for (const Tensor& input : inputs) {
    if (input.dtype() != DType::F32) continue;
    for (float& v : std::span(input.data<float>(), input.count())) v *= scale;
  }
  return inputs;
}

/// Names each node by its number, and measures every value.
ValueRanges measure(Graph& graph, const std::vector<Tensor>& inputs) {
  for (size_t n = 0; n < graph.nodes.size(); ++n) graph.nodes[n].origins = Origins(std::to_string(n));
  Graph all = graph;
  all.outputs.clear();
  for (ValueId v = 0; v < graph.values.size(); ++v) all.outputs.push_back({std::to_string(v), v});
  const std::vector<Tensor> values = evaluate(all, inputs);
  ValueRanges ranges;
  for (ValueId v = 0; v < values.size(); ++v) {
    if (values[v].dtype() == DType::F32) passes::record_range(ranges, graph, v, passes::peak_of(values[v]));
  }
  return ranges;
}

class Rescale : public PassTest {
 protected:
  /// Checks that no bit of the result changes, and that products read only what fp16 can hold.
  Graph rescale(ValueId value, float scale) {
    net.output("y", value);
    const std::vector<Tensor> inputs = scaled_inputs(before, {2}, scale);
    const ValueRanges ranges = measure(before, inputs);
    Graph after = passes::rescale(before, {}, ranges).graph;
    verify(after, "rescaling");
    EXPECT_EQ(as_text(evaluate(after, inputs)[0]), as_text(evaluate(before, inputs)[0]));

    Graph renamed = after;
    const passes::Magnitudes magnitudes = passes::find_magnitudes(renamed, measure(renamed, inputs));
    for (const Node& node : after.nodes) {
      if (!passes::is<op::Conv, op::Matmul>(node)) continue;
      EXPECT_LE(magnitudes[node.inputs[0]] * 32, largest_finite(DType::F16));
      EXPECT_GE(magnitudes[node.inputs[0]], 0x1p-8);
    }
    return after;
  }

  ValueId layer(ValueId v) { return net.relu(net.bias(net.conv(v, 4, 1))); }

  ValueId x = net.floats("x", {batch, 4, 6});
};

TEST_F(Rescale, LeavesGoodRangesAlone) {
  const Graph after = rescale(layer(net.normalize(layer(x), {2})), 10);
  EXPECT_EQ(to_string(after), to_string(before));
}

TEST_F(Rescale, CostsALinearNetworkOneFactorAtItsInput) {
  const ValueId skip = layer(x), joined = net.add(op::Concat{1}, {skip, layer(skip)});
  EXPECT_THAT(steps(rescale(net.conv(net.max_pool(joined, 2, 2), 1, 1), 5e4)),
              ElementsAre("mul", "conv[1]", "add", "max", "conv[1]", "add", "max", "concat[1]", "window_max[1, 1, 2/2]",
                          "conv[1]"));
}

TEST_F(Rescale, LetsANormAbsorbTheFactor) {
  const Graph after = rescale(layer(net.normalize(layer(x), {2}, 1e9)), 5e4);
  std::vector<std::string> expected = steps(before);
  expected.insert(expected.begin(), "mul");
  EXPECT_EQ(steps(after), expected);
}

TEST_F(Rescale, UndoesTheFactorBeforeACurve) {
  const ValueId sum = net.conv(x, 4, 1), gated = net.map(Fn::Mul, {sum, net.map(Fn::Sigmoid, {sum})});
  EXPECT_THAT(steps(rescale(net.conv(gated, 4, 1), 1e12)),
              ElementsAre("mul", "conv[1]", "mul", "sigmoid", "mul", "conv[1]", "mul"));
}

TEST_F(Rescale, RaisesFaintValues) { rescale(net.conv(net.relu(net.conv(x, 4, 1)), 4, 1), 1e-7); }

TEST_F(Rescale, KeepsWeightsFromUnderflowing) {
  const ValueId y = net.add(op::Matmul{}, {net.add(op::Matmul{}, {x, net.weights({6, 6}, 1e-9)}), net.weights({6, 6})});
  const Graph after = rescale(y, 1e3);
  for (const Node& node : after.nodes) {
    if (!passes::is<op::Matmul>(node)) continue;
    EXPECT_GE(passes::peak_of(after.made_by<op::Constant>(node.inputs[1])->value), 0x1p-10);
  }
}

TEST(RescaleRandomGraphs, ChangesNoResult) {
  for (uint64_t seed = 0; seed < 150; ++seed) {
    Graph graph = passes::simplify(random_graph(seed));
    graph = passes::separate_outputs(graph).value_or(graph);
    const std::vector<Tensor> inputs = scaled_inputs(graph, corner_sizes(graph).back(), seed % 2 == 0 ? 1e5F : 1e-5F);
    const ValueRanges ranges = measure(graph, inputs);
    const Graph after = passes::choose_precision(graph, Precision::Fp16, {.ranges = ranges}).value();
    verify(after, "rescaling");
    const std::vector<Tensor> found = evaluate(after, inputs), expected = evaluate(graph, inputs);
    for (size_t k = 0; k < found.size(); ++k) {
      if (expected[k].dtype() != DType::F32) continue;
      const double peak = passes::peak_of(expected[k]);
      EXPECT_LE(max_error(found[k], expected[k]), 1e-6 * std::min(peak, 1.0)) << "seed " << seed;
    }
  }
}

}  // namespace
}  // namespace ingot::testing
