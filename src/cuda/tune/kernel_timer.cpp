#include "cuda/tune/kernel_timer.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/levels.h"
#include "base/log.h"
#include "base/phase_clock.h"
#include "base/tensors.h"
#include "cuda/codegen/packed_weights.h"
#include "cuda/device/sequence.h"
#include "cuda/tune/checker.h"

namespace ingot::cuda {
namespace {

// A display or another process may take the GPU for a moment, so no verdict rests on one timing.
double least_of(int count, const std::function<double()>& time) {
  double least = time();
  while (--count > 0) least = std::min(least, time());
  return least;
}

class GpuKernelTimer final : public KernelTimer {
 public:
  GpuKernelTimer(const Gpu& gpu, DiskCache cache) : gpu_(gpu), cache_(std::move(cache)), queue_(gpu) {}

  std::vector<Timing> time(const Trial& trial) override {
    const Gpu::Current current(gpu_);
    clock_.begin("loading");
    if (!checker_) checker_.emplace(gpu_, cache_, stream());
    KernelLoader loader(gpu_, [&](int module) { return trial.cubins[module].data(); });
    const int first_check = queue_.fault_flag().enrol({});
    const Scalars scalars{trial.sizes, queue_.fault_flag().address(), first_check};
    const auto prepare = [&](const Launches& launches, int repeats) {
      LaunchSequence sequence(scalars, queue_);
      const std::vector<CUfunction> functions = loader.load(launches);
      for (int i = 0; i < repeats; ++i) sequence.add(launches, functions, name_, everything_);
      return sequence;
    };
    LaunchSequence reference = prepare(trial.reference, 1);
    clock_.begin("weights");
    lay_out(trial);
    clock_.begin("plain loops");
    draw_inputs(trial, reference, 0);
    check(driver().cuStreamSynchronize(stream()), "running a trial");

    std::vector<Timing> timings;
    std::vector<std::optional<LaunchSequence>> candidates(trial.candidates.size());
    for (size_t k = 0; k < candidates.size(); ++k) {
      double first_run = 0;
      try {
        clock_.begin("loading");
        LaunchSequence& candidate = candidates[k].emplace(prepare(trial.candidates[k], 1));
        clock_.begin("checking");
        first_run = queue_.time([&] { run_on_poison(trial, candidate, addresses_); });
      } catch (const Error& error) {
        check(driver().cuStreamSynchronize(stream()), "running a trial");  // a fault on the device is no mere refusal
        timings.push_back({Timing::Outcome::Refused, 0, error.what()});
        continue;
      }
      std::string fault = find_fault(trial, reference, candidates[k].value());
      timings.push_back({fault.empty() ? Timing::Outcome::Timed : Timing::Outcome::Wrong, first_run, std::move(fault)});
    }

    clock_.begin("timing");
    for (const auto& [operand, value] : trial.uniform_inputs) {
      const Tensor values = filled(operand.storage, {count(trial, operand)}, value);
      queue_.upload(addresses_[operand.buffer], values.data(), values.bytes(), queue_.stream());
    }
    double best = std::numeric_limits<double>::infinity();
    for (size_t k = 0; k < candidates.size() && candidates.size() > 1; ++k) {
      constexpr double kLongSeconds = 0.25;  // far more than loading a kernel takes
      if (timings[k].outcome != Timing::Outcome::Timed) continue;
      const auto repeated = [&](int repeats) { return prepare(trial.candidates[k], repeats); };
      if (timings[k].seconds <= kLongSeconds) timings[k].seconds = measure(candidates[k].value(), repeated, best);
      best = std::min(best, timings[k].seconds);
    }
    check(driver().cuStreamSynchronize(stream()), "running a trial");
    clock_.stop();
    return timings;
  }

  std::string phases() const override { return clock_.text(); }

 private:
  CUstream stream() { return reinterpret_cast<CUstream>(queue_.stream()); }

