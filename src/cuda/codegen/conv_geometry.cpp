#include "cuda/codegen/conv_geometry.h"

#include <algorithm>

#include "base/error.h"
#include "base/tensors.h"

namespace ingot::cuda {

bool ConvGeometry::takes_tile(int64_t tile_columns) const {
  if (bands) return tile_columns == bands->columns;
  const int64_t padded = round_up(columns, 32);
  return tile_columns % (32 * int64_t{sums}) == 0 && round_up(padded, tile_columns) * 4 <= padded * 5;
}

int ConvGeometry::row_bytes() const {
  const int64_t bytes = channels * static_cast<int64_t>(size_of(storage));
  if (bytes <= 32) return 32;
  return round_up(bytes, 64) * 5 <= round_up(bytes, 128) * 4 ? 64 : most_row_bytes;
}

int64_t ConvGeometry::chunks() const {
  return ceil_div(channels * static_cast<int64_t>(size_of(storage)), row_bytes());
}

Expr ConvGeometry::walked(int axis, int halo_axes) const {
  const WindowAxis& window = axes[axis];
  if (axis < 3 - halo_axes) return output(axis);
  return input[axis] + max(max(window.before, window.after), window.before + window.after - window.span() + 1);
}

std::vector<Expr> ConvGeometry::guards() const {
  constexpr int64_t kMostPositions = INT32_MAX - (1 << 16);  // a last tile runs a little past the end
  std::vector<Expr> all = {kMostPositions - images * product(input)};
  for (int axis = 0; axis < 3; ++axis) all.insert(all.end(), {input[axis] - 1, kMostPositions - positions(axis)});
  return all;
}

std::optional<ConvGeometry> geometry_of(const ConvTask& task) {
  const std::optional<Dims> weights = constant_dims(task.weights.shape);
  const auto rank = static_cast<int>(task.conv.axes.size());
  if (!weights || task.conv.transposed || rank > 3) return std::nullopt;
  ConvGeometry conv{std::max(rank, 2), task.x.storage, weights->at(1), weights->at(0), task.x.shape[0]};
  for (int axis = 0; axis < rank; ++axis) {
    const WindowAxis& window = conv.axes[3 - rank + axis] = task.conv.axes[axis];
    conv.input[3 - rank + axis] = task.x.shape[2 + axis];
    if (!window.before.is_constant() || !window.after.is_constant()) return std::nullopt;
  }
  return conv;
}

ConvGeometry flattened(const ConvGeometry& conv) {
  const bool is_pointwise = std::ranges::count(conv.axes, WindowAxis{}) == std::ssize(conv.axes);
  return is_pointwise ? ConvGeometry{0, conv.storage, conv.channels, conv.columns, conv.positions(0)} : conv;
}

ConvGeometry in_bands(ConvGeometry conv, int64_t groups, int64_t columns) {
  const Bands bands{columns, conv.columns / groups, conv.channels, conv.channels * groups,
                    16 / static_cast<int64_t>(size_of(conv.storage))};
  for (int64_t first = 0; first < conv.columns; first += columns) {
    const int64_t end = ceil_div(std::min(first + columns, conv.columns), bands.group_columns) * bands.group_channels;
    conv.channels = std::max(conv.channels, end - bands.first_channel(first));
  }
  conv.bands = bands;
  return conv;
}

void print_windows(const ConvGeometry& conv, KernelSource& source) {
  source.add(fmt::format("using Element = {};\n", storage_type(conv.storage)));
  const auto& [d, h, w] = conv.axes;
  source.table("taps", {d.size, h.size, w.size});
  source.table("stride", {d.stride, h.stride, w.stride});
  source.table("dilation", {d.dilation, h.dilation, w.dilation});
  source.table("before", evaluate({d.before, h.before, w.before}, {}));
  source.extents("images", {conv.images});
  source.extents("extent", {conv.output(0), conv.output(1), conv.output(2)});
}

}  // namespace ingot::cuda
