// Compiles kernels and whole plans for GPUs that need not be here.
#include <gmock/gmock.h>

#include <fstream>
#include <random>

#include "base/error.h"
#include "base/platform.h"
#include "compiler/attention.h"
#include "compiler/compile.h"
#include "cuda/jit.h"
#include "cuda/layers.h"
#include "cuda/libraries.h"
#include "cuda/tune/compile_ahead.h"
#include "cuda/tune/select.h"
#include "cuda/tune/tuning_unit.h"
#include "support/network.h"
#include "support/random_graph.h"
#include "support/standalone.h"

namespace ingot::cuda {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

const Target kH100{"H100", 90, 132, 233472};
const Target kT4{"T4", 75, 40, 65536}, kA100{"A100", 80, 108, 167936}, kL4{"L4", 89, 58, 102400};
const Target kRtx3090{"RTX 3090", 86, 82, 102400}, kRtx5090{"RTX 5090", 120, 170, 102400};
const Target kOrin{"Orin", 87, 16, 167936}, kThor{"Thor", 110, 20, 233472};

class WithNvrtc : public ::testing::Test {
 protected:
  void SetUp() override {
    try {
      nvrtc();
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }
};

Schedule schedule_for(const Graph& graph, Precision precision, const Target& target) {
  const auto backend = make_tuning_backend({target, "", DiskCache("")}, nullptr);
  Schedule schedule = make_schedule(graph, precision, {}, {}, backend.get());
  prepare_tasks(schedule, target);
  return schedule;
}

// Compiles the first candidate of each unit, or at a higher effort all of them.
void expect_logs(const Graph& graph, Precision precision, const Target& target, int effort,
                 const ::testing::Matcher<std::string>& wanted) {
  if (target.arch >= 100 && nvrtc().major < 13) return;  // NVRTC 12.6 predates Blackwell
  Schedule schedule = schedule_for(graph, precision, target);
  KernelBuilder kernel_builder(schedule, target, effort);
  for (const TuningUnit& unit : group_tasks(kernel_builder)) {
    for (const Candidate& candidate : unit.candidates(schedule.plan.opt, kernel_builder)) {
      candidate.make();
      if (effort == 0) break;
    }
  }
  const std::vector<Compiled> reports = compile_sources(kernel_builder.sources(), target);
  for (size_t i = 0; i < reports.size(); ++i) EXPECT_THAT(reports[i].log, wanted) << kernel_builder.sources()[i];
}

void expect_clean_kernels(const Graph& graph, Precision precision, const Target& target, int effort = 0) {
  expect_logs(graph, precision, target, effort,
              ::testing::AllOf(HasSubstr(" 0 bytes spill stores"), Not(HasSubstr("serialized"))));
}

void expect_kernels_for(const Graph& graph, const Target& target) {
  expect_logs(graph, Precision::Fp16, target, 0, HasSubstr(fmt::format("for 'sm_{}'", target.arch)));
}

TEST_F(WithNvrtc, TheBuiltinsAreLoadedWithNvrtc) {
  EXPECT_NE(loaded_library(nvrtc_builtins_name(nvrtc().major, nvrtc().minor)), nullptr);
}

class LayerKernels : public WithNvrtc, public ::testing::WithParamInterface<Layer> {};

TEST_P(LayerKernels, NeitherSpillNorSerialize) { expect_clean_kernels(GetParam().make(), Precision::Fp16, kH100); }

INSTANTIATE_TEST_SUITE_P(All, LayerKernels, ::testing::ValuesIn(layers()), ::testing::PrintToStringParamName());

INSTANTIATE_TEST_SUITE_P(Templates, LayerKernels, ::testing::ValuesIn(template_layers()),
                         ::testing::PrintToStringParamName());

INSTANTIATE_TEST_SUITE_P(Quantized, LayerKernels, ::testing::ValuesIn(quantized_layers()),
                         ::testing::PrintToStringParamName());

TEST_F(WithNvrtc, StepsCompileForEachGpu) {
  for (const Target& target : {kT4, kA100, kOrin}) expect_clean_kernels(layer("int8_block"), Precision::Fp16, target);
  for (const Target& target : {kL4, kThor, kRtx5090}) expect_clean_kernels(layer("fp8_block"), Precision::Fp16, target);
}

TEST_F(WithNvrtc, StandaloneKernelsCompile) {
  bool is_old = false;
  for (const testing::StandaloneCase& c : testing::standalone_cases()) {
    expect_clean_kernels(c.graph, Precision::Fp32, (is_old = !is_old) ? kT4 : kH100);
  }
}

TEST_F(WithNvrtc, ASourceThatDoesNotCompileGivesTheLog) {
  EXPECT_THAT([] { compile_source("int f() { return nowhere; }", kH100); },
              ::testing::ThrowsMessage<Error>(HasSubstr("\"nowhere\" is undefined")));
}

TEST_F(WithNvrtc, EveryTypeCompiles) {
  for (const Precision precision : {Precision::Tf32, Precision::Bf16}) {
    expect_clean_kernels(layer("pooled_stem"), precision, kH100);
  }
}

TEST_F(WithNvrtc, EveryCandidateCompiles) { expect_clean_kernels(layer("deep"), Precision::Fp16, kH100, 2); }

// A tile's sums would take hundreds of bytes there.
TEST_F(WithNvrtc, LargeTilesStayOutOfLocalMemory) {
  for (const Target& target : {kH100, kOrin}) {
    expect_logs(large_norm_layers(), Precision::Fp16, target, 2,
                Not(::testing::ContainsRegex("[0-9]{3} bytes stack frame")));
  }
}

TEST_F(WithNvrtc, LargeFp8TilesHaveRoomForPromotion) {
  expect_clean_kernels(large_fp8_block(), Precision::Fp16, kH100, 2);
}

TEST_F(WithNvrtc, EachTemplateCompilesForEachGpu) {
  for (const Target& target : {kT4, kA100, kRtx3090, kOrin, kL4, kRtx5090}) {
    for (const char* name : {"small_stem", "small_volume", "long_attention"})
      expect_clean_kernels(layer(name), Precision::Fp16, target);
  }
  for (const char* name : {"small_stem", "long_attention"}) expect_clean_kernels(layer(name), Precision::Fp16, kThor);
  // Thor's volume kernel spills two registers.
  expect_logs(layer("small_volume"), Precision::Fp16, kThor, 0, ::testing::ContainsRegex(" [048] bytes spill stores"));
}

// It takes a minute, so only `scripts/port aarch64` runs it.
TEST_F(WithNvrtc, DISABLED_EveryLayerCompilesForJetsons) {
  for (const Target& target : {kOrin, kThor}) {
    for (const auto& list : {layers(), template_layers(), quantized_layers()}) {
      for (const Layer& each : list) {
        if (target.has_mma(DType::F8E4M3FN) || !each.name.starts_with("fp8")) expect_kernels_for(each.make(), target);
      }
    }
  }
}

TEST_F(WithNvrtc, LargeMmaTilesDoNotSpill) {
  for (const char* name : {"long_computed_mask", "widest_attention", "position_bias", "many_tiles"})
    expect_clean_kernels(layer(name), Precision::Fp16, kRtx3090, 2);
}

TEST_F(WithNvrtc, RandomGraphsCompileForOlderGpus) {
  uint64_t seed = 0;
  for (const Target& target : {kT4, kA100, kL4}) {
    for (const Precision precision : {Precision::Fp16, Precision::Bf16}) {
      expect_clean_kernels(testing::random_graph(seed++), precision, target);
    }
  }
}

// Gives each candidate the verdict of a function.
class FakeKernelTimer final : public KernelTimer {
 public:
  using Verdict = std::function<Timing(const Launches&, const Sizes&)>;

