#pragma once

#include <array>
#include <set>

#include "runtime/plan_set.h"

namespace ingot::runtime {

/// A context's device memory: the arena, the slots, and a block for each port that cannot use the caller's. All plans
/// share it, and it only grows.
class ContextMemory {
 public:
  ContextMemory(Device& device, Queue& queue) : device_(device), queue_(queue) {}

  /// Changes whenever a block moves. It is never 0.
  uint64_t version() const { return version_; }
  /// Makes room for the plan at these sizes, and gives every buffer but the ports its address.
  void place(const LoadedPlan& loaded, const Sizes& sizes, std::span<void*> addresses);
  /// What a port's memory should hold, so that it serves the shapes that follow too.
  size_t room_for_port(const Plan& plan, BufferId port, size_t bytes);
  void* staging(const Plan& plan, BufferId port, size_t bytes);
  /// In the middle of a run, makes room for a buffer in a slot or a staged output, and keeps its contents.
  void extend(const Plan& plan, BufferId buffer, size_t bytes, std::span<void*> addresses, Stream stream);
  /// Sets what the plan's Draw buffers hold for the runs that follow on the stream.
  void set_draw(const std::array<uint64_t, 2>& words, Stream stream);
  /// Keeps the present blocks for as long as this lives, since a caller's CUDA graph uses them.
  void pin();
  bool is_pinned() const { return !pinned_.empty(); }

 private:
  struct Block {
    Memory memory;
    size_t bytes = 0;
    size_t used = 0;  // the most that has been asked of it
  };

  size_t grown(size_t capacity, size_t needed) const;
  void* reserve(Block& block, size_t bytes, size_t used = 0);

  Device& device_;
  Queue& queue_;
  uint64_t version_ = 1;
  Block arena_, draw_;
  std::vector<Block> slots_, staging_;
  std::vector<size_t> port_rooms_;
  std::set<Memory> pinned_;
};

}  // namespace ingot::runtime
