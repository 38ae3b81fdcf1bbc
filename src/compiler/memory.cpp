#include "compiler/memory.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/tensors.h"

namespace ingot {
namespace {

constexpr int64_t kAlignment = 256;
constexpr int64_t kMaxBytes = int64_t{1} << 48;

struct Block {
  BufferId buffer = 0;
  int first = 0, last = 0;  // steps
  int64_t bytes = 0, offset = 0;
};

std::map<BufferId, Block> find_lifetimes(const Plan& plan) {
  std::map<BufferId, Block> blocks;
  for (int step = 0; step < plan.steps.size(); ++step) {
    for (const auto* list : {&plan.steps[step].reads, &plan.steps[step].writes}) {
      for (const BufferId buffer : *list) blocks.try_emplace(buffer, Block{buffer, step}).first->second.last = step;
    }
  }
  // What enters or leaves a loop must last through all of its iterations.
  std::vector<int> open;
  for (int step = 0; step < plan.steps.size(); ++step) {
    const std::optional<ReadBack>& edge = plan.steps[step].read_back;
    if (!edge || !edge->loop) continue;
    if (edge->loop->opens) {
      open.push_back(step);
      continue;
    }
    for (auto& [buffer, block] : blocks) {
      if (block.last < open.back() || step < block.first || (open.back() < block.first && block.last <= step)) continue;
      block.first = std::min(block.first, open.back());
      block.last = std::max(block.last, step);
    }
    open.pop_back();
  }
  return blocks;
}

void drop_unused(Plan& plan, const std::map<BufferId, Block>& used) {
  std::vector<PlanConstant> constants;
  for (BufferId id = 0; id < plan.buffers.size(); ++id) {
    Buffer& buffer = plan.buffers[id];
    if (buffer.kind == Buffer::Kind::Input || buffer.kind == Buffer::Kind::Output) continue;
    if (!used.contains(id)) {
      buffer = {};
    } else if (buffer.kind == Buffer::Kind::Constant) {
      constants.push_back(plan.constants[buffer.place]);
      buffer.place = std::ssize(constants) - 1;
    }
  }
  plan.constants = std::move(constants);
}

/// Bounds are found term by term, which is loose for a product such as (s - 4) * (s - 4). With each size counted from
/// its lowest value, no term of such a product is negative, and the bound is exact.
int64_t largest_value(const Expr& bytes) {
  const Expr shifted = bytes.substitute([](const Symbol& size) {
    return Expr(Symbol{size.kind, size.id, {0, size.range.hi - size.range.lo}}) + size.range.lo;
  });
  return std::min(bytes.range().hi, shifted.range().hi);
}

/// Stretches of the arena, from start to end. None touches another.
class Occupied {
 public:
  void add(int64_t start, int64_t end) {
    auto next = stretches_.upper_bound(start);
    auto own = next != stretches_.begin() && std::prev(next)->second >= start
                   ? std::prev(next)
                   : stretches_.emplace_hint(next, start, end);
    for (; next != stretches_.end() && next->first <= end; next = stretches_.erase(next)) {
      end = std::max(end, next->second);
    }
    own->second = std::max(own->second, end);
  }
  void add(const Block& block) { add(block.offset, block.offset + block.bytes); }
  void add(const Occupied& other) {
    for (const auto& [start, end] : other.stretches_) add(start, end);
  }

  /// The start of the tightest gap that holds `bytes`, or else the end.
  int64_t best_fit(int64_t bytes) const {
    int64_t free = 0, best = -1, best_gap = 0;
    for (const auto& [start, end] : stretches_) {
      const int64_t gap = start - free;
      if (gap >= bytes && (best < 0 || gap < best_gap)) {
        best = free;
        best_gap = gap;
      }
      free = end;
    }
    return best < 0 ? free : best;
  }

 private:
  std::map<int64_t, int64_t> stretches_;
};

/// The blocks that have an offset, filed by periods of steps so that a long plan need not search them all.
class Placed {
 public:
  explicit Placed(size_t steps) : periods_(steps / kSteps + 1) {}

  void add(const Block& block) {
    for (int p = block.first / kSteps; p <= block.last / kSteps; ++p) {
      periods_[p].ever.add(block);
      spans(block, p) ? periods_[p].always.add(block) : periods_[p].passing.push_back(block);
    }
  }

  /// What they hold at some step of the block's life.
  Occupied beside(const Block& block) const {
    Occupied found;
    for (int p = block.first / kSteps; p <= block.last / kSteps; ++p) {
      found.add(spans(block, p) ? periods_[p].ever : periods_[p].always);
      if (spans(block, p)) continue;
      for (const Block& other : periods_[p].passing) {
        if (block.first <= other.last && other.first <= block.last) found.add(other);
      }
    }
    return found;
  }

