#include "cpu/products/finish.h"

#include <algorithm>

#include "loops/epilogue.h"

namespace ingot::cpu {
namespace {

using loops::Instruction;
using loops::Opcode;
using loops::Reg;

bool is_apply(const Instruction& instruction, Fn fn) {
  return instruction.opcode == Opcode::Apply && instruction.fn == fn;
}

/// If `reg` is `fn` of a literal and another value, moves it on to that value and returns the literal.
std::optional<double> peel(const loops::Program& program, Reg& reg, Fn fn) {
  const Instruction& instruction = program.code[reg];
  if (!is_apply(instruction, fn)) return std::nullopt;
  for (const int side : {0, 1}) {
    const Instruction& operand = program.code[instruction.args[side]];
    if (operand.opcode != Opcode::Literal) continue;
    reg = instruction.args[1 - side];
    return as_double(operand.literal);
  }
  return std::nullopt;
}

std::optional<Gate> gate_of(const loops::Program& program, Reg factor, Reg x) {
  if (is_apply(program.code[factor], Fn::Sigmoid) && program.code[factor].args[0] == x) return Gate{};
  if (peel(program, factor, Fn::Min) != 1.0 || peel(program, factor, Fn::Max) != 0.0) return std::nullopt;
  const std::optional<double> offset = peel(program, factor, Fn::Add), slope = peel(program, factor, Fn::Mul);
  if (!offset || !slope || factor != x) return std::nullopt;
  return Gate{Gate::Kind::HardSigmoid, static_cast<float>(*slope), static_cast<float>(*offset)};
}

/// If the program stores a gated value, makes it store the value itself, and returns the gate.
std::optional<Gate> remove_gate(loops::Program& program) {
  const auto store = std::ranges::find(program.code, Opcode::Store, &Instruction::opcode);
  if (store == program.code.end() || !is_apply(program.code[store->args[0]], Fn::Mul)) return std::nullopt;
  const std::vector<Reg>& factors = program.code[store->args[0]].args;
  for (const int side : {0, 1}) {
    if (const std::optional<Gate> gate = gate_of(program, factors[side], factors[1 - side])) {
      store->args[0] = factors[1 - side];
      return gate;
    }
  }
  return std::nullopt;
}

/// If only `fn` of the sum and a vector along the channels uses the sum, makes that the sum, and gives the vector.
std::optional<BufferId> remove_channel_term(loops::Program& program, Fn fn) {
  const auto sum = std::ranges::find(program.code, Opcode::Accumulator, &Instruction::opcode);
  const auto uses_sum = [&](const Instruction& in) {
    return std::ranges::count(in.args, sum - program.code.begin()) > 0;
  };
  const auto user = std::ranges::find_if(program.code, uses_sum);
  if (std::ranges::count_if(program.code, uses_sum) != 1 || !is_apply(*user, fn)) return std::nullopt;
  const Instruction& term = program.code[user->args[1]];
  if (term.opcode != Opcode::Load || !term.predicates.empty() || term.expr != program.axes.back().index())
    return std::nullopt;
  std::swap(*user, *sum);
  *sum = {};
  return program.operands[term.operand].buffer;
}

}  // namespace

std::optional<Finish> match_finish(const loops::Program& epilogue, bool may_scale) {
  for (const loops::Operand& operand : epilogue.operands) {
    if (operand.storage != DType::F32) return std::nullopt;
  }
  loops::Program ungated = epilogue;
  const std::optional<Gate> gate = remove_gate(ungated);
  const std::optional<BufferId> shift = may_scale ? remove_channel_term(ungated, Fn::Sub) : std::nullopt;
  const std::optional<BufferId> scale = may_scale ? remove_channel_term(ungated, Fn::Mul) : std::nullopt;
  const std::optional<loops::SimpleEpilogue> simple = loops::match_simple(ungated);
  if (!simple) return std::nullopt;
  Finish finish{.output = epilogue.operands[simple->output].buffer,
                .relu = simple->relu,
                .gate = gate,
                .shift = shift,
                .scale = scale};
  if (simple->bias) finish.bias = epilogue.operands[*simple->bias].buffer;
  if (simple->residual) finish.residual = epilogue.operands[*simple->residual].buffer;
  return finish;
}

}  // namespace ingot::cpu
