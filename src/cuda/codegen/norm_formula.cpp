#include "cuda/codegen/norm_formula.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/tensors.h"
#include "loops/transform.h"

namespace ingot::cuda {
namespace {

using loops::Instruction;
using loops::Opcode;
using loops::Program;
using loops::Reg;

// What a register may hold.

/// One number for the row: a function of literals and of these sums.
struct PerRow {
  enum class Sum : uint8_t { None, Elements, Squares, Deviations };

  Sum sum = Sum::None;
  bool is_mean = false;
};
using PerColumn = std::vector<double>;
struct Element {
  bool is_centred = false;
  std::vector<std::pair<Fn, Reg>> factors = {};  // Mul or Div, by a PerRow
  PerColumn gains = {}, shifts = {};             // empty for 1 and 0

  bool is_bare() const { return factors.empty() && gains.empty() && shifts.empty(); }
};
struct Square {
  bool is_centred = false;
};
using Meaning = std::variant<std::monostate, PerRow, PerColumn, Element, Square>;

PerColumn combined(PerColumn a, const PerColumn& b, const auto& both) {
  if (a.empty()) return b;
  std::ranges::transform(a, b, a.begin(), both);
  return a;
}

class Reader {
 public:
  Reader(const Program& program, const Schedule& schedule) : program_(program), schedule_(schedule) {}

  std::optional<NormFormula> run() {
    const Instruction* store = only_store(program_);
    if (store == nullptr || store != &program_.code.back() || program_.axes.size() > 1) return std::nullopt;
    formula_.rows = product(extents_of(program_.axes));
    formula_.width = product(extents_of(program_.nests.back().axes)).constant().value_or(0);
    formula_.result = program_.operands[store->operand];
    for (const loops::LoopNest& nest : program_.nests) {
      if (!nest.axes.empty() && extents_of(nest.axes) != Shape{formula_.width}) return std::nullopt;
      column_ = nest.axes.empty() ? std::nullopt : std::optional(nest.axes[0].index());
      for (Reg reg = nest.begin; reg < nest.end; ++reg) {
        if (meanings_.emplace_back(read(program_.code[reg])).index() == 0) return std::nullopt;
      }
    }
    const auto* result = std::get_if<Element>(&meanings_.back());
    if (result == nullptr || result->factors.empty()) return std::nullopt;
    formula_.is_centred = result->is_centred;
    formula_.gains = result->gains.empty() ? PerColumn(formula_.width, 1) : result->gains;
    formula_.shifts = result->shifts.empty() ? PerColumn(formula_.width, 0) : result->shifts;
    formula_.scale = scale_code(result->factors);
    return formula_;
  }

 private:
  template <class T>
  const T* as(Reg reg) const {
    return std::get_if<T>(&meanings_[reg]);
  }

  std::optional<double> literal(Reg reg) const {
    const Instruction& i = program_.code[reg];
    return i.opcode == Opcode::Literal ? std::optional(as_double(i.literal)) : std::nullopt;
  }

  bool is_own_point(const Instruction& access) const {
    return column_ && access.expr == dense_address(program_.axes) * formula_.width + *column_;
  }

  Meaning read(const Instruction& i) {
    if (!i.predicates.empty()) return {};
    switch (i.opcode) {
      case Opcode::Literal: return PerRow{};
      case Opcode::Load: return read_load(i);
      case Opcode::Apply: return read_apply(i);
      case Opcode::Reduce: return i.fn == Fn::Add ? read_sum(i.args[0]) : Meaning();
      case Opcode::Store: return is_own_point(i) ? meanings_[i.args[0]] : Meaning();
      // The normalized elements are never stored, so they need no rounding.
      case Opcode::Cast:
        return as<Element>(i.args[0]) && i.to == formula_.result.storage ? meanings_[i.args[0]] : Meaning();
      default: return {};
    }
  }

  Meaning read_load(const Instruction& load) {
    const loops::Operand from = program_.operands[load.operand];
    if (const LazyTensor* constant = schedule_.constant(from.buffer)) {
      if (load.expr != column_ || constant->count() != formula_.width || load.dtype != DType::F32) return {};
      const Tensor values = converted(constant->get(), DType::F64);
      return PerColumn(values.data<double>(), values.data<double>() + values.count());
    }
    if (!is_own_point(load) || !is_narrow_float(from.storage) || from.storage != formula_.result.storage ||
        (std::exchange(has_x_, true) && from != formula_.x)) {
      return {};
    }
    formula_.x = from;
    return Element{};
  }

