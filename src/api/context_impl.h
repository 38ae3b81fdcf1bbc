#pragma once

#include "api/engine_scope.h"
#include "api/overrides.h"
#include "base/error.h"
#include "ingot/ingot.h"
#include "runtime/executor.h"

namespace ingot {

struct Context::Impl {
  /// In the engine's scope.
  Impl(std::shared_ptr<runtime::PlanSet> own, std::shared_ptr<api::Overrides> overrides, uint64_t seed)
      : plans(std::move(own)),
        overrides(std::move(overrides)),
        seed(seed),
        plain(&executors.try_emplace({}, plans, seed).first->second) {}
  ~Impl() {
    const EnvironmentScope scope(*environment);
    executors.clear();
    overrides.reset();
    plans.reset();
  }

  /// The executor whose plans take the optional inputs that are among these. It becomes the `latest`.
  template <class Inputs>
  runtime::Executor& executor_for(const Inputs& inputs) {
    std::set<std::string> names;
    for (const TensorInfo& input : plans->signature().optional_inputs) {
      if (inputs.size() <= plans->signature().inputs.size()) break;
      if (inputs.contains(input.name)) names.insert(input.name);
    }
    runtime::Executor* next = plain;
    if (!names.empty()) next = &executors.try_emplace(names, overrides->plans_for(names), seed).first->second;
    if (next != latest) next->take_over_from(*latest);
    return *(latest = next);
  }

  std::shared_ptr<const EngineEnvironment> environment = current_environment().shared_from_this();
  ForkSafeMutex mutex;
  std::shared_ptr<runtime::PlanSet> plans;
  std::shared_ptr<api::Overrides> overrides;
  uint64_t seed;
  std::map<std::set<std::string>, runtime::Executor> executors;  // by the optional inputs that they take
  runtime::Executor *plain, *latest = plain;
};

/// Gives the standard library's failures to the caller as Errors. What a progress callback throws passes through.
template <class Call>
auto reporting_errors(const Call& call) {
  try {
    return call();
  } catch (const std::bad_alloc&) {
    fail(ErrorKind::OutOfMemory, "out of host memory");
  } catch (const std::length_error&) {
    fail(ErrorKind::OutOfMemory, "out of host memory");
  } catch (const std::system_error& error) {
    // A thread that cannot start gives the second.
    const bool lacks_room =
        error.code() == std::errc::not_enough_memory || error.code() == std::errc::resource_unavailable_try_again;
    if (lacks_room) fail(ErrorKind::OutOfMemory, "out of host memory or threads: {}", error.what());
    throw Error(ErrorKind::Input, error.what());
  }
}

}  // namespace ingot
