// Runs on the GPU, against the naive evaluator. The tuner compares every candidate with plain loops as well, and any
// warning from it fails the test.
#include <gtest/gtest.h>

#include <random>

#include "base/error.h"
#include "compiler/compile.h"
#include "cuda/gpu.h"
#include "cuda/layers.h"
#include "cuda/tune/kernel_timer.h"
#include "graph/evaluate.h"
#include "support/data.h"
#include "support/random_graph.h"
#include "support/standalone.h"

namespace ingot::cuda {
namespace {

std::vector<Tensor> run(Device& device, const Plan& plan, const Sizes& sizes, const std::vector<Tensor>& inputs) {
  const std::unique_ptr<Executable> executable = device.load(plan, plan.steps);
  const std::unique_ptr<Queue> queue = device.make_queue();
  const Memory arena = device.place(Tensor(DType::U8, {plan.arena_bytes}));
  std::vector<Memory> memory;
  std::vector<void*> addresses;
  for (const Buffer& buffer : plan.buffers) {
    switch (buffer.kind) {
      case Buffer::Kind::Input: memory.push_back(device.place(inputs[buffer.place])); break;
      case Buffer::Kind::Constant: memory.push_back(device.place(device.bytes_of(plan.constants[buffer.place]))); break;
      case Buffer::Kind::Slot:
      case Buffer::Kind::Draw:
      case Buffer::Kind::Output: memory.push_back(device.allocate(buffer.bytes.evaluate(sizes))); break;
      case Buffer::Kind::Arena: memory.emplace_back(arena, static_cast<std::byte*>(arena.get()) + buffer.place);
    }
    addresses.push_back(memory.back().get());
  }
  const std::unique_ptr<Launcher> launcher = executable->prepare(sizes, *queue);
  const auto once = [&] {
    launcher->launch(addresses, queue->stream());
    std::vector<Tensor> outputs;
    for (const PlanPort& port : plan.outputs) {
      void* const from = addresses[inputs.size() + outputs.size()];
      const Tensor& output = outputs.emplace_back(port.dtype, evaluate(port.shape, sizes));
      queue->download(output.data(), from, output.bytes(), queue->stream());
    }
    queue->wait();
    return outputs;
  };
  std::vector<Tensor> outputs = once();
  EXPECT_EQ(testing::max_error(once(), outputs), 0) << "a second run gave other bits";
  return outputs;
}

class OnGpu : public ::testing::Test {
 protected:
  void SetUp() override {
    if (device_count() == 0) GTEST_SKIP() << "no GPU";
    set_logger([](Severity severity, std::string_view message) { EXPECT_LT(severity, Severity::Warning) << message; });
  }
  void TearDown() override { set_logger({}); }

  /// Returns the steps' summaries.
  std::string check(const Graph& graph, Precision precision, double tolerance, int effort) const {
    static const std::shared_ptr<Device> device = open_device(0);
    const Plan plan = compile(graph, precision, *make_backend(device, effort));
    std::string kernels;
    for (const PlanStep& step : plan.steps) kernels += step.summary + "\n";
    for (const Sizes& sizes : testing::corner_sizes(graph)) {
      const std::vector<Tensor> inputs = testing::random_inputs(graph, sizes);
      EXPECT_LE(error(run(*device, plan, sizes, inputs), evaluate(graph, inputs)), tolerance)
          << "at sizes " << to_string(sizes) << "\n"
          << kernels;
    }
    return kernels;
  }

  double (*error)(std::span<const Tensor>, std::span<const Tensor>) = testing::relative_error;
};

class LayerOnGpu : public OnGpu, public ::testing::WithParamInterface<Layer> {};

TEST_P(LayerOnGpu, Fp32) { check(GetParam().make(), Precision::Fp32, 1e-5, 2); }
TEST_P(LayerOnGpu, Tf32) { check(GetParam().make(), Precision::Tf32, 3e-3, 1); }
TEST_P(LayerOnGpu, Fp16) { check(GetParam().make(), Precision::Fp16, 5e-3, 3); }
TEST_P(LayerOnGpu, Bf16) { check(GetParam().make(), Precision::Bf16, 4e-2, 0); }

INSTANTIATE_TEST_SUITE_P(All, LayerOnGpu, ::testing::ValuesIn(layers()), ::testing::PrintToStringParamName());

// Makes each step's candidate at one position the winner, whatever its results. A step that has no such candidate, or
// whose library refuses it, takes its first.
class RiggedTimer final : public KernelTimer {
 public:
  struct Round {
    size_t position = 0;
    size_t most_candidates = 0;
    bool is_new = false;  // some step took the candidate at the position
  };

  RiggedTimer(KernelTimer& honest, Round& round) : honest_(honest), round_(round) {}

