#include "cuda/codegen/standalone_kernels.h"

#include "base/error.h"
#include "base/tensors.h"
#include "cuda/codegen/recurrent_kernel.h"
#include "cuda/codegen/source.h"
#include "cuda/codegen/templates.h"

namespace ingot::cuda {
namespace {

constexpr int kThreads = 256, kMergeWays = 8, kScanItems = 8, kNmsThreads = 32 * 32;
constexpr int64_t kPositionBytes = sizeof(int64_t), kBoxBytes = 4 * sizeof(float);
constexpr int64_t kMostPairedBoxes = 1 << 15, kMostPairBytes = 128 << 20;

Expr blocks_for(const Expr& items, int64_t per_block) { return (items + per_block - 1) / per_block; }

/// A kernel whose Problem has a function for each extent and each buffer.
class Kernel : public KernelSource {
 public:
  Kernel(KernelBuilder& kernel_builder, DType dtype) : KernelSource(kernel_builder) {
    add(fmt::format("using T = {};\n", value_type(dtype)));
  }

  void number(std::string_view name, const Expr& value) {
    add(fmt::format("INLINE i64 {}() const {{ return {}; }}\n", name, index(value)));
  }
  void buffer(std::string_view name, std::string_view type, BufferId id) {
    add(fmt::format("INLINE {0}* {1}() const {{ return static_cast<{0}*>({2}); }}\n", type, name, pointer(id)));
  }
  /// Without a function, the second operand wins.
  void combine(std::optional<Fn> fn) {
    add(fmt::format("static INLINE T combine(T a, T b) {{ return {}; }}\n",
                    fn ? fmt::format("fn_{}(a, b)", info(*fn).name) : "b"));
  }
  KernelLaunch call(std::string_view header, const std::string& function, const Expr& blocks,
                    int threads = kThreads) const {
    return finish({.function = function + "_kernel", .blocks = blocks, .threads = threads}, header, function + "(p)");
  }
};

struct Generator {
  const StandaloneTask& task;
  KernelBuilder& kernel_builder;

  BufferId in(int k) const { return task.operands[k].buffer; }
  BufferId scratch(const std::string& use, const Expr& bytes) const {
    return kernel_builder.scratch(task.result.buffer, use, bytes);
  }

  Launches sort(const View& keys, const op::Sort& op, BufferId result) const {
    const Expr &rows = keys.shape[0], &length = keys.shape[1];
    Launches launches;
    std::optional<BufferId> from;
    // `run` is the length of the sorted runs that a pass leaves.
    for (int64_t run = kThreads; from != result; run *= kMergeWays) {
      const bool is_last = run >= length.range().hi;
      const BufferId to =
          is_last ? result
                  : scratch(launches.size() % 2 == 0 ? "even runs" : "odd runs", rows * length * kPositionBytes);
      Kernel kernel(kernel_builder, keys.storage);
      kernel.constant("kDescending", op.descending);
      kernel.number("length", length);
      kernel.number("count", op.count);
      kernel.number("stride", is_last ? op.count : length);
      kernel.buffer("keys", "const T", keys.buffer);
      kernel.buffer("to", "i64", to);
      if (from) {
        kernel.constant("kWays", kMergeWays);
        kernel.number("rows", rows);
        kernel.number("run", run / kMergeWays);
        kernel.buffer("from", "const i64", *from);
        launches.emplace_back(kernel.call("sort.cuh", "merge_runs", blocks_for(rows * length, kThreads)));
      } else {
        kernel.constant("kRun", kThreads);
        launches.emplace_back(kernel.call("sort.cuh", "sort_runs", rows * blocks_for(length, kThreads)));
      }
      from = to;
    }
    return launches;
  }

  Launches scan(const std::string& function, Fn combine, const Expr& rows, const Expr& length) const {
    const Expr chunks = blocks_for(length, int64_t{kThreads} * kScanItems);
    Kernel kernel(kernel_builder, task.result.storage);
    kernel.constant("kThreads", kThreads);
    kernel.constant("kItems", kScanItems);
    kernel.constant("kUnit", combine == Fn::Mul ? 1 : 0);
    kernel.combine(combine);
    kernel.number("length", length);
    kernel.buffer("from", fmt::format("const {}", value_type(task.operands[0].storage)), in(0));
    kernel.buffer("totals", "T", scratch("totals", rows * chunks * static_cast<int64_t>(size_of(task.result.storage))));
    kernel.buffer("to", "T", task.result.buffer);
    Launches launches;
    if (chunks.range().hi > 1) launches.emplace_back(kernel.call("scan.cuh", "total_chunks", rows * chunks));
    launches.emplace_back(kernel.call("scan.cuh", function, rows * chunks));
    return launches;
  }

