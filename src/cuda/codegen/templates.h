// The table of ways to run tasks on a GPU: kernel templates, the libraries and plain loops. docs/kernels.md adds a row.
#pragma once

#include <any>

#include "cuda/codegen/kernel_builder.h"

namespace ingot::cuda {

/// A task that needs a kernel, among the neighbours that the kernel may take in too.
struct Site {
  const BufferUses& uses;
  std::span<const Task> tasks;  // in running order
  size_t at = 0;

  const Task& task() const { return tasks[at]; }
  /// Null if the task is of another kind.
  template <class Work>
  const Work* work() const {
    return std::get_if<Work>(&task().work);
  }
  /// The next task, if it is a loop program that one step can run with this one.
  const LoopTask* next_loops() const;
};

/// The tasks that a template covers at a site.
struct Match {
  std::any problem;                // what the template has learned of them, in a type of its own
  size_t before = 0, after = 0;    // the neighbours that it takes in
  size_t hidden = 0;               // it does not store the results of so many in a row
  bool is_unrivalled = false;      // only the templates that take exactly these tasks are worth timing
  bool may_lose_to_parts = false;  // this template is also tried on the tasks by themselves
  std::string summary = {};        // of the step, in the place of its tasks' summaries
  /// Inputs that are timed with one value throughout, since random ones would be unlike any that users give.
  std::vector<UniformInput> uniform_inputs = {};
  size_t first_hidden = 0;  // the place among the covered tasks from which `hidden` counts
  /// The template is right only where none of these is negative. Their bounds must show that, unless they follow from
  /// open sizes; then the step runs as plain loops wherever one fails.
  std::vector<Expr> guards = {};

  bool hides(size_t place) const { return place >= first_hidden && place < first_hidden + hidden; }
  template <class Problem>
  const Problem& as() const {
    return std::any_cast<const Problem&>(problem);
  }
};

/// One instance of a template. It must be right at all of the plan's sizes that meet the match's guards.
struct Config {
  std::string name;  // the key of its timing, and shown to users: unique among a step's candidates
  std::any tiling;   // in a type of the template's own

  template <class Tiling>
  const Tiling& as() const {
    return std::any_cast<const Tiling&>(tiling);
  }
};

/// What configs are wanted for.
struct ConfigRequest {
  /// The strongest of what the rows above have offered for the same tasks.
  enum class Rivals : uint8_t { None, Library, Kernel };

  const Sizes& sizes;
  KernelBuilder& kernel_builder;
  Rivals rivals = Rivals::None;
};

struct KernelTemplate {
  std::string_view name;
  /// Nothing unless the template can run the site's task on this GPU.
  std::optional<Match> (*match)(const Site&, const KernelBuilder&);
  /// Those worth timing, the best estimate first.
  std::vector<Config> (*configs)(const Match&, const ConfigRequest&);
  /// Prints the source and packs the weights, so it is called only for a config that is timed or chosen.
  Launches (*emit)(const Match&, const Config&, KernelBuilder&);

  /// Answers Backend::absorbs_input. Null for a template that takes in no Concat.
  bool (*absorbs_input)(const ConvTask&, const Target&) = nullptr;
  bool is_library = false;
};

/// In the order in which they are asked: the specialized first, and the fallbacks last.
std::span<const KernelTemplate* const> kernel_templates();

/// The first `count` tilings of a cost model's ranking, each named by `name(tiling)`.
template <class Tiling, class Name>
std::vector<Config> best_configs(const std::multimap<double, Tiling>& ranked, size_t count, Name name) {
  std::vector<Config> configs;
  for (auto entry = ranked.begin(); entry != ranked.end() && configs.size() < count; ++entry)
    configs.push_back({name(entry->second), entry->second});
  return configs;
}

}  // namespace ingot::cuda
