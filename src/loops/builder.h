#pragma once

#include "loops/queries.h"

namespace ingot::loops {

/// Writes a program. Equal instructions are shared, and those that do not depend on the open loop move in front
/// of it.
class Builder {
 public:
  /// Appends an outer axis, and returns its index.
  Expr add_axis(Expr extent);

  /// Opens a loop nest over these extents, and returns its indices. With none, the loop nest has one axis of extent 1.
  std::vector<Expr> begin_loop(const Shape& extents);
  void end_loop();

  Reg literal(DType dtype, Scalar value);
  Reg index(Expr expr, DType dtype = DType::I64);
  Reg load(Operand from, Expr address, std::vector<Expr> predicates = {});
  Reg accumulator(DType dtype, int which = 0);
  Reg apply(Fn fn, std::vector<Reg> args);
  Reg cast(Reg value, DType to);
  /// A Cast with a check, as Instruction describes it.
  Reg checked(Reg value, DType to, int data_check, Fn measure = Fn::Add, double limit = 0);
  /// An index that holds `value`, clamped to 0 ... extent - 1.
  Expr bind(Reg value, const Expr& extent);
  /// The result can be used after `end_loop`.
  Reg reduce(Fn combine, Reg value, std::vector<Expr> predicates = {});
  void store(Operand to, Expr address, Reg value, std::optional<int> data_check = {},
             std::vector<Expr> predicates = {});

  /// Sees an instruction in this builder's terms, apart from its operand's number, and may give a result in its place.
  using Intercept = std::function<std::optional<Reg>(const Instruction&)>;
  /// Appends the instructions of all loop nests, with `indices` for the axes. `intercept` must take every Reduce.
  void paste(const Program& program, IndexMap indices, const Intercept& intercept);

  const Instruction& operator[](Reg reg) const { return code_[reg]; }

  /// The program, without what no store depends on.
  Program finish() const;

 private:
  struct InstructionLess {
    bool operator()(const Instruction& a, const Instruction& b) const;
  };

  Reg emit(Instruction instruction);
  int operand_index(Operand operand);
  int current_nest() const { return static_cast<int>(nests_.size()) - 1; }
  bool in_loop() const { return !nests_.back().empty(); }
  bool belongs_in_loop(const Instruction& instruction) const;
  std::vector<bool> live_code() const;

  std::vector<Axis> axes_;
  std::vector<std::vector<Axis>> nests_{1};  // loops, each between two loop nests without axes
  std::vector<Instruction> code_;
  std::vector<int> nest_of_reg_, nest_of_symbol_;
  std::vector<Operand> operands_;
  std::map<Instruction, Reg, InstructionLess> visible_;
};

}  // namespace ingot::loops
