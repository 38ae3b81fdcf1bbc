// The primitives' attributes. Axes are never negative, and nothing broadcasts or converts implicitly.
// A file in graph/primitives defines the `rules` of each.
#pragma once

#include <variant>

#include "base/lazy/tensor.h"
#include "base/plugin_call.h"
#include "base/scalar.h"
#include "base/shared.h"
#include "shape/shape.h"

namespace ingot::op {

template <class T>
struct Rules;

/// A graph input.
struct Input {
  static const Rules<Input> rules;
};

struct Constant {
  static const Rules<Constant> rules;
  LazyTensor value;
};

/// A small integer or bool tensor whose elements, in row-major order, are functions of the sizes.
struct Extents {
  static const Rules<Extents> rules;
  DType dtype = DType::I64;
  Dims dims;
  std::vector<Expr> elements;
};

/// The int64 vector 0, 1, ..., count - 1.
struct Iota {
  static const Rules<Iota> rules;
  Expr count;
};

/// A scalar function over operands of one shape.
struct Map {
  static const Rules<Map> rules;
  Fn fn;
};

/// Converts, and rounds even where the result is never stored. A cast to the same type is a copy, which can have
/// its own storage type and layout.
struct Cast {
  static const Rules<Cast> rules;
  DType to;
};

struct Reshape {
  static const Rules<Reshape> rules;
  Shape shape;
};

/// Axis k of the result is axis `order[k]` of the operand.
struct Transpose {
  static const Rules<Transpose> rules;
  std::vector<int> order;
};

/// Repeats axes of extent 1. The rank stays.
struct Broadcast {
  static const Rules<Broadcast> rules;
  Shape shape;
};

/// result[i] = operand[starts + i * steps], on every axis. A step may be negative.
struct Slice {
  static const Rules<Slice> rules;
  std::vector<Expr> starts;
  std::vector<int64_t> steps;
  Shape shape;
};

/// Surrounds the first operand with the second, a scalar. A negative pad crops.
struct Pad {
  static const Rules<Pad> rules;
  std::vector<Expr> before, after;
};

struct Concat {
  static const Rules<Concat> rules;
  int axis = 0;
};

/// Operands: the data, then one or more int64 index tensors, all of the result's shape. Axis a of the data is read
/// at the result's position along axis `follows[a]` or, where that is kIndexed, at the next index tensor's element,
/// clamped into the axis.
struct Gather {
  static const Rules<Gather> rules;
  static constexpr int kIndexed = -1;

  std::vector<int> follows;
};

/// Combines by Add, Mul, Min or Max over sorted axes, which keep extent 1. Sums are kept in the compute type.
struct Reduce {
  static const Rules<Reduce> rules;
  Fn combine;
  std::vector<int> axes;
};

/// As Reduce, over a sliding window with one entry for every axis. Padding takes no part.
struct Window {
  static const Rules<Window> rules;
  Fn combine;
  std::vector<WindowAxis> axes;
};

/// [batch..., M, K] times [batch..., K, N], with equal batch extents, or times one shared [K, N].
struct Matmul {
  bool widens = false;  // 16-bit floats give a float32 result; only the passes after the choice of precision see it

  static const Rules<Matmul> rules;
};

/// [N, C, spatial...] with weights [O, C / groups, taps...], or [C, O / groups, taps...] when transposed.
struct Conv {
  static const Rules<Conv> rules;
  std::vector<WindowAxis> axes;  // the spatial ones
  int64_t groups = 1;
  bool transposed = false;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(axes, groups, transposed);
  }
};

// The rest are standalone: nothing fuses into them, and their operands and results are dense and row-major. Those
// that compute take no 16-bit floats.

/// Operands: data [P, W], int64 rows [U], updates [U, W]. One after another, each update replaces its row of the data,
/// or is combined with it by Add, Mul, Min or Max. An update whose row is not in 0 ... P - 1 is dropped.
struct Scatter {
  static const Rules<Scatter> rules;
  std::optional<Fn> combine;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(combine);
  }
};

/// The running Add or Mul along each row of [R, N], the element itself included.
struct Scan {
  static const Rules<Scan> rules;
  Fn combine = Fn::Add;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(combine);
  }
};

/// For each row of [R, N], the int64 positions of its first `count` elements in sorted order. Equal elements keep
/// their order, and NaN is the largest.
struct Sort {
  static const Rules<Sort> rules;
  Expr count;
  bool descending = false;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(count, descending);
  }
};

/// An int64 vector as long as the bool operand, which starts with the positions of the true elements. The rest of it
/// is unspecified.
struct NonZero {
  static const Rules<NonZero> rules;

  template <class Archive>
  void serialize(Archive& /*archive*/) {}
};

