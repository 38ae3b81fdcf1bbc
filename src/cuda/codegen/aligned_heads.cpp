#include "cuda/codegen/aligned_heads.h"

#include <algorithm>

#include "base/tensors.h"
#include "compiler/attention.h"

namespace ingot::cuda {
namespace {

// A product's operand, and its axis that runs along one head.
struct Heads {
  View* view;
  size_t axis;

  // Whether each of its rows is one whole run of so many elements.
  bool lies_in_runs(int64_t width) const {
    for (size_t k = 0; k < view->shape.size(); ++k) {
      if (k != axis && view->shape[k] != 1 && view->strides[k].divisor() % width != 0) return false;
    }
    return view->shape[axis] == width && view->strides[axis] == 1 && view->start.divisor() % width == 0;
  }

  void spread(int64_t width, int64_t pitch) const {
    for (size_t k = 0; k < view->shape.size(); ++k) {
      if (k != axis) view->strides[k] = view->strides[k] / width * pitch;
    }
    view->start = view->start / width * pitch;
  }
};

// Null unless nothing but its Stores say where the task's results lie.
loops::Program* free_program(Task& task) {
  if (auto* matmul = std::get_if<MatmulTask>(&task.work)) return &matmul->epilogue;
  if (auto* conv = std::get_if<ConvTask>(&task.work)) return &conv->epilogue;
  auto* loops = std::get_if<LoopTask>(&task.work);
  return loops != nullptr && !loops->pool ? &loops->program : nullptr;
}

// For each buffer, the attentions' operands in it.
std::map<BufferId, std::vector<Heads>> find_heads(Schedule& schedule) {
  std::map<BufferId, std::vector<Heads>> found;
  for (const auto& [at, attention] : find_attention(schedule)) {
    auto &scores = std::get<MatmulTask>(schedule.tasks[at].work),
         &mix = std::get<MatmulTask>(schedule.tasks[at + 2].work);
    found[scores.a.buffer].push_back({&scores.a, scores.a.shape.size() - 1});
    found[scores.b.buffer].push_back({&scores.b, scores.b.shape.size() - 2});
    found[mix.b.buffer].push_back({&mix.b, mix.b.shape.size() - 1});
  }
  return found;
}

bool reads_only(const Task& task, BufferId buffer, const std::vector<Heads>& all) {
  const auto* product = std::get_if<MatmulTask>(&task.work);
  const auto is_known = [&](const View& view) {
    return view.buffer != buffer || std::ranges::count(all, &view, &Heads::view) != 0;
  };
  return product != nullptr && is_known(product->a) && is_known(product->b) &&
         std::ranges::count(product->epilogue.operands, buffer, &loops::Operand::buffer) == 0;
}

}  // namespace

void align_heads(Schedule& schedule, const Target& target) {
  constexpr int64_t kLineElements = 64, kVectorElements = 8;
  if (!target.has_wgmma()) return;
  const BufferUses uses(schedule);
  for (const auto& [buffer, all] : find_heads(schedule)) {
    const int64_t width = all[0].view->shape[all[0].axis].constant().value_or(0);
    const int64_t pitch = round_up(width, kLineElements);
    if (pitch == width || kLineElements % width == 0 || width % kVectorElements != 0 ||
        !is_narrow_float(all[0].view->storage) || !uses.is_in_arena(buffer)) {
      continue;
    }
    std::vector<loops::Program*> writers;
    for (const Task* task : uses.writers(buffer))
      writers.push_back(free_program(schedule.tasks[task - schedule.tasks.data()]));
    if (std::ranges::count(writers, nullptr) != 0 ||
        !std::ranges::all_of(all, [&](const Heads& heads) { return heads.lies_in_runs(width); }) ||
        !std::ranges::all_of(uses.readers(buffer), [&](const Task* task) { return reads_only(*task, buffer, all); })) {
      continue;
    }
    for (const Heads& heads : all) heads.spread(width, pitch);
    for (loops::Program* program : writers) {
      for (loops::Instruction& i : program->code) {
        if (i.opcode == loops::Opcode::Store && program->operands[i.operand].buffer == buffer)
          i.expr += i.expr / width * (pitch - width);
      }
    }
    Expr& bytes = schedule.plan.buffers[buffer].bytes;
    bytes = (bytes + width - 1) / width * pitch;
  }
}

}  // namespace ingot::cuda