 private:
  static constexpr int kSteps = 256;
  struct Period {
    Occupied ever, always;
    std::vector<Block> passing;  // those that start or end in it
  };

  static bool spans(const Block& block, int period) {
    return block.first < period * kSteps && (period + 1) * kSteps <= block.last;
  }

  std::vector<Period> periods_;
};

/// Takes out the blocks that live long and have many such of their size, as the indices of an unrolled loop do. They
/// would splinter the arena, and each search for a gap would visit them all.
std::vector<Block> take_crowds(std::vector<Block>& blocks) {
  constexpr int kLongLife = 1024, kCrowd = 64;  // steps, and blocks
  const auto lasts = [](const Block& block) { return block.last - block.first >= kLongLife; };
  std::map<int64_t, int> counts;
  for (const Block& block : blocks) counts[block.bytes] += lasts(block);
  const auto is_crowded = [&](const Block& block) { return lasts(block) && counts[block.bytes] >= kCrowd; };
  std::vector<Block> crowds;
  std::ranges::copy_if(blocks, std::back_inserter(crowds), is_crowded);
  std::erase_if(blocks, is_crowded);
  return crowds;
}

/// Puts the blocks at the arena's end. Each takes over the place of one of its size that has ended, if there is one.
void append_crowds(Plan& plan, std::vector<Block> blocks) {
  std::ranges::stable_sort(blocks, {}, &Block::first);
  std::map<int64_t, std::multimap<int, int64_t>> places;  // by size: the last step of each one's block, and its offset
  for (const Block& block : blocks) {
    std::multimap<int, int64_t>& own = places[block.bytes];
    int64_t& offset = plan.buffers[block.buffer].place;
    if (!own.empty() && own.begin()->first < block.first) {
      offset = own.extract(own.begin()).mapped();
    } else {
      offset = plan.arena_bytes;
      plan.arena_bytes += block.bytes;
    }
    own.emplace(block.last, offset);
  }
}

/// Each block takes a slot whose last block has ended: the smallest that has held as much, or else the largest.
void assign_slots(Plan& plan, std::vector<Block> blocks) {
  std::ranges::stable_sort(blocks, {}, &Block::first);
  std::multimap<int, std::pair<int64_t, int>> busy;  // by last step: the bytes and the slot
  std::multimap<int64_t, int> free;
  for (const Block& block : blocks) {
    while (!busy.empty() && busy.begin()->first < block.first) free.insert(busy.extract(busy.begin()).mapped());
    if (free.empty()) free.emplace(0, plan.slots++);
    const auto fitting = free.lower_bound(block.bytes);
    const auto slot = free.extract(fitting != free.end() ? fitting : std::prev(fitting));
    plan.buffers[block.buffer].kind = Buffer::Kind::Slot;
    plan.buffers[block.buffer].place = slot.mapped();
    busy.emplace(block.last, std::pair(std::max(slot.key(), block.bytes), slot.mapped()));
  }
}

}  // namespace

void plan_memory(Plan& plan) {
  const std::map<BufferId, Block> used = find_lifetimes(plan);
  drop_unused(plan, used);

  std::vector<Block> blocks, growing;
  for (const auto& [id, block] : used) {
    if (plan.buffers[id].kind != Buffer::Kind::Arena) continue;
    if (plan.is_open(plan.buffers[id].bytes)) {
      growing.emplace_back(block).bytes = plan.buffers[id].bytes.evaluate(plan.opt);
      continue;
    }
    const int64_t bytes = largest_value(plan.buffers[id].bytes);
    if (bytes > kMaxBytes) {
      fail(ErrorKind::OutOfMemory,
           "expected results that fit in memory, found one of {} bytes or more in '{}'; lower the largest shapes",
           bytes, plan.steps[block.first].summary);
    }
    blocks.push_back(block);
    blocks.back().bytes = round_up(std::max<int64_t>(bytes, 0), kAlignment);
  }

  // The large ones go first, so that the small ones fill the gaps between them.
  std::ranges::stable_sort(blocks, std::greater{}, &Block::bytes);
  std::vector<Block> crowds = take_crowds(blocks);
  Placed placed(plan.steps.size());
  plan.arena_bytes = 0;
  for (Block& block : blocks) {
    block.offset = plan.buffers[block.buffer].place = placed.beside(block).best_fit(block.bytes);
    placed.add(block);
    plan.arena_bytes = std::max(plan.arena_bytes, block.offset + block.bytes);
  }
  append_crowds(plan, std::move(crowds));
  assign_slots(plan, std::move(growing));
}

}  // namespace ingot
