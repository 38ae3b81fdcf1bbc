// Operators that write elements by position. Each numbers the data's leading axes as rows, for one op::Scatter.
#include <map>
#include <numeric>

#include "base/tensors.h"
#include "graph/fold.h"
#include "onnx/call.h"
#include "onnx/checks.h"
#include "onnx/slice_assignment.h"

namespace ingot::onnx {
namespace {

/// The row-major numbers of positions.
class Rows {
 public:
  Rows(Builder& builder, const Shape& shape) : number_(broadcast(extents(builder, {0}, {}), shape)) {}

  /// Adds an axis whose positions are known to lie inside it.
  void add_inside(Var position, const Expr& extent) { number_ = number_ * extent + position; }
  void add(Var indices, const Expr& extent) { add_inside(wrap_indices(indices, extent), extent); }
  Var numbers() const { return number_; }

 private:
  Var number_;
};

Var scatter_mean(Var data, Var rows, Var updates) {
  if (data.dtype() == DType::Bool) fail("expected numbers to average, found bool");
  const DType wide = is_float(data.dtype()) ? DType::F64 : is_signed_integer(data.dtype()) ? DType::I64 : DType::U64;
  const Var sums = scatter(cast(data, wide), rows, cast(updates, wide), Fn::Add), one = Operand(1).like(sums);
  const Var counts = unsqueeze(scatter(broadcast(one, {data.extent(0)}), rows, broadcast(one, rows.shape()), Fn::Add),
                               1, data.rank() - 1);
  // Integers round down.
  const Var mean = wide == DType::I64 ? sums / counts - cast(map(Fn::Rem, {sums, counts}) < 0, wide) : sums / counts;
  return cast(mean, data.dtype());
}

/// Into how many equal blocks the data and the updates divide, so that each block has the same rows written.
int64_t count_blocks(std::span<const int64_t> rows, int64_t height) {
  const int64_t count = std::ssize(rows), most = std::gcd(count, height);
  for (int64_t blocks = most; blocks > 1; --blocks) {
    if (most % blocks != 0) continue;
    const int64_t each = count / blocks, period = height / blocks;
    bool repeats = true;
    for (int64_t i = 0; i < count && repeats; ++i)
      repeats = i < each ? rows[i] < period : rows[i] == rows[i - each] + period;
    if (repeats) return blocks;
  }
  return 1;
}

/// An assignment to a few known runs of rows, each of which a padded mask selects. A table with a source for each row
/// would make a loop that assigns to every row in turn cost the square of its length to build.
std::optional<Var> splice_rows(Var data, Var rows, Var updates) {
  constexpr size_t kMostRuns = 4;
  const Graph& graph = data.builder->graph();
  ValueId source = data.id;
  while (is_reindexing(graph.producer(source).op)) source = graph.producer(source).inputs[0];
  // With a table, a constant result folds, and codes need no zero to pad with.
  if (stored_constant(graph, source) || data.coded) return std::nullopt;
  const int64_t height = data.extent(0).constant().value_or(0), count = updates.extent(0).constant().value_or(height);
  if (height / kMaxMaskGrowth <= count) return std::nullopt;
  const std::optional<Tensor> known = known_tensor(graph, rows.id);
  if (!known) return std::nullopt;
  const std::span numbers(known->data<const int64_t>(), count);
  const int64_t blocks = count_blocks(numbers, height), period = height / blocks;
  std::map<int64_t, int64_t> sources;  // the last update of each row
  for (int64_t i = 0; i < count / blocks; ++i) sources[numbers[i]] = i;

  struct Run {
    int64_t row, update, length;
  };
  std::vector<Run> runs;
  for (const auto& [row, update] : sources) {
    if (runs.empty() || row - runs.back().row != runs.back().length ||
        update - runs.back().update != runs.back().length) {
      runs.push_back({row, update, 0});
    }
    ++runs.back().length;
  }
  if (runs.size() > kMostRuns) return std::nullopt;

  data = regroup(data, 0, 1, {blocks, period});
  updates = regroup(updates, 0, 1, {blocks, count / blocks});
  const Var yes = constant(*data.builder, filled(DType::Bool, {}, int64_t{1}));
  for (const auto& [row, update, length] : runs) {
    const int64_t after = period - row - length;
    const Var mask = pad(broadcast(yes, {length}), 0, row, after, 0), part = slice(updates, 1, update, length);
    data = select(unsqueeze(mask, 1, data.rank() - 2), length == 1 ? part : pad(part, 1, row, after, 0), data);
  }
  return data;
}

std::string_view reduction_of(const Call& c) {
  return c.choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
}

/// The rows are the first `depth` axes of the first input.
Var write_rows(const Call& c, int depth, Var rows, Var updates) {
  const Shape shape = c[0].shape();
  const Var data = regroup(c[0], 0, depth, {product(std::span(shape).first(depth))});
  const std::string_view reduction = reduction_of(c);
  if (reduction == "mean") return reshape(scatter_mean(data, rows, updates), shape);
  for (const Fn fn : {Fn::Add, Fn::Mul, Fn::Min, Fn::Max}) {
    if (reduction == info(fn).name) return reshape(scatter(data, rows, updates, fn), shape);
  }
  const Expr count = product(rows.shape());
  if (!stored_constant(c.builder.graph(), rows.id) || !data.extent(0).is_constant() || count == 0) {
    return reshape(scatter(data, rows, updates), shape);
  }
  // With known positions, as in a slice assignment, each row can pick its source, and that fuses.
  updates = regroup(updates, 0, rows.rank(), {count});
  if (const auto spliced = splice_rows(data, rows, updates)) return reshape(*spliced, shape);
  const Var source = scatter(broadcast(extents(c.builder, {-1}, {}), {data.extent(0)}), rows, iota(c.builder, count));
  const Var picked = take(updates, 0, source);
  return reshape(select(unsqueeze(0 <= source, 1, data.rank() - 1), picked, data), shape);
}

Var scatter_nd(const Call& c) {
  const Var data = c[0], indices = c[1];
  const int64_t depth = constant_of(indices.extent(-1), "the number of indexed axes");
  if (depth > data.rank())
    fail("expected indices for at most {} axes, found {}", data.rank(), to_string(indices.shape()));
  Shape shape = indices.shape();
  shape.pop_back();
  const Shape grid = shape;
  for (int64_t a = depth; a < data.rank(); ++a) shape.push_back(data.extent(a));
  const std::string reason = fmt::format("expected updates of {}, found {}", to_string(shape), to_string(c[2].shape()));
  const Var updates{&c.builder, c.builder.conform(c[2].id, shape, reason), nullptr, c[2].coded};
  if (reduction_of(c) == "none") {
    if (const std::optional<Var> assigned = assign_slice(data, indices, updates)) return *assigned;
  }
  Rows rows(c.builder, grid);
  for (int a = 0; a < depth; ++a) rows.add(reshape(slice(indices, -1, a, 1), grid), data.extent(a));
  return write_rows(c, static_cast<int>(depth), rows.numbers(), updates);
}

Var scatter_elements(const Call& c) {
  const Var data = c[0];
  Var indices = c[1];
  const int axis = c.axis(0);
  if (indices.rank() != data.rank())
    fail("expected indices of rank {}, found {}", data.rank(), to_string(indices.shape()));
  const std::string reason =
      fmt::format("expected updates of {}, found {}", to_string(indices.shape()), to_string(c[2].shape()));
  const Var updates{&c.builder, c.builder.conform(c[2].id, indices.shape(), reason), nullptr, c[2].coded};

  // Indices that were expanded over whole trailing axes move whole rows.
  const Graph& graph = c.builder.graph();
  const Shape distinct =
      c.builder.shape(graph.made_by<op::Broadcast>(indices.id) ? graph.producer(indices.id).inputs[0] : indices.id);
  int depth = data.rank();
  while (depth - 1 > axis && distinct[depth - 1] == 1 && indices.extent(depth - 1) == data.extent(depth - 1) &&
         data.extent(depth - 1).range().lo > 0) {
    --depth;
    indices = squeeze(slice(indices, depth, 0, 1), {depth});
  }
  Rows rows(c.builder, indices.shape());
  for (int a = 0; a < depth; ++a) {
    if (a == axis) {
      rows.add(indices, data.extent(a));
      continue;
    }
    c.builder.require(
        data.extent(a) - indices.extent(a),
        fmt::format("expected indices no larger than {}, found {}", to_string(data.shape()), to_string(c[1].shape())));
    rows.add_inside(iota(c.builder, indices.extent(a), depth - a - 1), data.extent(a));
  }
  return write_rows(c, depth, rows.numbers(), updates);
}

}  // namespace

Operators scatter_operators() {
  constexpr std::string_view kInOrder = "Updates apply in order";
  return {
      {"Scatter", scatter_elements, "axis", Operator::kPlain, kInOrder},
      {"ScatterElements", scatter_elements, "axis reduction", Operator::kPlain, kInOrder},
      {"ScatterND", scatter_nd, "reduction", Operator::kPlain, kInOrder},
  };
}

}  // namespace ingot::onnx
