// Turns each task into kernels. The fast products take fp32 or int8, so other operands but a weight matrix are
// widened first, and the part of an epilogue that they cannot apply runs afterwards.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/lazy/recipes.h"
#include "base/log.h"
#include "base/tensors.h"
#include "compiler/stored_weights.h"
#include "cpu/cpu.h"
#include "cpu/products/attention.h"
#include "cpu/products/direct_conv.h"
#include "cpu/products/integer_matmul.h"
#include "cpu/products/packed_matmul.h"
#include "cpu/products/product.h"
#include "cpu/products/split_epilogue.h"
#include "loops/builder.h"

namespace ingot::cpu {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);
/// Keeping the panels of fp32 weights saves a pass over them in each run, and costs a second copy. A plan spends this
/// much on it, so that a large model takes little more than its own size.
constexpr int64_t kMostKeptPanelBytes = int64_t{384} << 20;
/// Narrow weights are chosen to save memory, so only a small model keeps them as panels, and only where it is tuned
/// for so many rows that arithmetic, not memory, sets its pace.
constexpr int64_t kSmallModelBytes = int64_t{64} << 20, kManyRows = 32;

std::array<View*, 2> operands_of(ConvTask& task) { return {&task.x, &task.weights}; }
std::array<View*, 2> operands_of(MatmulTask& task) { return {&task.a, &task.b}; }

Task as_task(const Kernel& kernel) {
  if (const auto* conv = std::get_if<ConvTask>(&kernel)) return {.work = *conv};
  if (const auto* matmul = std::get_if<MatmulTask>(&kernel)) return {.work = *matmul};
  if (const auto* packed = std::get_if<PackedMatmul>(&kernel))
    return {.work = MatmulTask{packed->a, packed->a, packed->epilogue}};
  if (const auto* integer = std::get_if<IntegerMatmul>(&kernel))
    return {.work = MatmulTask{integer->a, integer->b, integer->epilogue}};
  if (const auto* standalone = std::get_if<StandaloneTask>(&kernel)) return {.work = *standalone};
  if (const auto* plugin = std::get_if<PluginTask>(&kernel)) return {.work = *plugin};
  return {.work = LoopTask{.program = std::get<loops::Program>(kernel)}};
}

void add_missing(std::vector<BufferId>& list, const std::vector<BufferId>& more, const std::vector<BufferId>& except) {
  for (const BufferId buffer : more) {
    if (std::ranges::count(list, buffer) + std::ranges::count(except, buffer) == 0) list.push_back(buffer);
  }
}

class Selection {
 public:
  explicit Selection(Schedule& schedule) : schedule_(schedule) {}

  PlanStep step_for(const Task& task) {
    kernels_.clear();
    PlanStep step = begin_step(task);
    step.summary += " [" + std::visit([&](const auto& work) { return choose(work); }, task.work) + "]";
    return with_kernels(std::move(step));
  }

  PlanStep step_for(std::span<const Task> tasks, Attention attention) {
    kernels_.clear();
    for (View* operand : {&attention.q, &attention.k, &attention.v}) widen(*operand);
    kernels_.emplace_back(std::move(attention));
    PlanStep step = begin_attention_step(tasks);
    step.summary += " [blocks]";
    return with_kernels(std::move(step));
  }

 private:
  PlanStep with_kernels(PlanStep step) const {
    step.kernel = pack_kernels(kernels_);
    if (!step.read_back) step.reads.clear();
    const auto note = [&](const auto& part) {
      add_missing(step.reads, reads(part), step.writes);
      add_missing(step.writes, writes(part), {});
    };
    for (const Kernel& kernel : kernels_) {
      const auto* attention = std::get_if<Attention>(&kernel);
      attention != nullptr ? note(*attention) : note(as_task(kernel));
      if (const auto* packed = std::get_if<PackedMatmul>(&kernel)) {
        for (const StoredWeights& part : packed->parts) add_missing(step.reads, buffers_of(part), {});
      }
    }
    return step;
  }
  // Each appends the task's kernels, and names them.

