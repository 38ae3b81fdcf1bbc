#include "cuda/tune/select.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/levels.h"
#include "base/log.h"
#include "base/phase_clock.h"
#include "base/tensors.h"
#include "compiler/tuning_points.h"
#include "cuda/codegen/check_kernels.h"
#include "cuda/codegen/column_readers.h"
#include "cuda/codegen/dequantizing_kernel.h"
#include "cuda/codegen/position_masks.h"
#include "cuda/codegen/reductions.h"
#include "cuda/codegen/row_norms.h"
#include "cuda/codegen/row_readers.h"
#include "cuda/codegen/split_results.h"
#include "cuda/jit.h"
#include "cuda/tune/compile_ahead.h"
#include "cuda/tune/shared_tables.h"
#include "cuda/tune/tuning_unit.h"

namespace ingot::cuda {
namespace {

bool calls_library(const Launches& launches) {
  return std::ranges::any_of(launches, [](const Launch& launch) {
    return !std::holds_alternative<KernelLaunch>(launch) && !std::holds_alternative<PluginTask>(launch);
  });
}

std::vector<Candidate> joined(std::vector<Candidate> all, const std::vector<Candidate>& more) {
  for (const Candidate& candidate : more) {
    if (std::ranges::count(all, candidate.name, &Candidate::name) == 0) all.push_back(candidate);
  }
  return all;
}

// One unit at one tuning point or midpoint.
struct Choice {
  const TuningUnit* unit;
  const Sizes* sizes;
  std::vector<Candidate> candidates;
  Digest key;
};

class Selection {
 public:
  Selection(Schedule& schedule, const TuningOptions& options, const KnownKernels& known,
            const ProgressCallback& progress)
      : schedule_(schedule),
        options_(options),
        known_(known),
        progress_(progress),
        kernel_builder_(schedule, options.target, options.effort),
        units_(group_tasks(kernel_builder_)) {
    if (options.effort > 0) midpoints_ = choose_midpoints(schedule.plan, schedule.tuning_points);
  }

  void run(KernelTimer& timer) {
    clock_.begin("listing kernels");
    list_choices();
    const size_t trials = tune(timer);
    clock_.begin("packing weights");
    std::vector<StepKernels> steps;
    for (size_t j = 0; j < units_.size(); ++j) {
      report(progress_, "packing weights", j, units_.size());
      steps.push_back(add_step(units_[j], choices_[j]));
    }
    if (!schedule_.plan.data_checks.empty()) steps.push_back(add_report());
    clock_.begin("compiling the rest");
    compile_rest();
    for (size_t j = 0; j < steps.size(); ++j) {
      for (Variant& variant : steps[j].variants) move_to_plan(variant.launches);
      move_to_plan(steps[j].fallback);
      schedule_.plan.steps[j].kernel = pack_kernels(steps[j]);
    }
    if (schedule_.is_refittable) schedule_.plan.winners = winners_;
    clock_.stop();
    log(Severity::Debug,
        fmt::format("time of tuning {} steps, with {} kernels and {} trials: {}; within the trials: {}", steps.size(),
                    cubins_.size(), trials, clock_.text(), timer.phases()));
  }

 private:
  // Once a step fills the GPU many times over, more of it has the same winner, and would only be slow to time.
  const Sizes& tuning_point_for(const TuningUnit& unit, const Sizes& wanted) const {
    constexpr int64_t kAmpleOperations = 30'000'000'000;  // some 50 us on an H100; estimate
    if (!all_hold(unit.guards, wanted)) return schedule_.tuning_points.front();
    const Expr operations = unit.describe().operations;
    const Sizes* best = &wanted;
    for (const Sizes& sizes : schedule_.tuning_points) {
      const int64_t count = operations.evaluate(sizes);
      if (count > kAmpleOperations && count < operations.evaluate(*best) && all_hold(unit.guards, sizes)) best = &sizes;
    }
    return &wanted == schedule_.tuning_points.data() ? wanted : *best;
  }

