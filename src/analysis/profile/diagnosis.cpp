#include "analysis/profile/diagnosis.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "analysis/profile/wording.h"

namespace ingot::profiling {
namespace {

constexpr double kTolerance = 0.1;

StepVerdict judge(const StepRecord& step, const Limits& limits) {
  if (step.runs == 0) return {};
  // After a wait the device really does start from idle, as it does for a step that is timed alone.
  if (step.waits) return {step.timed_seconds, 0, Bound::Wait};
  const auto runs = static_cast<double>(step.runs);
  const double latency = runs * limits.step_seconds;
  const double arithmetic = step.operations / operations_limit(limits, step.precision);
  const double memory = step.bytes / limits.bytes_per_second;
  const double least = std::max(arithmetic, memory);
  return {std::max(step.timed_seconds - runs * limits.timing_seconds, std::min(step.timed_seconds, latency)), least,
          least < 2 * latency   ? Bound::Latency
          : arithmetic > memory ? Bound::Arithmetic
                                : Bound::Memory};
}

std::string explain_overlap(const Record& record, double sum) {
  const double whole = record.device_seconds;
  if (std::abs(sum - whole) <= kTolerance * whole) return {};
  const char* reason = record.on_cpu() ? "each then has a launch of its own, and meets other caches and load"
                                       : "in a whole run, a kernel is launched while the one before it still runs";
  if (sum < whole) reason = "the rest passes between steps, waiting for a launch or for the device's other users";
  if (std::abs(sum - whole) <= record.spread * whole) reason = "that is no more than whole runs differ by";
  return fmt::format("Timed alone, the steps add up to {}, and a whole run takes {}: {}.", duration(sum),
                     duration(whole), reason);
}

/// The first batch that is near the best throughput, if a much larger one confirms that little more is to be had.
int64_t find_full_batch(const std::vector<BatchRecord>& sweep) {
  if (sweep.empty()) return 0;
  const BatchRecord best = std::ranges::max(sweep, {}, throughput);
  const int64_t first =
      std::ranges::find_if(sweep, [&](const BatchRecord& point) { return saving(point, best) <= kFullSaving; })->batch;
  return static_cast<double>(sweep.back().batch) >= 1.5 * static_cast<double>(first) ? first : 0;
}

}  // namespace

double saving(const BatchRecord& point, const BatchRecord& other) {
  const double share = 1 - throughput(point) / throughput(other);
  return share > std::max(point.spread, other.spread) ? share : 0;
}

double operations_limit(const Limits& limits, const std::string& precision) {
  const auto& rates = limits.operations_per_second;
  if (rates.contains(precision)) return rates.at(precision);
  return std::ranges::min_element(rates, {}, [](const auto& entry) { return entry.second; })->second;
}

Diagnosis diagnose(const Record& record) {
  Diagnosis diagnosis;
  double waits = 0;
  for (const StepRecord& step : record.steps) {
    const StepVerdict& verdict = diagnosis.steps.emplace_back(judge(step, record.limits));
    diagnosis.steps_seconds += verdict.seconds;
    if (step.waits) waits += verdict.seconds;
  }
  if (diagnosis.steps_seconds > 0) diagnosis.scale = record.device_seconds / diagnosis.steps_seconds;
  diagnosis.kinds = total_by_kind(record, diagnosis.steps);
  diagnosis.overlap = explain_overlap(record, diagnosis.steps_seconds);

  Breakdown& time = diagnosis.time;
  time.waits = waits * diagnosis.scale;
  time.compute = std::max(record.device_seconds - time.waits, 0.0);
  if (record.memory != Residence::Device) {
    const Copies& copies = record.copies;
    time.upload = record.memory == Residence::Pinned ? copies.pinned_upload_seconds : copies.pageable_upload_seconds;
    time.download = copies.download_seconds;
  }
  time.host = std::max(record.call_seconds - time.total(), 0.0);

  diagnosis.full_batch = find_full_batch(record.sweep);
  diagnosis.findings = find_causes(record, diagnosis);
  return diagnosis;
}

}  // namespace ingot::profiling
