#include "cuda/codegen/programs.h"

#include <algorithm>

namespace ingot::cuda {

using loops::Instruction;
using loops::Opcode;
using loops::Program;
using loops::Reg;

bool is_pointwise(const Task& task) {
  const loops::Program& program = program_of(task);
  return std::holds_alternative<LoopTask>(task.work) && !program.axes.empty() && program.nests.size() == 1 &&
         program.nests[0].axes.empty();
}

Shape long_extents(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

void Splicer::begin_nest(std::vector<loops::Axis> axes) {
  const auto next = static_cast<Reg>(program_.code.size());
  if (program_.nests.back().begin == next) program_.nests.pop_back();
  program_.nests.push_back({std::move(axes), next, next});
}

Reg Splicer::add(Instruction instruction) {
  program_.code.push_back(std::move(instruction));
  return program_.nests.back().end++;
}

int Splicer::operand(loops::Operand wanted) {
  const auto position = std::ranges::find(program_.operands, wanted) - program_.operands.begin();
  if (position == std::ssize(program_.operands)) program_.operands.push_back(wanted);
  return static_cast<int>(position);
}

Reg Splicer::load(loops::Operand from, Expr address) {
  return add({.opcode = Opcode::Load,
              .dtype = compute_type(from.storage),
              .operand = operand(from),
              .expr = std::move(address)});
}

void Splicer::store(loops::Operand to, Expr address, Reg value) {
  add({.opcode = Opcode::Store,
       .dtype = program_.code[value].dtype,
       .args = {value},
       .operand = operand(to),
       .expr = std::move(address)});
}

Reg Splicer::apply(Fn fn, std::vector<Reg> args) {
  const DType dtype = program_.code[args.back()].dtype;
  return add(
      {.opcode = Opcode::Apply, .dtype = info(fn).gives_bool ? DType::Bool : dtype, .args = std::move(args), .fn = fn});
}

Reg Splicer::cast(Reg value, DType to) {
  return add({.opcode = Opcode::Cast, .dtype = compute_type(to), .args = {value}, .to = to});
}

void Splicer::copy(const Program& from, Reg begin, Reg end, std::vector<Reg>& regs, const IndexMap& indices,
                   const std::optional<Expr>& predicate) {
  regs.resize(from.code.size());
  for (Reg reg = begin; reg < end; ++reg) {
    Instruction instruction = from.code[reg];
    const Opcode opcode = instruction.opcode;
    for (Reg& arg : instruction.args) arg = regs[arg];
    instruction.expr = loops::substituted(instruction.expr, indices);
    for (Expr& own : instruction.predicates) own = loops::substituted(own, indices);
    if (predicate && predicate->range().lo < 0 &&
        (opcode == Opcode::Load || opcode == Opcode::Reduce || (opcode == Opcode::Cast && instruction.data_check)))
      instruction.predicates.push_back(*predicate);
    if (opcode == Opcode::Load || opcode == Opcode::Store)
      instruction.operand = operand(from.operands[instruction.operand]);
    regs[reg] = add(std::move(instruction));
  }
}

}  // namespace ingot::cuda