  // Candidates' names are part of the key, so a timing is made again when there are other ones to choose from.
  void list_choices() {
    const std::string common =
        options_.device_key + toolchain_key(options_.target) + std::string(name_of(schedule_.precision));
    for (const TuningUnit& unit : units_) {
      report(progress_, "listing kernels", &unit - units_.data(), units_.size());
      const std::string signature = common + unit.signature(kernel_builder_);
      std::vector<Choice>& choices = choices_.emplace_back();
      const auto add = [&](const Sizes& sizes, std::vector<Candidate> candidates) {
        std::string key = signature + to_string(sizes);
        for (const Candidate& candidate : candidates) key += "\n" + candidate.name;
        choices.push_back({&unit, &sizes, std::move(candidates), digest(key)});
      };
      for (const Sizes& tuning_point : schedule_.tuning_points) {
        const Sizes& sizes = tuning_point_for(unit, tuning_point);
        add(sizes, unit.candidates(sizes, kernel_builder_));
      }
      for (const auto& [sizes, neighbours] : midpoints_) {
        std::vector<Candidate> both = joined(choices[neighbours[0]].candidates, choices[neighbours[1]].candidates);
        if (both.size() > 1 && &tuning_point_for(unit, sizes) == &sizes) add(sizes, std::move(both));
      }
    }
  }

  std::optional<std::string> earlier_winner(const Digest& key) const {
    const auto known = known_.winners.find(key);
    return known != known_.winners.end() ? known->second : options_.cache.find(key);
  }

  // Trials run while the kernels of later ones compile. Gives their number.
  size_t tune(KernelTimer& timer) {
    clock_.begin("generating kernels");
    std::vector<std::pair<const Choice*, Trial>> trials;
    std::vector<size_t> needed;  // for each trial, the number of sources that include all of its own
    std::vector<const Candidate*> unopposed;
    for (const Choice& choice : std::views::join(choices_)) {
      report(progress_, "generating kernels", choice.unit - units_.data(), units_.size());
      const auto [winner, added] = winners_.try_emplace(choice.key);
      if (!added) continue;
      const bool only_loops =
          choice.candidates.size() == 1 &&
          (std::holds_alternative<LoopTask>(choice.unit->tasks[0].work) || !has_program(choice.unit->tasks[0])) &&
          choice.unit->tasks.size() == 1;
      if (const auto known = only_loops ? choice.candidates[0].name : earlier_winner(choice.key)) {
        winner->second = *known;
        if (only_loops) unopposed.push_back(&choice.candidates.front());
        continue;
      }
      Trial trial{schedule_,
                  cubins_,
                  *choice.sizes,
                  choice.unit->inputs(),
                  choice.unit->outputs(),
                  choice.unit->reference(kernel_builder_).make()};
      for (const Candidate& candidate : choice.candidates) trial.candidates.push_back(candidate.make());
      trial.uniform_inputs = choice.unit->offers.front().match->uniform_inputs;
      trial.repeats_step = !trials.empty() && trials.back().first->unit == choice.unit;
      trials.emplace_back(&choice, std::move(trial));
      needed.push_back(kernel_builder_.sources().size());
    }
    if (trials.empty()) return 0;
    if (!known_.modules.empty()) unopposed.clear();                  // a refit has most of them
    for (const Candidate* candidate : unopposed) candidate->make();  // so that they compile with the others

    const size_t sources = kernel_builder_.sources().size();
    size_t next = 0;
    const auto run_trial = [&] {
      const auto& [choice, trial] = trials[next++];
      winners_[choice->key] = judge(*choice, trial, timer.time(trial));
    };
    clock_.begin("compiling alone");
    compile_ahead(kernel_builder_.sources(), options_.target, options_.cache, cubins_, [&](size_t ready) {
      report(progress_, "compiling kernels", ready, sources);
      if (next == trials.size() || needed[next] > ready) return false;
      clock_.begin("trials while compiling");
      run_trial();
      clock_.begin("compiling alone");
      return true;
    });
    clock_.begin("trials alone");
    while (next < trials.size()) {
      report(progress_, "timing kernels", next, trials.size());
      run_trial();
    }
    return trials.size();
  }

  bool sizes_vary() const { return schedule_.plan.min != schedule_.plan.max; }

