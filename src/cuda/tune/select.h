// The CUDA back end's choice of kernels.
#pragma once

#include "base/cache.h"
#include "compiler/backend.h"
#include "cuda/launch.h"
#include "cuda/target.h"

namespace ingot::cuda {

/// The candidates for one step at one set of sizes.
struct Trial {
  const Schedule& schedule;
  const std::vector<std::string>& cubins;  // by KernelLaunch::module
  const Sizes& sizes;
  std::vector<loops::Operand> inputs, outputs;
  Launches reference;
  std::vector<Launches> candidates;
  bool repeats_step = false;                      // the trial before was of the same step, at other sizes
  std::vector<UniformInput> uniform_inputs = {};  // as in Match; candidates are still checked on random ones
};

struct Timing {
  enum class Outcome : uint8_t { Timed, Refused, Wrong };

  Outcome outcome = Outcome::Timed;
  double seconds = 0;
  std::string reason;  // for the other two
};

/// Runs trials. Tests stand in for the GPU here.
class KernelTimer {
 public:
  virtual ~KernelTimer() = default;
  /// One result for each candidate.
  virtual std::vector<Timing> time(const Trial& trial) = 0;
  /// Where its time has gone so far, for the debug log.
  virtual std::string phases() const { return {}; }
};

struct TuningOptions {
  Target target;
  std::string device_key;  // all that timings depend on, apart from the kernels
  DiskCache cache;
  int effort = 2;
};

/// The rewrites of the tasks that come before the choice of kernels.
void prepare_tasks(Schedule& schedule, const Target& target);

std::unique_ptr<Backend> make_tuning_backend(TuningOptions options, std::unique_ptr<KernelTimer> timer);

}  // namespace ingot::cuda
