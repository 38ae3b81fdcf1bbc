// The OpenMP team, which oneDNN's kernels share.
#pragma once

#include <omp.h>

#include <cstdint>
#include <functional>

namespace ingot::cpu {

/// The engine's `threads` or OMP_NUM_THREADS if one is set, else the processors that this process may run on.
int thread_count();

/// One thread where the multiply-adds take less time than waking the team.
inline int threads_for(double multiply_adds) { return multiply_adds < 1 << 16 ? 1 : thread_count(); }

/// OpenMP's threads spin for some 10 ms after their last work, and only the environment at the start of the process can
/// change that. So they end with the run, unless it followed the calling thread's last one closely.
void begin_work();
void end_run();

/// One thread's place among those that run a piece of work.
struct Worker {
  int index = 0, count = 1;

  /// This worker's run of `items` is [begin, end).
  int64_t begin(int64_t items) const { return items * index / count; }
  int64_t end(int64_t items) const { return items * (index + 1) / count; }
  void barrier() const;
};

/// Calls `work(Worker)` on at most `threads` threads. `work` must not throw.
template <class Work>
void run_team(int threads, const Work& work) {
  if (threads == 1) return work(Worker{});
#pragma omp parallel num_threads(threads)
  work(Worker{omp_get_thread_num(), omp_get_num_threads()});
}

/// Calls `work` for 0 ... count - 1 on the team, each item on the next free thread. Passes on one of its exceptions.
void share_out(size_t count, const std::function<void(size_t)>& work);

}  // namespace ingot::cpu
