#pragma once

#include "cpu/products/weights.h"
#include "runtime/device.h"

namespace ingot::cpu {

std::unique_ptr<Queue> make_host_queue();

/// Its launchers take queues from `make_host_queue`.
std::unique_ptr<Executable> load_plan(const Plan& plan, std::span<const PlanStep> steps,
                                      std::shared_ptr<PackedWeights> packed);

}  // namespace ingot::cpu
