// Runs a plan's steps as one CUDA graph, or as several around the plugins that cannot be recorded.
#include "cuda/device/executable.h"

#include <algorithm>
#include <list>
#include <map>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/system.h"
#include "cuda/device/nvtx.h"
#include "cuda/device/plugin_steps.h"
#include "cuda/device/queue.h"

namespace ingot::cuda {
namespace {

struct NamedCall {
  std::string name;
  Call call;
};

// A graph holds addresses. Callers tend to cycle through a few sets of buffers, so a few graphs are kept.
class GraphLauncher final : public Launcher {
 public:
  GraphLauncher(std::vector<NamedCall> calls, GpuQueue& queue)
      : calls_(std::move(calls)),
        name_(calls_.size() == 1 ? calls_[0].name : fmt::format("Ingot: {} steps", calls_.size())),
        queue_(queue) {}

  void launch(Addresses addresses, Stream stream) override {
    const NvtxRange range(name_);
    queue_.submit(stream, [this, &addresses](CUstream handle, bool recording) {
      CUgraphExec graph = recording || !uses_graphs_ ? nullptr : graph_for(addresses);
      if (graph == nullptr) return enqueue(addresses, handle);
      check(driver().cuGraphLaunch(graph, handle), "launching the network");
    });
  }

 private:
  static constexpr size_t kMostGraphs = 8;

  struct Recording {
    std::vector<void*> addresses;
    Owned<CUgraphExec> graph;
  };

  void enqueue(Addresses addresses, CUstream stream) const {
    for (const auto& [name, call] : calls_) {
      const NvtxRange range(name);
      call(addresses, stream);
    }
  }

  CUgraphExec graph_for(Addresses addresses) {
    const auto found = std::ranges::find_if(
        recordings_, [&](const Recording& recording) { return std::ranges::equal(recording.addresses, addresses); });
    if (found != recordings_.end()) {
      recordings_.splice(recordings_.begin(), recordings_, found);
      return found->graph.get();
    }
    Owned<CUgraphExec> oldest;
    if (recordings_.size() == kMostGraphs) {
      oldest = recordings_.back().graph;
      recordings_.pop_back();
    }
    const auto work = [&] { enqueue(addresses, queue_.recorder()); };
    const Owned<CUgraphExec> graph = queue_.gpu().record(queue_.recorder(), work, oldest);
    if (!graph) return nullptr;
    recordings_.push_front({{addresses.begin(), addresses.end()}, graph});
    return recordings_.front().graph.get();
  }

  std::vector<NamedCall> calls_;
  std::string name_;
  GpuQueue& queue_;
  const bool uses_graphs_ = environment("INGOT_CUDA_GRAPHS") != "0";
  std::list<Recording> recordings_;  // the latest first
};

class GpuExecutable final : public Executable {
 public:
  GpuExecutable(Gpu gpu, const Plan& plan, std::span<const Step> steps)
      : gpu_(std::move(gpu)), plan_(plan), steps_(steps) {
    for (const Step& step : steps) kernels_.push_back(unpack_kernels(step.kernel));
  }

  std::unique_ptr<Launcher> prepare(const Sizes& sizes, Queue& queue) const override {
    auto& gpu_queue = dynamic_cast<GpuQueue&>(queue);
    const Gpu::Current current(gpu_);
    const int first_watch = plan_.watches.empty() ? 0 : gpu_queue.alarm().enrol(plan_.watches);
    const Binder bind{gpu_.target(),         sizes,
                      gpu_queue.libraries(), [this](int index) { return module(index); },
                      first_watch,           gpu_queue.alarm()};
    std::vector<NamedCall> calls;
    std::vector<std::unique_ptr<Launcher>> parts;
    const auto end_graph = [&] {
      if (!calls.empty()) parts.push_back(std::make_unique<GraphLauncher>(std::exchange(calls, {}), gpu_queue));
    };
    for (size_t i = 0; i < steps_.size(); ++i) {
      if (auto plugin = prepare_unrecorded(nearest_variant(kernels_[i], sizes).launches, sizes, gpu_queue)) {
        end_graph();
        parts.push_back(std::move(plugin));
        continue;
      }
      try {
        calls.push_back({range_name(steps_[i]), bind(nearest_variant(kernels_[i], sizes).launches)});
      } catch (const Error& error) {
        if (kernels_[i].fallback.empty()) throw;
        log(Severity::Warning,
            fmt::format("{} runs as slow plain loops at this shape: {}", steps_[i].summary, error.what()));
        calls.push_back({range_name(steps_[i]), bind(kernels_[i].fallback)});
      }
    }
    end_graph();
    return in_sequence(std::move(parts));
  }

 private:
  CUmodule module(int index) const {
    const std::lock_guard lock(mutex_);
    if (!modules_[index]) modules_[index] = gpu_.load_module(plan_.modules.at(index).data());
    return modules_[index].get();
  }

  Gpu gpu_;
  const Plan& plan_;
  std::span<const Step> steps_;
  std::vector<StepKernels> kernels_;  // by step
  mutable std::mutex mutex_;
  mutable std::map<int, Owned<CUmodule>> modules_;  // loaded when a shape first needs them
};

}  // namespace

std::unique_ptr<Executable> load_plan(const Gpu& gpu, const Plan& plan, std::span<const Step> steps) {
  return std::make_unique<GpuExecutable>(gpu, plan, steps);
}

}  // namespace ingot::cuda
