#include "analysis/profile/measure.h"

#include <cstring>

#include "analysis/check/trace.h"
#include "analysis/check/trials.h"
#include "analysis/profile/limits.h"
#include "analysis/profile/shapes.h"
#include "analysis/profile/steps.h"
#include "base/error.h"
#include "base/scalar.h"

namespace ingot::profiling {
namespace {

// Shares of the duration.
constexpr double kCallShare = 0.4, kSweepShare = 0.3, kLimitsShare = 0.15, kRetuneShare = 0.15;
/// By how many times an extent must differ from the tuned one for another build to be worth its time.
constexpr double kFarRatio = 1.5;
constexpr double kUnsteady = 0.2;

void check_settings(const Settings& settings) {
  check_duration(settings.duration);
  for (const int64_t batch : settings.batches) {
    if (batch < 1) fail("expected batches of 1 or more, found {}", batch);
  }
}

/// Ones are valid as indices, masks and counts, where the zeros of a check's inputs could skip work.
onnx::ModelDef with_integer_ones(onnx::ModelDef model) {
  if (checking::has_examples(model)) return model;
  for (const onnx::Declaration& input : model.inputs) {
    if (!is_float(input.dtype)) checking::set_example(model, input.name, checking::Statistics{1, 1, 1, 0});
  }
  return model;
}

bool is_far(const Shapes& tuned, const Shapes& shapes) {
  return std::ranges::any_of(shapes, [&](const auto& entry) {
    return !std::ranges::equal(entry.second, tuned.at(entry.first), [](int64_t a, int64_t b) {
      return a == b || static_cast<double>(std::max(a, b)) < kFarRatio * static_cast<double>(std::min(a, b));
    });
  });
}

class Session {
 public:
  Session(const Subject& subject, const Settings& settings)
      : subject_(subject),
        settings_(settings),
        device_(subject.plans->device()),
        model_(with_integer_ones(checking::parse(subject.recipe))),
        record_{device_.name(), device_.description(), std::string(name_of(subject.recipe.precision))} {
    record_.memory = device_.is_host() ? Residence::Device : settings.memory;
    const std::vector<TensorInfo>& required = subject.plans->signature().inputs;
    std::erase_if(model_.inputs, [&](const onnx::Declaration& input) {
      return std::ranges::count(required, input.name, &TensorInfo::name) == 0;
    });
    if (!subject.recipe.state.empty()) record_.notes.emplace_back("every run starts from the starting state");
    choose_shapes();
    inputs_ = inputs_at(record_.shapes);
  }

  Record run() {
    const BatchAxis axis(subject_.plans->signature(), record_.shapes);
    record_.batch = axis.batch();
    const std::set<int64_t> batches = choose_batches(axis);
    {
      Workload workload(subject_.plans, inputs_);
      time_calls(workload);
      attempt("the build for these shapes", [&] { retune(workload); });
    }
    sweep(axis, batches);
    record_.limits =
        measure_limits(device_, subject_.compile, precisions(), sampler("measuring the device", kLimitsShare));
    if (!settings_.samples.empty() && subject_.recipe.state.empty())
      attempt("the error by layer", [&] { compare_layers(); });
    return std::move(record_);
  }

 private:
  Sampler sampler(std::string_view stage, double share) const {
    return {settings_.progress, stage, settings_.duration * share};
  }

  /// A part that cannot be measured must not take the rest with it.
  void attempt(std::string_view part, const std::function<void()>& work) {
    try {
      work();
    } catch (const Error& error) {
      record_.notes.push_back(fmt::format("{} was left out: {}", part, error.what()));
    }
  }

