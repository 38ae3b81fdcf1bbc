#pragma once

#include <map>

#include "graph/graph.h"

namespace ingot {

/// Appends nodes to a graph. References into the graph last only until the next append.
class Builder {
 public:
  enum class Folding : uint8_t { On, Off };

  /// With folding on, a node whose operands are all Constant or Extents becomes one itself, unless that would grow
  /// the data much (a large Broadcast or Iota), and a node that changes nothing gives back its operand.
  /// A Broadcast of a float constant always stays, so that passes see a bias as one; its readers fold through it.
  explicit Builder(Graph& graph, Folding folding = Folding::On) : graph_(graph), folding_(folding) {}

  Graph& graph() const { return graph_; }
  Type type(ValueId v) const { return graph_.type(v); }
  Shape shape(ValueId v) const { return graph_.type(v).shape; }
  DType dtype(ValueId v) const { return graph_.type(v).dtype; }

  /// The ONNX nodes that the next nodes stand for.
  const Origins& origins() const { return origins_; }
  void set_origins(Origins origins) { origins_ = std::move(origins); }
  void set_origin(std::string name) { origins_ = Origins(std::move(name)); }

  /// 1 in the runs that need the next nodes, and 0 in the rest. Measures, and guards on data-dependent sizes, apply
  /// only there.
  const Expr& condition() const { return condition_; }
  void set_condition(Expr condition) { condition_ = std::move(condition); }

  ValueId add(Op op, std::vector<ValueId> inputs = {});

  /// The limit of a data-dependent size that has no bound.
  static constexpr int64_t kMostMeasured = 1 << 30;

  Expr size(std::string name, Range range, int64_t opt, bool is_open = false);
  /// Drops the later ones, whose ids new sizes with other ranges may then take.
  void keep_sizes(size_t count);
  /// A new size that takes the value of `count`, an int64 scalar, during the run. A value outside 0 ... bound is an
  /// error then. `name` says what is counted, as in "the number of boxes kept".
  Expr measure(ValueId count, const Expr& bound, std::string name);
  /// The same where nothing bounds it.
  Expr measure(ValueId count, std::string name);
  ValueId input(std::string name, const Type& type);
  void output(std::string name, ValueId value);
  ValueId constant(LazyTensor value);
  ValueId scalar(DType dtype, Scalar value);

  /// Map and Broadcast by NumPy's rules. Symbolic extents that must agree become guards.
  ValueId map(Fn fn, std::vector<ValueId> operands);
  ValueId broadcast(ValueId value, const Shape& shape);
  /// The shape that NumPy's rules give to two operands. `broadcast` then adds the guards.
  Shape common_shape(Shape a, Shape b) const;
  /// The same elements under a shape whose extents must equal the value's, though they may be spelled differently.
  ValueId conform(ValueId value, const Shape& shape, const std::string& reason);

  /// The value at the sizes' `opt`, for choosing between assumptions.
  int64_t typical(const Expr& expr) const;

  /// Adds a guard, unless the bounds settle it. Throws an Error with `reason` if it can never hold.
  void require(const Expr& nonnegative, const std::string& reason);
  void require_equal(const Expr& a, const Expr& b, const std::string& reason);

 private:
  struct TypeLess {
    bool operator()(const Type& a, const Type& b) const;
  };

  ValueId append(Op op, std::vector<ValueId> inputs, const Type& type);
  std::optional<ValueId> hoist_broadcasts(const Op& op, const std::vector<ValueId>& inputs, const Shape& shape);
  bool stretches(const Expr& extent, const Expr& other) const;
  bool is_late(const Expr& extent, const Expr& other) const;

  Graph& graph_;
  Folding folding_;
  Origins origins_;
  Expr condition_ = 1;
  std::map<Type, Value, TypeLess> blanks_;  // what each new value of a type starts as
};

}  // namespace ingot