  std::vector<Timing> time(const Trial& trial) override {
    std::vector<Timing> timings(trial.candidates.size(), {.seconds = 2});
    timings[0].seconds = 1;
    round_.most_candidates = std::max(round_.most_candidates, timings.size());
    if (round_.position < timings.size() && !is_refused(trial)) {
      timings[round_.position].seconds = 0;
      round_.is_new = true;
    }
    return timings;
  }

 private:
  bool is_refused(Trial trial) const {
    trial.candidates = {trial.candidates[round_.position]};
    const auto is_kernel = [](const Launch& launch) { return std::holds_alternative<KernelLaunch>(launch); };
    return !std::ranges::all_of(trial.candidates[0], is_kernel) &&
           honest_.time(trial)[0].outcome == Timing::Outcome::Refused;
  }

  KernelTimer& honest_;
  Round& round_;
};

class TemplateOnGpu : public OnGpu, public ::testing::WithParamInterface<Layer> {
 protected:
  ~TemplateOnGpu() override { std::filesystem::remove_all(folder); }

  void check_every_config(std::optional<int> multiprocessors) const {
    constexpr int kMostEffort = 5;
    const std::shared_ptr<Device> device = open_device(0);
    const Gpu gpu(0);
    Target target = tuning_target(*device);
    target.multiprocessors = multiprocessors.value_or(target.multiprocessors);
    const DiskCache cache(folder);
    const std::unique_ptr<KernelTimer> honest = make_kernel_timer(gpu, cache);
    const Graph graph = GetParam().make();
    const std::vector<Tensor> inputs = testing::random_inputs(graph, {}), wanted = evaluate(graph, inputs);
    RiggedTimer::Round round;
    do {
      round.is_new = round.position == 0;
      const auto backend = make_tuning_backend({target, std::to_string(round.position), cache, kMostEffort},
                                               std::make_unique<RiggedTimer>(*honest, round));
      const Plan plan = compile(graph, Precision::Fp16, *backend);
      if (!round.is_new) continue;
      std::string kernels;
      for (const PlanStep& step : plan.steps) kernels += step.summary + "\n";
      EXPECT_LE(error(run(*device, plan, {}, inputs), wanted), 5e-3) << kernels;
    } while (++round.position < round.most_candidates);
    EXPECT_GT(round.most_candidates, 1);
  }

  const std::filesystem::path folder =
      std::filesystem::path(::testing::TempDir()) / fmt::format("ingot_configs_{}", std::random_device()());
};

TEST_P(TemplateOnGpu, EveryConfigAgreesWithTheEvaluator) { check_every_config({}); }

// Persistent blocks then take many tiles each, and a small layer gets the tilings of a large one.
TEST_P(TemplateOnGpu, EveryConfigAgreesOnTwoMultiprocessors) { check_every_config(2); }

INSTANTIATE_TEST_SUITE_P(All, TemplateOnGpu, ::testing::ValuesIn(template_layers()),
                         ::testing::PrintToStringParamName());

class QuantizedOnGpu : public OnGpu, public ::testing::WithParamInterface<Layer> {};

// Tensor cores add up runs of fp8 products with fewer digits than fp32 has, which moves some results to the next level.
TEST_P(QuantizedOnGpu, AgreesWithTheEvaluator) {
  const Precision precision = GetParam().name.starts_with("int8") ? Precision::Int8 : Precision::Fp8;
  const std::string kernels = check(GetParam().make(), Precision::Fp16, precision == Precision::Int8 ? 1e-6 : 1e-2, 2);
  EXPECT_EQ(kernels.find(name_of(precision)) != std::string::npos,
            make_backend(open_device(0), 0)->multiplies(precision))
      << kernels;
}

INSTANTIATE_TEST_SUITE_P(All, QuantizedOnGpu, ::testing::ValuesIn(quantized_layers()),
                         ::testing::PrintToStringParamName());

class StandaloneOnGpu : public OnGpu, public ::testing::WithParamInterface<testing::StandaloneCase> {};

TEST_P(StandaloneOnGpu, AgreesWithTheEvaluator) {
  const std::shared_ptr<Device> device = open_device(0);
  EXPECT_LE(testing::error_on_device(GetParam().graph, device, *make_backend(device, 0)), 1e-5);
}

INSTANTIATE_TEST_SUITE_P(All, StandaloneOnGpu, ::testing::ValuesIn(testing::standalone_cases()),
                         ::testing::PrintToStringParamName());

class RandomGraphOnGpu : public OnGpu, public ::testing::WithParamInterface<int> {
 protected:
  RandomGraphOnGpu() { error = testing::max_error; }
};

TEST_P(RandomGraphOnGpu, Fp32) { check(testing::random_graph(GetParam()), Precision::Fp32, 1e-5, 2); }
TEST_P(RandomGraphOnGpu, Fp16) { check(testing::random_graph(20000 + GetParam()), Precision::Fp16, 5e-3, 1); }

INSTANTIATE_TEST_SUITE_P(Seeds, RandomGraphOnGpu, ::testing::Range(0, 30));

}  // namespace
}  // namespace ingot::cuda