  void choose_shapes() {
    const Signature& signature = subject_.plans->signature();
    Profile given = subject_.recipe.profiles.empty() ? Profile() : subject_.recipe.profiles[0];
    for (const TensorInfo& input : signature.inputs) {
      if (!input.shape && settings_.shapes.contains(input.name))
        given.insert(*exactly(settings_.shapes).find(input.name));
    }
    const std::vector<checking::Trial> trials = checking::list_trials(signature, {given}, settings_.samples);
    // No trial is called so if the first sample has that shape already.
    const auto opt = std::ranges::find(trials, "opt", &checking::Trial::label);
    record_.shapes = overridden(signature, (opt != trials.end() ? *opt : trials[0]).shapes, settings_.shapes);
    if (!settings_.samples.empty()) return;
    for (const TensorInfo& input : signature.inputs) {
      if (given.contains(input.name) || settings_.shapes.contains(input.name)) continue;
      if (std::ranges::all_of(*input.shape, [](const auto& extent) { return extent.value.has_value(); })) continue;
      record_.notes.push_back(fmt::format("no shape was given for the input '{}', so it is taken to be {}", input.name,
                                          to_string(record_.shapes.at(input.name))));
    }
  }

  std::set<int64_t> choose_batches(const BatchAxis& axis) {
    if (axis.batch() == 0) {
      if (!settings_.batches.empty()) fail("batches were given, but no input's first extent can vary");
      record_.notes.emplace_back("the batch is fixed, so there is no sweep; build with a range of shapes to get one");
      return {};
    }
    for (const int64_t batch : settings_.batches) overridden(subject_.plans->signature(), axis.at(batch), {});
    const std::vector<int64_t> listed = settings_.batches.empty() ? axis.batches() : settings_.batches;
    std::set<int64_t> batches(listed.begin(), listed.end());
    batches.insert(axis.batch());
    return batches;
  }

  Tensors inputs_at(const Shapes& shapes) const {
    return checking::make_inputs({"", shapes, settings_.samples.empty() ? nullptr : settings_.samples.data()}, model_);
  }

  /// The parts take turns with the whole, so that they add up even while the load on the machine changes.
  void time_calls(Workload& workload) {
    const Timer timer = workload.timer();
    const int runs = runs_per_sample(timer);
    Tensors pageable, pinned;
    std::vector<std::pair<double*, std::function<double()>>> parts = {
        {&record_.device_seconds, [&] { return timer(runs) / runs; }},
        {&record_.call_seconds, [&] {
           if (record_.memory == Residence::Device) return workload.time_device_call();
           return workload.time_host_call(record_.memory == Residence::Pinned ? pinned : pageable);
         }}};
    if (record_.memory != Residence::Device) {
      Copies& copies = record_.copies;
      for (const auto& [name, input] : inputs_) {  // a sample may lie in either kind of memory
        pageable[name] = Tensor(input.dtype(), input.dims());
        pinned[name] = subject_.pinned(input.dtype(), input.dims());
        if (input.bytes() == 0) continue;
        for (Tensors* copy : {&pageable, &pinned}) std::memcpy(copy->at(name).data(), input.data(), input.bytes());
        copies.upload_bytes += static_cast<int64_t>(input.bytes());
      }
      copies.download_bytes = workload.result_bytes();
      parts.emplace_back(&copies.pageable_upload_seconds, [&] { return workload.time_upload(pageable); });
      parts.emplace_back(&copies.pinned_upload_seconds, [&] { return workload.time_upload(pinned); });
      parts.emplace_back(&copies.download_seconds, [&] { return workload.time_download(); });
    }

    std::vector<std::vector<double>> part_samples(parts.size()), step_samples(workload.plan().steps.size());
    std::optional<runtime::StepTimes> timed;
    sampler("timing steps", kCallShare).repeat([&](bool counts) {
      for (size_t k = 0; k < parts.size(); ++k) {
        if (const double seconds = parts[k].second(); counts) part_samples[k].push_back(seconds);
      }
      timed.emplace(workload.time_steps());
      for (size_t k = 0; counts && k < step_samples.size(); ++k) step_samples[k].push_back(timed->steps[k].seconds);
    });
    for (size_t k = 0; k < parts.size(); ++k) *parts[k].first = median(part_samples[k]);
    for (size_t k = 0; k < step_samples.size(); ++k) timed->steps[k].seconds = median(step_samples[k]);
    record_.spread = spread(part_samples[0]);
    if (record_.spread > kUnsteady) {
      record_.notes.push_back(fmt::format(
          "the time of a run varies by {:.0f}%, so something else may be using the device", 100 * record_.spread));
    }
    record_.steps = describe_steps(subject_, *timed);
    if (workload.overflow()) {
      record_.notes.push_back(
          fmt::format("the inputs overflow at '{}', and were timed all the same", *workload.overflow()));
    }
  }

