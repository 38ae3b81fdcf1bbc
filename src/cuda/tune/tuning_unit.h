#pragma once

#include "cuda/codegen/templates.h"

namespace ingot::cuda {

/// One way to run a unit's tasks. Making it can be costly, so that is put off until it is timed or chosen.
struct Candidate {
  std::string name;  // the same for the same launches, and different among a unit's candidates
  std::function<Launches()> make;
  const KernelTemplate* row = nullptr;  // null if it joins the launches of several
};

/// The neighbouring tasks that one step runs.
struct TuningUnit {
  using Rivals = ConfigRequest::Rivals;

  struct Offer {
    const KernelTemplate* row;
    std::shared_ptr<const Match> match;
  };

  std::span<const Task> tasks;
  std::vector<Offer> offers;           // of the templates that cover exactly these tasks
  std::vector<TuningUnit> parts = {};  // each task by itself, if there are several
  std::vector<Expr> guards = {};       // those of its offers' and its parts' that bounds do not settle

  /// The same for equal work on other buffers, so that repeated layers are tuned once.
  std::string signature(const KernelBuilder& kernel_builder) const;
  /// Every way to run it that is worth timing at these sizes. Without rivals, there is always one.
  std::vector<Candidate> candidates(const Sizes& sizes, KernelBuilder& kernel_builder,
                                    Rivals rivals = Rivals::None) const;
  /// Plain loops, which are right for any type and shape on any GPU. Other candidates are checked against them.
  Candidate reference(KernelBuilder& kernel_builder) const;

  /// The buffers that come from and go to other steps. One that holds the pieces of a Concat may do both.
  std::vector<loops::Operand> inputs() const;
  std::vector<loops::Operand> outputs() const;
  /// The points of its outer and inner loops, where they vary. The best kernel depends on little else.
  std::vector<Expr> loop_counts() const;
  /// A step without its kernels.
  PlanStep describe() const;
};

/// At each task, the match that covers the most tasks makes the unit.
std::vector<TuningUnit> group_tasks(const KernelBuilder& kernel_builder);

}  // namespace ingot::cuda
