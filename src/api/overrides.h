// An optional input is a constant in an engine's own plans, so that it costs nothing to those who leave it out.
#pragma once

#include <set>

#include "runtime/plan_set.h"

namespace ingot::api {

/// An engine's plans for each set of optional inputs that its runs have given. Thread-safe.
class Overrides {
 public:
  Overrides(Recipe recipe, std::shared_ptr<Device> device, ProgressCallback progress)
      : recipe_(std::move(recipe)), device_(std::move(device)), progress_(std::move(progress)) {}

  std::shared_ptr<runtime::PlanSet> plans_for(const std::set<std::string>& names);

 private:
  const Recipe recipe_;
  const std::shared_ptr<Device> device_;
  const ProgressCallback progress_;
  ForkSafeMutex mutex_;
  std::map<std::set<std::string>, std::shared_ptr<runtime::PlanSet>> plans_;
};

}  // namespace ingot::api
