#include "cuda/tune/stopwatch.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/levels.h"
#include "base/tensors.h"
#include "cuda/device/queue.h"
#include "cuda/jit.h"

namespace ingot::cuda {
namespace {

// The kernels of kernels/trial.cuh.
class Checker {
 public:
  Checker(const Gpu& gpu, const DiskCache& cache, CUstream stream)
      : module_(gpu.load_module(cached_cubins({{"#include \"trial.cuh\"\n"}}, gpu.target(), cache)[0].data())),
        tally_(gpu.allocate(sizeof(Tally))),
        stream_(stream) {}

  void set_bytes(void* buffer, uint8_t value, size_t bytes) const {
    check(driver().cuMemsetD8Async(device_address(buffer), value, bytes, stream_), "preparing a trial");
  }

  void fill(void* buffer, DType dtype, int64_t count, uint32_t seed) const {
    const auto item_bytes = static_cast<int>(size_of(dtype));
    if (has_levels(dtype)) return launch("fill_bytes", buffer, count, seed);
    if (!is_float(dtype)) return launch("fill_integers", buffer, item_bytes, count * item_bytes, seed);
    launch("fill", buffer, format(dtype), count, seed);
  }

  /// The elements that are further from `wanted` than this share of their own size plus the typical one.
  int64_t differences(void* wanted, void* found, DType dtype, int64_t count, float tolerance) const {
    set_bytes(tally_.get(), 0, sizeof(Tally));
    if (has_levels(dtype)) {
      launch("compare_bytes", wanted, found, dtype == DType::U8 ? 0 : dtype == DType::I8 ? 1 : 2, count, tally_.get());
    } else {
      launch("weigh", wanted, format(dtype), count, tally_.get());
      launch("compare", wanted, found, format(dtype), count, tolerance, tally_.get());
    }
    Tally tally{};
    check(driver().cuMemcpyDtoHAsync(&tally, device_address(tally_.get()), sizeof(tally), stream_), "running a trial");
    check(driver().cuStreamSynchronize(stream_), "running a trial");
    return tally.wrong;
  }

 private:
  struct Tally {
    float magnitude;
    uint32_t finite, wrong;
  };

  static int format(DType dtype) { return static_cast<int>(dtype) - static_cast<int>(DType::F16); }

  template <class... Args>
  void launch(const char* name, Args... args) const {
    CUfunction function = nullptr;
    check(driver().cuModuleGetFunction(&function, module_.get(), name), "loading a kernel");
    std::array<void*, sizeof...(Args)> parameters = {&args...};
    const CUlaunchConfig config{128, 1, 1, 256, 1, 1, 0, stream_};
    check(driver().cuLaunchKernelEx(&config, function, parameters.data(), nullptr), "launching a kernel");
  }

  Owned<CUmodule> module_;
  Memory tally_;
  CUstream stream_;
};

// A display or another process may take the GPU for a moment, so no verdict rests on one timing.
double least_of(int count, const std::function<double()>& time) {
  double least = time();
  while (--count > 0) least = std::min(least, time());
  return least;
}

class GpuStopwatch final : public Stopwatch {
 public:
  GpuStopwatch(const Gpu& gpu, DiskCache cache) : gpu_(gpu), cache_(std::move(cache)), queue_(gpu) {}

  std::vector<Timing> time(const Trial& trial) override {
    const Gpu::Current current(gpu_);
    if (!checker_) checker_.emplace(gpu_, cache_, stream());
    std::map<int, Owned<CUmodule>> modules;
    const Binder bind{gpu_.target(),
                      trial.sizes,
                      queue_.libraries(),
                      [&](int index) {
                        Owned<CUmodule>& module = modules[index];
                        if (!module) module = gpu_.load_module(trial.cubins[index].data());
                        return module.get();
                      },
                      queue_.alarm().enrol({}),
                      queue_.alarm()};
    lay_out(trial);
    for (const loops::Operand& input : trial.inputs) {
      if (trial.schedule.constant(input.buffer) != nullptr) continue;
      checker_->fill(addresses_[input.buffer], input.storage, count(trial, input), input.buffer);
    }
    run_on_poison(trial, bind(trial.reference), wanted_);

    std::vector<Timing> timings;
    double best = std::numeric_limits<double>::infinity();
    for (const Launches& launches : trial.candidates) {
      Call call;
      double first_run = 0;
      try {
        call = bind(launches);
        first_run = queue_.time([&] { run_on_poison(trial, call, addresses_); });
      } catch (const Error& error) {
        check(driver().cuStreamSynchronize(stream()), "running a trial");  // a fault on the device is no mere refusal
        timings.push_back({Timing::Outcome::Refused, 0, error.what()});
        continue;
      }
      if (std::string fault = compare(trial); !fault.empty()) {
        timings.push_back({Timing::Outcome::Wrong, 0, std::move(fault)});
        continue;
      }
      constexpr double kLongSeconds = 0.25;  // far more than loading a kernel takes
      timings.push_back({Timing::Outcome::Timed, first_run > kLongSeconds ? first_run : measure(call, best)});
      best = std::min(best, timings.back().seconds);
    }
    check(driver().cuStreamSynchronize(stream()), "running a trial");
    return timings;
  }