  explicit FakeKernelTimer(Verdict verdict) : verdict_(std::move(verdict)) {}
  std::vector<Timing> time(const Trial& trial) override {
    std::vector<Timing> timings;
    timings.reserve(trial.candidates.size());
    for (const Launches& launches : trial.candidates) timings.push_back(verdict_(launches, trial.sizes));
    return timings;
  }

 private:
  Verdict verdict_;
};

bool calls_cudnn(const Launches& launches) {
  return std::ranges::any_of(launches,
                             [](const Launch& launch) { return std::holds_alternative<CudnnLaunch>(launch); });
}

class Tuning : public WithNvrtc {
 protected:
  void SetUp() override {
    WithNvrtc::SetUp();
    std::filesystem::remove_all(folder);
    set_logger([this](Severity severity, std::string_view message) {
      if (severity == Severity::Warning) warnings += message;
    });
  }
  void TearDown() override {
    set_logger({});
    std::filesystem::remove_all(folder);
  }

  Plan build(std::string_view name, const Target& target, const FakeKernelTimer::Verdict& verdict,
             int effort = 0) const {
    const auto backend = make_tuning_backend({target, target.name, DiskCache(folder), effort},
                                             std::make_unique<FakeKernelTimer>(verdict));
    return compile(layer(name), Precision::Fp16, *backend);
  }

