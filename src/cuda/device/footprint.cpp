#include "cuda/device/footprint.h"

#include <algorithm>

namespace ingot::cuda {

// A step that stands for no node, as the fault report does, uses state that no buffer names.
Footprint::Footprint(const Plan& plan, const PlanStep& step) : is_barrier_(step.origins.empty()) {
  const auto add = [&](const std::vector<BufferId>& ids, std::vector<Span>& spans) {
    for (const int64_t id : ids) {
      const Buffer& buffer = plan.buffers[id];
      if (buffer.kind == Buffer::Kind::Constant) continue;
      const int64_t block = buffer.kind == Buffer::Kind::Slot ? std::ssize(plan.buffers) + buffer.place : id;
      spans.push_back(buffer.kind == Buffer::Kind::Arena ? Span{buffer.place, buffer.place + buffer.bytes.range().hi}
                                                         : Span{-block - 1, -block});
    }
  };
  add(step.reads, reads_);
  add(step.writes, writes_);
}

bool Footprint::conflicts(const Footprint& other) const {
  const auto meet = [](const std::vector<Span>& some, const std::vector<Span>& others) {
    const auto overlap = [](const Span& a, const Span& b) { return a.begin < b.end && b.begin < a.end; };
    return std::ranges::find_first_of(some, others, overlap) != some.end();
  };
  return this == &other || is_barrier_ || other.is_barrier_ || meet(writes_, other.writes_) ||
         meet(writes_, other.reads_) || meet(reads_, other.writes_);
}

}  // namespace ingot::cuda
