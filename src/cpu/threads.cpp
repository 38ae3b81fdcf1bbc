#include "cpu/threads.h"

#include <chrono>
#include <optional>

#include "base/fork.h"
#include "cpu/cpu.h"

namespace ingot::cpu {
namespace {

// libgomp keeps a pool of threads for each caller, and a child would wait for ever for those of the thread that forked.
// Ending them first lets both processes start new ones. PyTorch may share the pool, so this holds from loading on.
[[maybe_unused]] const bool kEndsPoolAtFork = (before_fork([] { omp_pause_resource_all(omp_pause_soft); }), true);

using Clock = std::chrono::steady_clock;

/// Of the calling thread's runs.
struct Pace {
  Clock::time_point last_end;
  std::optional<Clock::duration> pause;  // before the present run
};
thread_local Pace pace;

}  // namespace

void begin_work() {
  if (!pace.pause) pace.pause = Clock::now() - pace.last_end;
}

void end_run() {
  constexpr std::chrono::microseconds kPausePerThread(250);  // several times what starting one takes
  if (!pace.pause) return;
  if (thread_count() > 1 && *pace.pause > thread_count() * kPausePerThread) omp_pause_resource_all(omp_pause_soft);
  pace = {Clock::now()};
}

int thread_count() { return omp_get_max_threads(); }

int exchange_thread_count(int count) {
  const int before = thread_count();
  omp_set_num_threads(count);
  return before;
}

void Worker::barrier() const {
  if (count == 1) return;
#pragma omp barrier
}

}  // namespace ingot::cpu
