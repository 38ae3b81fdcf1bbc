// Turns a loop program's instructions into tile operations.
#include <algorithm>
#include <map>
#include <utility>

#include "base/error.h"
#include "cpu/tiles/tile_program.h"
#include "shape/terms.h"

namespace ingot::cpu {
namespace {

using loops::Instruction;
using loops::Opcode;
using Kind = TileOp::Kind;

/// Up to this many tiles, an fp32 total loses no more than the sums inside a tile do.
constexpr int64_t kShortSum = 16;

uint64_t bits_of(DType dtype, Scalar value) {
  uint64_t bits = 0;
  store_scalar(&bits, dtype, 0, value);
  return bits;
}

class Lowering {
 public:
  explicit Lowering(const loops::Program& source)
      : source_(source), tiling_(choose_tiling(source)), registers_(source.code.size(), kNoValue) {}

  TileProgram finish() && {
    result_.walks = tiling_.outer;
    for (size_t s = 0; s < source_.nests.size(); ++s) lower_nest(source_.nests[s], tiling_.inner[s]);
    assign_slots(result_);
    return std::move(result_);
  }

 private:
  struct Binding {
    TileValue value = kNoValue;
    bool empty = false;  // no position is valid, so nothing may be loaded through it
  };

  const TileOp& op(TileValue v) const { return result_.ops[v]; }

  void lower_nest(const loops::LoopNest& nest, const std::vector<Walk>& own) {
    walks_ = tiling_.outer;
    walks_.insert(walks_.end(), own.begin(), own.end());
    ensure(walks_.size() <= kMaxWalks, "a loop program has too many axes");
    walk_of_.clear();
    for (const auto* axes : {&source_.axes, &nest.axes}) {
      for (const loops::Axis& axis : *axes) walk_of_.emplace(axis.id, static_cast<int>(walk_of_.size()));
    }
    expansions_.clear();
    integers_.clear();

    result_.nests.push_back({.walks = own, .begin = static_cast<TileValue>(result_.ops.size())});
    for (loops::Reg r = nest.begin; r < nest.end; ++r) registers_[r] = lower_instruction(source_.code[r]);
    result_.nests.back().end = static_cast<TileValue>(result_.ops.size());
  }

  TileValue lower_instruction(const Instruction& in) {
    std::vector<TileValue> args;
    for (const loops::Reg r : in.args) args.push_back(registers_[r]);
    switch (in.opcode) {
      case Opcode::Literal: return literal(in.dtype, in.literal);
      case Opcode::Index: return cast(integer(in.expr), in.dtype);
      case Opcode::Load: return load(in);
      case Opcode::Apply:
        if (const auto levels = only_levels(in)) return map(Elementwise(quantization_loop(*levels)), *levels, args);
        return in.fn == Fn::Pow ? power(args[0], args[1]) : apply(in.fn, args);
      case Opcode::Cast: return cast(checked_cast(in, args[0], in.to), in.dtype);
      case Opcode::Bind: return bind(in, args[0]);
      case Opcode::Reduce: return reduce(in, args[0]);
      case Opcode::Store: return store(in, args[0]);
      case Opcode::Accumulator: break;
    }
    internal_error("an epilogue cannot run on its own");
  }

  /// The 8-bit integer type that the instruction rounds to, if its result is only ever converted to that type.
  std::optional<DType> only_levels(const Instruction& in) const {
    if ((in.fn != Fn::NearestI8 && in.fn != Fn::NearestU8) || in.dtype != DType::F32) return std::nullopt;
    const DType levels = in.fn == Fn::NearestI8 ? DType::I8 : DType::U8;
    const auto wants_float = [&](const Instruction& user) {
      return std::ranges::count(user.args, &in - source_.code.data()) > 0 &&
             (user.opcode != Opcode::Cast || user.to != levels || user.data_check);
    };
    return std::ranges::any_of(source_.code, wants_float) ? std::nullopt : std::optional(levels);
  }

  /// Appends the operation, once it has inherited the span and the dependencies of all that it reads.
  TileValue emit(TileOp next) {
    const auto inherit = [&](TileValue v) {
      if (v == kNoValue) return;
      next.span |= op(v).span;
      next.depends |= op(v).depends;
    };
    const auto inherit_index = [&](const TileIndex& index) {
      inherit(index.rest);
      for (const auto& [walk, stride] : index.strides) {
        next.depends |= Changes{1} << walk;
        if (walks_[walk].dimension >= 0) next.span |= 1U << walks_[walk].dimension;
      }
    };
    for (const TileValue v : next.args) inherit(v);
    inherit_index(next.index);
    for (const TileIndex& predicate : next.predicates) inherit_index(predicate);
    next.depends |= resized(next.span);
    result_.ops.push_back(std::move(next));
    return static_cast<TileValue>(result_.ops.size()) - 1;
  }