  std::string choose(const LoopTask& task) {
    kernels_.emplace_back(task.program);
    return "loops";
  }

  std::string choose(const StandaloneTask& task) {
    kernels_.emplace_back(task);
    return "rows";
  }

  std::string choose(const PluginTask& task) {
    kernels_.emplace_back(task);
    return "plugin";
  }

  static std::string choose(const ReadBack&) { return "host"; }

  template <class Product>
  std::string choose(Product task) {
    const View& left = *operands_of(task)[0];
    if (compute_type(left.storage) != DType::F32 && !left.is_quantized) return choose(LoopTask{to_loops(task)});
    if constexpr (std::is_same_v<Product, MatmulTask>) {
      const LazyTensor* matrix = constant_matrix(schedule_, task);
      if (matrix && integer_matmul::applies(task))
        return add_with_epilogue(IntegerMatmul{task.a, task.b, task.epilogue}, "int8 panels");
      if (matrix && packed_matmul::applies(task, *matrix)) return choose_packed(task, *matrix);
    }
    bool keeps_bytes = false;
    if constexpr (std::is_same_v<Product, ConvTask>)
      keeps_bytes = task.weights.storage == DType::I8 && direct_conv::applies(task, WeightCache(schedule_.plan));
    for (View* operand : operands_of(task)) {
      if (!keeps_bytes) widen(*operand);
    }
    const WeightCache weights(schedule_.plan);
    const Sizes& sizes = schedule_.plan.opt;
    std::optional<loops::Program> rest;
    if (!takes_epilogue(task, sizes, weights)) rest = split(task.epilogue, takes_finish(task, weights), keeps_bytes);
    const std::string name = product_name(task, sizes, weights);
    return add_product(std::move(task), rest, name);
  }

  std::string choose_packed(const MatmulTask& task, const LazyTensor matrix) {
    PackedMatmul product{.a = task.a, .epilogue = task.epilogue};
    product.a.strides[1] == 1 ? widen(product.a) : copy_rows(product.a);
    const auto [entry, is_new] = packed_.try_emplace(task.b.buffer);
    auto& [parts, keeps_panels] = entry->second;
    if (is_new) {
      for (const LazyTensor& part : packed_matmul::parts_of(matrix)) {
        const LazyTensor form = part.made_by<lazy::Joined>() ? lazy::as_dequantized(part).value_or(part) : part;
        parts.push_back(add_stored_weights(schedule_, form, stored_layout(form)));
      }
      const int64_t bytes = matrix.count() * kFloatBytes;
      const bool has_many_rows = task.a.shape[0].evaluate(schedule_.plan.opt) >= kManyRows;
      keeps_panels = kept_bytes_ + bytes <= kMostKeptPanelBytes &&
                     (!lazy::is_large(matrix) || parts[0].values.storage == DType::F32 || (is_small_ && has_many_rows));
      if (keeps_panels) kept_bytes_ += bytes;
    }
    product.parts = parts;
    product.keeps_panels = keeps_panels;
    return add_with_epilogue(
        std::move(product),
        keeps_panels ? "packed panels" : fmt::format("{} weights in place", name_of(parts[0].values.storage)));
  }

  template <class Product>
  std::string add_with_epilogue(Product product, const std::string& name) {
    const std::optional<Finish> finish = match_finish(product.epilogue);
    std::optional<loops::Program> rest;
    if (!finish || finish->gate) rest = split(product.epilogue, true, std::is_same_v<Product, IntegerMatmul>);
    return add_product(std::move(product), rest, name);
  }

