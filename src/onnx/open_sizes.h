// The extents that a profile leaves open. The compiler simplifies and chooses by bounds, so each gets an assumed range:
// as wide as it can be while the same kernels serve. A run outside it gets one more such plan.
#pragma once

#include "graph/graph.h"
#include "ingot/ports.h"
#include "onnx/import.h"

namespace ingot::onnx {

/// Open extents that are taken to be equal.
struct OpenSize {
  std::string name;
  std::vector<std::pair<size_t, size_t>> axes;  // each is an input's position and an axis
  Range range;
  int64_t hint = 1;
};

/// The size to tune an open extent for, where nothing else is known.
int64_t usual_extent(const Declaration& input, size_t axis);

/// With the extents of `hints`, or else usual ones, and a range that assumes next to nothing. A graph that is made with
/// them is a survey: its first sizes are these.
std::vector<OpenSize> list_open_sizes(const std::vector<Declaration>& inputs, const Profile& profile,
                                      const Shapes& hints);

/// Joins those that the survey's guards hold equal, and says whether there were any.
bool join_equal_sizes(std::vector<OpenSize>& sizes, const Graph& survey);

/// Moves the hints to where the survey's guards hold, and its convolutions have something to work on.
void settle_hints(std::vector<OpenSize>& sizes, const Graph& survey);

/// Sets the ranges to assume, around the hints.
void assume_ranges(std::vector<OpenSize>& sizes, const Graph& survey);

}  // namespace ingot::onnx
