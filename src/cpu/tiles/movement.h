// Moves tiles between strided memory and dense arrays. Only the size of an element matters here.
#pragma once

#include "cpu/tiles/tiling.h"

namespace ingot::cpu {

/// An integer at each point p of the current tile: offset + p . steps + rest[p . rest_steps].
struct Field {
  int64_t offset = 0;
  Triple steps{};
  const int64_t* rest = nullptr;
  Triple rest_steps{};
};

/// Row-major, with step 0 along extents of 1, so that it also repeats the array over a larger tile.
inline Triple dense_steps(const Triple& extents) {
  return {extents[0] > 1 ? extents[1] * extents[2] : 0, extents[1] > 1 ? extents[2] : 0, extents[2] > 1 ? 1 : 0};
}

inline int64_t point_count(const Triple& extents) { return extents[0] * extents[1] * extents[2]; }

/// The elements from[index] as a dense array, with `filler` where a predicate is negative. The result points into
/// `from` if they lie so there, and is `space` otherwise. The predicates are reordered.
const void* gather(void* space, const void* from, const Field& index, std::span<Field> predicates, uint64_t filler,
                   const Triple& extents, size_t element_bytes);

/// to[to_index] = from[from_index], where only `to_index` may have a rest.
void scatter(void* to, const Field& to_index, const void* from, const Field& from_index, const Triple& extents,
             size_t element_bytes);

void fill(void* to, uint64_t bits, int64_t count, size_t element_bytes);

bool is_dense(const Triple& steps, const Triple& extents);

}  // namespace ingot::cpu