  TileValue literal(DType dtype, Scalar value) { return emit({.dtype = dtype, .bits = bits_of(dtype, value)}); }

  TileValue expand(TileValue v, Span span) {
    if (op(v).span == span) return v;
    const auto [place, fresh] = expansions_.try_emplace({v, span});
    if (fresh)
      place->second = emit({.kind = Kind::Expand, .dtype = op(v).dtype, .span = span, .args = {v, kNoValue, kNoValue}});
    return place->second;
  }

  TileValue map(const Elementwise& function, DType dtype, const std::vector<TileValue>& args) {
    TileOp next{.kind = Kind::Map, .dtype = dtype, .apply = function};
    for (const TileValue v : args) next.span |= op(v).span;
    for (size_t k = 0; k < args.size(); ++k) next.args[k] = expand(args[k], next.span);
    return emit(std::move(next));
  }

  TileValue apply(Fn fn, const std::vector<TileValue>& args) {
    const DType dtype = op(args.back()).dtype;
    if (const Loop loop = dtype == DType::F32 ? float_loop_with_number(fn) : nullptr; loop && op(args[1]).span == 0)
      return emit(
          {.kind = Kind::Map, .dtype = dtype, .args = {args[0], args[1], kNoValue}, .apply = Elementwise(loop)});
    return map(Elementwise::function(fn, dtype), info(fn).gives_bool ? DType::Bool : dtype, args);
  }

  /// Squares and cubes are common in normalizations and activations, and a general power is not vectorised.
  TileValue power(TileValue base, TileValue exponent) {
    const auto is = [&](double n) {
      return op(exponent).kind == Kind::Literal && op(exponent).bits == bits_of(op(exponent).dtype, n);
    };
    if (is(2)) return apply(Fn::Mul, {base, base});
    if (is(3)) return apply(Fn::Mul, {apply(Fn::Mul, {base, base}), base});
    return apply(Fn::Pow, {base, exponent});
  }

  TileValue cast(TileValue v, DType to) {
    return op(v).dtype == to ? v : map(Elementwise::conversion(op(v).dtype, to), to, {v});
  }

  TileValue checked_cast(const Instruction& in, TileValue v, DType to) {
    if (!in.data_check) return cast(v, to);
    if (!in.checks_overflow()) {
      const auto measured = [&] { return in.fn == Fn::Abs ? apply(Fn::Abs, {v}) : v; };
      const TileValue passes = to == DType::Bool ? v : apply(Fn::LessEqual, {measured(), literal(to, in.literal)});
      emit({.kind = Kind::Require,
            .dtype = DType::Bool,
            .args = {passes, kNoValue, kNoValue},
            .data_check = *in.data_check,
            .always = true});
      return v;
    }
    const TileValue wide = cast(v, DType::F32), narrow = cast(wide, to);
    emit({.kind = Kind::Overflow,
          .dtype = to,
          .args = {narrow, wide, kNoValue},
          .data_check = *in.data_check,
          .always = true});
    return narrow;
  }

  TileIndex index_of(const Expr& expr) {
    TileIndex index{.offset = ExprAccess::offset(expr)};
    for (const Term& term : ExprAccess::terms(expr)) {
      const Atom& first = term.factors.front();
      if (term.factors.size() == 1 && first.kind == Atom::Kind::Symbol && walk_of_.contains(first.symbol.id)) {
        const int walk = walk_of_[first.symbol.id];
        index.strides.emplace_back(walk, term.coefficient);
        if (walks_[walk].dimension >= 0) index.steps[walks_[walk].dimension] = term.coefficient;
        continue;
      }
      TileValue product = atom(first);
      for (const Atom& factor : std::span(term.factors).subspan(1)) product = apply(Fn::Mul, {product, atom(factor)});
      if (term.coefficient != 1) product = apply(Fn::Mul, {product, integer(term.coefficient)});
      index.rest = index.rest == kNoValue ? product : apply(Fn::Add, {index.rest, product});
    }
    return index;
  }

  TileValue atom(const Atom& a) {
    if (a.kind == Atom::Kind::Symbol) {
      return walk_of_.contains(a.symbol.id) ? integer(ExprAccess::of(a)) : bindings_.at(a.symbol.id).value;
    }
    const std::vector<TileValue> args{integer(a.a), integer(a.b)};
    switch (a.kind) {
      case Atom::Kind::Div: return map(Elementwise::floor_quotient(), DType::I64, args);
      case Atom::Kind::Mod: return map(Elementwise::floor_remainder(), DType::I64, args);
      default: return apply(a.kind == Atom::Kind::Min ? Fn::Min : Fn::Max, args);
    }
  }

