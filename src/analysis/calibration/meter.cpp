#include "analysis/calibration/meter.h"

#include <fmt/core.h>

#include <numeric>

#include "base/tensors.h"
#include "compiler/compile.h"
#include "passes/magnitudes.h"
#include "passes/quantized/layers.h"

namespace ingot::analysis {
namespace {

/// Of a larger tensor, evenly spaced elements are downloaded. Its peak is always exact.
constexpr int64_t kMostElements = 1 << 19;

/// A stride that shares no factor with the count meets every channel, row and column.
int64_t stride_for(int64_t count) {
  int64_t stride = std::max<int64_t>(ceil_div(count, kMostElements), 1);
  while (count > 0 && std::gcd(stride, count) != 1) ++stride;
  return stride;
}

}  // namespace

DistributionMeter::DistributionMeter(Graph graph, const passes::Pins& pins, std::shared_ptr<Device> device,
                                     Backend& backend, const ProgressCallback& progress) {
  graph = simplify_graph(std::move(graph), progress);
  const std::vector<bool> observable = find_observable(graph);
  std::vector<bool> chosen(graph.values.size());
  for (const passes::Layer& layer : passes::choose_layers(graph, pins)) chosen[layer.named] = observable[layer.named];

  Graph probed = with_probes(graph, chosen, [&](Builder& builder, ValueId old, ValueId value) {
    const Expr count = product(builder.shape(value));
    const int64_t stride = stride_for(is_open(builder.graph(), count) ? builder.typical(count) : count.range().hi);
    const ValueId floats = builder.add(op::Cast{DType::F32}, {value});
    const ValueId flat = builder.add(op::Reshape{{count}}, {floats});
    builder.output(fmt::format("values {}", probes_.size()),
                   builder.add(op::Slice{{0}, {stride}, {(count + stride - 1) / stride}}, {flat}));
    builder.output(fmt::format("maxima {}", probes_.size()), add_maxima(builder, floats));
    probes_.push_back({graph.values[old].tensor, stride, passes::is_unsigned(graph, old)});
  });
  if (!probes_.empty())
    runner_.emplace(compile(std::move(probed), Precision::Tf32, backend, progress), std::move(device));
}

void DistributionMeter::measure(const Tensors& sample, Distributions& distributions) {
  if (!runner_) return;
  const Tensors outputs = runner_->run(sample);
  for (size_t k = 0; k < probes_.size(); ++k) {
    const Tensor& values = outputs.at(fmt::format("values {}", k));
    Distribution& distribution = distributions[probes_[k].tensor];
    distribution.is_unsigned = probes_[k].is_unsigned;
    distribution.magnitudes.add(std::span(values.data<float>(), values.count()), static_cast<double>(probes_[k].stride),
                                passes::peak_of(outputs.at(fmt::format("maxima {}", k))));
  }
}

}  // namespace ingot::analysis