  void retune(Workload& workload) {
    Retuning& retuning = record_.retuning;
    const Plan& plan = workload.plan();
    for (const PlanPort& port : std::span(plan.inputs).first(record_.shapes.size()))
      retuning.tuned_shapes[port.name] = evaluate(port.shape, plan.opt);
    if (std::ranges::none_of(subject_.plans->built(), [&](const auto& built) { return &built->plan == &plan; })) {
      record_.notes.emplace_back(
          "no plan was built ahead for these inputs, so their first run pays for a build, which is "
          "not counted here");
    }
    if (!settings_.retune || !is_far(retuning.tuned_shapes, record_.shapes)) return;
    Recipe recipe = subject_.recipe;
    recipe.profiles = {exactly(record_.shapes)};
    Workload retuned(subject_.compile(recipe), inputs_);
    const auto samples = sampler("timing a build for these shapes", kRetuneShare)
                             .sample({workload.timer(), retuned.timer()}, runs_per_sample(workload.timer()));
    retuning.seconds = median(samples[0]);
    retuning.retuned_seconds = median(samples[1]);
    retuning.spread = std::max(spread(samples[0]), spread(samples[1]));
  }

  void sweep(const BatchAxis& axis, const std::set<int64_t>& batches) {
    const Sampler each = sampler("sweeping the batch", kSweepShare / std::max<double>(std::ssize(batches), 1));
    double last_run = 0;
    for (const int64_t batch : batches) {
      // Such runs have long filled the device.
      if (settings_.batches.empty() && batch > 2 * axis.batch() && last_run > std::max(settings_.duration, 1.0)) {
        record_.notes.push_back(fmt::format("the sweep stops before batch {}, since its runs take too long", batch));
        break;
      }
      attempt(fmt::format("batch {}", batch), [&] {
        Workload workload(subject_.plans, inputs_at(axis.at(batch)));
        last_run = wall_seconds([&] { workload.timer()(1); });
        const std::vector<double> samples = each.sample(workload.timer());
        record_.sweep.push_back({batch, median(samples), spread(samples)});
      });
    }
  }

  /// Those of the products, the costliest one's first. A GPU adds fp16, to tell what narrowing could gain.
  std::vector<Precision> precisions() const {
    if (device_.is_host()) return {Precision::Fp32};
    std::vector<StepRecord> steps = record_.steps;
    std::ranges::stable_sort(steps, std::greater(), &StepRecord::operations);
    std::vector<Precision> found;
    const auto add = [&](Precision precision) {
      if (std::ranges::count(found, precision) == 0) found.push_back(precision);
    };
    for (const StepRecord& step : steps) {
      if (step.operations > 0) add(step.precision == "fp64" ? Precision::Fp32 : parse_precision(step.precision));
    }
    if (found.empty() || found[0] != Precision::Bf16) add(Precision::Fp16);
    return found;
  }

  void compare_layers() {
    const Recipe& recipe = subject_.recipe;
    checking::Lab lab{recipe, subject_.compile, settings_.progress, checking::Topology(model_)};
    lab.reference = lab.build_reference({recipe.model, recipe.external}, {exactly(record_.shapes)});
    const checking::Trace trace = checking::trace(lab, *subject_.plans, inputs_, checking::Standard::Fp32);
    for (const onnx::NodeDef& node : model_.graph.nodes) {
      for (const std::string& tensor : node.outputs) {
        if (trace.tensors.contains(tensor)) record_.layer_errors.push_back({node.name, tensor, trace.error(tensor)});
      }
    }
  }

  const Subject& subject_;
  const Settings& settings_;
  const Device& device_;
  onnx::ModelDef model_;
  Record record_;
  Tensors inputs_;
};

}  // namespace

Record measure(const Subject& subject, const Settings& settings) {
  check_settings(settings);
  return Session(subject, settings).run();
}

}  // namespace ingot::profiling