  /// Leaves the epilogue's finish, appends the kernels that come before the product, and gives the one after it.
  std::optional<loops::Program> split(loops::Program& epilogue, bool may_finish, bool may_scale) {
    SplitEpilogue parts = split_epilogue(epilogue, schedule_, may_finish, may_scale);
    kernels_.insert(kernels_.end(), parts.channel_terms.begin(), parts.channel_terms.end());
    epilogue = std::move(parts.finish);
    return std::move(parts.rest);
  }

  std::string add_product(Kernel product, const std::optional<loops::Program>& rest, const std::string& name) {
    kernels_.push_back(std::move(product));
    if (rest) kernels_.emplace_back(*rest);
    return rest ? name + " + loops" : name;
  }

  /// Points the view at a row-major fp32 copy of its matrix.
  void copy_rows(View& view) {
    const BufferId rows = schedule_.add_scratch(product(view.shape) * kFloatBytes);
    loops::Builder copy;
    const Expr row = copy.add_axis(view.shape[0]), column = copy.add_axis(view.shape[1]);
    const loops::Reg element = copy.load({view.buffer, view.storage}, row * view.strides[0] + column * view.strides[1]);
    copy.store({.buffer = rows}, row * view.shape[1] + column, copy.cast(element, DType::F32));
    kernels_.emplace_back(copy.finish());
    view = {rows, DType::F32, view.shape, {view.shape[1], 1}};
  }

  /// Points the view at an fp32 copy of its buffer.
  void widen(View& view) {
    if (view.storage == DType::F32) return;
    const loops::Operand narrow{view.buffer, view.storage};
    view.storage = DType::F32;
    if (const LazyTensor* constant = schedule_.constant(narrow.buffer)) {
      const auto [place, fresh] = wide_constants_.try_emplace(narrow.buffer);
      if (fresh) place->second = schedule_.add_constant(lazy::converted(*constant, DType::F32));
      view.buffer = place->second;
      return;
    }
    const Expr count = schedule_.plan.buffers[narrow.buffer].bytes / static_cast<int64_t>(size_of(narrow.storage));
    view.buffer = schedule_.add_scratch(count * kFloatBytes);
    loops::Builder copy;
    const Expr index = copy.add_axis(count);
    copy.store({.buffer = view.buffer}, index, copy.cast(copy.load(narrow, index), DType::F32));
    kernels_.emplace_back(copy.finish());
  }

  int64_t matrix_bytes() const {
    int64_t bytes = 0;
    for (const Task& task : schedule_.tasks) {
      const auto* product = std::get_if<MatmulTask>(&task.work);
      if (const LazyTensor* matrix = product ? constant_matrix(schedule_, *product) : nullptr)
        bytes += matrix->count() * kFloatBytes;
    }
    return bytes;
  }

  Schedule& schedule_;
  const bool is_small_ = matrix_bytes() <= kSmallModelBytes;
  std::map<BufferId, BufferId> wide_constants_;
  std::map<BufferId, std::pair<std::vector<StoredWeights>, bool>> packed_;  // the parts, and whether panels are kept
  int64_t kept_bytes_ = 0;
  std::vector<Kernel> kernels_;  // of the current step
};

class HostBackend final : public Backend {
 public:
  void select(Schedule& schedule, const ProgressCallback& progress) override {
    Selection selection(schedule);
    const std::map<size_t, Attention> attentions = find_attention(schedule);
    for (size_t k = 0; k < schedule.tasks.size();) {
      const bool attends = attentions.contains(k) && suits_blocks(attentions.at(k));
      const std::span tasks = std::span(schedule.tasks).subspan(k, attends ? Attention::kTasks : 1);
      PlanStep step = attends ? selection.step_for(tasks, attentions.at(k)) : selection.step_for(tasks[0]);
      schedule.plan.steps.push_back(std::move(step));
      k += tasks.size();
      report(progress, "choosing kernels", k, schedule.tasks.size());
    }
  }
};

}  // namespace

std::unique_ptr<Backend> make_backend() { return std::make_unique<HostBackend>(); }

}  // namespace ingot::cpu