/// Operands: float32 boxes [R, N, 4] as the low and then the high corner, bool candidates [R, N], and two scalars, a
/// float32 threshold and an int64 limit. Gives bool [R, N]. Along each row a candidate is kept unless `limit` are kept
/// already, or its intersection over union with one of those exceeds the threshold.
struct Nms {
  static const Rules<Nms> rules;

  template <class Archive>
  void serialize(Archive& /*archive*/) {}
};

/// The steps of a recurrent layer with the usual activations, and ONNX's order of its G gates. A GRU resets after its
/// product. Operands: each gate's share of the input [T, B, D, G * H]; weights [D, G * H, H]; a bias [D, H] for a GRU's
/// last product; the first states [S, B, D, H], of which an LSTM has two; all float32; and int64 lengths [B], which are
/// clamped to 0 ... T. Gives [T + S, B, D, H]: the outputs, with zeros past a row's length, and then the last states.
struct Recurrent {
  static const Rules<Recurrent> rules;
  enum class Cell : uint8_t { Tanh, Gru, Lstm };

  Cell cell = Cell::Lstm;
  int forwards = 1;  // so many of the D directions; the rest start at a row's last step

  int gates() const { return cell == Cell::Lstm ? 4 : cell == Cell::Gru ? 3 : 1; }
  int states() const { return cell == Cell::Lstm ? 2 : 1; }
  template <class Archive>
  void serialize(Archive& archive) {
    archive(cell, forwards);
  }
};

/// Gives a data-dependent size the value of the operand, an int64 scalar, where `when` is 1. Elsewhere the size is 0.
/// It comes before every use of the size, and is never dead. Nothing reads its result.
struct Measure {
  static const Rules<Measure> rules;
  int size = 0;
  Expr when = 1;
};

/// The first operand where the condition is 1, and the second where it is 0. They have one type and rank. What only
/// the other one needs is not computed.
struct Choose {
  static const Rules<Choose> rules;
  Expr condition;
};

/// Sizes by id, and the values that they take.
using Assignments = std::vector<std::pair<int, Expr>>;

/// Opens a loop, whose body is the nodes up to its Repeat. Where `when` is 1, it runs at most `count` times. The result
/// only ties the loop's other primitives to it, and they alone take values out of the body.
struct Loop {
  static const Rules<Loop> rules;
  Expr count, when;
  /// The data-dependent sizes that may differ between iterations, with their values in the first.
  Assignments sizes = {};
};

/// Operands: a value and a Loop. Gives that value in the first iteration, and what the Repeat hands on in the others.
struct Carry {
  static const Rules<Carry> rules;
  Shape shape;
};

/// Closes a loop. Operands: its Loop; each Carry, and its next value; and the rows to stack, one for each of `totals`.
/// Another iteration may follow where `condition` is 1. `when` is 1 in the runs that have an iteration.
struct Repeat {
  static const Rules<Repeat> rules;
  Expr condition, when;
  /// The next values of the Loop's sizes, and the sizes that keep their last values for the nodes after the loop.
  Assignments sizes = {}, exits = {};
  /// The data-dependent sizes that get the numbers of rows stacked.
  std::vector<int> totals = {};
};

/// Operands: a Carry and its Repeat. Gives the value that the loop ended with.
struct Last {
  static const Rules<Last> rules;
  Shape shape;
};

/// The rows number `index` of the operand, a Repeat, from all iterations and joined along the first axis.
struct Stack {
  static const Rules<Stack> rules;
  int index = 0;
  DType dtype = DType::F32;
  Shape shape;
};

/// Two int64 from which random numbers are hashed: the context's seed, and the number of its run.
struct Draw {
  static const Rules<Draw> rules;
};

/// A plugin's operator, with results of these types and shapes. Its own value is an int64 scalar that stands for them
/// all: it is never stored, and only Results read it.
struct Custom {
  static const Rules<Custom> rules;
  Shared<PluginCall> call;
  std::vector<DType> dtypes;
  std::vector<Shape> shapes;
};

/// One result of its operand, a Custom.
struct Result {
  static const Rules<Result> rules;
  int index = 0;
  DType dtype = DType::F32;
  Shape shape;
};

}  // namespace ingot::op

namespace ingot {

using Op =
    std::variant<op::Input, op::Constant, op::Extents, op::Iota, op::Map, op::Cast, op::Reshape, op::Transpose,
                 op::Broadcast, op::Slice, op::Pad, op::Concat, op::Gather, op::Reduce, op::Window, op::Matmul,
                 op::Conv, op::Scatter, op::Scan, op::Sort, op::NonZero, op::Nms, op::Recurrent, op::Measure,
                 op::Choose, op::Loop, op::Carry, op::Repeat, op::Last, op::Stack, op::Draw, op::Custom, op::Result>;

}  // namespace ingot
