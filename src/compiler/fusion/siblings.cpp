#include "compiler/fusion/siblings.h"

#include <algorithm>

#include "loops/builder.h"

namespace ingot::fusion {
namespace {

using loops::Opcode;
using loops::Program;
using loops::Reg;

constexpr size_t kMaxMergedOperands = 16, kMaxCode = 128;

const Program* pointwise_program(const Task& task) {
  const auto* loop = std::get_if<LoopTask>(&task.work);
  return loop && loop->program.nests.size() == 1 && loop->program.nests[0].axes.empty() ? &loop->program : nullptr;
}

std::vector<loops::Axis> long_axes(const Program& program) {
  std::vector<loops::Axis> axes = program.axes;
  std::erase_if(axes, [](const loops::Axis& axis) { return axis.extent == 1; });
  return axes;
}

/// Writes pointwise programs over the same extents as one.
class Joiner {
 public:
  explicit Joiner(const Program& first) {
    for (const loops::Axis& axis : long_axes(first)) indices_.push_back(builder_.add_axis(axis.extent));
  }

  /// Fails if the program needs an element that another point stores, or stores where an earlier one loads.
  /// `axes` are its long ones, in the order of the first program's.
  bool append(const Program& program, const std::vector<loops::Axis>& axes) {
    loops::IndexMap indices;
    for (size_t k = 0; k < axes.size(); ++k) indices[axes[k].id] = indices_[k];
    builder_.paste(program, indices, [&](const loops::Instruction& i) -> std::optional<Reg> {
      if (i.opcode == Opcode::Load) return forward(program.operands[i.operand], i);
      if (i.opcode != Opcode::Store) return std::nullopt;
      clashes_ |= std::ranges::count(loaded_, program.operands[i.operand].buffer) > 0;
      stores_.push_back({program.operands[i.operand], i.expr, i.args[0], i.data_check});
      return i.args[0];
    });
    return !clashes_;
  }

  Program finish(const std::function<bool(BufferId)>& is_needed) {
    for (const Store& store : stores_) {
      if (is_needed(store.to.buffer)) builder_.store(store.to, store.address, store.value, store.data_check);
    }
    return builder_.finish();
  }

 private:
  struct Store {
    loops::Operand to;
    Expr address;
    Reg value = 0;
    std::optional<int> data_check;
  };

  /// The value of a load, if this point has just stored it.
  std::optional<Reg> forward(loops::Operand from, const loops::Instruction& load) {
    bool is_stored = false;
    for (const Store& store : stores_) {
      if (store.to == from && store.address == load.expr && load.predicates.empty()) return store.value;
      is_stored |= store.to.buffer == from.buffer;
    }
    clashes_ |= is_stored;
    loaded_.push_back(from.buffer);
    return std::nullopt;
  }

  loops::Builder builder_;
  std::vector<Expr> indices_;
  std::vector<Store> stores_;
  std::vector<BufferId> loaded_;
  bool clashes_ = false;
};

std::optional<Program> join(const Task& first, const Task& second, const std::function<bool(BufferId)>& is_needed) {
  const Program *a = pointwise_program(first), *b = pointwise_program(second);
  if (!a || !b || first.phase != second.phase || a->operands.size() + b->operands.size() > kMaxMergedOperands ||
      a->code.size() + b->code.size() > kMaxCode) {
    return std::nullopt;
  }
  // The second may walk its outer axes in another order, as a copy into another layout does.
  constexpr size_t kMostReorderedAxes = 4;
  const std::vector<loops::Axis> wanted = long_axes(*a);
  std::vector<loops::Axis> axes = long_axes(*b);
  do {
    if (!std::ranges::equal(wanted, axes, {}, &loops::Axis::extent, &loops::Axis::extent)) continue;
    Joiner joiner(*a);
    if (joiner.append(*a, wanted) && joiner.append(*b, axes)) return joiner.finish(is_needed);
  } while (!axes.empty() && axes.size() <= kMostReorderedAxes &&
           std::ranges::next_permutation(axes.begin(), axes.end() - 1, {}, &loops::Axis::id).found);
  return std::nullopt;
}

bool share_any(const std::vector<BufferId>& some, const std::vector<BufferId>& others) {
  return std::ranges::find_first_of(some, others) != some.end();
}

/// The place of the last of the few latest tasks that `task` must follow, if it reads what that one writes.
std::optional<size_t> nearby_producer(std::span<const Task> earlier, const Task& task) {
  constexpr size_t kMostPassed = 4;
  const std::vector<BufferId> read = reads(task), written = writes(task);
  for (size_t k = earlier.size(); k-- > 0 && earlier.size() - k <= kMostPassed && earlier[k].phase == task.phase;) {
    if (share_any(writes(earlier[k]), read)) return k;
    if (!has_program(earlier[k]) || share_any(writes(earlier[k]), written) || share_any(reads(earlier[k]), written))
      break;
  }
  return std::nullopt;
}

}  // namespace

void join_siblings(Schedule& schedule, const Backend* backend) {
  std::vector<size_t> last_reader(schedule.plan.buffers.size());
  std::vector<bool> is_absorbed(schedule.plan.buffers.size());
  for (size_t t = 0; t < schedule.tasks.size(); ++t) {
    const Task& task = schedule.tasks[t];
    for (const BufferId buffer : reads(task)) last_reader[buffer] = t;
    const auto* conv = std::get_if<ConvTask>(&task.work);
    if (conv != nullptr && backend != nullptr && backend->absorbs_input(*conv, schedule.is_strict(task)))
      is_absorbed[conv->x.buffer] = true;
  }
  std::vector<Task> tasks;
  tasks.reserve(schedule.tasks.size());
  for (size_t t = 0; t < schedule.tasks.size(); ++t) {
    Task& task = schedule.tasks[t];
    const auto join_at = [&](size_t k) {
      const auto is_needed = [&](BufferId buffer) {
        return last_reader[buffer] > t || schedule.plan.buffers[buffer].kind == Buffer::Kind::Output ||
               std::ranges::any_of(std::span(tasks).subspan(k + 1),
                                   [&](const Task& passed) { return share_any(reads(passed), {buffer}); });
      };
      std::optional<Program> program = join(tasks[k], task, is_needed);
      if (program) tasks[k] = {LoopTask{std::move(*program)}, joined(tasks[k].origins, task.origins), task.phase};
      return program.has_value();
    };
    const bool may_move =
        pointwise_program(task) && std::ranges::none_of(writes(task), [&](BufferId to) { return is_absorbed[to]; });
    const std::optional<size_t> producer = may_move ? nearby_producer(tasks, task) : std::nullopt;
    const bool is_joined = !tasks.empty() && ((producer && *producer + 1 < tasks.size() && join_at(*producer)) ||
                                              join_at(tasks.size() - 1));
    if (!is_joined) tasks.push_back(std::move(task));
  }
  schedule.tasks = std::move(tasks);
}

}  // namespace ingot::fusion