  Launches operator()(const op::Sort& op) const { return sort(task.operands[0], op, task.result.buffer); }
  Launches operator()(const op::Scan& op) const {
    return scan("scan", op.combine, task.result.shape[0], task.result.shape[1]);
  }
  Launches operator()(const op::Recurrent&) const { return exact_recurrent_launches(task, kernel_builder); }
  Launches operator()(const op::NonZero&) const { return scan("nonzero", Fn::Add, 1, task.result.shape[0]); }

  Launches operator()(const op::Scatter& op) const {
    const Expr& count = task.operands[1].shape[0];
    const BufferId order = scratch("order", count * kPositionBytes);
    Launches launches = sort({in(1), DType::I64, {1, count}}, {count}, order);
    Kernel kernel(kernel_builder, task.result.storage);
    kernel.combine(op.combine);
    kernel.number("rows", task.result.shape[0]);
    kernel.number("length", task.result.shape[1]);
    kernel.number("count", count);
    kernel.buffer("data", "const T", in(0));
    kernel.buffer("targets", "const i64", in(1));
    kernel.buffer("updates", "const T", in(2));
    kernel.buffer("order", "const i64", order);
    kernel.buffer("to", "T", task.result.buffer);
    launches.emplace_back(kernel.call("scatter.cuh", "scatter", blocks_for(product(task.result.shape), kThreads)));
    return launches;
  }

  Launches operator()(const op::Nms&) const {
    Kernel kernel(kernel_builder, DType::F32);
    kernel.number("length", task.result.shape[1]);
    kernel.buffer("boxes", "const float4", in(0));
    kernel.buffer("candidates", "const bool", in(1));
    kernel.buffer("threshold", "const T", in(2));
    kernel.buffer("limit", "const i64", in(3));
    kernel.buffer("to", "bool", task.result.buffer);
    const Expr &rows = task.result.shape[0], &length = task.result.shape[1];
    const int64_t longest = length.range().hi, words = ceil_div(longest, 32);
    if (longest <= kThreads || longest > kMostPairedBoxes ||
        kernel_builder.schedule.most_expected(rows * longest * words * 4) > kMostPairBytes) {
      kernel.buffer("kept", "float4", scratch("kept", rows * length * kBoxBytes));
      return {kernel.call("nms.cuh", "nms", rows, kNmsThreads)};
    }
    kernel.constant("kSide", kThreads);
    kernel.constant("kWords", words);
    kernel.buffer("overlaps", "u32", scratch("overlaps", rows * length * words * 4));
    const Expr tiles = blocks_for(length, kThreads);
    return {kernel.call("nms.cuh", "compare_boxes", rows * tiles * tiles),
            kernel.call("nms.cuh", "settle_boxes", rows, kNmsThreads)};
  }
};

std::optional<Match> match_standalone(const Site& site, const KernelBuilder&) {
  return has_program(site.task()) ? std::nullopt : std::optional(Match{&site.task()});
}

std::vector<Config> standalone_configs(const Match& match, const ConfigRequest&) {
  const auto& work = match.as<const Task*>()->work;
  if (std::holds_alternative<PluginTask>(work)) return {Config{"plugin", {}}};
  return {Config{std::holds_alternative<StandaloneTask>(work) ? "rows" : "host", {}}};
}

Launches emit_standalone(const Match& match, const Config&, KernelBuilder& kernel_builder) {
  return standalone_launches(*match.as<const Task*>(), kernel_builder);
}

}  // namespace

Launches standalone_launches(const Task& task, KernelBuilder& kernel_builder) {
  if (const auto* plugin = std::get_if<PluginTask>(&task.work)) return {*plugin};
  const auto* work = std::get_if<StandaloneTask>(&task.work);
  return work != nullptr ? std::visit(Generator{*work, kernel_builder}, work->op) : Launches();
}

extern const KernelTemplate kStandalone{"standalone", match_standalone, standalone_configs, emit_standalone};

}  // namespace ingot::cuda