  static int64_t bytes(const Trial& trial, BufferId buffer) {
    return trial.schedule.plan.buffers[buffer].bytes.evaluate(trial.sizes);
  }
  static int64_t room(const Trial& trial, BufferId buffer) { return round_up(bytes(trial, buffer) + 1, 256); }
  static int64_t count(const Trial& trial, const loops::Operand& operand) {
    return bytes(trial, operand.buffer) / static_cast<int64_t>(size_of(operand.storage));
  }

  // Gives the trial's buffers places in one arena, and the reference's outputs places of their own. Constants lie
  // apart, so that a step's are packed and uploaded once for all its tuning points.
  void lay_out(const Trial& trial) {
    Launches all = trial.reference;
    for (const Launches& launches : trial.candidates) all.insert(all.end(), launches.begin(), launches.end());
    const std::vector<BufferId> used = buffers_of(all);
    int64_t total = 0;
    if (!trial.repeats_step) constants_.clear();
    for (const BufferId buffer : used) total += trial.schedule.constant(buffer) != nullptr ? 0 : room(trial, buffer);
    for (const loops::Operand& output : trial.outputs) total += room(trial, output.buffer);
    if (total > arena_bytes_) {
      arena_.reset();
      arena_bytes_ = 0;
      arena_ = gpu_.allocate(total);
      arena_bytes_ = total;
    }

    auto* next = static_cast<std::byte*>(arena_.get());
    const auto take = [&](BufferId buffer) { return std::exchange(next, next + room(trial, buffer)); };
    addresses_.assign(trial.schedule.plan.buffers.size(), nullptr);
    for (const BufferId buffer : used) {
      const bool is_constant = trial.schedule.constant(buffer) != nullptr;
      addresses_[buffer] = is_constant ? uploaded(trial, buffer) : take(buffer);
    }
    wanted_ = addresses_;
    for (const loops::Operand& output : trial.outputs) wanted_[output.buffer] = take(output.buffer);
  }

  void* uploaded(const Trial& trial, BufferId buffer) {
    Memory& memory = constants_[buffer];
    if (!memory) {
      const Plan& plan = trial.schedule.plan;
      const Tensor packed = device_bytes(plan.constants[plan.buffers[buffer].place]);
      memory = gpu_.allocate(room(trial, buffer));
      queue_.upload(memory.get(), packed.data(), packed.bytes(), queue_.stream());
    }
    return memory.get();
  }

  // Fills the inputs, and gives the reference's outputs for them.
  void draw_inputs(const Trial& trial, LaunchSequence& reference, uint32_t draw) {
    draw_ = draw;
    for (const loops::Operand& input : trial.inputs) {
      if (trial.schedule.constant(input.buffer) == nullptr) fill(trial, input, addresses_);
    }
    run_on_poison(trial, reference, wanted_);
  }

  void fill(const Trial& trial, const loops::Operand& input, Addresses addresses) {
    checker_->fill(addresses[input.buffer], input.storage, count(trial, input),
                   input.buffer + draw_ * addresses.size());
  }

  // All ones is NaN in every floating type, so an element that a candidate misses cannot pass. Nor can a random one,
  // where another part of the buffer is an input.
  void run_on_poison(const Trial& trial, LaunchSequence& sequence, Addresses addresses) {
    for (const loops::Operand& output : trial.outputs) {
      if (std::ranges::count(trial.inputs, output) != 0) {
        fill(trial, output, addresses);
      } else {
        checker_->set_bytes(addresses[output.buffer], 0xff, bytes(trial, output.buffer));
      }
    }
    sequence.launch_without_graphs(addresses, stream(), false);
  }

  Checker::Tally compare(const Trial& trial, const loops::Operand& output, void* strikes = nullptr) const {
    const auto stored_narrow = [](const loops::Operand& operand) { return is_narrow_float(operand.storage); };
    const bool strict = trial.schedule.precision == Precision::Fp32 &&
                        std::ranges::none_of(trial.inputs, stored_narrow) &&
                        std::ranges::none_of(trial.outputs, stored_narrow);
    return checker_->compare(wanted_[output.buffer], addresses_[output.buffer], output.storage, count(trial, output),
                             strict ? 1e-4F : 5e-2F, strikes);
  }

