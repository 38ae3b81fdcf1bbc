#include "compiler/task.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/levels.h"

namespace ingot {
namespace {

using loops::Opcode;

void add_once(std::vector<BufferId>& buffers, BufferId buffer) {
  if (std::ranges::find(buffers, buffer) == buffers.end()) buffers.push_back(buffer);
}

void add_touched(std::vector<BufferId>& buffers, const loops::Program& program, Opcode opcode) {
  for (const loops::Instruction& instruction : program.code) {
    if (instruction.opcode == opcode) add_once(buffers, program.operands[instruction.operand].buffer);
  }
}

/// "3x3", or "3x3/2" with a stride.
std::string describe(std::span<const WindowAxis> axes) {
  Dims sizes, strides;
  for (const WindowAxis& axis : axes) {
    sizes.push_back(axis.size);
    strides.push_back(axis.stride);
  }
  if (!axes.empty() && std::ranges::count(strides, strides[0]) == strides.size()) strides.resize(1);
  return strides == Dims{1} ? to_string(sizes) : fmt::format("{}/{}", to_string(sizes), to_string(strides));
}

std::string summary_of(const LoopTask& task) {
  if (task.pool) {
    std::vector<WindowAxis> axes = task.pool->window.axes;
    std::erase(axes, WindowAxis{});
    return fmt::format("pool {} {}", info(task.pool->window.combine).name, describe(axes));
  }
  if (task.norm != LoopTask::Norm::None) return task.norm == LoopTask::Norm::Moments ? "norm's sums" : "norm's scales";
  std::string reductions;
  bool computes = false;
  for (const loops::Instruction& instruction : task.program.code) {
    if (instruction.opcode == Opcode::Reduce) reductions += fmt::format(" {}", info(instruction.fn).name);
    computes |= instruction.opcode != Opcode::Load && instruction.opcode != Opcode::Store;
  }
  if (!reductions.empty()) return "reduce" + reductions;
  return computes ? "pointwise" : "copy";
}

std::string summary_of(const ConvTask& task) {
  const std::string groups = task.conv.groups > 1 ? fmt::format(" in {} groups", task.conv.groups) : "";
  return fmt::format("{}conv {} {}->{}{}", task.conv.transposed ? "transposed " : "", describe(task.conv.axes),
                     task.x.shape[1].str(), task.epilogue.axes.back().extent.str(), groups);
}

std::string summary_of(const MatmulTask& task) {
  const std::string type = task.scaling ? fmt::format("{} ", name_of(task.b.storage)) : "";
  return fmt::format("matmul {} x {}{}", to_string(task.a.shape), type, to_string(task.b.shape));
}

std::string summary_of(const StandaloneTask& task) {
  const Op op = std::visit([](const auto& own) { return Op(own); }, task.op);
  return fmt::format("{} {}", name_of(op), to_string(task.operands[0].shape));
}

std::string summary_of(const PluginTask& task) { return task.call.plugin.op; }

std::string summary_of(const ReadBack& task) {
  if (const auto& loop = task.loop) {
    if (loop->opens) return fmt::format("loop at most {} times", loop->count.str());
    return loop->when == 1 ? "repeat" : fmt::format("repeat while {}", loop->when.str());
  }
  std::string text;
  for (const ReadBack::Count& count : task.counts) {
    text += fmt::format("{} {} (s{})", text.empty() ? "wait for" : ",", count.name, count.size);
  }
  return text;
}

Expr points_of(const loops::Program& program) {
  Expr points = 1;
  for (const loops::Axis& axis : program.axes) points *= axis.extent;
  return points;
}

Expr operations_of(const auto&) { return 0; }

Expr operations_of(const StandaloneTask& task) {
  if (!std::holds_alternative<op::Recurrent>(task.op)) return 0;
  return 2 * product(task.operands[0].shape) * task.result.shape.back();
}

Expr operations_of(const ConvTask& task) {
  const Expr elements = task.conv.transposed ? product(task.x.shape) : points_of(task.epilogue);
  return 2 * elements * product(std::span(task.weights.shape).subspan(1));
}

Expr operations_of(const MatmulTask& task) { return 2 * points_of(task.epilogue) * task.a.shape.back(); }

}  // namespace

std::vector<BufferId> buffers_of(const StoredWeights& weights) {
  std::vector<BufferId> buffers = {weights.values.buffer};
  if (weights.scaling) buffers.push_back(weights.scaling->scales.buffer);
  if (weights.scaling && weights.scaling->zeros) buffers.push_back(weights.scaling->zeros->buffer);
  return buffers;
}

bool has_program(const Task& task) {
  return !std::holds_alternative<StandaloneTask>(task.work) && !std::holds_alternative<PluginTask>(task.work) &&
         !std::holds_alternative<ReadBack>(task.work);
}

const loops::Program& program_of(const Task& task) {
  static const loops::Program none;
  if (!has_program(task)) return none;
  if (const auto* conv = std::get_if<ConvTask>(&task.work)) return conv->epilogue;
  if (const auto* matmul = std::get_if<MatmulTask>(&task.work)) return matmul->epilogue;
  return std::get<LoopTask>(task.work).program;
}

const View* left_operand(const Task& task) {
  if (const auto* conv = std::get_if<ConvTask>(&task.work)) return &conv->x;
  const auto* matmul = std::get_if<MatmulTask>(&task.work);
  return matmul ? &matmul->a : nullptr;
}

std::vector<BufferId> reads(const Task& task) {
  std::vector<BufferId> buffers;
  if (const auto* conv = std::get_if<ConvTask>(&task.work)) {
    for (const View* view : {&conv->x, &conv->weights}) add_once(buffers, view->buffer);
  } else if (const auto* matmul = std::get_if<MatmulTask>(&task.work)) {
    add_once(buffers, matmul->a.buffer);
    for (const BufferId buffer : buffers_of({matmul->b, matmul->scaling})) add_once(buffers, buffer);
  } else if (const auto* standalone = std::get_if<StandaloneTask>(&task.work)) {
    for (const View& view : standalone->operands) add_once(buffers, view.buffer);
  } else if (const auto* plugin = std::get_if<PluginTask>(&task.work)) {
    for (const View& view : plugin->operands) add_once(buffers, view.buffer);
  } else if (const auto* read_back = std::get_if<ReadBack>(&task.work)) {
    for (const ReadBack::Count& count : read_back->counts) add_once(buffers, count.buffer);
    if (const auto& loop = read_back->loop) {
      for (const BufferId buffer : loop->carried) add_once(buffers, buffer);
      for (const LoopEdge::Rows& rows : loop->rows) {
        if (rows.to) add_once(buffers, rows.from);
      }
    }
  }
  add_touched(buffers, program_of(task), Opcode::Load);
  return buffers;
}

std::vector<BufferId> writes(const Task& task) {
  std::vector<BufferId> buffers;
  if (const auto* standalone = std::get_if<StandaloneTask>(&task.work)) buffers.push_back(standalone->result.buffer);
  if (const auto* read_back = std::get_if<ReadBack>(&task.work); read_back && read_back->loop) {
    for (const LoopEdge::Rows& rows : read_back->loop->rows) {
      if (rows.to) buffers.push_back(*rows.to);
    }
  }
  if (const auto* plugin = std::get_if<PluginTask>(&task.work)) {
    for (const View& view : plugin->results) buffers.push_back(view.buffer);
  }
  add_touched(buffers, program_of(task), Opcode::Store);
  return buffers;
}

Origins origins_of(std::span<const Task> tasks) {
  Origins all;
  for (const Task& task : tasks) all = joined(all, task.origins);
  return all;
}

PlanStep begin_step(const Task& task) {
  const auto* read_back = std::get_if<ReadBack>(&task.work);
  const View* left = left_operand(task);
  const auto levels = left && left->is_quantized ? std::optional(left->storage) : std::nullopt;
  const std::string type = levels ? fmt::format("{} ", name_of(precision_of(*levels))) : "";
  return {.origins = task.origins.names(),
          .summary = type + std::visit([](const auto& work) { return summary_of(work); }, task.work),
          .reads = reads(task),
          .writes = writes(task),
          .operations = std::visit([](const auto& work) { return operations_of(work); }, task.work),
          .when = task.phase.when,
          .read_back = read_back ? std::optional(*read_back) : std::nullopt,
          .levels = levels};
}

}  // namespace ingot
