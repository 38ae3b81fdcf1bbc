// What follows from a Record. Nothing here touches a device.
#pragma once

#include "analysis/profile/record.h"

namespace ingot::profiling {

enum class Bound : uint8_t { None, Arithmetic, Memory, Latency, Wait };

struct StepVerdict {
  double seconds = 0;        // without the cost of timing it alone
  double least_seconds = 0;  // at the device's limit
  Bound bound = Bound::None;

  /// Caches, and algorithms that save operations, can take it above 1.
  double share_of_limit() const { return seconds > 0 ? least_seconds / seconds : 0; }
};

/// The steps of one kind of operator that ran.
struct KindTotal {
  std::string_view kind;
  int64_t steps = 0;
  double seconds = 0, least_seconds = 0;

  double share_of_limit() const { return seconds > 0 ? least_seconds / seconds : 0; }
};

/// The parts of one call, in seconds.
struct Breakdown {
  double upload = 0, compute = 0, waits = 0, download = 0, host = 0;

  double total() const { return upload + compute + waits + download + host; }
};

enum class Cause : uint8_t {
  DeviceFull,
  PageableCopy,
  LaunchLatency,
  HiddenWait,
  UntunedShape,
  HostCopy,
  SmallBatch,
  SlowStep
};

struct Finding {
  Cause cause = Cause::DeviceFull;
  std::string evidence, change;
  double gain_seconds = 0;  // the most that the change could take off one call
};

struct Diagnosis {
  std::vector<StepVerdict> steps;  // as in the record
  std::vector<KindTotal> kinds;
  double steps_seconds = 0;
  double scale = 1;     // by which the steps' times make up the time of a whole run
  std::string overlap;  // why the scale is far from 1, if it is
  Breakdown time;
  int64_t full_batch = 0;  // 0 if the sweep shows none
  std::vector<Finding> findings;
};

Diagnosis diagnose(const Record& record);

/// The longest first.
std::vector<KindTotal> total_by_kind(const Record& record, const std::vector<StepVerdict>& verdicts);

/// The largest gain first. It needs the rest of the diagnosis.
std::vector<Finding> find_causes(const Record& record, const Diagnosis& diagnosis);

/// The limit on operations for a step of this precision.
double operations_limit(const Limits& limits, const std::string& precision);
inline double throughput(const BatchRecord& point) { return static_cast<double>(point.batch) / point.seconds; }
/// The share of the time for each item that `other` saves; 0 if that is lost in the spread of the two.
double saving(const BatchRecord& point, const BatchRecord& other);

/// A device on which no other batch saves more than this is full.
constexpr double kFullSaving = 0.1;

}  // namespace ingot::profiling
