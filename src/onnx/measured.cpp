#include "onnx/measured.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.h"
#include "graph/fold.h"
#include "graph/intervals.h"
#include "onnx/known.h"

namespace ingot::onnx {
namespace {

/// Redoes the making of a vector element by element, so that folding can see which elements are known.
class Splitter {
 public:
  explicit Splitter(Builder& builder) : builder_(builder) {}

  const Vars& split(ValueId value) {
    if (!known_.contains(value)) known_[value] = elements(value);
    return known_[value];
  }

 private:
  int64_t count(ValueId v) const { return product(builder_.shape(v)).constant().value_or(kMaxExtents + 1); }

  Vars elements(ValueId value) {
    const Node node = builder_.graph().producer(value);
    const bool can_split = count(value) > 1 && !node.inputs.empty() &&
                           std::ranges::all_of(node.inputs, [&](ValueId v) { return count(v) <= kMaxExtents; });
    const bool is_pointwise = std::holds_alternative<op::Map>(node.op) || std::holds_alternative<op::Cast>(node.op);
    const auto positions = can_split ? moved_positions(builder_.graph(), node.op, node.inputs) : std::nullopt;
    Vars all, result;
    if (positions) {
      for (const ValueId v : node.inputs) std::ranges::copy(split(v), std::back_inserter(all));
    }
    for (int64_t i = 0; i < count(value); ++i) {
      if (positions) {
        result.push_back(all[(*positions)[i]]);
      } else if (can_split && is_pointwise) {
        Vars operands;
        for (const ValueId v : node.inputs) operands.push_back(split(v)[i]);
        result.push_back(make(node.op, operands));
      } else {
        result.push_back(reshape(slice(reshape({&builder_, value}, {count(value)}), 0, i, 1), {}));
      }
    }
    return result;
  }

  Builder& builder_;
  std::map<ValueId, Vars> known_;
};

}  // namespace

Vars elements_of(Var x, std::string_view what) {
  if (const int64_t count = constant_of(product(x.shape()), what); count > kMaxExtents) {
    fail(ErrorKind::Unsupported, "expected at most {} numbers for {}, which the data decides, found {}", kMaxExtents,
         what, count);
  }
  return Splitter(*x.builder).split(x.id);
}

Vars scalars_of(Var x, std::string_view what) {
  Vars scalars = elements_of(x, what);
  for (Var& scalar : scalars) scalar = cast(scalar, DType::I64);
  return scalars;
}

Expr to_extent(Var scalar, std::string_view what) {
  Builder& builder = *scalar.builder;
  if (const auto known = known_extents(builder.graph(), scalar.id)) return (*known)[0];
  const double most = interval_of(builder.graph(), scalar.id).hi;
  // A limit that follows from open sizes is far too loose to lay out buffers by.
  const std::vector<SizeInfo>& sizes = builder.graph().sizes;
  constexpr double kMostTight = 1 << 12;
  if (most >= Builder::kMostMeasured || (most > kMostTight && std::ranges::any_of(sizes, &SizeInfo::is_open)))
    return builder.measure(scalar.id, std::string(what));
  // One more allows for rounding, and keeps a size that is always 0 checked.
  return builder.measure(scalar.id, static_cast<int64_t>(std::max(most, 0.0)) + 1, std::string(what));
}

}  // namespace ingot::onnx
