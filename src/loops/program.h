// The loop program of a fused group: the one form in which every back end gets fused work.
#pragma once

#include <variant>

#include "base/scalar.h"
#include "shape/shape.h"

namespace ingot {

/// An index into a plan's buffers.
using BufferId = int;

}  // namespace ingot

namespace ingot::loops {

/// An index into Program::code. It names that instruction's result.
using Reg = int;

/// A buffer as a program sees it. Addresses count elements of `storage`.
struct Operand {
  BufferId buffer = 0;
  DType storage = DType::F32;

  bool operator==(const Operand&) const = default;
  template <class Archive>
  void serialize(Archive& archive) {
    archive(buffer, storage);
  }
};

/// A loop of Index symbol `id` over 0 ... extent - 1. No two loops or Binds of a program share an id.
struct Axis {
  int id = 0;
  Expr extent;

  Symbol symbol() const { return {Symbol::Kind::Index, id, {0, std::max<int64_t>(extent.range().hi, 1) - 1}}; }
  Expr index() const { return Expr(symbol()); }

  template <class Archive>
  void serialize(Archive& archive) {
    archive(id, extent);
  }
};

enum class Opcode : uint8_t {
  Literal,      // `literal`
  Index,        // `expr`, converted to `dtype`
  Load,         // operands[operand][expr]; 0, without touching memory, if any predicate is negative
  Accumulator,  // in an epilogue, the convolution's or matrix product's sum at this point; of a pair, sum `operand`
  Apply,        // fn(args...)
  Cast,         // args[0] converted to `to`; for a 16-bit float, rounded to it and held as F32
  Bind,         // gives Index symbol `symbol` the value args[0] (I64), clamped to 0 ... expr - 1; no result
  Reduce,       // args[0] combined by `fn` over the loop nest's axes, leaving out points where a predicate is negative
  Store,        // operands[operand][expr] = args[0], rounded to the storage type; no result. Only the CUDA back end
                // gives one predicates, in its own epilogues
};

struct Instruction {
  Opcode opcode = Opcode::Literal;
  DType dtype = DType::F32;  // of the result; never a 16-bit float
  std::vector<Reg> args;
  Fn fn = Fn::Add;
  DType to = DType::F32;
  int operand = 0, symbol = 0;
  Expr expr;
  std::vector<Expr> predicates;
  Scalar literal;
  /// An index into Plan::data_checks. On a Store or Cast to F16, it fires if a finite value becomes infinite. A checked
  /// Cast to bool or F32 changes nothing. It fires on false, and on NaN or a value above `literal`; by magnitude if
  /// `fn` is Abs.
  std::optional<int> data_check;

  bool checks_overflow() const { return data_check && (opcode == Opcode::Store || to == DType::F16); }

  template <class Archive>
  void serialize(Archive& archive) {
    archive(opcode, dtype, args, fn, to, operand, symbol, expr, predicates, literal, data_check);
  }
};

/// The instructions code[begin, end), run at every point of `axes` (outermost first), or once if there are none.
struct LoopNest {
  std::vector<Axis> axes;
  Reg begin = 0, end = 0;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(axes, begin, end);
  }
};

/// At each point of `axes`, in any order or in parallel, the loop nests run one after another.
///
/// An instruction may use earlier results and Binds of its own loop nest (but not its Reduces), the Reduces of earlier
/// loop nests, and anything from earlier loop nests that have no axes. No element is both loaded and stored, and no two
/// points store to one element.
///
/// A pointwise group is one loop nest without axes. A pool is a loop nest over the window, then one that stores. A
/// softmax is three loop nests over the row. Axes are ordered so that the last moves fastest through memory.
struct Program {
  std::vector<Axis> axes;
  std::vector<LoopNest> nests;
  std::vector<Instruction> code;
  std::vector<Operand> operands;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(axes, nests, code, operands);
  }
};

/// Checks the rules above, as far as they show in the text. A fault is an internal error.
void verify(const Program& program);

/// One line for each loop and instruction. Operands print by position, so equal work has equal text.
std::string to_string(const Program& program);

}  // namespace ingot::loops
