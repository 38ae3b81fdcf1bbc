#include "cpu/products/split_epilogue.h"

#include <algorithm>

#include "loops/builder.h"

namespace ingot::cpu {
namespace {

using loops::Instruction;
using loops::Opcode;
using loops::Reg;

class EpilogueSplitter {
 public:
  EpilogueSplitter(const loops::Program& epilogue, Schedule& schedule)
      : program_(epilogue),
        schedule_(schedule),
        dense_(loops::dense_address(epilogue.axes)),
        end_(static_cast<Reg>(std::ranges::find(epilogue.code, Opcode::Accumulator, &Instruction::opcode) -
                              epilogue.code.begin())) {
    for (const loops::Axis& axis : epilogue.axes) point_[axis.id] = finish_.add_axis(axis.extent);
    value_ = finish_.accumulator(DType::F32);
  }

  /// Follows the sum through a use that is `fn` of it and a term for each channel.
  void take_channel_term(Fn fn) {
    const std::optional<Reg> term = other_operand(fn);
    if (!term || !varies_by_channel_alone(*term)) return;
    const Instruction& own = program_.code[*term];
    const loops::Axis& channels = program_.axes.back();
    loops::Operand vector;
    if (is_float_load(own, channels.index())) {
      vector = program_.operands[own.operand];
    } else {
      vector.buffer = schedule_.add_scratch(channels.extent * int64_t{sizeof(float)});
      split_.channel_terms.push_back(term_program(*term, vector));
    }
    advance(fn, finish_.load(vector, loops::substituted(channels.index(), point_)));
  }

  void take_residual() {
    const std::optional<Reg> term = other_operand(Fn::Add);
    if (!term || !is_float_load(program_.code[*term], dense_)) return;
    advance(Fn::Add, finish_.load(program_.operands[program_.code[*term].operand], loops::substituted(dense_, point_)));
  }

  SplitEpilogue finish() && {
    // The finish stores where the epilogue stores its value anyway, or where the only result will replace it.
    const auto is_dense_store = [&](const Instruction& in) {
      return in.opcode == Opcode::Store && in.expr == dense_ && program_.operands[in.operand].storage == DType::F32;
    };
    const auto own = std::ranges::find_if(
        program_.code, [&](const Instruction& in) { return is_dense_store(in) && in.args[0] == end_; });
    const Instruction* const store = own != program_.code.end() ? &*own : loops::only_store(program_);
    const loops::Operand target =
        store && is_dense_store(*store)
            ? program_.operands[store->operand]
            : loops::Operand{schedule_.add_scratch(product(loops::extents_of(program_.axes)) * int64_t{sizeof(float)})};
    finish_.store(target, loops::substituted(dense_, point_), value_);
    split_.finish = finish_.finish();

    loops::Builder rest;
    for (const loops::Axis& axis : program_.axes) rest.add_axis(axis.extent);
    Reg reg = 0;
    rest.paste(program_, point_, [&](const Instruction& in) -> std::optional<Reg> {
      const Reg at = reg++;
      if (at == end_ || in.opcode == Opcode::Accumulator) return rest.load(target, loops::substituted(dense_, point_));
      return at == own - program_.code.begin() ? std::optional(in.args[0]) : std::nullopt;
    });
    if (loops::Program program = rest.finish(); !program.code.empty()) split_.rest = std::move(program);
    return std::move(split_);
  }

 private:
  bool is_float_load(const Instruction& in, const Expr& address) const {
    return in.opcode == Opcode::Load && in.predicates.empty() && in.expr == address &&
           program_.operands[in.operand].storage == DType::F32;
  }

  /// The one instruction that uses the value so far, if there is just one use.
  std::optional<Reg> only_user() const {
    std::optional<Reg> user;
    for (Reg reg = 0; reg < program_.code.size(); ++reg) {
      const auto uses = std::ranges::count(program_.code[reg].args, end_);
      if (uses > 1 || (uses == 1 && user)) return std::nullopt;
      if (uses == 1) user = reg;
    }
    return user;
  }

  std::optional<Reg> other_operand(Fn fn) const {
    const std::optional<Reg> user = only_user();
    if (!user) return std::nullopt;
    const Instruction& in = program_.code[*user];
    if (in.opcode != Opcode::Apply || in.fn != fn || (fn == Fn::Sub && in.args[0] != end_)) return std::nullopt;
    return in.args[in.args[0] == end_ ? 1 : 0];
  }

  void advance(Fn fn, Reg operand) {
    value_ = finish_.apply(fn, {value_, operand});
    end_ = only_user().value_or(end_);
  }

  bool varies_by_channel_alone(Reg reg) const {
    std::vector<bool> alone;
    for (const Instruction& in : std::span(program_.code).first(reg + 1)) {
      const auto is_other = [&](const Symbol& s) {
        return s.kind == Symbol::Kind::Index && s.id != program_.axes.back().id;
      };
      alone.push_back(in.opcode != Opcode::Accumulator && in.predicates.empty() && !in.data_check &&
                      std::ranges::none_of(in.expr.symbols(), is_other) &&
                      std::ranges::all_of(in.args, [&](Reg arg) -> bool { return alone[arg]; }));
    }
    return alone.back();
  }

  loops::Program term_program(Reg term, loops::Operand vector) const {
    loops::Builder builder;
    loops::IndexMap point;
    for (const loops::Axis& axis : program_.axes) point[axis.id] = 0;
    const Expr channel = point[program_.axes.back().id] = builder.add_axis(program_.axes.back().extent);
    loops::Program head = program_;
    head.code.resize(term + 1);
    head.code.push_back({.opcode = Opcode::Store, .args = {term}});
    size_t seen = 0;
    builder.paste(head, point, [&](const Instruction& in) -> std::optional<Reg> {
      if (++seen == head.code.size()) builder.store(vector, channel, in.args[0]);
      return in.opcode == Opcode::Store ? std::optional(in.args[0]) : std::nullopt;
    });
    return builder.finish();
  }

  const loops::Program& program_;
  Schedule& schedule_;
  const Expr dense_;
  loops::Builder finish_;
  loops::IndexMap point_;  // the finish's and the rest's indices
  Reg end_, value_ = 0;    // the value so far, in the epilogue and in the finish
  SplitEpilogue split_;
};

}  // namespace

SplitEpilogue split_epilogue(const loops::Program& epilogue, Schedule& schedule, bool may_finish, bool may_scale) {
  EpilogueSplitter splitter(epilogue, schedule);
  if (may_scale) {
    splitter.take_channel_term(Fn::Sub);
    splitter.take_channel_term(Fn::Mul);
  }
  if (may_finish) {
    splitter.take_channel_term(Fn::Add);
    splitter.take_residual();
  }
  return std::move(splitter).finish();
}

}  // namespace ingot::cpu
