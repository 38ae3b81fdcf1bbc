#include "cuda/codegen/gates.h"

#include <algorithm>

#include "base/levels.h"
#include "base/tensors.h"
#include "cuda/codegen/programs.h"
#include "loops/builder.h"

namespace ingot::cuda {
namespace {

using loops::Instruction;
using loops::Opcode;
using loops::Program;
using loops::Reg;

/// `second` is a matrix with as many rows as `first` and all or half of its columns. It loads what `first` stores in
/// `result`, and its own Accumulator becomes the second of a pair.
std::optional<Program> paired_epilogue(const Program& first, loops::Operand result, const Program& second) {
  loops::Builder builder;
  const Expr width = second.axes[1].extent, whole = first.axes[1].extent;
  const Expr row = builder.add_axis(second.axes[0].extent), column = builder.add_axis(width);
  std::vector<Reg> halves;
  for (int half = 0; half < (whole == width ? 1 : 2); ++half) {
    builder.paste(first, {{0, row}, {1, column + width * half}}, [&](const Instruction& i) -> std::optional<Reg> {
      if (i.opcode == Opcode::Accumulator) return builder.accumulator(i.dtype, half);
      return i.opcode == Opcode::Store ? std::optional(halves.emplace_back(i.args[0])) : std::nullopt;
    });
  }
  std::vector<bool> is_read(halves.size());
  bool strays = false;
  builder.paste(second, {{0, row}, {1, column}}, [&](const Instruction& i) -> std::optional<Reg> {
    if (i.opcode == Opcode::Accumulator) return builder.accumulator(i.dtype, 1);
    if (i.opcode != Opcode::Load || second.operands[i.operand].buffer != result.buffer) return std::nullopt;
    const Expr shift = i.expr - row * whole - column;
    strays |= !i.predicates.empty() || (shift != 0 && shift != whole - width);
    const size_t half = shift == 0 ? 0 : halves.size() - 1;
    is_read[half] = true;
    return halves[half];
  });
  return strays || std::ranges::count(is_read, false) != 0 ? std::nullopt : std::optional(builder.finish());
}

bool is_alike(const View& a, const View& b) {
  return a.storage == b.storage && a.shape == b.shape && a.strides == b.strides && a.start == b.start;
}

bool is_alike(const std::optional<Scaling>& a, const std::optional<Scaling>& b) {
  if (!a || !b) return !a && !b;
  return is_alike(a->scales, b->scales) && a->zeros.has_value() == b->zeros.has_value() && a->block == b->block &&
         a->rounding == b->rounding;
}

bool is_twin(const MatmulTask* first, const MatmulTask& second, const Schedule& schedule) {
  if (first == nullptr || !is_alike(first->scaling, second.scaling) || first->a.buffer != second.a.buffer) return false;
  const LazyTensor* weights = schedule.constant(second.b.buffer);
  return weights != nullptr && is_alike(first->a, second.a) && is_alike(first->b, second.b) &&
         weights->dims() == schedule.constant(first->b.buffer)->dims();
}

}  // namespace

bool take_gate(const Site& site, const KernelBuilder& kernel_builder, ConvProblem& problem) {
  const std::optional<loops::Operand> result = dense_output(problem.epilogue);
  if (!result || site.at + 1 == site.tasks.size() || left_operand(site.task())->is_quantized) return false;
  const Task& next = site.tasks[site.at + 1];
  if (next.phase != site.task().phase || compute_type(result->storage) != DType::F32 || has_levels(result->storage) ||
      !site.uses.is_private(result->buffer, site.tasks.subspan(site.at, 2))) {
    return false;
  }
  const auto* twin = std::get_if<MatmulTask>(&next.work);
  const Schedule& schedule = kernel_builder.schedule;
  if (twin != nullptr ? !kernel_builder.takes_templates(next) || !is_twin(site.work<MatmulTask>(), *twin, schedule)
                      : !is_pointwise(next)) {
    return false;
  }
  const Program second = as_matrix(program_of(next));
  const int64_t outputs = twin != nullptr ? problem.conv.columns : problem.conv.columns / 2;
  if (second.axes[0].extent != problem.epilogue.axes[0].extent || second.axes[1].extent != outputs ||
      (twin == nullptr && problem.conv.columns % 2 != 0)) {
    return false;
  }
  std::optional<Program> epilogue = paired_epilogue(problem.epilogue, *result, second);
  if (!epilogue) return false;

  problem.epilogue = *std::move(epilogue);
  problem.pair_sums(outputs, outputs);
  if (twin == nullptr) return true;
  problem.layout.pair_distance = schedule.constant(twin->b.buffer)->count();
  problem.weights.push_back(twin->b.buffer);
  if (twin->scaling) problem.scalings.push_back(*twin->scaling);
  return true;
}

}  // namespace ingot::cuda
