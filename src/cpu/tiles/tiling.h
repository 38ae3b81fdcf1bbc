// A loop program runs one instruction at a time over a tile: a box of its points, small enough for the first-level
// cache and large enough to pay for interpreting the instruction.
#pragma once

#include <array>

#include "loops/program.h"

namespace ingot::cpu {

constexpr int kTileRank = 3;
/// The dimension along which a tile's elements are neighbours.
constexpr int kLanes = kTileRank - 1;
constexpr int64_t kTilePoints = 2048;
/// A row shorter than this costs more to set up than to copy.
constexpr int64_t kShortRow = 8;

/// One number for each dimension of a tile.
using Triple = std::array<int64_t, kTileRank>;

/// How one axis of a program is walked.
struct Walk {
  int64_t extent = 1, block = 1;
  int dimension = -1;  // of the tile, if the block is more than one point

  int64_t blocks() const { return (extent + block - 1) / block; }
};

struct Tiling {
  std::vector<Walk> outer;
  std::vector<std::vector<Walk>> inner;  // by loop nest
};

int64_t block_count(std::span<const Walk> walks);

/// Takes a program without Size symbols. One axis of each loop nest at most joins the tile, as its lanes or as its
/// first dimension. The choice depends on the program alone, so the thread count never changes the order of a sum.
Tiling choose_tiling(const loops::Program& program);

}  // namespace ingot::cpu
