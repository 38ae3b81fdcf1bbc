// Convolutions and matrix products as plain loop programs.
#include <algorithm>

#include "compiler/stored_weights.h"
#include "compiler/task.h"

namespace ingot {
namespace {

using loops::Opcode;

/// A sum of products, as a loop nest in front of an epilogue.
class Contraction {
 public:
  explicit Contraction(const loops::Program& epilogue)
      : epilogue_(epilogue), program_{.axes = epilogue.axes, .nests = {{}}, .operands = epilogue.operands} {
    for (const loops::Axis& axis : epilogue.axes) next_id_ = std::max(next_id_, axis.id + 1);
    for (const loops::Instruction& instruction : epilogue.code) {
      if (instruction.opcode == Opcode::Bind) next_id_ = std::max(next_id_, instruction.symbol + 1);
    }
  }

  Expr outer(size_t axis) const { return epilogue_.axes[axis].index(); }
  Expr sum_over(Expr extent) {
    return program_.nests[0].axes.emplace_back(loops::Axis{next_id_++, std::move(extent)}).index();
  }

  void factor(const View& view, const std::vector<Expr>& index, std::vector<Expr> predicates = {}) {
    Expr address = view.start;
    for (size_t axis = 0; axis < index.size(); ++axis) address += index[axis] * view.strides[axis];
    const loops::Operand operand{view.buffer, view.storage};
    const auto position = std::ranges::find(program_.operands, operand) - program_.operands.begin();
    if (position == std::ssize(program_.operands)) program_.operands.push_back(operand);
    std::erase_if(predicates, [](const Expr& predicate) { return predicate.range().lo >= 0; });
    program_.code.push_back({.opcode = Opcode::Load,
                             .dtype = compute_type(view.storage),
                             .operand = static_cast<int>(position),
                             .expr = address,
                             .predicates = std::move(predicates)});
    if (view.is_quantized && program_.code.back().dtype != DType::F32) {
      program_.code.push_back({.opcode = Opcode::Cast, .args = {last()}});
    }
    factors_.push_back(last());
  }

  /// After two factors, of which only the first has predicates.
  loops::Program finish() {
    std::vector<loops::Instruction>& code = program_.code;
    const DType dtype = code.back().dtype;
    code.push_back({.opcode = Opcode::Apply, .dtype = dtype, .args = factors_, .fn = Fn::Mul});
    code.push_back(
        {.opcode = Opcode::Reduce, .dtype = dtype, .args = {last()}, .fn = Fn::Add, .predicates = code[0].predicates});
    const loops::Reg sum = last();
    program_.nests[0].end = sum + 1;

    std::vector<loops::Reg> moved;
    for (loops::Instruction instruction : epilogue_.code) {
      const bool is_sum = instruction.opcode == Opcode::Accumulator;
      moved.push_back(is_sum ? sum : static_cast<loops::Reg>(code.size()));
      for (loops::Reg& arg : instruction.args) arg = moved[arg];
      if (!is_sum) code.push_back(std::move(instruction));
    }
    program_.nests.push_back({{}, sum + 1, static_cast<loops::Reg>(code.size())});
    return std::move(program_);
  }

 private:
  loops::Reg last() const { return static_cast<loops::Reg>(program_.code.size()) - 1; }

  const loops::Program& epilogue_;
  loops::Program program_;
  std::vector<loops::Reg> factors_;
  int next_id_ = 0;
};

loops::Program dequantizing_loops(const MatmulTask& task) {
  loops::Builder builder;
  const std::vector<loops::Axis>& axes = task.epilogue.axes;
  const Expr row = builder.add_axis(axes[0].extent), column = builder.add_axis(axes[1].extent);
  const Expr k = builder.begin_loop({task.a.shape[1]})[0];
  const loops::Reg left =
      builder.load({task.a.buffer, task.a.storage}, task.a.start + row * task.a.strides[0] + k * task.a.strides[1]);
  const loops::Reg weight = load_weight(builder, {task.b, task.scaling}, {k, column});
  const loops::Reg sum = builder.reduce(Fn::Add, builder.apply(Fn::Mul, {left, weight}));
  builder.end_loop();
  builder.paste(task.epilogue, {{0, row}, {1, column}}, [&](const loops::Instruction& i) {
    return i.opcode == Opcode::Accumulator ? std::optional(sum) : std::nullopt;
  });
  return builder.finish();
}

}  // namespace

loops::Program to_loops(const ConvTask& task) {
  Contraction sum(task.epilogue);
  const size_t rank = task.x.shape.size();
  std::vector<Expr> x(rank), w(rank), predicates;
  for (size_t axis = 2; axis < rank; ++axis) {
    const WindowAxis& window = task.conv.axes[axis - 2];
    w[axis] = sum.sum_over(window.size);
    const Expr shift = w[axis] * window.dilation - window.before;
    if (task.conv.transposed) {
      const Expr spread = sum.outer(axis - 1) - shift;
      x[axis] = spread / window.stride;
      predicates.push_back(-(spread % window.stride));
    } else {
      x[axis] = sum.outer(axis - 1) * window.stride + shift;
    }
    predicates.insert(predicates.end(), {x[axis], task.x.shape[axis] - 1 - x[axis]});
  }

  const Expr inputs = task.x.shape[1] / task.conv.groups, outputs = task.epilogue.axes.back().extent / task.conv.groups;
  const Expr input = sum.sum_over(inputs), output = sum.outer(rank - 1);
  const Expr group = task.conv.groups == 1 ? 0 : output / outputs;
  x[0] = sum.outer(0);
  x[1] = group * inputs + input;
  w[0] = task.conv.transposed ? x[1] : output;
  w[1] = task.conv.transposed ? output - group * outputs : input;
  sum.factor(task.x, x, predicates);
  sum.factor(task.weights, w);
  return sum.finish();
}

loops::Program to_loops(const MatmulTask& task) {
  if (task.scaling) return dequantizing_loops(task);
  Contraction sum(task.epilogue);
  const size_t rank = task.a.shape.size();
  std::vector<Expr> a(rank);
  for (size_t axis = 0; axis < rank; ++axis) a[axis] = sum.outer(axis);
  std::vector<Expr> b = a;
  a[rank - 1] = b[rank - 2] = sum.sum_over(task.a.shape.back());
  sum.factor(task.a, a);
  sum.factor(task.b, b);
  return sum.finish();
}

}  // namespace ingot
