// Places tile values in a worker's memory. Those that change on every tile share slots, to stay in the cache.
#include <utility>

#include "base/tensors.h"
#include "cpu/tiles/tile_program.h"

namespace ingot::cpu {
namespace {

constexpr int64_t kCacheLine = 64;
constexpr int64_t kWidestElement = 8;

std::vector<TileValue> inputs_of(const TileOp& op) {
  std::vector<TileValue> inputs(op.args.begin(), op.args.end());
  inputs.push_back(op.index.rest);
  for (const TileIndex& predicate : op.predicates) inputs.push_back(predicate.rest);
  std::erase(inputs, kNoValue);
  return inputs;
}

/// The walk that moves from each tile to the next; every cause if there is only one tile.
Changes fastest_walk(std::span<const Walk> walks) {
  for (size_t k = walks.size(); k-- > 0;) {
    if (walks[k].blocks() > 1) return Changes{1} << k;
  }
  return ~Changes{0};
}

int64_t points_in(std::span<const Walk> walks, Span span) {
  int64_t points = 1;
  for (const Walk& walk : walks) {
    if (walk.dimension >= 0 && (span >> walk.dimension & 1) != 0) points *= walk.block;
  }
  return points;
}

}  // namespace

void assign_slots(TileProgram& program) {
  const auto allocate = [&](int64_t bytes) {
    // The extra line keeps equal tiles from falling on the same cache sets.
    return std::exchange(program.slot_bytes, program.slot_bytes + round_up(bytes, kCacheLine) + kCacheLine);
  };
  for (size_t& slot : program.scratch_slots) slot = allocate(kTilePoints * kWidestElement);

  std::vector<TileValue> last_use(program.ops.size(), kNoValue);
  for (TileValue v = 0; v < program.ops.size(); ++v) {
    for (const TileValue input : inputs_of(program.ops[v])) last_use[input] = v;
  }

  for (TileValue v = 0; v + 1 < program.ops.size(); ++v) {
    TileOp &op = program.ops[v], &next = program.ops[v + 1];
    op.is_stored = op.kind == TileOp::Kind::Map && next.kind == TileOp::Kind::Store && next.args[0] == v &&
                   last_use[v] == v + 1 && next.span == op.span && next.index.rest == kNoValue;
    op.always |= op.is_stored;
  }

  std::vector<size_t> free_slots;
  std::vector<bool> holds_shared(program.ops.size());
  for (TileNest& nest : program.nests) {
    std::vector<Walk> walks = program.walks;
    walks.insert(walks.end(), nest.walks.begin(), nest.walks.end());
    const Changes fastest = fastest_walk(walks);
    for (TileValue v = nest.begin; v < nest.end; ++v) {
      TileOp& op = program.ops[v];
      const int64_t points = points_in(walks, op.span);
      if (op.kind == TileOp::Kind::Reduce) {
        op.slot = allocate(points * kWidestElement);
        nest.reductions[op.reduction].total_slot = allocate(points * kWidestElement);
      } else if (op.kind == TileOp::Kind::Store || op.kind == TileOp::Kind::Overflow ||
                 op.kind == TileOp::Kind::Require) {
        op.slot = 0;
      } else if ((op.depends & fastest) != 0 && last_use[v] < nest.end) {
        if (free_slots.empty()) free_slots.push_back(allocate(kTilePoints * kWidestElement));
        op.slot = free_slots.back();
        free_slots.pop_back();
        op.always = holds_shared[v] = true;
      } else {
        op.slot = allocate(points * static_cast<int64_t>(size_of(op.dtype)));
      }
      for (const TileValue input : inputs_of(op)) {
        if (last_use[input] != v || !holds_shared[input]) continue;
        free_slots.push_back(program.ops[input].slot);
        holds_shared[input] = false;
      }
    }
  }
}

}  // namespace ingot::cpu
