#include "cuda/codegen/conv_phases.h"

#include <algorithm>
#include <utility>

#include "base/tensors.h"
#include "cuda/codegen/programs.h"
#include "loops/transform.h"

namespace ingot::cuda {
namespace {

/// One axis. Through each of its stored taps, input i adds to `repeats` outputs from i * stride + offset - before on.
struct Spread {
  int64_t stride = 1, repeats = 1, before = 0, after = 0;
  Dims offsets;  // by stored tap

  int64_t reach() const { return std::ranges::max(offsets) + repeats - 1; }

  /// Over the input. It covers all outputs, and may give a few more at each end.
  WindowAxis window() const {
    const int64_t back = reach() / stride;
    return {back + 1, 1, 1, max(back - Expr(before) / stride, 0), max(Expr(reach() - after) / stride, 0)};
  }
  Expr output(const Expr& position, const Expr& phase) const {
    return (position + reach() / stride - window().before) * stride + phase - before;
  }
  /// The stored taps behind one tap of that window.
  std::vector<int> terms(int64_t phase, int64_t tap) const {
    const int64_t offset = (reach() / stride - tap) * stride + phase;
    std::vector<int> found;
    for (int k = 0; k < std::ssize(offsets); ++k) {
      if (offset >= offsets[k] && offset < offsets[k] + repeats) found.push_back(k);
    }
    return found;
  }
};

/// The position along each axis that a row-major index stands for.
Shape digits(Expr index, const Shape& extents) {
  Shape all(extents.size());
  for (size_t k = extents.size(); k-- > 0; index = index / extents[k]) all[k] = k == 0 ? index : index % extents[k];
  return all;
}

std::vector<std::vector<int>> phase_taps(std::span<const Spread> spreads) {
  Shape extents;
  for (const Spread& spread : spreads) extents.emplace_back(spread.stride);
  for (const Spread& spread : spreads) extents.emplace_back(spread.window().size);
  std::vector<std::vector<int>> table(product(extents).range().hi, {0});
  for (int64_t entry = 0; entry < std::ssize(table); ++entry) {
    const Dims at = evaluate(digits(entry, extents), {});
    for (size_t axis = 0; axis < spreads.size(); ++axis) {
      const std::vector<int> own = spreads[axis].terms(at[axis], at[spreads.size() + axis]);
      for (const int outer : std::exchange(table[entry], {})) {
        for (const int k : own) table[entry].push_back(outer * static_cast<int>(spreads[axis].offsets.size()) + k);
      }
    }
  }
  return table;
}

// Rows walk the image and the windows' positions, and columns the phases and the output channel. A point that lies
// outside the result loads from its edge.
void scatter(const loops::Program& epilogue, std::span<const Spread> spreads, const View& x, ConvProblem& problem) {
  int id = free_id(epilogue);
  std::vector<loops::Axis> rows = {epilogue.axes.front()}, columns;
  for (size_t k = 0; k < spreads.size(); ++k) {
    rows.push_back({id++, spreads[k].window().positions(x.shape[2 + k])});
    columns.push_back({id++, spreads[k].stride});
  }
  columns.push_back(epilogue.axes.back());
  const Shape row = digits(loops::Axis{0, product(extents_of(rows))}.index(), extents_of(rows));
  const Shape column = digits(loops::Axis{1, product(extents_of(columns))}.index(), extents_of(columns));
  IndexMap indices;
  for (size_t k = 0; k < spreads.size(); ++k) {
    const auto& [axis, extent] = epilogue.axes[1 + k];
    Expr& index = indices[axis] = spreads[k].output(rows[1 + k].index(), columns[k].index());
    if (spreads[k].output(0, 0) == 0 && rows[1 + k].extent * spreads[k].stride == extent) continue;
    index = min(max(index, 0), extent - 1);
    const Expr exact = spreads[k].output(row[1 + k], column[k]);
    append(problem.form.predicates, {exact, extent - 1 - exact});
    problem.form.most_lanes = lanes_along(epilogue.axes.back(), 8).count;
  }

  std::vector<std::vector<int>> groups(2, row_major(rows.size()));
  for (int& position : groups[1]) position += static_cast<int>(rows.size());
  append(rows, columns);
  Splicer out(rows);
  std::vector<loops::Reg> regs;
  out.copy(epilogue, 0, static_cast<loops::Reg>(epilogue.code.size()), regs, indices);
  problem.epilogue = loops::regroup(out.program(), groups);
}

std::optional<ConvProblem> phased_problem(const ConvTask& task, const View& x, std::span<const Spread> spreads) {
  constexpr int64_t kMostPhaseTaps = 4096;
  const Dims weights = constant_dims(task.weights.shape).value();
  const int64_t taps = element_count(weights) / weights[0] / weights[1];
  ConvTask plain{.x = x, .weights = {.shape = {task.epilogue.axes.back().extent, x.shape[1]}}};
  int64_t phase_tap_count = 1;
  for (const Spread& spread : spreads) {
    const WindowAxis& window = plain.conv.axes.emplace_back(spread.window());
    plain.weights.shape[0] *= spread.stride;
    phase_tap_count *= spread.stride * window.size;
    if (!window.is_modest(spreads.size()) || phase_tap_count > kMostPhaseTaps) return std::nullopt;
  }
  const std::optional<ConvGeometry> conv = geometry_of(plain);
  if (!conv) return std::nullopt;
  ConvProblem problem{.conv = flattened(*conv),
                      .input = x.buffer,
                      .input_start = x.start,
                      .pixel_stride = pixel_stride(x),
                      .weights = {task.weights.buffer},
                      .layout = {weights[1] * taps, taps, 0, 0, phase_taps(spreads)}};
  if (task.conv.transposed) std::swap(problem.layout.column_stride, problem.layout.channel_stride);
  scatter(task.epilogue, spreads, x, problem);
  return problem;
}

bool is_simple(const ConvTask& task) {
  const std::optional<Dims> weights = constant_dims(task.weights.shape);
  const auto has_constant_pads = [](const WindowAxis& w) { return w.before.is_constant() && w.after.is_constant(); };
  return weights && element_count(*weights) > 0 && task.conv.groups == 1 && task.conv.axes.size() <= 3 &&
         std::ranges::all_of(task.conv.axes, has_constant_pads);
}

/// The tensor that a copy repeats to make `x`, and the factor along each spatial axis.
std::optional<std::pair<View, Dims>> repeated_source(const Task& copy, const View& x) {
  constexpr int64_t kMostFactor = 8;
  const loops::Program& program = program_of(copy);
  if (!std::holds_alternative<LoopTask>(copy.work) || program.code.size() != 2 ||
      program.axes.size() != x.shape.size() || dense_output(program) != loops::Operand{x.buffer, x.storage}) {
    return std::nullopt;
  }
  const loops::Instruction& load = program.code[0];
  if (load.opcode != loops::Opcode::Load || !load.predicates.empty() ||
      program.operands[load.operand].storage != x.storage)
    return std::nullopt;
  View source{program.operands[load.operand].buffer, x.storage, x.shape};
  const Layout layout = channels_last(x.shape.size());
  Dims factors;
  Expr address;
  for (size_t k = 0; k < layout.size(); ++k) {
    const loops::Axis& axis = program.axes[k];
    if (axis.extent != x.shape[layout[k]]) return std::nullopt;
    const auto address_at = [&](int64_t position) { return loops::substituted(load.expr, {{axis.id, position}}); };
    int64_t factor = 1;
    while (layout[k] > 1 && factor < std::min(kMostFactor, axis.extent.range().hi) &&
           address_at(factor) == address_at(0))
      ++factor;
    if (axis.extent.divisor() % factor != 0) return std::nullopt;
    if (layout[k] > 1) factors.push_back(factor);
    source.shape[layout[k]] = axis.extent / factor;
    address = address * source.shape[layout[k]] + axis.index() / factor;
  }
  source.strides = dense_strides(source.shape, layout);
  return address == load.expr ? std::optional(std::pair(source, factors)) : std::nullopt;
}

}  // namespace

std::optional<ConvProblem> transposed_problem(const ConvTask& task) {
  if (!is_simple(task)) return std::nullopt;
  std::vector<Spread> spreads;
  for (const WindowAxis& window : task.conv.axes) {
    Spread& spread = spreads.emplace_back(Spread{window.stride, 1, window.before.range().lo, window.after.range().lo});
    for (int64_t k = 0; k < window.size; ++k) spread.offsets.push_back(k * window.dilation);
  }
  return phased_problem(task, task.x, spreads);
}

std::optional<ConvProblem> upsampled_problem(const Site& site, const Sizes& typical) {
  constexpr int64_t kLeastPixels = 128;  // with fewer, reading the larger weights takes longer than is saved; estimate
  const auto* task = site.work<ConvTask>();
  if (task == nullptr || site.at == 0 || task->conv.transposed || task->x.is_quantized || !is_whole(task->x) ||
      !is_simple(*task))
    return std::nullopt;
  const std::span<const Task> both = site.tasks.subspan(site.at - 1, 2);
  const auto source = repeated_source(both[0], task->x);
  if (!source || both[0].phase != both[1].phase || !site.uses.is_private(task->x.buffer, both) ||
      std::ranges::count(program_of(both[1]).operands, task->x.buffer, &loops::Operand::buffer) != 0) {
    return std::nullopt;
  }
  const auto& [small, factors] = *source;
  if (element_count(factors) == 1 || (product(small.shape) / small.shape[1]).evaluate(typical) < kLeastPixels)
    return std::nullopt;
  std::vector<Spread> spreads;
  for (const WindowAxis& window : task->conv.axes) {
    if (window.stride != 1) return std::nullopt;
    const int64_t factor = factors[spreads.size()], last = window.span() - 1;
    Spread& spread =
        spreads.emplace_back(Spread{factor, factor, last - window.before.range().lo, last - window.after.range().lo});
    for (int64_t k = 0; k < window.size; ++k) spread.offsets.push_back(last - k * window.dilation);
    if (spread.window().size > window.size) return std::nullopt;
  }
  return phased_problem(*task, small, spreads);
}

}  // namespace ingot::cuda
