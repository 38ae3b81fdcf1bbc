// Checks a plan from inside, with its own kernels and its own arena.
#pragma once

#include <set>

#include "runtime/context_memory.h"

namespace ingot::checking {

/// The plan that a run on these inputs takes. They must be the model's, by name.
runtime::Choice choose(runtime::PlanSet& plans, const Tensors& inputs);

/// Runs the plan that an engine chooses for some inputs, one step at a time.
class Stepper {
 public:
  Stepper(runtime::PlanSet& plans, const Tensors& inputs);

  /// The tensors that `advance` will give. A name can come twice, in different types or layouts.
  std::multiset<std::string> names() const;
  bool is_done() const { return next_ == due_.size(); }
  /// Runs one step, and gives the tensors that can be read until the next one runs.
  const std::vector<const StoredTensor*>& advance();
  /// The step that ran last.
  const PlanStep& step() const { return choice_.loaded->plan.steps[next_ - 1]; }
  /// Row-major and at the model's scale. It keeps its storage type unless it was scaled.
  Tensor read(const StoredTensor& tensor);
  /// The first node that the overflow check has reported so far.
  const std::optional<std::string>& overflow() const { return overflow_; }

 private:
  void place_buffers(const Tensors& inputs);
  void schedule_reads();

  Device& device_;
  runtime::Choice choice_;
  std::vector<void*> addresses_;
  std::unique_ptr<Queue> queue_;
  runtime::ContextMemory activations_;
  std::vector<std::vector<const StoredTensor*>> due_;  // by step
  size_t next_ = 0;
  std::optional<std::string> overflow_;
};

/// Runs a plan as far as the named tensors, and gives those that it stores.
Tensors capture(runtime::PlanSet& plans, const Tensors& inputs, const std::set<std::string>& names);

}  // namespace ingot::checking
