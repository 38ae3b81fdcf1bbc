#include "cuda/codegen/printer.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/levels.h"
#include "cuda/codegen/gelu.h"
#include "cuda/codegen/programs.h"

namespace ingot::cuda {

using loops::Instruction;
using loops::Opcode;
using loops::Reg;

Lanes lanes_along(const loops::Axis& axis, int most) {
  return {axis, axis.extent.range().hi < 2 ? 1 : static_cast<int>(std::gcd<int64_t>(axis.extent.divisor(), most))};
}

std::string literal(DType dtype, Scalar value) {
  if (dtype == DType::F32) {
    return fmt::format("__uint_as_float({:#x}U)", std::bit_cast<uint32_t>(static_cast<float>(as_double(value))));
  }
  if (dtype == DType::F64)
    return fmt::format("__longlong_as_double({:#x}ULL)", std::bit_cast<uint64_t>(as_double(value)));
  const auto bits = static_cast<uint64_t>(std::get<int64_t>(convert(value, dtype, dtype)));
  return fmt::format("{}({:#x}ULL)", value_type(dtype), bits);
}

Printer::Printer(const loops::Program& program, KernelSource& source)
    : program_(program),
      source_(source),
      lane_id_(free_id(program)),
      varying_(program.code.size()),
      fetched_(program.code.size()) {
  for (const Instruction& instruction : program.code) {
    if (instruction.opcode == Opcode::Bind) bound_.insert(instruction.symbol);
  }
}

Expr Printer::split(const Expr& expr) const {
  if (lanes_.count == 1) return expr;
  const Expr vector = loops::Axis{lanes_.axis.id, lanes_.axis.extent / lanes_.count}.index();
  return expr.substitute([&](const Symbol& symbol) {
    return symbol.same(lanes_.axis.symbol()) ? std::optional(vector * lanes_.count + Expr(lane())) : std::nullopt;
  });
}

bool Printer::uses_lane(const Expr& split_expr) const {
  return std::ranges::any_of(split_expr.symbols(), [&](const Symbol& symbol) {
    return symbol.kind == Symbol::Kind::Index && (symbol.id == lane_id_ || bound_by_lane_.contains(symbol.id));
  });
}

// Division keeps the sign, and removes the lane where the predicate's edge lies between two vectors.
Expr Printer::split_predicate(const Expr& predicate) const {
  const Expr exact = split(predicate), whole = exact / lanes_.count;
  return uses_lane(exact) && !uses_lane(whole) ? whole : exact;
}

Printer::Access Printer::access(const Instruction& instruction) const {
  if (std::ranges::any_of(instruction.predicates,
                          [&](const Expr& predicate) { return uses_lane(split_predicate(predicate)); }))
    return Access::Scattered;
  if (!varies(instruction.expr)) return Access::Uniform;
  const Expr start = split(instruction.expr) - Expr(lane());
  return !uses_lane(start) && start.divisor() % lanes_.count == 0 ? Access::Vector : Access::Scattered;
}

std::string Printer::first_lane(const Expr& expr) {
  source_.index(split(expr));
  return source_.index(varies(expr) ? split(expr) - Expr(lane()) : split(expr));
}

std::string Printer::condition(const Instruction& instruction) {
  std::string all;
  for (const Expr& predicate : instruction.predicates)
    all += fmt::format("{}{} >= 0", all.empty() ? "" : " && ", source_.index(split_predicate(predicate)));
  return all.empty() ? "" : "if (" + all + ") ";
}

std::string Printer::value(Reg reg) const {
  return varying_[reg] ? fmt::format("r{}[i{}]", reg, lane_id_) : fmt::format("r{}", reg);
}

std::string Printer::each_lane(const std::string& statement) const {
  std::string bound;
  for (const int symbol : bound_by_lane_) {
    if (!names_variable(statement, fmt::format("i{}", symbol))) continue;
    bound += fmt::format("const Index i{0} = b{0}[i{1}]; ", symbol, lane_id_);
  }
  return fmt::format("UNROLL for (int i{0} = 0; i{0} < {1}; ++i{0}) {{ {2}{3} }}\n", lane_id_, lanes_.count, bound,
                     statement);
}

std::string Printer::assign(Reg reg, bool varying, const std::string& expression) {
  varying_[reg] = varying;
  const std::string_view type = value_type(program_.code[reg].dtype);
  if (!varying) return fmt::format("const {0} r{1} = {0}({2});\n", type, reg, expression);
  return fmt::format("{} r{}[{}];\n", type, reg, lanes_.count) +
         each_lane(fmt::format("{} = {}({});", value(reg), type, expression));
}

std::string Printer::read(const Instruction& load, int count, const std::string& address) {
  const loops::Operand& from = program_.operands[load.operand];
  return fmt::format("load<{}, {}, {}>({}, Index({}))", storage_type(from.storage), count,
                     source_.is_constant(from.buffer), source_.pointer(from.buffer), address);
}

std::optional<Printer::Fetch> Printer::fetch(Reg load) {
  const Instruction& instruction = program_.code[load];
  const auto is_bound = [&](const Symbol& symbol) {
    return symbol.kind == Symbol::Kind::Index && bound_.contains(symbol.id);
  };
  if (!instruction.predicates.empty() || std::ranges::any_of(instruction.expr.symbols(), is_bound)) return std::nullopt;
  const Access kind = access(instruction);
  if (kind == Access::Scattered) return std::nullopt;
  fetched_[load] = true;
  const int count = kind == Access::Vector ? lanes_.count : 1;
  const DType storage = program_.operands[instruction.operand].storage;
  return Fetch{fmt::format("Pack<{}, {}>", storage_type(storage), count),
               read(instruction, count, first_lane(instruction.expr)), count * static_cast<int>(size_of(storage))};
}

// Where the lanes pick fixed elements of a vector or two, as in a rotation of pairs or a slice with a step of 2.
std::optional<std::string> Printer::print_shuffled_load(Reg reg) {
  constexpr size_t kMostVectors = 2;
  const Instruction& load = program_.code[reg];
  const loops::Operand& from = program_.operands[load.operand];
  const int64_t count = lanes_.count, vector_bytes = count * static_cast<int64_t>(size_of(from.storage));
  // A vector must lie wholly in the buffer.
  if (count < 4 || source_.bytes_of(from.buffer).divisor() % vector_bytes != 0) return std::nullopt;
  const Expr address = split(load.expr);
  std::vector<Expr> starts;
  std::string elements;
  for (int64_t lane = 0; lane < count; ++lane) {
    const auto in_lane = [&](const Expr& expr) { return loops::substituted(expr, {{lane_id_, lane}}); };
    Range least{0, 0};
    for (const Expr& predicate : load.predicates) {
      const Range range = in_lane(split(predicate)).range();
      least = {std::min(least.lo, range.lo), std::min(least.hi, range.hi)};
    }
    if (least.hi < 0) {
      elements += "0, ";
      continue;
    }
    const std::optional<int64_t> offset = (in_lane(address) % count).constant();
    const Expr start = in_lane(address) - offset.value_or(0);
    if (least.lo < 0 || !offset || uses_lane(start)) return std::nullopt;
    const auto vector = std::ranges::find(starts, start) - starts.begin();
    if (vector == std::ssize(starts)) starts.push_back(start);
    if (starts.size() > kMostVectors) return std::nullopt;
    elements += fmt::format("{}(t{}_{}[{}]), ", value_type(load.dtype), reg, vector, *offset);
  }
  std::string code;
  for (size_t k = 0; k < starts.size(); ++k)
    code += fmt::format("const auto t{}_{} = {};\n", reg, k, read(load, lanes_.count, source_.index(starts[k])));
  varying_[reg] = true;
  return code + fmt::format("const {} r{}[] = {{{}}};\n", value_type(load.dtype), reg, elements);
}

std::string Printer::print_load(Reg reg) {
  const Instruction& load = program_.code[reg];
  const Access kind = access(load);
  if (kind == Access::Scattered) {
    if (std::optional<std::string> shuffled = print_shuffled_load(reg)) return *shuffled;
    return assign(reg, true, "0") + each_lane(fmt::format("{}r{}[i{}] = {}[0];", condition(load), reg, lane_id_,
                                                          read(load, 1, text(load.expr))));
  }
  const bool vector = kind == Access::Vector;
  const std::string element = vector ? fmt::format("[i{}]", lane_id_) : "[0]";
  if (fetched_[reg]) return assign(reg, vector, fmt::format("fetched.r{}{}", reg, element));
  const int count = vector ? lanes_.count : 1;
  return fmt::format("Pack<{}, {}> t{} = {{}};\n{}t{} = {};\n", storage_type(program_.operands[load.operand].storage),
                     count, reg, condition(load), reg, read(load, count, first_lane(load.expr))) +
         assign(reg, vector, fmt::format("t{}{}", reg, element));
}

std::string Printer::print_check(const Instruction& instruction) {
  const Reg checked = instruction.args[0];
  const bool by_lane = std::ranges::any_of(
      instruction.predicates, [&](const Expr& predicate) { return uses_lane(split_predicate(predicate)); });
  const int count = varying_[checked] && !by_lane ? lanes_.count : 1;
  const std::string values = varying_[checked] && !by_lane ? fmt::format("r{}", checked) : "&" + value(checked);
  std::string call = fmt::format("check_overflow<{}>({}", count, values);
  if (instruction.opcode == Opcode::Cast && instruction.to == DType::Bool) {
    call = fmt::format("check_truth<{}>({}", count, values);
  } else if (!instruction.checks_overflow()) {
    call = fmt::format("check_limit<{}, {}>({}, {}", count, instruction.fn == Fn::Abs, values,
                       literal(DType::F32, instruction.literal));
  }
  call += fmt::format(", live, {});", source_.data_check(instruction.data_check.value()));
  return by_lane ? each_lane(condition(instruction) + call) : condition(instruction) + call + "\n";
}

std::string Printer::print_store(const Instruction& store) {
  const std::string stored = value(store.args[0]);
  const loops::Operand& to = program_.operands[store.operand];
  const bool captures = stores_ != Stores::Made && captured_.value_or(to.buffer) == to.buffer;
  const std::string captured = captures ? each_lane(fmt::format("values[i{}] = cast<f32>({});", lane_id_, stored)) : "";
  if (stores_ == Stores::Captured) return captured;
  const std::string pointer = source_.pointer(to.buffer);
  const std::string_view storage = storage_type(to.storage);
  const Access kind = access(store);
  if (kind != Access::Vector) {
    const std::string one = fmt::format("if (live) store({}, Index({}), narrow_all<{}, 1>(&{}));", pointer,
                                        text(store.expr), storage, stored);
    return captured + each_lane(condition(store) + one);
  }
  return captured + condition(store) +
         fmt::format(
             "{{\n{} lanes[{}];\n{}const auto pack = narrow_all<{}, {}>(lanes);\nif (live) store({}, "
             "Index({}), pack);\n}}\n",
             value_type(program_.code[store.args[0]].dtype), lanes_.count,
             each_lane(fmt::format("lanes[i{}] = {};", lane_id_, stored)), storage, lanes_.count, pointer,
             first_lane(store.expr));
}

std::string Printer::print_bind(Reg reg) {
  const Instruction& bind = program_.code[reg];
  const std::string clamped = fmt::format("clamp_index({}, {})", value(bind.args[0]), text(bind.expr));
  if (!varying_[bind.args[0]]) return fmt::format("const Index i{} = {};\n", bind.symbol, clamped);
  std::string code = fmt::format("Index b{}[{}];\n", bind.symbol, lanes_.count) +
                     each_lane(fmt::format("b{}[i{}] = {};", bind.symbol, lane_id_, clamped));
  bound_by_lane_.insert(bind.symbol);
  return code;
}

std::string Printer::cast(const Instruction& cast) const {
  const Instruction& source = program_.code[cast.args[0]];
  const std::string_view type = value_type(cast.to);
  if (source.opcode == Opcode::Apply && levels_of(source.fn) == cast.to) {
    return fmt::format("quantize<{}>({})", type, value(source.args[0]));
  }
  return is_narrow_float(cast.to) ? fmt::format("widen(narrow<{}>(f32({})))", type, value(cast.args[0]))
                                  : fmt::format("cast<{}>({})", type, value(cast.args[0]));
}

// Layers that differ only in their scales share a kernel if those are its arguments, which costs nothing to read.
std::string Printer::number(Reg reg) {
  const Instruction& number = program_.code[reg];
  const auto folds_with_it = [&](const Instruction& user) {
    return std::ranges::count(user.args, reg) != 0 && (user.opcode != Opcode::Apply || user.fn != Fn::Mul);
  };
  if (number.dtype != DType::F32 || std::ranges::any_of(program_.code, folds_with_it))
    return literal(number.dtype, number.literal);
  return source_.factor(static_cast<float>(as_double(number.literal)));
}

std::string Printer::apply(const Instruction& apply) const {
  const auto name = [&](Reg reg) { return value(reg); };
  if (std::optional<std::string> fast = source_.is_strict() ? std::nullopt : gelu_call(program_, apply, name))
    return *fast;
  std::string args;
  for (const Reg arg : apply.args) args += (args.empty() ? "" : ", ") + value(arg);
  return fmt::format("fn_{}({})", info(apply.fn).name, args);
}

std::string Printer::print(Reg reg) {
  const Instruction& instruction = program_.code[reg];
  const bool varying = std::ranges::any_of(instruction.args, [&](Reg arg) { return varying_[arg]; });
  switch (instruction.opcode) {
    case Opcode::Literal: return assign(reg, false, number(reg));
    case Opcode::Index: return assign(reg, varies(instruction.expr), text(instruction.expr));
    case Opcode::Load: return print_load(reg);
    case Opcode::Accumulator:
      return assign(reg, true, fmt::format("values[{} + i{}]", 8 * instruction.operand, lane_id_));
    case Opcode::Apply: return assign(reg, varying, apply(instruction));
    case Opcode::Cast: return assign(reg, varying, cast(instruction));
    case Opcode::Bind: return print_bind(reg);
    case Opcode::Reduce:
      return each_lane(fmt::format("{0}a{1}[i{2}] = fn_{3}(a{1}[i{2}], {4});", condition(instruction), reg, lane_id_,
                                   info(instruction.fn).name, value(instruction.args[0])));
    case Opcode::Store: return print_store(instruction);
  }
  internal_error("an unknown instruction");
}

std::string Printer::print(Reg begin, Reg end) {
  std::string code;
  for (Reg reg = begin; reg < end; ++reg) {
    if (program_.code[reg].data_check) code += print_check(program_.code[reg]);
    code += print(reg);
  }
  return code;
}

}  // namespace ingot::cuda