  static Timing own_wins(const Launches& launches, const Sizes&) {
    return {.seconds = calls_cudnn(launches) ? 2.0 : 1.0};
  }

  const std::filesystem::path folder =
      std::filesystem::path(::testing::TempDir()) / fmt::format("ingot_tuning_{}", std::random_device()());
  std::string warnings;
};

TEST_F(Tuning, TheStemTakesInTheConversionAndThePool) {
  const Plan plan = build("pooled_stem", kH100, own_wins);
  ASSERT_EQ(plan.steps.size(), 3);
  EXPECT_THAT(plan.steps[0].summary, HasSubstr("wgmma stem"));
  EXPECT_THAT(plan.steps[0].reads, ::testing::Contains(0));
}

TEST_F(Tuning, TheStemPoolsQuantizedValues) {
  const Plan plan = build("int8_stem", kH100, own_wins);
  EXPECT_THAT(plan.steps[0].summary, HasSubstr("pool max 3x3/2: wgmma stem"));
  EXPECT_THAT(plan.steps[1].summary, ::testing::StartsWith("int8 conv 1x1 32->8"));
}

TEST_F(Tuning, OnlyAGpuWithFp8GetsIt) {
  const auto has_steps = [&](const Target& target) {
    return std::ranges::any_of(build("fp8_columns", target, own_wins).steps,
                               [](const PlanStep& step) { return step.levels.has_value(); });
  };
  EXPECT_TRUE(has_steps(kL4));
  EXPECT_FALSE(has_steps(kRtx3090));
}

TEST_F(Tuning, AVolumeTakesInNormsAndConcats) {
  const Plan plan = build("unet", kH100, [](const Launches& launches, const Sizes&) {
    const auto* kernel = std::get_if<KernelLaunch>(&launches.front());
    return Timing{.seconds = kernel != nullptr && kernel->function == "volume" ? 1.0 : 2.0};
  });
  const auto fused = std::ranges::count_if(plan.steps, [](const PlanStep& step) {
    return step.summary.find(" + conv") != std::string::npos &&
           step.summary.find(" + reduce add add: wgmma volume") != std::string::npos;
  });
  EXPECT_EQ(fused, 3);
}

TEST_F(Tuning, LayersWithOneMaskFindItsSpansOnce) {
  std::vector<size_t> launches;
  const auto fused_wins = [](const Launches& all, const Sizes&) { return Timing{.seconds = 1.0 * all.size()}; };
  for (const PlanStep& step : build("shared_mask", kH100, fused_wins).steps) {
    if (step.summary.starts_with("attention"))
      launches.push_back(unpack_kernels(step.kernel).variants[0].launches.size());
  }
  EXPECT_THAT(launches, ::testing::ElementsAre(2, 1));
}

TEST(Absorbing, AnAttentionStoresEachStreamOfTokensWhereItBelongs) {
  const Schedule schedule = schedule_for(layer("joint_attention"), Precision::Fp16, kH100);
  const size_t last = find_attention(schedule).begin()->first + Attention::kTasks - 1;
  EXPECT_EQ(writes(schedule.tasks[last]).size(), 2);
  EXPECT_NE(left_operand(schedule.tasks[last + 1]), nullptr) << "no copy follows";
}

TEST_F(Tuning, LongGroupedWindowsHaveAKernel) {
  EXPECT_THAT(build("long_groups", kH100, own_wins).steps[1].summary, HasSubstr("wgmma"));
}

// A 3D convolution of the Concat of two others.
Graph joined_volumes(int64_t channels) {
  Graph graph;
  testing::Network net(graph);
  const ValueId x = net.floats("x", {1, 8, 4, 9, 17});
  net.output("y", net.conv(net.add(op::Concat{1}, {net.conv(x, channels), net.conv(x, channels, 1)}), 32));
  return graph;
}

TEST(Absorbing, AConcatIsATaskOnlyWhereTheVolumeTemplateTakesItIn) {
  const auto has_task = [](int64_t channels, Precision precision, const Target& target) {
    const auto backend = make_tuning_backend({target, "", DiskCache("")}, nullptr);
    const std::vector<Task> tasks = make_schedule(joined_volumes(channels), precision, {}, {}, backend.get()).tasks;
    const auto last = std::ranges::find_if(tasks.rbegin(), tasks.rend(), left_operand);
    return std::holds_alternative<LoopTask>(std::next(last)->work);
  };
  EXPECT_TRUE(has_task(48, Precision::Fp16, kH100));
  EXPECT_FALSE(has_task(64, Precision::Fp16, kH100));
  EXPECT_FALSE(has_task(48, Precision::Fp16, kRtx3090));
  EXPECT_TRUE(has_task(16, Precision::Tf32, kH100));
  EXPECT_FALSE(has_task(16, Precision::Fp32, kH100));
}

// What each step of a layer covers, between the conversions at its ports.
std::vector<std::string> inner_steps(std::string_view name, const Target& target) {
  Schedule schedule = schedule_for(layer(name), Precision::Fp16, target);
  const KernelBuilder kernel_builder(schedule, target, 2);
  std::vector<std::string> steps;
  for (const TuningUnit& unit : group_tasks(kernel_builder)) {
    const auto is_input = [](const loops::Operand& operand) { return operand.buffer == 0; };
    if (std::ranges::none_of(unit.inputs(), is_input)) steps.push_back(unit.describe().summary);
  }
  return steps;
}

TEST(Neighbours, NormsGatesAndCopiesGetNoStepOfTheirOwn) {
  const auto has_product = ::testing::AnyOf(HasSubstr("conv "), HasSubstr("matmul "));
  for (const Target& target : {kH100, kRtx3090}) {
    for (const char* name :
         {"pre_norm", "post_norm", "swiglu", "geglu", "upsampled", "split_stage", "dense_block", "split_rows"})
      EXPECT_THAT(inner_steps(name, target), ::testing::Each(has_product)) << name;
  }
  EXPECT_THAT(inner_steps("swiglu", kH100), ::testing::SizeIs(3));
  for (const char* name : {"rotated_pairs", "rotated_halves"})
    EXPECT_THAT(inner_steps(name, kH100), Not(::testing::Contains("pointwise"))) << name;
}

TEST(Neighbours, AProductTakesInRotationsAndAppends) {
  for (const Target& target : {kH100, kRtx3090}) {
    for (const char* name : {"rotated_rows", "rotated_codes", "coded_gate"})
      EXPECT_THAT(inner_steps(name, target), ::testing::Each(HasSubstr("matmul "))) << name;
    EXPECT_THAT(inner_steps("decoder_step", target), Not(::testing::Contains("pointwise")));
  }
}

TEST(Configs, UnevenWorkIsDivided) {
  const auto offered = [](const Graph& graph, const Target& target) {
    Schedule schedule = schedule_for(graph, Precision::Fp16, target);
    KernelBuilder kernel_builder(schedule, target, 5);
    std::string names;
    for (const TuningUnit& unit : group_tasks(kernel_builder)) {
      for (const Candidate& candidate : unit.candidates(schedule.plan.opt, kernel_builder))
        names += candidate.name + "\n";
    }
    return names;
  };
  EXPECT_THAT(offered(layer("few_queries"), kH100), HasSubstr("split keys"));
  const Graph product = std::ranges::find(template_layers(), "long_product", &Layer::name)->make();
  EXPECT_THAT(offered(product, {"two multiprocessors", 90, 2, kH100.shared_bytes}), HasSubstr("stream-K"));
  const Graph odd_rows = std::ranges::find(template_layers(), "odd_rows", &Layer::name)->make();
  EXPECT_THAT(offered(odd_rows, {"two multiprocessors", 90, 2, kH100.shared_bytes}), HasSubstr("across rows"));
}

TEST(Templates, EachHasALayerThatRunsItsConfigs) {
  std::set<std::string_view> offered;
  for (const Target& target : {kH100, kRtx3090}) {
    for (const Layer& sample : template_layers()) {
      Schedule schedule = schedule_for(sample.make(), Precision::Fp16, target);
      KernelBuilder kernel_builder(schedule, target, 2);
      for (const TuningUnit& unit : group_tasks(kernel_builder)) {
        std::set<std::string> names;
        for (const Candidate& candidate : unit.candidates(schedule.plan.opt, kernel_builder)) {
          EXPECT_TRUE(names.insert(candidate.name).second) << candidate.name << " is offered twice";
          if (candidate.row != nullptr) offered.insert(candidate.row->name);
        }
      }
    }
  }
  for (const KernelTemplate* row : kernel_templates())
    EXPECT_TRUE(offered.contains(row->name)) << "add a layer for " << row->name << " to template_layers";
}

TEST_F(Tuning, AnUntunedPlanChecksOneKernelForEachStep) {
  int timed = 0;
  const auto counting = [&](const Launches&, const Sizes&) { return Timing{.seconds = 1.0 * ++timed}; };
  EXPECT_THAT(build("strided_rows", kH100, counting, kUntuned).steps[1].summary, HasSubstr("wgmma"));
  EXPECT_EQ(timed, 1);
}

TEST_F(Tuning, WorkOverlapsCompilingAndCanStopIt) {
  std::vector<std::string> sources, cubins;
  for (size_t k = 0; k < 64 * processor_count(); ++k)
    sources.push_back(fmt::format("#include \"trial.cuh\"\n__device__ int number = {};\n", k));
  const auto stop_at_the_first = [&](size_t ready) {
    if (ready > 0) fail("enough");
    return false;
  };
  EXPECT_THAT([&] { compile_ahead(sources, kH100, DiskCache(folder), cubins, stop_at_the_first); },
              ::testing::ThrowsMessage<Error>("enough"));
  EXPECT_EQ(cubins.front(), cached_cubins({sources.data(), 1}, kH100, DiskCache(folder))[0]);
  EXPECT_TRUE(cubins.back().empty());
}

TEST_F(Tuning, OlderGpusCanUseCudnn) {
  EXPECT_THAT(
      build("odd_channels", kL4,
            [](const Launches& launches, const Sizes&) { return Timing{.seconds = calls_cudnn(launches) ? 1.0 : 2.0}; })
          .steps[1]
          .summary,
      HasSubstr("cuDNN"));
}

TEST_F(Tuning, AnOldCudnnGetsNoTransposedConvolution) {
  const auto summary = [&](const std::string& layer, size_t version) {
    Target target = kL4;
    target.cudnn_version = version;
    const Plan plan = build(layer, target, [](const Launches& launches, const Sizes&) {
      return Timing{.seconds = calls_cudnn(launches) ? 1.0 : 2.0};
    });
    std::string all;
    for (const PlanStep& step : plan.steps) all += step.summary + "\n";
    return all;
  };
  EXPECT_THAT(summary("transposed", 91900), HasSubstr("cuDNN"));
  EXPECT_THAT(summary("transposed", 90300), Not(HasSubstr("cuDNN")));
  EXPECT_THAT(summary("odd_channels", 90300), HasSubstr("cuDNN"));
}

TEST_F(Tuning, ALibraryMustAlsoPayForSplittingTheGraph) {
  const auto verdict = [](const Launches& launches, const Sizes&) {
    return Timing{.seconds = calls_cudnn(launches) ? 4e-6 : 5e-6};
  };
  EXPECT_THAT(build("odd_channels", kL4, verdict).steps[1].summary, Not(HasSubstr("cuDNN")));
}

TEST_F(Tuning, EachTuningPointHasItsOwnWinner) {
  const Plan plan = build("line", kH100, [](const Launches& launches, const Sizes& sizes) {
    return Timing{.seconds = calls_cudnn(launches) == (sizes[0] == 5) ? 1.0 : 2.0};
  });
  const StepKernels kernels = unpack_kernels(plan.steps[1].kernel);
  EXPECT_FALSE(calls_cudnn(nearest_variant(kernels, {1}).launches));
  EXPECT_TRUE(calls_cudnn(nearest_variant(kernels, {4}).launches));
  EXPECT_THAT(nearest_variant(kernels, {4}).summary, HasSubstr("cuDNN"));
  EXPECT_THAT(plan.steps[1].summary, HasSubstr("wgmma"));
  EXPECT_FALSE(kernels.fallback.empty());
}

TEST_F(Tuning, AMidpointHasItsOwnWinner) {
  const auto verdict = [](const Launches& launches, const Sizes& sizes) {
    return Timing{.seconds = calls_cudnn(launches) == (sizes[0] == 3) ? 1.0 : 2.0};
  };
  const StepKernels kernels = unpack_kernels(build("line", kH100, verdict, 1).steps[1].kernel);
  for (const int64_t batch : {1, 2, 3, 5})
    EXPECT_EQ(calls_cudnn(nearest_variant(kernels, {batch}).launches), batch == 3);
}

TEST(Variants, TheNearestHasAsMuchWork) {
  const Expr batch(Symbol{.id = 0, .range = {1, 64}}), side(Symbol{.id = 1, .range = {4, 64}});
  const StepKernels kernels{.variants = {{{1, 4}}, {{4, 16}}, {{64, 64}}}, .loop_counts = {batch * side * side}};
  EXPECT_EQ(nearest_variant(kernels, {64, 4}).tuning_point, (Sizes{4, 16}));
}

TEST_F(Tuning, AWrongKernelLosesAndIsReported) {
  const Plan plan = build("lopsided", kH100, [](const Launches& launches, const Sizes&) {
    const auto* kernel = std::get_if<KernelLaunch>(&launches.front());
    return kernel != nullptr && !kernel->maps.empty() ? Timing{Timing::Outcome::Wrong, 0, "differs"}
                                                      : Timing{.seconds = 1};
  });
  EXPECT_THAT(plan.steps[1].summary, Not(HasSubstr("wgmma")));
  EXPECT_THAT(warnings, HasSubstr("differs"));
}

TEST_F(Tuning, OneWrongAlgorithmRulesOutItsLibraryWhereSizesVary) {
  const auto second_is_wrong = [](const Launches& launches, const Sizes&) {
    for (const Launch& launch : launches) {
      if (const auto* cudnn = std::get_if<CudnnLaunch>(&launch))
        return cudnn->call.choice == 1 ? Timing{Timing::Outcome::Wrong, 0, "differs"} : Timing{.seconds = 1};
    }
    return Timing{.seconds = 2};
  };
  const Plan plan = build("line", kL4, second_is_wrong, 2);
  ASSERT_NE(plan.min, plan.max);
  EXPECT_THAT(warnings, HasSubstr("differs"));
  for (const Variant& variant : unpack_kernels(plan.steps[1].kernel).variants)
    EXPECT_FALSE(calls_cudnn(variant.launches)) << variant.summary;
}

TEST_F(Tuning, ASecondBuildTimesNothingUnlessTheCacheIsDamaged) {
  int timed = 0;
  const auto counting = [&](const Launches& launches, const Sizes& sizes) {
    ++timed;
    return own_wins(launches, sizes);
  };
  const std::string kernel = build("strided_rows", kH100, counting).steps[1].summary;
  const int first = std::exchange(timed, 0);
  EXPECT_GT(first, 1);
  EXPECT_EQ(build("strided_rows", kH100, counting).steps[1].summary, kernel);
  EXPECT_EQ(timed, 0);

  for (const auto& entry : std::filesystem::directory_iterator(folder))
    std::ofstream(entry.path(), std::ios::app) << '!';
  EXPECT_EQ(build("strided_rows", kH100, counting).steps[1].summary, kernel);
  EXPECT_EQ(timed, first);
}

}  // namespace
}  // namespace ingot::cuda