  // An epilogue with a step or a pole in it can magnify rounding at a few elements. An integer that comes of a float,
  // such as a comparison or an ArgMax, is all steps.
  std::string find_fault(const Trial& trial, LaunchSequence& reference, LaunchSequence& candidate) {
    for (const loops::Operand& output : trial.outputs) {
      const int64_t total = count(trial, output), wrong = compare(trial, output).wrong;
      if (wrong == 0) continue;
      const int64_t few = is_float(output.storage) || has_levels(output.storage) ? total / 1000 + 1 : total / 20 + 2;
      const std::string difference = fmt::format("differs from plain loops in {} of {} elements", wrong, total);
      if (wrong > few) return "not used, as it " + difference;
      if (differs_in_place(trial, output, reference, candidate))
        return fmt::format("not used, as it {}, and in the same place on other inputs", difference);
      log(Severity::Debug,
          fmt::format("tuning: a kernel {} by rounding, since the places move with the inputs", difference));
    }
    return {};
  }

  // Rounding strikes other elements when the inputs change, and a fault the same ones. A ReLU may hide it now and then.
  bool differs_in_place(const Trial& trial, const loops::Operand& output, LaunchSequence& reference,
                        LaunchSequence& candidate) {
    constexpr uint32_t kDraws = 8, kFaultyStrikes = 6;
    const Memory strikes = gpu_.allocate(count(trial, output));
    checker_->set_bytes(strikes.get(), 0, count(trial, output));
    for (uint32_t draw = 1;; ++draw) {
      draw_inputs(trial, reference, draw);
      run_on_poison(trial, candidate, addresses_);
      const uint32_t most = compare(trial, output, strikes.get()).most_strikes;
      if (most >= kFaultyStrikes) return true;
      if (most + kDraws - draw < kFaultyStrikes) return false;
    }
  }

  // A library is launched by the host each time, as in a run, so its time is the longer of the host's and the GPU's.
  double measure(LaunchSequence& candidate, const std::function<LaunchSequence(int)>& repeated, double best) {
    // Estimates: the most that a launch by the host adds, what one round of repeats should take, and the length at
    // which that launch is lost in the noise.
    constexpr double kLaunchSeconds = 120e-6, kRoundSeconds = 400e-6, kSelfSufficientSeconds = 5e-3;
    const auto launch_once = [&] { candidate.launch_without_graphs(addresses_, stream(), false); };
    const double once = least_of(2, [&] { return queue_.time(launch_once); });
    if (once > 2 * best + kLaunchSeconds || once > kSelfSufficientSeconds) return once;
    const int repeats = std::clamp(static_cast<int>(kRoundSeconds / once), 1, 24);
    // Readying a library's call takes far longer than running it, so one is used for all the repeats.
    const bool in_one_graph = !candidate.has_direct_launches();
    LaunchSequence chain = repeated(in_one_graph ? repeats : 0);
    GraphSet graphs;
    const auto launch = [&] {
      if (in_one_graph) return chain.launch(graphs, addresses_, stream());
      for (int i = 0; i < repeats; ++i) launch_once();
    };
    const double least = least_of(3, [&] {
      launch();  // keeps the GPU busy while the timed launch is enqueued
      return queue_.time(launch);
    });
    return least / repeats;
  }

  const std::string name_ = "Ingot: tuning";
  const Footprint everything_;
  Gpu gpu_;
  DiskCache cache_;
  GpuQueue queue_;
  PhaseClock clock_;
  std::optional<Checker> checker_;
  std::map<BufferId, Memory> constants_;
  Memory arena_;
  int64_t arena_bytes_ = 0;
  uint32_t draw_ = 0;
  std::vector<void*> addresses_, wanted_;
};

}  // namespace

std::unique_ptr<KernelTimer> make_kernel_timer(const Gpu& gpu, const DiskCache& cache) {
  return std::make_unique<GpuKernelTimer>(gpu, cache);
}

}  // namespace ingot::cuda
