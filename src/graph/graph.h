#pragma once

#include "base/levels.h"
#include "base/shared.h"
#include "graph/ops.h"
#include "graph/origins.h"

namespace ingot {

/// An index into Graph::values.
using ValueId = int;

struct Type {
  DType dtype = DType::F32;
  Shape shape;

  bool operator==(const Type&) const = default;
  int rank() const { return static_cast<int>(shape.size()); }
};

// Every pass copies the graph, and a large one's blocks on the heap do not stay in the processor's caches. So what
// repeats among values, or passes from graph to graph, is shared.

struct Value {
  Shared<Type> type;
  int producer = 0;  // an index into Graph::nodes
  /// How the value is held if fusion gives it a buffer. They are the type's own dtype and row-major until the
  /// precision and layout passes, and always so for the graph's inputs and outputs, apart from caches.
  DType storage = DType::F32;
  Shared<Layout> layout;
  /// The value is this ONNX tensor times 2^exponent, over `scale`. The name is empty for one that the model does not
  /// have.
  std::string tensor = {};
  int exponent = 0;
  double scale = 1;

  /// Whether it holds the quantized values of a tensor, which its storage type holds exactly.
  bool is_quantized() const { return type->dtype == DType::F32 && has_levels(storage); }
};

struct Node {
  Op op;
  std::vector<ValueId> inputs;
  ValueId result = 0;
  Origins origins;
};

struct Port {
  std::string name;
  ValueId value = 0;
};

/// A dynamic extent of the inputs, or a number that a host sync point finds during the run. Its index in Graph::sizes
/// is its symbol's id.
struct SizeInfo {
  std::string name;
  Range range;
  int64_t opt = 1;
  bool is_data_dependent = false;
  /// Whether nothing states a useful limit, so that `range` is assumed, and far wider than most runs need.
  bool is_open = false;
  /// That of an open data-dependent size, in terms of earlier sizes, if it has one.
  std::optional<Expr> bound = {};
};

/// An output that the context gives back to the next run as an input.
struct GraphState {
  size_t input = 0, output = 0;  // positions among the ports
  std::optional<int> axis;       // along which it grows
  bool is_cache = false;         // the passes choose its storage type and layout, which are the same on both sides
  bool is_kept = false;          // the run leaves it as it is, and the output is empty
};

/// Nodes come after their operands' producers. Each extent of an input is a constant or one bare symbol.
struct Graph {
  std::vector<Node> nodes;
  std::vector<Value> values;
  std::vector<Port> inputs, outputs;
  std::vector<SizeInfo> sizes;
  std::vector<ShapeGuard> guards;
  std::vector<GraphState> states = {};
  bool assumes_full_rows = false;  // during import, as Model::with_full_rows says

  const Type& type(ValueId v) const { return values[v].type; }
  const Node& producer(ValueId v) const { return nodes[values[v].producer]; }

  /// The producer's attributes, or null if it is another primitive.
  template <class T>
  const T* made_by(ValueId v) const {
    return std::get_if<T>(&producer(v).op);
  }
};

/// The shape rules. Throws an Error for operands that the primitive does not take.
Type infer(const Op& op, std::span<const Type> operands);

/// What passes need to know of a primitive that they do not name. Those from Kernel on are standalone.
enum class Role : uint8_t {
  Source,      // has no operands
  Pointwise,   // computes each element from those at its own position
  Reindexing,  // reads its one operand at positions that follow from its attributes
  Joining,     // takes each element from one of its operands, in the same way
  Indexing,    // reads its first operand at positions that the others give
  Reduction,
  Product,
  Kernel,    // has a kernel of its own in each back end
  Control,   // carries values through a branch, a loop or a plugin, or from the context
  SyncPoint  // the host acts on it, so it is never dead, and passes keep the order of such nodes
};

Role role_of(const Op& op);
/// As in "scatter".
std::string_view name_of(const Op& op);

/// Whether the primitive is one of those that ops.h calls standalone.
inline bool is_standalone(const Op& op) { return role_of(op) >= Role::Kernel; }
inline bool is_sync_point(const Op& op) { return role_of(op) == Role::SyncPoint; }
inline bool is_reindexing(const Op& op) { return role_of(op) == Role::Reindexing; }

/// The operands whose elements a fusable node only moves. Empty for a node that computes.
std::span<const ValueId> movement_sources(const Node& node);
inline bool is_movement(const Node& node) { return !movement_sources(node).empty(); }

/// Whether a node, whose result has this shape and the type of its first operand, also has that operand's elements.
bool changes_nothing(const Op& op, const Shape& shape);

/// Whether no window can lie wholly in the padding.
bool meets_data(const op::Window& window);

/// The data-dependent sizes that a host sync point gives their first values.
std::vector<int> defined_sizes(const Op& op);

/// Every expression among a primitive's attributes.
std::vector<Expr*> expressions_of(Op& op);

/// The sizes in a node's attributes, once for each expression that uses them.
std::vector<Symbol> sizes_used(const Node& node);

/// What ranges and pins call a value: its producer's origins, or an input's own name.
Origins names_of(const Graph& graph, ValueId value);

/// Whether the expression uses a data-dependent size.
bool is_data_dependent(const Graph& graph, const Expr& expr);

/// Whether the expression uses an open size.
bool is_open(const Graph& graph, const Expr& expr);

/// Whether the state's output is its input with more behind it in memory, so that the two can share a buffer.
bool grows_in_place(const Graph& graph, const GraphState& state);

/// For each value, whether it is the input or the output of a cache.
std::vector<bool> find_caches(const Graph& graph);

/// For each value, the indices of the nodes that read it, once for each use.
std::vector<std::vector<int>> consumers(const Graph& graph);

/// Checks order, types, storage and layouts. A fault is an internal error that names `stage`.
void verify(const Graph& graph, std::string_view stage);

/// "float32[s0, 3]".
std::string to_string(const Type& type);
/// "transpose[1, 0]".
std::string to_string(const Op& op);
/// One line for each node.
std::string to_string(const Graph& graph);
/// A name from the model, with backslashes and control characters escaped, so that it stays on its line.
std::string on_one_line(std::string_view name);

}  // namespace ingot
