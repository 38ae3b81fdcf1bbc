#include "analysis/ranges.h"

#include "compiler/compile.h"
#include "compiler/fusion/stores.h"
#include "passes/carriers.h"
#include "passes/rewriter.h"
#include "passes/widths.h"

namespace ingot::analysis {
namespace {

using passes::is;

/// Values that stay in registers come to no harm, and measuring them would force them into memory.
std::vector<bool> choose_probes(const Graph& graph) {
  const std::vector<passes::Width> widths = passes::choose_widths(graph, DType::F16);
  std::vector<bool> probed = fusion::choose_stores(graph, fusion::choose_groups(graph)).stored;
  for (ValueId v = 0; v < probed.size(); ++v) probed[v] = probed[v] && !widths[v].exact;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (is<op::Conv, op::Matmul>(*node)) {
      for (const ValueId v : node->inputs) probed[v] = true;
    } else if (probed[node->result] && passes::inherits_range(graph, *node)) {
      probed[node->result] = false;
      for (const ValueId v : passes::carried_operands(graph, *node)) probed[v] = true;
    }
  }
  const std::vector<bool> observable = find_observable(graph);
  for (ValueId v = 0; v < probed.size(); ++v) {
    probed[v] = probed[v] && graph.type(v).dtype == DType::F32 && !widths[v].fixed && observable[v];
  }
  return probed;
}

}  // namespace

RangeMeter::RangeMeter(Graph graph, std::shared_ptr<Device> device, Backend& backend, const ProgressCallback& progress)
    : graph_(simplify_graph(std::move(graph), progress)) {
  Graph probes = with_probes(graph_, choose_probes(graph_), [](Builder& builder, ValueId old, ValueId value) {
    builder.output(std::to_string(old), add_maxima(builder, value));
  });
  if (probes.outputs.empty()) return;
  runner_.emplace(compile(std::move(probes), Precision::Tf32, backend, progress), std::move(device));
}

void RangeMeter::measure(const Tensors& sample, ValueRanges& ranges) {
  if (!runner_) return;
  for (const auto& [name, maxima] : runner_->run(sample)) {
    passes::record_range(ranges, graph_, std::stoi(name), passes::peak_of(maxima));
  }
}

}  // namespace ingot::analysis