  /// The expression as an int64 value.
  TileValue integer(const Expr& expr) {
    if (const auto known = integers_.find(expr); known != integers_.end()) return known->second;
    TileIndex linear = index_of(expr);
    TileValue value = std::exchange(linear.rest, kNoValue);
    if (value == kNoValue || linear.offset != 0 || !linear.strides.empty()) {
      const TileValue ramp = emit({.kind = Kind::Ramp, .dtype = DType::I64, .index = std::move(linear)});
      value = value == kNoValue ? ramp : apply(Fn::Add, {value, ramp});
    }
    return integers_[expr] = value;
  }

  std::vector<TileIndex> predicates_of(const Instruction& in) {
    std::vector<TileIndex> predicates;
    for (const Expr& predicate : std::span(in.predicates).first(std::min(in.predicates.size(), kMaxPredicates - 1))) {
      predicates.push_back(index_of(predicate));
    }
    if (in.predicates.size() >= kMaxPredicates) {
      Expr least = in.predicates.back();
      for (const Expr& predicate : std::span(in.predicates).subspan(kMaxPredicates - 1)) least = min(least, predicate);
      predicates.push_back(index_of(least));
    }
    return predicates;
  }

  TileValue bind(const Instruction& in, TileValue position) {
    const TileValue clamped = apply(Fn::Max, {apply(Fn::Min, {position, integer(in.expr - 1)}), integer(0)});
    bindings_[in.symbol] = {.value = clamped, .empty = in.expr.range().hi <= 0};
    return kNoValue;
  }

  TileValue load(const Instruction& in) {
    for (const Symbol& symbol : in.expr.symbols()) {
      if (bindings_.contains(symbol.id) && bindings_[symbol.id].empty) return literal(in.dtype, int64_t{0});
    }
    const loops::Operand& operand = source_.operands[in.operand];
    return cast(emit({.kind = Kind::Load,
                      .dtype = operand.storage,
                      .buffer = operand.buffer,
                      .index = index_of(in.expr),
                      .predicates = predicates_of(in)}),
                in.dtype);
  }

  TileValue store(const Instruction& in, TileValue value) {
    const loops::Operand& operand = source_.operands[in.operand];
    emit({.kind = Kind::Store,
          .dtype = operand.storage,
          .args = {checked_cast(in, value, operand.storage), kNoValue, kNoValue},
          .buffer = operand.buffer,
          .index = index_of(in.expr),
          .always = true});
    return kNoValue;
  }

  TileValue reduce(const Instruction& in, TileValue value) {
    TileNest& nest = result_.nests.back();
    Span inner = 0;
    for (const Walk& walk : nest.walks) inner |= walk.dimension < 0 ? 0 : 1U << walk.dimension;
    const TileValue result = emit({.kind = Kind::Reduce,
                                   .dtype = in.dtype,
                                   .span = inner,
                                   .args = {value, kNoValue, kNoValue},
                                   .predicates = predicates_of(in),
                                   .reduction = static_cast<int>(nest.reductions.size()),
                                   .always = true});
    const bool is_long_sum = in.fn == Fn::Add && in.dtype == DType::F32 && block_count(nest.walks) > kShortSum;
    const DType total = is_long_sum ? DType::F64 : in.dtype;
    nest.reductions.push_back({.op = result,
                               .input_span = op(result).span,
                               .combine = Elementwise::function(in.fn, in.dtype),
                               .combine_rows = in.dtype == DType::F32 ? float_row_reduction(in.fn) : nullptr,
                               .identity = bits_of(in.dtype, identity(in.fn, in.dtype)),
                               .total_dtype = total,
                               .widen = Elementwise::conversion(in.dtype, total),
                               .accumulate = Elementwise::function(in.fn, total),
                               .narrow = Elementwise::conversion(total, in.dtype),
                               .total_identity = bits_of(total, identity(in.fn, total))});
    // Later loop nests see the result, which the loop nest's own walks no longer move.
    TileOp& reduced = result_.ops[result];
    reduced.span &= ~inner;
    reduced.depends =
        (reduced.depends & ((Changes{1} << tiling_.outer.size()) - 1)) | resized(reduced.span) | kFirstTile;
    return result;
  }

  const loops::Program& source_;
  const Tiling tiling_;
  TileProgram result_;
  std::vector<TileValue> registers_;
  std::map<int, Binding> bindings_;

  // Of the current loop nest.
  std::vector<Walk> walks_;
  std::map<int, int> walk_of_;  // by Index symbol
  std::map<std::pair<TileValue, Span>, TileValue> expansions_;
  std::map<Expr, TileValue, ExprLess> integers_;
};

}  // namespace

TileProgram lower(const loops::Program& program) { return Lowering(program).finish(); }

}  // namespace ingot::cpu
