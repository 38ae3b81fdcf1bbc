#pragma once

#include <array>

#include "cuda/codegen/source.h"

namespace ingot::cuda {

/// How a grouped convolution is made dense: each band of so many columns reads the run of channels that its groups
/// span, with zeros for the weights of other groups.
struct Bands {
  int64_t columns = 0, group_columns = 0, group_channels = 0, all_channels = 0;
  int64_t alignment = 1;

  int64_t first_channel(int64_t column) const {
    return column / columns * columns / group_columns * group_channels / alignment * alignment;
  }
};

/// A convolution with three spatial axes of which the first may be trivial. A matrix product has
/// rank 0, and one image for each row.
struct ConvGeometry {
  int rank = 0;
  DType storage = DType::F16;
  int64_t channels = 0, columns = 0;  // what each output reads, and the outputs
  Expr images;
  std::array<WindowAxis, 3> axes;  // with constant pads
  std::array<Expr, 3> input{1, 1, 1};
  int most_row_bytes = 128;
  std::optional<Bands> bands = {};
  int sums = 1;  // the columns for each output, as in kernels/epilogue.cuh

  int64_t pixel_channels() const { return bands ? bands->all_channels : channels; }
  /// Whether a tile can have so many columns: a band's, or any that leave little over.
  bool takes_tile(int64_t tile_columns) const;
  int64_t taps() const { return axes[0].size * axes[1].size * axes[2].size; }
  Expr output(int axis) const { return axes[axis].positions(input[axis]); }
  /// The bytes of one pixel that a stage holds.
  int row_bytes() const;
  int64_t chunks() const;
  /// The positions along an axis when the last `halo_axes` are walked with their padding in line. One stretch of
  /// zeros serves as the end of a line and the start of the next.
  Expr walked(int axis, int halo_axes) const;
  Expr positions(int halo_axes) const {
    return images * walked(0, halo_axes) * walked(1, halo_axes) * walked(2, halo_axes);
  }
  /// As in a Match: no axis is empty, and 32 bits count the pixels and the positions.
  std::vector<Expr> guards() const;
};

/// Set if the convolution is not transposed, has at most three axes, and its weights' shape and its pads are constant.
std::optional<ConvGeometry> geometry_of(const ConvTask& task);

/// As a matrix product, if each output reads just the pixel under it.
ConvGeometry flattened(const ConvGeometry& conv);

/// The convolution of so many groups, in bands of so many columns.
ConvGeometry in_bands(ConvGeometry conv, int64_t groups, int64_t columns);

/// Adds Element, the windows' tables, `images` and the output's `extent`.
void print_windows(const ConvGeometry& conv, KernelSource& source);

}  // namespace ingot::cuda
