// The tilings of kernels/conv.cuh that fit a problem, and a model of their speed. The model only picks which to time.
#pragma once

#include "cuda/codegen/conv_geometry.h"
#include "cuda/codegen/epilogue.h"

namespace ingot::cuda {

struct ConvTiling {
  static constexpr int kMostStreamParts = 4;  // of a tile; one block reads them all

  int warpgroups = 1, row_tiles = 1, columns = 32, halo_axes = 0, split_k = 1, consumers = 1;
  int blocks = 1;     // resident on a multiprocessor
  int multicast = 1;  // the blocks of a cluster that share their weights
  int registers = 0;  // that setmaxnreg gives a consumer's threads; 0 where it is not used
  bool stream_k = false;

  // The rest follows from those.
  bool resident = false, fetch_columns = false;
  int loaded_rows = 0, stage_taps = 1, input_stages = 1, weight_stages = 1, fetch_ahead = 1, shared_bytes = 0;
  int promoted_columns = 0;  // the width of one fp8 wgmma; 0 where the sums need no promotion
  int band = 1, groups = 1;  // as in conv.cuh

  int rows() const { return 64 * warpgroups * row_tiles; }
  int threads() const { return 128 * warpgroups * consumers + (registers > 0 ? 128 : 64); }
  std::string name() const;
};

/// The `count` most promising at these sizes, the best first.
std::vector<ConvTiling> conv_tilings(const ConvGeometry& conv, const EpilogueCost& epilogue, const Sizes& sizes,
                                     const Target& target, size_t count);

/// The same among those that use setmaxnreg, which only a 16-bit problem that fills the GPU has.
std::vector<ConvTiling> large_conv_tilings(const ConvGeometry& conv, const EpilogueCost& epilogue, const Sizes& sizes,
                                           const Target& target, bool may_multicast, size_t count);

}  // namespace ingot::cuda