  static bool library_errs(const Trial& trial, const std::vector<Timing>& timings) {
    return std::ranges::any_of(std::views::iota(size_t{0}, timings.size()), [&](size_t i) {
      return timings[i].outcome == Timing::Outcome::Wrong && calls_library(trial.candidates[i]);
    });
  }

  std::string judge(const Choice& choice, const Trial& trial, const std::vector<Timing>& timings) {
    const std::string step = fmt::format("{} at sizes {}", choice.unit->describe().summary, to_string(*choice.sizes));
    std::optional<size_t> best;
    // A library's timing includes its launch by the host. It also costs time at each new shape, and splits the plan's
    // graph, so that there is one more to launch and no PDL across the gap.
    const auto cost = [&](size_t i) {
      constexpr double kNewShapeFactor = 1.03, kSplitSeconds = 3e-6;  // estimates
      const double seconds = timings[i].seconds;
      return calls_library(trial.candidates[i]) ? seconds * kNewShapeFactor + kSplitSeconds : seconds;
    };
    // A library's candidate is a place in its ranking, which at other sizes may hold the algorithm that was wrong here.
    const bool distrusts_library = sizes_vary() && library_errs(trial, timings);
    for (size_t i = 0; i < timings.size(); ++i) {
      const Timing& timing = timings[i];
      const bool timed = timing.outcome == Timing::Outcome::Timed;
      log(timing.outcome == Timing::Outcome::Wrong ? Severity::Warning : Severity::Debug,
          fmt::format("{}: {}: {}", step, choice.candidates[i].name,
                      timed ? fmt::format("{:.2f} us", timing.seconds * 1e6) : timing.reason));
      if (distrusts_library && calls_library(trial.candidates[i])) continue;
      if (timed && (!best || cost(i) < cost(*best))) best = i;
    }
    if (!best) {
      // Not cached: the cause, such as a lack of memory, may pass.
      const auto failed = std::ranges::find_if(timings, [](const Timing& timing) { return !timing.reason.empty(); });
      log(Severity::Warning, fmt::format("{} runs as slow plain loops: {}", step,
                                         failed == timings.end() ? "no kernel fits" : failed->reason));
      return {};
    }
    options_.cache.store(choice.key, choice.candidates[*best].name);
    return choice.candidates[*best].name;
  }

  StepKernels add_step(const TuningUnit& unit, std::span<const Choice> choices) {
    StepKernels kernels{.guards = unit.guards, .loop_counts = unit.loop_counts()};
    PlanStep step = unit.describe();
    for (const Choice& choice : choices) {
      const auto found = std::ranges::find(choice.candidates, winners_.at(choice.key), &Candidate::name);
      const Candidate winner = found != choice.candidates.end() ? *found : unit.reference(kernel_builder_);
      const Variant& variant =
          kernels.variants.emplace_back(Variant{*choice.sizes, winner.make(), step.summary + ": " + winner.name});
      const bool may_fall_back = !kernels.guards.empty() || (sizes_vary() && calls_library(variant.launches));
      if (may_fall_back && kernels.fallback.empty()) kernels.fallback = unit.reference(kernel_builder_).make();
      // A context has an instance of a plugin for each variant.
      if (std::holds_alternative<PluginTask>(unit.tasks[0].work)) break;
    }

    step.summary = kernels.variants.front().summary;
    const std::vector<BufferId> tables = shared_tables_.reuse(kernels, unit.tasks[0].phase);
    Launches all = kernels.fallback;
    for (const Variant& variant : kernels.variants)
      all.insert(all.end(), variant.launches.begin(), variant.launches.end());
    const std::vector<loops::Operand> inputs = unit.inputs(), outputs = unit.outputs();
    for (const BufferId buffer : buffers_of(all)) {
      const bool read = kernel_builder_.is_constant(buffer) || std::ranges::count(tables, buffer) != 0 ||
                        std::ranges::count(inputs, buffer, &loops::Operand::buffer) != 0;
      if (read) step.reads.push_back(buffer);
      if (!read || std::ranges::count(outputs, buffer, &loops::Operand::buffer) != 0) step.writes.push_back(buffer);
    }
    schedule_.plan.steps.push_back(std::move(step));
    return kernels;
  }

