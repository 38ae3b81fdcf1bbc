// The means to splice loop programs.
#pragma once

#include "compiler/task.h"
#include "loops/queries.h"

namespace ingot::cuda {

using loops::IndexMap;

/// Without those that are 1.
Shape long_extents(Shape shape);

/// Whether it is a loop task of one loop nest without axes, over at least one outer axis.
bool is_pointwise(const Task& task);

/// Writes a program out of the instructions of others.
class Splicer {
 public:
  explicit Splicer(std::vector<loops::Axis> axes) : program_{.axes = std::move(axes), .nests = {{}}} {}

  /// Closes the loop nest, and opens one over these axes.
  void begin_nest(std::vector<loops::Axis> axes = {});
  loops::Reg add(loops::Instruction instruction);
  loops::Reg load(loops::Operand from, Expr address);
  void store(loops::Operand to, Expr address, loops::Reg value);
  loops::Reg apply(Fn fn, std::vector<loops::Reg> args);
  loops::Reg cast(loops::Reg value, DType to);

  /// Copies code[begin, end) of `from`. `regs` says where each of its registers is, and is filled in. Loads and Reduces
  /// get `predicate` too.
  void copy(const loops::Program& from, loops::Reg begin, loops::Reg end, std::vector<loops::Reg>& regs,
            const IndexMap& indices = {}, const std::optional<Expr>& predicate = {});

  const loops::Program& program() const { return program_; }

 private:
  int operand(loops::Operand wanted);

  loops::Program program_;
};

}  // namespace ingot::cuda
