// Runs an engine to make its Record. It draws no conclusions.
#pragma once

#include "analysis/profile/workload.h"

namespace ingot::profiling {

/// As the public ProfileOptions, which document them.
struct Settings {
  Shapes shapes;
  const std::vector<Tensors>& samples;
  Residence memory = Residence::Pageable;
  std::vector<int64_t> batches;
  double duration = 0;
  bool retune = true;
  ProgressCallback progress;
};

struct Subject {
  const Recipe& recipe;
  Plans plans;                                // built from the recipe
  std::map<std::string, Precision> pins;      // by whole node names
  Compile compile;                            // for the same device
  std::function<Tensor(DType, Dims)> pinned;  // allocates pinned memory
};

Record measure(const Subject& subject, const Settings& settings);

}  // namespace ingot::profiling
