// A loop program for fixed sizes, as operations on whole tiles.
//
// A value is a dense array over just the tile dimensions along which it varies. So a row's statistics and the
// arithmetic of addresses cost one element a row, and a value that the last step of the walk did not affect is kept.
#pragma once

#include "cpu/tiles/elementwise.h"
#include "cpu/tiles/float_loops.h"
#include "cpu/tiles/tiling.h"

namespace ingot::cpu {

/// A set of tile dimensions, one bit each.
using Span = unsigned;

/// A set of causes for a value to change. The low bits are a loop nest's walks, outer ones first.
using Changes = uint64_t;
constexpr int kMaxWalks = 60;
constexpr Changes kFirstTile = Changes{1} << 63;
/// The tile's extents along these dimensions changed.
constexpr Changes resized(Span span) { return Changes{span} << kMaxWalks; }

/// An index into TileProgram::ops. It names that operation's result.
using TileValue = int;
constexpr TileValue kNoValue = -1;

constexpr size_t kMaxPredicates = 8;

/// An integer at each point: linear in the walks' positions, plus an int64 value for what is not linear.
struct TileIndex {
  int64_t offset = 0;
  std::vector<std::pair<int, int64_t>> strides;  // by walk
  Triple steps{};                                // the strides of the walks in the tile
  TileValue rest = kNoValue;
};

struct TileOp {
  enum class Kind : uint8_t {
    Literal,   // `bits`
    Ramp,      // `index`, which has no rest
    Expand,    // args[0], repeated along the dimensions that it lacks
    Map,       // `apply` to the args, which have this op's span
    Load,      // buffer[index]; 0 where a predicate is negative
    Store,     // buffer[index] = args[0]
    Overflow,  // raises `data_check` where args[0], a 16-bit float, is infinite and its fp32 source args[1] is not
    Require,   // raises `data_check` where args[0], a bool, is false
    Reduce,    // args[0] where no predicate is negative, combined by reductions[reduction]; ready after the loop nest
  };

  Kind kind = Kind::Literal;
  DType dtype = DType::F32;
  Span span = 0;
  std::array<TileValue, 3> args{kNoValue, kNoValue, kNoValue};
  Elementwise apply;
  uint64_t bits = 0;
  BufferId buffer = 0;
  TileIndex index;
  std::vector<TileIndex> predicates;
  int reduction = 0, data_check = 0;

  Changes depends = kFirstTile;  // it runs when one of these has happened
  bool is_stored = false;        // Map: only the Store just after it reads it, so it may write to that place itself
  bool always = false;           // it runs on every tile regardless
  size_t slot = 0;               // the result's place in a worker's memory
};

/// Each tile is combined pairwise, and then joins a total, which for a long fp32 sum is a double.
struct TileReduction {
  TileValue op = 0;
  Span input_span = 0;
  Elementwise combine;
  RowReduction combine_rows = nullptr;
  uint64_t identity = 0;

  DType total_dtype = DType::F32;
  Elementwise widen, accumulate, narrow;
  uint64_t total_identity = 0;
  size_t total_slot = 0;
};

struct TileNest {
  std::vector<Walk> walks;  // its own, which come after the outer ones
  TileValue begin = 0, end = 0;
  std::vector<TileReduction> reductions;
};

struct TileProgram {
  std::vector<Walk> walks;
  std::vector<TileNest> nests;
  std::vector<TileOp> ops;
  size_t scratch_slots[2] = {};  // each holds a whole tile of any type, during one operation
  size_t slot_bytes = 0;
};

/// Takes a program without Size symbols or Accumulators.
TileProgram lower(const loops::Program& program);

/// Sets every slot, and marks the operations that share theirs as `always`.
void assign_slots(TileProgram& program);

}  // namespace ingot::cpu
