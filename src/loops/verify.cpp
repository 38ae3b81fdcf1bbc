#include <algorithm>
#include <set>

#include "base/error.h"
#include "loops/program.h"

namespace ingot::loops {
namespace {

class Verifier {
 public:
  explicit Verifier(const Program& program) : program_(program), usable_(program.code.size()) {}

  void run() {
    for (const Axis& axis : program_.axes) declare(axis.id);
    for (const LoopNest& nest : program_.nests) {
      check(nest.begin == reg_ && nest.end >= reg_ && nest.end <= program_.code.size(), "nests must tile the code");
      check_nest(nest);
    }
    check(reg_ == program_.code.size(), "nests must tile the code");
  }

 private:
  void check(bool holds, std::string_view what) const {
    if (!holds) internal_error(fmt::format("at r{} of a loop program: {}\n{}", reg_, what, to_string(program_)));
  }

  void declare(int id) {
    check(declared_.insert(id).second, "two loops or binds share an id");
    in_scope_.insert(id);
  }

  void check_nest(const LoopNest& nest) {
    const std::set<int> outer_scope = in_scope_;
    for (const Axis& axis : nest.axes) declare(axis.id);
    for (; reg_ < nest.end; ++reg_) {
      const Instruction& instruction = program_.code[reg_];
      check_uses(instruction);
      check_types(instruction);
      if (instruction.opcode == Opcode::Bind) declare(instruction.symbol);
      usable_[reg_] = instruction.opcode != Opcode::Bind && instruction.opcode != Opcode::Store &&
                      instruction.opcode != Opcode::Reduce;
    }
    for (Reg reg = nest.begin; reg < nest.end; ++reg) {
      usable_[reg] = program_.code[reg].opcode == Opcode::Reduce || (nest.axes.empty() && usable_[reg]);
    }
    if (!nest.axes.empty()) in_scope_ = outer_scope;
  }

  void check_uses(const Instruction& instruction) const {
    for (const Reg arg : instruction.args) check(arg >= 0 && arg < reg_ && usable_[arg], "an argument is out of scope");
    const auto check_expr = [&](const Expr& expr) {
      for (const Symbol& symbol : expr.symbols()) {
        check(symbol.kind == Symbol::Kind::Size || in_scope_.contains(symbol.id), "an index is out of scope");
      }
    };
    check_expr(instruction.expr);
    std::ranges::for_each(instruction.predicates, check_expr);
  }

  const Operand& operand_of(const Instruction& instruction) const {
    check(instruction.operand >= 0 && instruction.operand < program_.operands.size(), "no such operand");
    return program_.operands[instruction.operand];
  }

  void check_types(const Instruction& instruction) const {
    std::vector<DType> found, expected;
    for (const Reg arg : instruction.args) found.push_back(program_.code[arg].dtype);
    DType result = compute_type(instruction.dtype);
    switch (instruction.opcode) {
      case Opcode::Literal:
        check(std::holds_alternative<double>(instruction.literal) == is_float(result), "a literal of the wrong kind");
        break;
      case Opcode::Index:
      case Opcode::Accumulator: break;
      case Opcode::Load: result = compute_type(operand_of(instruction).storage); break;
      case Opcode::Apply:
        check(!found.empty(), "a function without arguments");
        expected.assign(info(instruction.fn).arity, found.back());
        if (instruction.fn == Fn::Select) expected[0] = DType::Bool;
        result = info(instruction.fn).gives_bool ? DType::Bool : found.back();
        break;
      case Opcode::Cast:
        expected = {found.empty() ? instruction.to : found[0]};
        result = compute_type(instruction.to);
        break;
      case Opcode::Bind: expected = {DType::I64}; break;
      case Opcode::Reduce: expected = {result}; break;
      case Opcode::Store: expected = {compute_type(operand_of(instruction).storage)}; break;
    }
    check(found == expected, "wrong arguments");
    check(instruction.dtype == result, "wrong result type");
  }

  const Program& program_;
  Reg reg_ = 0;
  std::vector<bool> usable_;
  std::set<int> declared_, in_scope_;
};

}  // namespace

void verify(const Program& program) { Verifier(program).run(); }

}  // namespace ingot::loops