  StepKernels add_report() {
    const Launches launches = {report_launch(kernel_builder_)};
    PlanStep& step = schedule_.plan.steps.emplace_back(PlanStep{.summary = std::string(kReportSummary)});
    for (const BufferId buffer : buffers_of(launches))
      (schedule_.plan.buffers[buffer].kind == Buffer::Kind::Input ? step.reads : step.writes).push_back(buffer);
    return {{{schedule_.plan.opt, launches, step.summary}}};
  }

  // Compiles the sources that have been added since the trials, unless they are known.
  void compile_rest() {
    std::vector<std::string> unknown;
    std::vector<size_t> places;
    for (const std::string& source : std::span(kernel_builder_.sources()).subspan(cubins_.size())) {
      if (const auto known = known_.modules.find(digest(source)); known != known_.modules.end()) {
        cubins_.emplace_back(as_text(known->second));
        continue;
      }
      unknown.push_back(source);
      places.push_back(cubins_.size());
      cubins_.emplace_back();
    }
    std::vector<std::string> compiled = cached_cubins(unknown, options_.target, options_.cache, [&](size_t done) {
      report(progress_, "compiling kernels", done, unknown.size());
    });
    for (size_t k = 0; k < places.size(); ++k) cubins_[places[k]] = std::move(compiled[k]);
  }

  void move_to_plan(Launches& launches) {
    for (Launch& launch : launches) {
      auto* kernel = std::get_if<KernelLaunch>(&launch);
      if (kernel == nullptr) continue;
      const auto [entry, added] = modules_.try_emplace(kernel->module);
      if (added) entry->second = schedule_.add_module(to_bytes(cubins_[kernel->module]));
      if (added && schedule_.is_refittable)
        schedule_.plan.module_sources[digest(kernel_builder_.sources()[kernel->module])] = entry->second;
      kernel->module = entry->second;
    }
  }

  Schedule& schedule_;
  const TuningOptions& options_;
  const KnownKernels& known_;
  const ProgressCallback& progress_;
  KernelBuilder kernel_builder_;
  const std::vector<TuningUnit> units_;
  PhaseClock clock_;
  SharedTables shared_tables_;
  std::vector<Midpoint> midpoints_;
  std::vector<std::vector<Choice>> choices_;  // for each unit: at the tuning points, then at the midpoints
  std::map<Digest, std::string> winners_;
  std::vector<std::string> cubins_;
  std::map<int, int> modules_;  // from a source's number to the plan's
};

class TuningBackend final : public Backend {
 public:
  TuningBackend(TuningOptions options, std::unique_ptr<KernelTimer> timer)
      : options_(std::move(options)), timer_(std::move(timer)) {}

  bool multiplies(Precision quantized) const override { return options_.target.has_mma(signed_levels(quantized)); }

  bool absorbs_input(const ConvTask& conv, bool is_strict) const override {
    const auto absorbs = [&](const KernelTemplate* row) {
      return row->absorbs_input != nullptr && row->absorbs_input(conv, options_.target);
    };
    return suits_tensor_cores(conv.x, is_strict) && options_.target.has_mma(conv.x.storage) &&
           std::ranges::any_of(kernel_templates(), absorbs);
  }

  bool reads_parts() const override { return true; }
  bool stores_parts() const override { return true; }

  void reuse(const KnownKernels& known) override { known_ = known; }

  void select(Schedule& schedule, const ProgressCallback& progress) override {
    prepare_tasks(schedule, options_.target);
    Selection(schedule, options_, known_, progress).run(*timer_);
  }

 private:
  TuningOptions options_;
  KnownKernels known_;
  std::unique_ptr<KernelTimer> timer_;
};

}  // namespace

void prepare_tasks(Schedule& schedule, const Target& target) {
  inline_position_masks(schedule);
  store_split_results(schedule);
  join_moments(schedule.tasks);
  join_row_readers(schedule);
  gather_column_readers(schedule);
  dequantize_in_loads(schedule);
  fold_row_norms(schedule, target);
}

std::unique_ptr<Backend> make_tuning_backend(TuningOptions options, std::unique_ptr<KernelTimer> timer) {
  return std::make_unique<TuningBackend>(std::move(options), std::move(timer));
}

}  // namespace ingot::cuda