  Meaning read_sum(Reg terms) const {
    if (const auto* square = as<Square>(terms))
      return PerRow{square->is_centred ? PerRow::Sum::Deviations : PerRow::Sum::Squares};
    const auto* element = as<Element>(terms);
    return element && element->is_bare() && !element->is_centred ? Meaning(PerRow{PerRow::Sum::Elements}) : Meaning();
  }

  bool gives_mean(const Instruction& i) const {
    constexpr double kRounding = 1e-6;
    if ((i.fn != Fn::Div && i.fn != Fn::Mul) || as<PerRow>(i.args[0])->sum != PerRow::Sum::Elements) return false;
    const double given = literal(i.args[1]).value_or(0), width = static_cast<double>(formula_.width);
    return std::abs((i.fn == Fn::Div ? given / width : given * width) - 1) < kRounding;
  }

  Meaning read_apply(const Instruction& i) const {
    if (std::ranges::all_of(i.args, [&](Reg arg) { return as<PerRow>(arg) != nullptr; }))
      return PerRow{.is_mean = gives_mean(i)};
    if (i.args.size() != 2) return {};
    const bool swaps = as<Element>(i.args[0]) == nullptr && (i.fn == Fn::Mul || i.fn == Fn::Add);
    const Reg other = i.args[swaps ? 0 : 1];
    const auto* element = as<Element>(i.args[swaps ? 1 : 0]);
    if (element == nullptr) return {};
    Element result = *element;
    const auto* twin = as<Element>(other);
    if (i.fn == Fn::Mul && twin && twin->is_bare() && result.is_bare() && twin->is_centred == result.is_centred)
      return Square{result.is_centred};

    const auto* row = as<PerRow>(other);
    const PerColumn column = literal(other)         ? PerColumn(formula_.width, *literal(other))
                             : as<PerColumn>(other) ? *as<PerColumn>(other)
                                                    : PerColumn();
    if (i.fn == Fn::Sub && row && row->is_mean && result.is_bare() && !result.is_centred) {
      result.is_centred = true;
    } else if (i.fn == Fn::Mul && !column.empty()) {
      result.gains = combined(result.gains, column, std::multiplies());
      if (!result.shifts.empty()) result.shifts = combined(result.shifts, column, std::multiplies());
    } else if (i.fn == Fn::Add && !column.empty()) {
      result.shifts = combined(result.shifts, column, std::plus());
    } else if ((i.fn == Fn::Mul || i.fn == Fn::Div) && row && result.shifts.empty()) {
      result.factors.emplace_back(i.fn, other);
    } else {
      return {};
    }
    return result;
  }

  decltype(NormFormula::scale) scale_code(const std::vector<std::pair<Fn, Reg>>& factors) const {
    return [factors, code = program_.code, meanings = meanings_, width = formula_.width](loops::Builder& builder,
                                                                                         Reg sum, Reg squares) {
      std::vector<Reg> regs(code.size());
      for (size_t reg = 0; reg < code.size(); ++reg) {
        const auto* row = std::get_if<PerRow>(&meanings[reg]);
        if (row == nullptr) continue;
        std::vector<Reg> args = code[reg].args;
        for (Reg& arg : args) arg = regs[arg];
        regs[reg] = row->sum == PerRow::Sum::Elements     ? sum
                    : row->sum == PerRow::Sum::Squares    ? squares
                    : row->sum == PerRow::Sum::Deviations ? squared_deviations(builder, sum, squares, width)
                    : args.empty()                        ? builder.literal(code[reg].dtype, code[reg].literal)
                                                          : builder.apply(code[reg].fn, args);
      }
      Reg scale = builder.literal(DType::F32, 1.0);
      for (const auto& [fn, factor] : factors) scale = builder.apply(fn, {scale, regs[factor]});
      return scale;
    };
  }

  const Program& program_;
  const Schedule& schedule_;
  NormFormula formula_;
  std::vector<Meaning> meanings_;  // by register
  std::optional<Expr> column_;     // in a loop along the row
  bool has_x_ = false;
};

}  // namespace

std::optional<NormFormula> read_norm(const Program& program, const Schedule& schedule) {
  if (program.nests.size() < 3) return std::nullopt;
  const Program merged = loops::coalesce(program);
  return Reader(merged, schedule).run();
}

// What cancels here in fp32 is far less than the rounding of the 16-bit elements.
Reg squared_deviations(loops::Builder& builder, Reg sum, Reg squares, int64_t width) {
  const Reg mean = builder.apply(Fn::Mul, {sum, builder.literal(DType::F32, 1 / static_cast<double>(width))});
  const Reg difference = builder.apply(Fn::Sub, {squares, builder.apply(Fn::Mul, {mean, sum})});
  return builder.apply(Fn::Max, {difference, builder.literal(DType::F32, 0.0)});
}

}  // namespace ingot::cuda
