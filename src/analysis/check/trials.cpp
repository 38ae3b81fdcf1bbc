#include "analysis/check/trials.h"

#include <array>

#include "base/error.h"
#include "base/tensors.h"
#include "runtime/checks.h"

namespace ingot::checking {
namespace {

constexpr const char *kValues = ".example_values", *kStatistics = ".example_statistics";
constexpr Statistics kUnitNormal{-4, 4, 0, 1}, kZeroOrOne{0, 1, 0.5, 0.5};
/// For an extent that neither a profile nor a sample gives. Most networks can halve it as often as they need.
constexpr int64_t kOpenExtent = 64;

void check_sample(const std::vector<TensorInfo>& inputs, const Tensors& sample, size_t index) try {
  runtime::for_each_port("input", inputs, sample, [&](size_t k, const Tensor& tensor) {
    runtime::check_type("input", inputs[k], tensor.dtype());
    if (inputs[k].shape && inputs[k].shape->size() != tensor.dims().size()) {
      fail("input '{}': expected rank {}, found the shape {}", inputs[k].name, inputs[k].shape->size(),
           to_string(tensor.dims()));
    }
  });
} catch (const Error& error) {
  throw error.within(fmt::format("sample {}", index));
}

Shapes shapes_at(const std::vector<TensorInfo>& inputs, const Profile& profile, Dims ShapeRange::*end,
                 const Tensors* sample) {
  Shapes shapes;
  std::map<std::string, int64_t> named;
  for (const TensorInfo& input : inputs) {
    if (!profile.contains(input.name)) continue;
    const ShapeRange& range = profile.at(input.name);
    Dims& dims = shapes[input.name] = range.*end;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (range.max[axis] == Range::kUnbounded) dims[axis] = range.opt[axis];
    }
    for (size_t axis = 0; input.shape && axis < dims.size(); ++axis) named[input.shape->at(axis).name] = dims[axis];
  }
  for (const TensorInfo& input : inputs) {
    if (shapes.contains(input.name)) continue;
    if (!input.shape && !sample) fail("the input '{}' has no declared shape; give its shape, or samples", input.name);
    Dims& dims = shapes[input.name] = sample ? sample->at(input.name).dims() : Dims(input.shape->size(), kOpenExtent);
    if (!sample && !dims.empty()) dims[0] = 1;
    for (size_t axis = 0; input.shape && axis < dims.size(); ++axis) {
      const TensorInfo::Extent& extent = (*input.shape)[axis];
      if (!extent.name.empty()) dims[axis] = named.try_emplace(extent.name, dims[axis]).first->second;
      dims[axis] = extent.value.value_or(dims[axis]);
    }
  }
  return shapes;
}

std::optional<Tensor> find_example(const onnx::ModelDef& model, const std::string& name) {
  const auto found = model.graph.initializers.find(name);
  return found == model.graph.initializers.end() ? std::nullopt : std::optional(found->second.get());
}

}  // namespace

bool admits(const Signature& signature, const Shapes& shapes) {
  std::vector<const Dims*> ordered;
  ordered.reserve(shapes.size());
  for (const TensorInfo& input : signature.inputs) ordered.push_back(&shapes.at(input.name));
  try {
    runtime::check_shapes(signature, ordered);
  } catch (const Error&) {
    return false;
  }
  return true;
}

std::vector<Trial> list_trials(const Signature& signature, const std::vector<Profile>& profiles,
                               const std::vector<Tensors>& samples) {
  const std::vector<Profile> ranges = profiles.empty() ? std::vector<Profile>(1) : profiles;
  std::vector<Trial> trials;
  const auto add = [&](std::string label, const Shapes& shapes, const Tensors* sample) {
    const auto is_same = [&](const Trial& trial) { return trial.sample == sample && trial.shapes == shapes; };
    if (std::ranges::none_of(trials, is_same)) trials.push_back({std::move(label), shapes, sample});
  };
  for (size_t k = 0; k < samples.size(); ++k) {
    check_sample(signature.inputs, samples[k], k);
    Shapes shapes;
    for (const auto& [name, tensor] : samples[k]) shapes[name] = tensor.dims();
    if (!admits(signature, shapes)) shapes = shapes_at(signature.inputs, ranges[0], &ShapeRange::opt, &samples[k]);
    add(fmt::format("sample {}", k), shapes, &samples[k]);
  }
  constexpr std::array kEnds = {std::pair("opt", &ShapeRange::opt), std::pair("min", &ShapeRange::min),
                                std::pair("max", &ShapeRange::max)};
  const Tensors* const sample = samples.empty() ? nullptr : samples.data();
  for (size_t k = 0; k < ranges.size(); ++k) {
    for (const auto& [name, end] : kEnds) {
      add(ranges.size() == 1 ? name : fmt::format("{} of profile {}", name, k),
          shapes_at(signature.inputs, ranges[k], end, sample), sample);
    }
  }
  return trials;
}

Tensors make_inputs(const Trial& trial, const onnx::ModelDef& model) {
  Tensors inputs;
  for (const onnx::Declaration& input : model.inputs) {
    const Dims& dims = trial.shapes.at(input.name);
    const auto given =
        trial.sample ? std::optional(trial.sample->at(input.name)) : find_example(model, input.name + kValues);
    if (given) {
      if (given->dims() != dims && (given->dims().size() != dims.size() || given->count() == 0)) {
        fail("input '{}': cannot make a sample of the shape {} into {}", input.name, to_string(given->dims()),
             to_string(dims));
      }
      inputs[input.name] = fitted(*given, dims);
      continue;
    }
    Statistics statistics = is_float(input.dtype) ? kUnitNormal : kZeroOrOne;
    if (const auto stated = find_example(model, input.name + kStatistics); stated && stated->count() == 4) {
      const auto at = [&](int k) { return as_double(element(*stated, k)); };
      statistics = {at(0), at(1), at(2), at(3)};
    }
    const uint64_t seed = inputs.size();
    inputs[input.name] = random_tensor(input.dtype, dims, statistics, seed);
  }
  return inputs;
}

void set_example(onnx::ModelDef& model, const std::string& input, const Tensor& values) {
  model.graph.initializers[input + kValues] = values;
}

void set_example(onnx::ModelDef& model, const std::string& input, const Statistics& statistics) {
  const Tensor stated(DType::F64, {4});
  std::ranges::copy(std::array{statistics.min, statistics.max, statistics.mean, statistics.deviation},
                    stated.data<double>());
  model.graph.initializers[input + kStatistics] = stated;
}

bool has_examples(const onnx::ModelDef& model) {
  return std::ranges::all_of(model.inputs, [&](const onnx::Declaration& input) {
    return find_example(model, input.name + kValues) || find_example(model, input.name + kStatistics);
  });
}

}  // namespace ingot::checking
