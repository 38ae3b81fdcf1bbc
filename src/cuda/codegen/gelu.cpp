#include "cuda/codegen/gelu.h"

#include <cmath>

#include "base/error.h"
#include "cuda/codegen/printer.h"

namespace ingot::cuda {
namespace {

using loops::Instruction;
using loops::Opcode;
using loops::Program;
using loops::Reg;

bool applies(const Instruction& i, Fn fn) { return i.opcode == Opcode::Apply && i.fn == fn && i.dtype == DType::F32; }

// 0 unless it is a literal.
double known(const Program& program, Reg reg) {
  return program.code[reg].opcode == Opcode::Literal ? as_double(program.code[reg].literal) : 0;
}

// The x of 1 + fn(x).
std::optional<Reg> one_plus(const Program& program, const Instruction& sum, Fn fn) {
  for (int k = 0; k < 2 && applies(sum, Fn::Add); ++k) {
    const Instruction& call = program.code[sum.args[k]];
    if (applies(call, fn) && known(program, sum.args[1 - k]) == 1) return call.args[0];
  }
  return std::nullopt;
}

// The register as another times a positive constant, whose fifth power is still an ordinary number.
std::pair<Reg, double> without_scale(const Program& program, Reg reg) {
  constexpr double kMostScale = 256;
  const Instruction& i = program.code[reg];
  for (int k = applies(i, Fn::Div) ? 1 : 0; k < 2 && (applies(i, Fn::Mul) || applies(i, Fn::Div)); ++k) {
    const double given = known(program, i.args[k]);
    if (given > 1 / kMostScale && given < kMostScale) return {i.args[1 - k], i.fn == Fn::Div ? 1 / given : given};
  }
  return {reg, 1};
}

}  // namespace

std::optional<std::string> gelu_call(const Program& program, const Instruction& apply,
                                     const std::function<std::string(Reg)>& name) {
  if (const auto x = one_plus(program, apply, Fn::Tanh)) return fmt::format("one_plus_tanh({})", name(*x));
  if (const auto scaled = one_plus(program, apply, Fn::Erf)) {
    const auto [x, scale] = without_scale(program, *scaled);
    return fmt::format("one_plus_erf({}, {})", name(x), literal(DType::F32, scale));
  }
  for (int k = 0; k < 2 && applies(apply, Fn::Mul); ++k) {
    const std::optional<Reg> scaled = one_plus(program, program.code[apply.args[k]], Fn::Erf);
    if (!scaled) continue;
    const auto [x, scale] = without_scale(program, *scaled);
    const Reg y = apply.args[1 - k];
    if (y == x || without_scale(program, y).first == x)
      return fmt::format("gelu_product({}, {}, {})", name(y), name(x), literal(DType::F32, scale));
  }
  return std::nullopt;
}

}  // namespace ingot::cuda
