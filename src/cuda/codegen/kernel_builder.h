// What candidates are made with.
#pragma once

#include <map>

#include "compiler/backend.h"
#include "cuda/launch.h"
#include "cuda/target.h"

namespace ingot::cuda {

template <class T>
void append(std::vector<T>& all, const std::vector<T>& more) {
  all.insert(all.end(), more.begin(), more.end());
}

/// Whether tensor cores may take a product with this left operand. `is_strict` is as in Schedule.
bool suits_tensor_cores(const View& left, bool is_strict);

/// Gathers the sources, packed weights and scratch buffers of candidates, each once.
class KernelBuilder {
 public:
  KernelBuilder(Schedule& schedule, const Target& target, int effort)
      : schedule(schedule), target(target), effort(effort) {}

  Schedule& schedule;
  const Target& target;
  const int effort;

  /// How many candidates of a kind to offer, given the number at the default effort.
  size_t breadth(size_t usual) const { return std::max<size_t>((usual << std::max(effort, 0)) / 4, 1); }
  bool is_constant(BufferId buffer) const { return schedule.constant(buffer) != nullptr; }
  /// Whether tensor cores may take the operands of this convolution or matrix product.
  bool allows_tensor_cores(const Task& task) const;
  /// Whether the task is one of those, and this GPU's can, in Ingot's own templates.
  bool takes_templates(const Task& task) const;

  /// Whether a kernel that reads this buffer may let the next one start before it has waited. The first of a run may
  /// not, since the fault report reads the plan's inputs without a wait.
  bool may_run_ahead(BufferId read) const;

  /// A KernelLaunch's `module` is a position in `sources` until the step is chosen.
  int add_source(const std::string& source);
  const std::vector<std::string>& sources() const { return sources_; }

  /// The buffer that `add` gave when it was first asked for under this name.
  BufferId once(BufferId owner, const std::string& name, const std::function<BufferId()>& add);
  /// The constant `from` in another form. It is made at once and saved with the engine, so it should be small.
  BufferId repack(BufferId from, const std::string& form, const std::function<Tensor(const Tensor&)>& pack);
  BufferId scratch(BufferId owner, const std::string& use, const Expr& bytes);

 private:
  std::vector<std::string> sources_;
  std::map<std::string, int> source_numbers_;
  std::map<std::pair<BufferId, std::string>, BufferId> buffers_;
};

}  // namespace ingot::cuda
