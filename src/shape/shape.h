#pragma once

#include "ingot/tensor.h"
#include "shape/expr.h"

namespace ingot {

using Shape = std::vector<Expr>;

inline Shape to_shape(const Dims& dims) { return {dims.begin(), dims.end()}; }
Expr product(std::span<const Expr> extents);
Dims evaluate(const Shape& shape, std::span<const int64_t> sizes);
/// Set when every extent is constant.
std::optional<Dims> constant_dims(const Shape& shape);
/// "[s0, 3, 224, 224]".
std::string to_string(const Shape& shape);

/// An assumption made while compiling: `nonnegative >= 0`. A plan serves only sizes that meet all its guards.
struct ShapeGuard {
  Expr nonnegative;
  std::string reason;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(nonnegative, reason);
  }
};

/// The order of a buffer's axes in memory, outermost first.
using Layout = std::vector<int>;

Layout row_major(size_t rank);
/// Axis 1 innermost. Below rank 3 this is row-major.
Layout channels_last(size_t rank);
/// Element strides by logical axis.
std::vector<Expr> dense_strides(const Shape& shape, const Layout& layout);

/// One axis of a sliding window: output position p and tap t meet the input at p * stride + t * dilation - before.
/// A pad may be negative.
struct WindowAxis {
  int64_t size = 1, stride = 1, dilation = 1;
  Expr before, after;

  bool operator==(const WindowAxis&) const = default;
  int64_t span() const { return (size - 1) * dilation + 1; }
  /// The number of positions over an input of this extent.
  Expr positions(const Expr& input) const { return (input + before + after - span()) / stride + 1; }
  /// The extent that a transposed convolution makes of this one.
  Expr spread(const Expr& input) const { return (input - 1) * stride + span() - before - after; }
  /// Whether TMA can slide it: that limits strides, and corners and offsets, whose bits are shared
  /// among the window's `rank` axes.
  bool is_modest(size_t rank) const {
    const int64_t reach = rank == 3 ? 15 : 127;
    const auto is_short = [&](const Expr& pad) { return pad.range().lo >= 0 && pad.range().lo <= reach; };
    return stride <= 8 && span() - 1 <= reach && is_short(before) && is_short(after);
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive(size, stride, dilation, before, after);
  }
};

}  // namespace ingot
