// Plans that loop, or whose sizes or branches depend on their data. The device sees each run of steps between two
// read-backs, or under one condition, as a plan of its own.
#pragma once

#include "runtime/device.h"

namespace ingot::runtime {

/// The device's own executable if the plan has no read-back.
std::unique_ptr<Executable> load_segments(Device& device, const Plan& plan);

struct SegmentTime {
  double seconds = 0;  // of all its runs
  int64_t runs = 0;
};

/// The launcher of a plan with read-backs. Its `launch` waits for the device at each of them.
class SegmentLauncher : public Launcher {
 public:
  /// Called before a step uses a buffer that grows with a data-dependent size. It may change the addresses.
  std::function<void(BufferId buffer, size_t bytes, Stream stream)> make_room;

  /// The sizes of the last launch, the data-dependent ones included.
  virtual const Sizes& sizes() const = 0;
  /// As `launch` on the queue's own stream. It waits for each segment, and gives their times.
  virtual std::vector<SegmentTime> time_segments(std::span<void* const> addresses) = 0;
};

/// Each step is a segment of its own, and the launchers are SegmentLaunchers.
std::unique_ptr<Executable> load_steps(Device& device, const Plan& plan);

/// With 0 for each data-dependent size.
Sizes before_counting(const Plan& plan, Sizes sizes);
/// Whether an output grows with an open data-dependent size, so that it gets its memory during the run.
bool is_placed_late(const Plan& plan, BufferId buffer);

/// The largest extents that a result can take at these sizes, whatever the plan measures. Where nothing bounds one,
/// those that fill 64 MiB.
Dims largest_dims(const Plan& plan, const PlanPort& port, const Sizes& sizes);
/// The extents at these sizes, with -1 for each that depends on what the plan measures.
Dims known_dims(const Plan& plan, const Shape& shape, const Sizes& sizes);

}  // namespace ingot::runtime