 private:
  CUstream stream() { return reinterpret_cast<CUstream>(queue_.stream()); }

  static int64_t bytes(const Trial& trial, BufferId buffer) {
    return trial.schedule.plan.buffers[buffer].bytes.evaluate(trial.sizes);
  }
  static int64_t count(const Trial& trial, const loops::Operand& operand) {
    return bytes(trial, operand.buffer) / static_cast<int64_t>(size_of(operand.storage));
  }

  // Gives the trial's buffers places in one arena, and the reference's outputs places of their own.
  void lay_out(const Trial& trial) {
    Launches all = trial.reference;
    for (const Launches& launches : trial.candidates) all.insert(all.end(), launches.begin(), launches.end());
    const std::vector<BufferId> used = buffers_of(all);
    const auto room = [&](BufferId buffer) { return round_up(bytes(trial, buffer) + 1, 256); };
    int64_t total = 0;
    for (const BufferId buffer : used) total += room(buffer);
    for (const loops::Operand& output : trial.outputs) total += room(output.buffer);
    if (total > arena_bytes_) {
      arena_.reset();
      arena_bytes_ = 0;
      arena_ = gpu_.allocate(total);
      arena_bytes_ = total;
    }

    auto* next = static_cast<std::byte*>(arena_.get());
    const auto take = [&](BufferId buffer) { return std::exchange(next, next + room(buffer)); };
    addresses_.assign(trial.schedule.plan.buffers.size(), nullptr);
    for (const BufferId buffer : used) {
      addresses_[buffer] = take(buffer);
      if (const Tensor* constant = trial.schedule.constant(buffer)) {
        queue_.upload(addresses_[buffer], constant->data(), constant->bytes(), queue_.stream());
      }
    }
    wanted_ = addresses_;
    for (const loops::Operand& output : trial.outputs) wanted_[output.buffer] = take(output.buffer);
  }

  // All ones is NaN in every floating type, so an element that a candidate misses cannot pass.
  void run_on_poison(const Trial& trial, const Call& call, Addresses addresses) {
    for (const loops::Operand& output : trial.outputs) {
      checker_->set_bytes(addresses[output.buffer], 0xff, bytes(trial, output.buffer));
    }
    call(addresses, stream());
  }

  // An epilogue with a step or a pole in it can magnify rounding at a few elements, which are let pass.
  std::string compare(const Trial& trial) const {
    const auto stored_narrow = [](const loops::Operand& operand) { return is_narrow_float(operand.storage); };
    const bool strict = trial.schedule.precision == Precision::Fp32 &&
                        std::ranges::none_of(trial.inputs, stored_narrow) &&
                        std::ranges::none_of(trial.outputs, stored_narrow);
    for (const loops::Operand& output : trial.outputs) {
      if (!is_float(output.storage) && !has_levels(output.storage)) continue;
      const int64_t total = count(trial, output);
      const int64_t wrong = checker_->differences(wanted_[output.buffer], addresses_[output.buffer], output.storage,
                                                  total, strict ? 1e-4F : 5e-2F);
      if (wrong * 1000 > total)
        return fmt::format("not used, as it differs from plain loops in {} of {} elements", wrong, total);
    }
    return {};
  }

  double measure(const Call& call, double best) {
    constexpr double kLaunchSeconds = 120e-6, kRoundSeconds = 400e-6;
    const double once = least_of(2, [&] { return queue_.time([&] { call(addresses_, stream()); }); });
    if (once > 2 * best + kLaunchSeconds) return once;
    const int repeats = std::clamp(static_cast<int>(kRoundSeconds / once), 1, 24);
    const Owned<CUgraphExec> graph = gpu_.record(queue_.recorder(), [&] {
      for (int i = 0; i < repeats; ++i) call(addresses_, queue_.recorder());
    });
    if (!graph) return once;
    const auto launch = [&] { check(driver().cuGraphLaunch(graph.get(), stream()), "running a trial"); };
    const double least = least_of(3, [&] {
      launch();  // keeps the GPU busy while the timed launch is enqueued
      return queue_.time(launch);
    });
    return least / repeats;
  }

  Gpu gpu_;
  DiskCache cache_;
  GpuQueue queue_;
  std::optional<Checker> checker_;
  Memory arena_;
  int64_t arena_bytes_ = 0;
  std::vector<void*> addresses_, wanted_;
};

}  // namespace

std::unique_ptr<Stopwatch> make_stopwatch(const Gpu& gpu, const DiskCache& cache) {
  return std::make_unique<GpuStopwatch>(gpu, cache);
}

}  // namespace ingot::cuda
