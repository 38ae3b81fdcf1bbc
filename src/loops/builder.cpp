#include "loops/builder.h"

#include <algorithm>
#include <bit>
#include <tuple>

#include "base/error.h"

namespace ingot::loops {
namespace {

std::vector<int> index_symbols(const Instruction& instruction) {
  std::vector<int> ids;
  const auto collect = [&](const Expr& expr) {
    for (const Symbol& symbol : expr.symbols()) {
      if (symbol.kind == Symbol::Kind::Index) ids.push_back(symbol.id);
    }
  };
  collect(instruction.expr);
  std::ranges::for_each(instruction.predicates, collect);
  return ids;
}

}  // namespace

bool Builder::InstructionLess::operator()(const Instruction& a, const Instruction& b) const {
  // Literals compare by their bits, which orders NaN and keeps the two zeros apart.
  const auto key = [](const Instruction& i) {
    const int64_t bits = std::visit([](auto v) { return std::bit_cast<int64_t>(v); }, i.literal);
    return std::tuple(i.opcode, i.dtype, i.fn, i.to, i.operand, bits, i.data_check.has_value());
  };
  if (key(a) != key(b)) return key(a) < key(b);
  if (a.args != b.args) return a.args < b.args;
  if (a.expr != b.expr) return ExprLess{}(a.expr, b.expr);
  return std::ranges::lexicographical_compare(a.predicates, b.predicates, ExprLess{});
}

Expr Builder::add_axis(Expr extent) {
  axes_.push_back({static_cast<int>(nest_of_symbol_.size()), std::move(extent)});
  nest_of_symbol_.push_back(0);
  return axes_.back().index();
}

std::vector<Expr> Builder::begin_loop(const Shape& extents) {
  ensure(!in_loop(), "a loop nest holds no other");
  nests_.emplace_back();
  std::vector<Expr> indices;
  for (const Expr& extent : extents.empty() ? Shape{1} : extents) {
    nests_.back().push_back({static_cast<int>(nest_of_symbol_.size()), extent});
    nest_of_symbol_.push_back(current_nest());
    indices.push_back(nests_.back().back().index());
  }
  indices.resize(extents.size());
  return indices;
}

void Builder::end_loop() {
  ensure(in_loop(), "no loop is open");
  std::erase_if(visible_, [&](const auto& entry) { return nest_of_reg_[entry.second] == current_nest(); });
  nests_.emplace_back();
}

Reg Builder::literal(DType dtype, Scalar value) {
  return emit({.opcode = Opcode::Literal, .dtype = compute_type(dtype), .literal = value});
}

Reg Builder::index(Expr expr, DType dtype) {
  if (const auto value = expr.constant()) return literal(dtype, convert(*value, DType::I64, dtype));
  return emit({.opcode = Opcode::Index, .dtype = compute_type(dtype), .expr = std::move(expr)});
}

Reg Builder::load(Operand from, Expr address, std::vector<Expr> predicates) {
  return emit({.opcode = Opcode::Load,
               .dtype = compute_type(from.storage),
               .operand = operand_index(from),
               .expr = std::move(address),
               .predicates = std::move(predicates)});
}

Reg Builder::accumulator(DType dtype, int which) {
  return emit({.opcode = Opcode::Accumulator, .dtype = compute_type(dtype), .operand = which});
}

Reg Builder::apply(Fn fn, std::vector<Reg> args) {
  const DType dtype = info(fn).gives_bool ? DType::Bool : code_[args.back()].dtype;
  return emit({.opcode = Opcode::Apply, .dtype = dtype, .args = std::move(args), .fn = fn});
}

Reg Builder::cast(Reg value, DType to) {
  if (code_[value].dtype == to) return value;
  return emit({.opcode = Opcode::Cast, .dtype = compute_type(to), .args = {value}, .to = to});
}

Reg Builder::checked(Reg value, DType to, int data_check, Fn measure, double limit) {
  return emit({.opcode = Opcode::Cast,
               .dtype = compute_type(to),
               .args = {value},
               .fn = measure,
               .to = to,
               .literal = limit,
               .data_check = data_check});
}

Expr Builder::bind(Reg value, const Expr& extent) {
  const Reg reg = emit({.opcode = Opcode::Bind, .dtype = DType::I64, .args = {value}, .expr = extent});
  return Axis{code_[reg].symbol, extent}.index();
}

Reg Builder::reduce(Fn combine, Reg value, std::vector<Expr> predicates) {
  ensure(in_loop(), "a reduction needs a loop");
  return emit({.opcode = Opcode::Reduce,
               .dtype = code_[value].dtype,
               .args = {value},
               .fn = combine,
               .predicates = std::move(predicates)});
}

void Builder::store(Operand to, Expr address, Reg value, std::optional<int> data_check, std::vector<Expr> predicates) {
  emit({.opcode = Opcode::Store,
        .dtype = code_[value].dtype,
        .args = {value},
        .operand = operand_index(to),
        .expr = std::move(address),
        .predicates = std::move(predicates),
        .data_check = data_check});
}

void Builder::paste(const Program& program, IndexMap indices, const Intercept& intercept) {
  std::vector<Reg> regs;
  for (Instruction instruction : program.code) {
    for (Reg& arg : instruction.args) arg = regs[arg];
    instruction.expr = substituted(instruction.expr, indices);
    for (Expr& predicate : instruction.predicates) predicate = substituted(predicate, indices);
    if (const std::optional<Reg> taken = intercept(instruction)) {
      regs.push_back(*taken);
    } else if (instruction.opcode == Opcode::Bind) {
      indices[instruction.symbol] = bind(instruction.args[0], instruction.expr);
      regs.push_back(instruction.args[0]);
    } else {
      ensure(instruction.opcode != Opcode::Reduce, "cannot paste a reduction");
      if (instruction.opcode == Opcode::Load || instruction.opcode == Opcode::Store)
        instruction.operand = operand_index(program.operands[instruction.operand]);
      regs.push_back(emit(std::move(instruction)));
    }
  }
}

int Builder::operand_index(Operand operand) {
  const auto found = std::ranges::find(operands_, operand);
  if (found != operands_.end()) return static_cast<int>(found - operands_.begin());
  operands_.push_back(operand);
  return static_cast<int>(operands_.size()) - 1;
}

bool Builder::belongs_in_loop(const Instruction& instruction) const {
  if (instruction.opcode == Opcode::Reduce || instruction.opcode == Opcode::Store) return true;
  // In front of an empty loop, a load could touch an empty buffer.
  const auto may_be_empty = [](const Axis& axis) { return axis.extent.range().lo < 1; };
  if (instruction.opcode == Opcode::Load && std::ranges::any_of(nests_.back(), may_be_empty)) return true;
  return std::ranges::any_of(instruction.args, [&](Reg arg) { return nest_of_reg_[arg] == current_nest(); }) ||
         std::ranges::any_of(index_symbols(instruction), [&](int id) { return nest_of_symbol_[id] == current_nest(); });
}

Reg Builder::emit(Instruction instruction) {
  std::erase_if(instruction.predicates, [](const Expr& predicate) { return predicate.range().lo >= 0; });
  const auto [entry, is_new] = visible_.try_emplace(instruction, static_cast<Reg>(code_.size()));
  if (!is_new) return entry->second;

  const int nest = in_loop() && !belongs_in_loop(instruction) ? current_nest() - 1 : current_nest();
  if (instruction.opcode == Opcode::Bind) {
    instruction.symbol = static_cast<int>(nest_of_symbol_.size());
    nest_of_symbol_.push_back(nest);
  }
  code_.push_back(std::move(instruction));
  nest_of_reg_.push_back(nest);
  return entry->second;
}

std::vector<bool> Builder::live_code() const {
  std::vector<bool> live(code_.size()), live_symbols(nest_of_symbol_.size());
  for (size_t reg = code_.size(); reg-- > 0;) {
    const Instruction& instruction = code_[reg];
    if (instruction.opcode == Opcode::Store) live[reg] = true;
    if (instruction.opcode == Opcode::Bind) live[reg] = live_symbols[instruction.symbol];
    if (!live[reg]) continue;
    for (const Reg arg : instruction.args) live[arg] = true;
    for (const int id : index_symbols(instruction)) live_symbols[id] = true;
  }
  return live;
}

Program Builder::finish() const {
  const std::vector<bool> live = live_code();
  Program program{.axes = axes_};
  std::vector<Reg> new_reg(code_.size());
  std::vector<std::optional<int>> new_operand(operands_.size());
  for (size_t nest = 0; nest < nests_.size(); ++nest) {
    const auto begin = static_cast<Reg>(program.code.size());
    for (size_t reg = 0; reg < code_.size(); ++reg) {
      if (!live[reg] || nest_of_reg_[reg] != nest) continue;
      new_reg[reg] = static_cast<Reg>(program.code.size());
      Instruction& instruction = program.code.emplace_back(code_[reg]);
      for (Reg& arg : instruction.args) arg = new_reg[arg];
      if (instruction.opcode != Opcode::Load && instruction.opcode != Opcode::Store) continue;
      std::optional<int>& operand = new_operand[instruction.operand];
      if (!operand) {
        operand = static_cast<int>(program.operands.size());
        program.operands.push_back(operands_[instruction.operand]);
      }
      instruction.operand = *operand;
    }
    const auto end = static_cast<Reg>(program.code.size());
    if (end > begin) program.nests.push_back({nests_[nest], begin, end});
  }
  return program;
}

}  // namespace ingot::loops
