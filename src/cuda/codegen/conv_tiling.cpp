#include "cuda/codegen/conv_tiling.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/tensors.h"

namespace ingot::cuda {
namespace {

// A problem at one set of sizes, with one choice of halo axes.
struct Work {
  const Target& target;
  EpilogueCost epilogue;
  int rank, halo_axes, sums;
  int64_t positions, columns, row_bytes;
  int64_t groups, shifts;  // K is this many loads of the input, each used for this many taps
  int64_t halo_rows;       // at the largest size
  bool is_quantized, is_fp8;

  int64_t column_tiles(const ConvTiling& t) const { return ceil_div(columns, t.columns); }
  int64_t tiles(const ConvTiling& t) const {
    return round_up(ceil_div(positions, t.rows()), t.multicast) * column_tiles(t);
  }
  int64_t own_groups(const ConvTiling& t) const { return ceil_div(groups, t.split_k); }
  /// Clusters do not span processing clusters, so large ones leave some multiprocessors idle.
  int64_t processors(const ConvTiling& t) const {
    constexpr int kUsableOfEleven = 10;  // multiprocessors; estimate
    return t.split_k > 2 ? target.multiprocessors * kUsableOfEleven / 11 : target.multiprocessors;
  }
  /// Into which stream-K would divide each tile of the last wave.
  int64_t stream_parts(const ConvTiling& t) const {
    const int64_t blocks = target.multiprocessors - target.multiprocessors % t.multicast, rest = tiles(t) % blocks;
    if (rest == 0 || rest == tiles(t)) return 1;
    return std::min({blocks / rest, groups, int64_t{ConvTiling::kMostStreamParts}});
  }
  int64_t tiles_per_processor(const ConvTiling& t) const { return ceil_div(tiles(t) * t.split_k, processors(t)); }
};

std::optional<Work> work_for(const ConvGeometry& conv, int halo_axes, const EpilogueCost& epilogue, const Sizes& sizes,
                             const Target& target) {
  int64_t shifts = 1;
  Expr halo_rows;
  for (int axis = 3 - halo_axes; axis < 3; ++axis) {
    const WindowAxis& window = conv.axes[axis];
    if (window.stride != 1 || window.before.range().lo < 0 || window.after.range().lo < 0) return std::nullopt;
    shifts *= window.size;
    halo_rows = halo_rows * conv.walked(axis, halo_axes) + window.span() - 1;
  }
  constexpr int64_t kMostShifts = 49;  // they are unrolled
  if (halo_axes > 0 && (conv.axes[3 - halo_axes].size == 1 || shifts > kMostShifts)) return std::nullopt;
  return Work{target,
              epilogue,
              conv.rank,
              halo_axes,
              conv.sums,
              conv.positions(halo_axes).evaluate(sizes),
              conv.columns,
              conv.row_bytes(),
              conv.chunks() * conv.taps() / shifts,
              shifts,
              halo_rows.range().hi,
              size_of(conv.storage) == 1,
              conv.storage == DType::F8E4M3FN};
}

// The widest part of a tile whose unpromoted sums fit in so many registers, or 0.
int widest_promotion(const ConvTiling& t, int64_t registers) {
  for (const int columns : {128, 96, 64, 32}) {
    const int descriptors = columns == t.columns && t.row_tiles == 1 ? 0 : 8;  // of the other parts
    if (t.columns % columns == 0 && columns / 2 + descriptors <= registers) return columns;
  }
  return 0;
}

bool fit_registers(ConvTiling& t, const Work& work) {
  // Registers of a thread beside its sums; estimates, which the tests check for spills.
  constexpr int64_t kOtherRegisters = 32, kOtherRegistersWithScales = 48;
  constexpr int64_t kFetchAddressRegisters = 16, kColumnRegisters = 8, kMarginRegisters = 8;
  // A quarter of the register file serves every fourth warp, in runs of 8 for each thread.
  const int64_t limit =
      t.registers > 0
          ? t.registers
          : std::min<int64_t>(Target::kRegisters / 4 / 32 / ceil_div(t.threads() / 32 * t.blocks, 4) / 8 * 8, 248);
  const int64_t sums = t.row_tiles * t.columns / 2, slots = ceil_div(sums / 8, t.split_k);
  int64_t spare = limit - sums - (work.is_quantized ? kOtherRegistersWithScales : kOtherRegisters);
  spare -= work.epilogue.row_registers * 2 * t.row_tiles + work.epilogue.other_registers;
  if (work.is_fp8) {
    // Unpromoted sums can use some of the epilogue's registers, but not those that it fetches into.
    constexpr int64_t kSharedWithEpilogue = 16;
    const int64_t fetched = work.epilogue.fetched_bytes / 4 * std::min<int64_t>(slots, 2);
    t.promoted_columns =
        widest_promotion(t, spare + kSharedWithEpilogue - (fetched > 0 ? fetched + kFetchAddressRegisters : 0));
    if (t.promoted_columns == 0) return false;
    spare -= std::max<int64_t>(t.promoted_columns / 2 - kSharedWithEpilogue, 0);
  }
  t.fetch_columns =
      slots <= 4 && slots * (work.epilogue.fetched_bytes / 4 + kColumnRegisters) <= spare - kMarginRegisters;
  const int64_t each = work.epilogue.fetched_bytes / 4;
  t.fetch_ahead =
      static_cast<int>(t.fetch_columns || each == 0 ? slots : std::min(slots, (spare - kFetchAddressRegisters) / each));
  if (t.registers > 0 && each > 0) {
    // Such a tile fetches further ahead as it finishes, into the registers of one slot's sums.
    constexpr int64_t kSlotRegisters = 8;
    t.fetch_ahead = std::max(t.fetch_ahead, 2);
    return each <= kSlotRegisters && spare >= 2 * each + kMarginRegisters;
  }
  return spare >= 0 && t.fetch_ahead >= std::min<int64_t>(slots, 2);
}

bool fit_shared_memory(ConvTiling& t, const Work& work) {
  if (t.rows() + work.halo_rows > (work.rank == 0 ? 256 : 1024)) return false;
  t.loaded_rows = static_cast<int>(t.rows() + work.halo_rows);
  const bool streams = t.registers > 0;
  const int64_t input_rings = streams ? 1 : t.consumers;
  const int64_t input_bytes = input_rings * round_up(t.loaded_rows * work.row_bytes, 1024),
                tap_bytes = t.columns * work.row_bytes;
  constexpr int64_t kMostStageBytes = 24 << 10;  // of weights, so that the ring has several stages; estimate
  for (int taps = 1; taps <= work.shifts; ++taps) {
    if (work.shifts % taps == 0 && taps * tap_bytes <= kMostStageBytes) t.stage_taps = taps;
  }
  const auto bytes = [&](int64_t inputs, int64_t weights) {
    return inputs * input_bytes + weights * t.stage_taps * tap_bytes + (t.split_k > 1 ? t.rows() * t.columns * 4 : 0) +
           16 * (input_rings * inputs + weights + 1);
  };
  const int64_t room = work.target.shared_bytes_for(t.blocks);
  const int64_t groups = work.own_groups(t), steps = groups * work.shifts / t.stage_taps;
  const int64_t rounds = t.split_k > 1 ? 1 : ceil_div(work.tiles_per_processor(t), t.blocks * input_rings);

  // A stage is released one step late, so a ring that is used twice in a tile needs two.
  int64_t inputs = std::min<int64_t>(groups, 2), weights = std::min<int64_t>(steps, 2);
  t.resident = !streams && t.split_k == 1 && (rounds > 1 || t.consumers > 1) &&
               work.column_tiles(t) <= work.target.multiprocessors &&
               bytes(std::max(inputs, std::min<int64_t>(rounds, work.shifts > 1 ? 2 : 3)), steps) <= room;
  if (t.resident) weights = steps;
  if ((input_rings > 1 && !t.resident) || bytes(inputs, weights) > room) return false;

  constexpr int64_t kMostStages = 12;
  const int64_t most_inputs = std::min(groups * rounds, kMostStages);
  const int64_t most_weights = t.resident ? steps : std::min(steps * rounds, kMostStages);
  while (true) {
    const bool more_inputs = inputs < most_inputs && bytes(inputs + 1, weights) <= room;
    const bool more_weights = weights < most_weights && bytes(inputs, weights + 1) <= room;
    if (!more_inputs && !more_weights) break;
    const bool inputs_lag = (inputs - 1) * work.shifts <= (weights - 1) * t.stage_taps;
    ++(more_inputs && (inputs_lag || !more_weights) ? inputs : weights);
  }
  t.input_stages = static_cast<int>(inputs);
  t.weight_stages = static_cast<int>(weights);
  t.shared_bytes = static_cast<int>(bytes(inputs, weights));
  return true;
}

// Clock cycles that one tile keeps the tensor cores busy. A narrow multiply waits for its operands to be read.
double multiply_cycles(const ConvTiling& t, const Work& work) {
  // For one wgmma of 64 rows by 32 bytes. The hardware takes 2 columns a cycle. It reads 4 operand rows a cycle from
  // shared memory at best, and 3.7 is an estimate.
  constexpr double kColumnsPerCycle = 2, kOperandRowsPerCycle = 3.7;
  const int64_t multiplies = work.own_groups(t) * work.shifts * work.row_bytes / 32 * t.rows() / 64;
  const double width = work.is_fp8 ? t.promoted_columns : t.columns;
  return static_cast<double>(multiplies) * t.columns / width *
         std::max(width / kColumnsPerCycle, (64 + width) / kOperandRowsPerCycle);
}

// Clock cycles that one warpgroup takes for a tile of fp8, since it waits for each promotion's multiplies and then
// adds.
double promoting_cycles(const ConvTiling& t, const Work& work) {
  if (!work.is_fp8) return 0;
  constexpr int64_t kPromotedTerms = 128;       // as in gemm.cuh
  constexpr int64_t kWgmmaLatencyCycles = 100;  // estimate
  const int64_t stages = work.own_groups(t) * work.shifts / t.stage_taps;
  const int64_t promotions =
      stages * ceil_div(t.stage_taps * work.row_bytes, kPromotedTerms) * t.row_tiles * t.columns / t.promoted_columns;
  return multiply_cycles(t, work) / t.warpgroups +
         static_cast<double>(promotions * (2 * kWgmmaLatencyCycles + t.promoted_columns)) / 2;
}

// A block starts wherever there is room while the kernel before still runs, so two can land on one multiprocessor and
// leave another idle. Where that would cost more than an early start gains, a block takes the room that is not its due.
bool keep_apart(ConvTiling& t, const Work& work) {
  constexpr double kCostlyCycles = 2400;  // estimate
  if (multiply_cycles(t, work) < kCostlyCycles) return true;
  t.shared_bytes = std::max(t.shared_bytes, work.target.shared_bytes_for(t.blocks + 1) + 128);
  return t.blocks <= work.tiles_per_processor(t);
}

// Clock cycles, roughly.
double estimate(const ConvTiling& t, const Work& work) {
  // All are estimates for an H100.
  constexpr double kLoadBytesPerCycle = 68, kL2BytesPerCycle = 6000;         // for one multiprocessor, and for all
  constexpr double kEpilogueBytesPerCycle = 28, kClusterBytesPerCycle = 12;  // for one multiprocessor
  constexpr double kLoadLatencyCycles = 700, kClusterLatencyCycles = 700;
  constexpr double kStageCycles = 30, kEpilogueCycles = 250;  // for each stage of weights, and each tile

  const auto number = [](int64_t value) { return static_cast<double>(value); };
  const double tiles = number(work.tiles_per_processor(t)), groups = number(work.own_groups(t));
  const double taps = groups * number(work.shifts), row_bytes = number(work.row_bytes);
  const double busy = std::min(number(work.tiles(t) * t.split_k), number(work.processors(t)));
  const double bytes_per_cycle = std::min(kLoadBytesPerCycle, kL2BytesPerCycle / std::max(busy, 1.0));

  const double multiply = multiply_cycles(t, work);
  const double finished =
      t.rows() * t.columns / 8.0 / work.sums / t.split_k * (work.epilogue.fetched_bytes + work.epilogue.stored_bytes);
  const double weights = taps * t.columns * row_bytes;
  const double inputs = groups * t.loaded_rows * row_bytes, streamed = t.resident ? 0 : weights;
  const double loads =
      std::max((inputs + streamed) / kLoadBytesPerCycle, (inputs + streamed / t.multicast) / bytes_per_cycle);
  const double lookahead =
      std::min((t.input_stages - 1) * number(work.shifts), t.resident ? taps : (t.weight_stages - 1.0) * t.stage_taps);
  const double stalls = t.input_stages >= groups && t.weight_stages * t.stage_taps >= taps
                            ? 0
                            : kLoadLatencyCycles * taps / std::max(lookahead, 1.0);
  const double main =
      std::max({multiply + kStageCycles * taps / t.stage_taps, promoting_cycles(t, work), loads, stalls});
  const double exchange = t.split_k > 1 ? kClusterLatencyCycles + t.rows() * t.columns * 4 / kClusterBytesPerCycle : 0;
  const double finish = kEpilogueCycles + finished / kEpilogueBytesPerCycle + exchange;

  const double together = std::min<double>(t.consumers * t.blocks, tiles);
  const double steady = std::max({multiply, loads + finished / bytes_per_cycle, (main + finish) / together});
  // With room beside the kernel before, the weights arrive while that one still runs.
  const bool early = t.shared_bytes <= work.target.shared_bytes_for(2) && together == 1;
  constexpr double kStreamKCycles = 12000;  // for its second launch and its fences
  // Each part of a divided tile is stored once and loaded once.
  const double parts = number(work.stream_parts(t)), part_cycles = t.rows() * t.columns * 4 / kLoadBytesPerCycle;
  const double saved = t.stream_k ? main - main / parts - (1 + parts) * part_cycles - kStreamKCycles : 0;
  return (early ? 0 : kLoadLatencyCycles) + main + finish + (tiles - 1) * steady - saved;
}

template <class Visit>
void for_each_shape(const ConvGeometry& conv, const Work& work, Visit visit) {
  for (const int columns : {32, 64, 96, 128, 160, 192, 256}) {
    if (columns > round_up(conv.columns, 32) || !conv.takes_tile(columns)) continue;
    for (const int warpgroups : {1, 2, 3, 4}) {
      for (const int row_tiles : {1, 2}) {
        const ConvTiling t{warpgroups, row_tiles, columns, work.halo_axes};
        if (t.rows() == 64 || t.rows() < work.positions + 64) visit(t);
      }
    }
  }
}

// Tiles that run together then read about as many rows of the input as of the weights.
int band_for(const ConvTiling& t, const Work& work) {
  constexpr int64_t kCachedBytes = 12 << 20;  // of weights that stay in L2 beside the activations; estimate
  constexpr int kBandRows = 2048;             // estimate
  const int64_t weight_bytes = work.groups * work.shifts * work.row_bytes * work.columns;
  return weight_bytes > kCachedBytes ? kBandRows / (t.rows() * t.multicast) : 1;
}

using Ranking = std::vector<std::pair<double, ConvTiling>>;

// The model is rough, so each pick makes its relations less attractive, by `factor(other, pick)` on their cycles.
template <class Factor>
std::vector<ConvTiling> pick_varied(Ranking ranked, size_t count, Factor factor) {
  const auto kernel = [](const ConvTiling& c) {
    return std::tuple(c.warpgroups, c.row_tiles, c.columns, c.halo_axes, c.split_k, c.consumers, c.multicast,
                      c.stream_k, c.shared_bytes);
  };
  std::vector<ConvTiling> chosen;
  while (chosen.size() < count && !ranked.empty()) {
    const auto best = std::ranges::min_element(ranked, {}, &Ranking::value_type::first);
    const ConvTiling pick = chosen.emplace_back(best->second);
    std::erase_if(ranked, [&](const auto& entry) { return kernel(entry.second) == kernel(pick); });
    for (auto& [cycles, t] : ranked) cycles *= factor(t, pick);
  }
  return chosen;
}

}  // namespace

std::string ConvTiling::name() const {
  std::string text = fmt::format("wgmma {}x{}, {} warpgroups", rows(), columns, warpgroups);
  if (halo_axes > 0) text += fmt::format(", {}D halo", halo_axes);
  if (split_k > 1) text += fmt::format(", split-K {}", split_k);
  if (consumers > 1) text += fmt::format(", {} ping-pong consumers", consumers);
  if (multicast > 1) text += ", multicast";
  if (stream_k) text += ", stream-K";
  if (registers > 0) text += fmt::format(", {} registers", registers);
  if (blocks > 1) text += fmt::format(", {} blocks", blocks);
  return text + fmt::format(", {}+{} stages{}", input_stages, weight_stages, resident ? ", resident" : "");
}

std::vector<ConvTiling> conv_tilings(const ConvGeometry& conv, const EpilogueCost& epilogue, const Sizes& sizes,
                                     const Target& target, size_t count) {
  Ranking ranked;
  for (int halo_axes = 0; halo_axes <= std::min(conv.rank, 2); ++halo_axes) {
    const std::optional<Work> work = work_for(conv, halo_axes, epilogue, sizes, target);
    if (!work) continue;
    const auto offer = [&](ConvTiling t, int split_k, int consumers, int blocks) {
      t.split_k = split_k, t.consumers = consumers, t.blocks = blocks;
      if (t.threads() > 576 || !fit_registers(t, *work) || !fit_shared_memory(t, *work) || !keep_apart(t, *work))
        return;
      ranked.emplace_back(estimate(t, *work), t);
    };
    for_each_shape(conv, *work, [&](const ConvTiling& t) {
      const int64_t tiles = work->tiles(t), processors = target.multiprocessors;
      offer(t, 1, 1, 1);
      offer(t, 1, 1, 2);
      if (tiles > processors) offer(t, 1, 2, 1);
      if (tiles > 2 * processors) offer(t, 1, 1, 3);
      for (const int split_k : {2, 3, 4, 6, 8}) {
        if (conv.sums > 1 || split_k > work->groups || tiles * split_k > 2 * processors ||
            t.rows() * t.columns / 256 % split_k != 0)
          continue;
        offer(t, split_k, 1, 1);
        offer(t, split_k, 1, 2);
      }
    });
  }

  return pick_varied(std::move(ranked), count, [](const ConvTiling& t, const ConvTiling& pick) {
    constexpr double kTwinFactor = 1.06, kCousinFactor = 1.03;  // estimates
    if (t.rows() != pick.rows() || t.columns != pick.columns) return 1.0;
    return t.halo_axes == pick.halo_axes && t.split_k == pick.split_k ? kTwinFactor : kCousinFactor;
  });
}

std::vector<ConvTiling> large_conv_tilings(const ConvGeometry& conv, const EpilogueCost& epilogue, const Sizes& sizes,
                                           const Target& target, bool may_multicast, size_t count) {
  if (!is_narrow_float(conv.storage)) return {};
  // What two warpgroups can have beside the feeder, which needs 24 for a matrix and 40 to walk pixels.
  const int registers = conv.rank == 0 ? 240 : 232;
  constexpr double kLeastCycles = 6000;   // that the tensor cores work; estimate
  constexpr double kStreamKShare = 0.96;  // of the cycles, from which it pays for a second launch; estimate
  Ranking ranked;
  for (int halo_axes = 0; halo_axes <= std::min(conv.rank, 2); ++halo_axes) {
    const std::optional<Work> work = work_for(conv, halo_axes, epilogue, sizes, target);
    if (!work) continue;
    const auto offer = [&](ConvTiling t, int multicast) {
      t.consumers = 2 / t.warpgroups, t.multicast = multicast, t.registers = registers;
      t.band = band_for(t, *work), t.groups = static_cast<int>(work->groups);
      const int64_t tiles = work->tiles_per_processor(t);
      if (tiles >= t.consumers && 2 * work->tiles(t) > target.multiprocessors &&
          static_cast<double>(tiles) * multiply_cycles(t, *work) > kLeastCycles && fit_registers(t, *work) &&
          fit_shared_memory(t, *work) && keep_apart(t, *work)) {
        const double cycles = ranked.emplace_back(estimate(t, *work), t).first;
        t.stream_k = t.consumers == 1 && work->stream_parts(t) > 1;
        if (estimate(t, *work) < kStreamKShare * cycles) ranked.emplace_back(estimate(t, *work), t);
      }
    };
    for_each_shape(conv, *work, [&](const ConvTiling& t) {
      if (t.warpgroups > 2 || t.rows() < 128 || t.columns < 96) return;
      if (may_multicast) offer(t, 2);
      offer(t, 1);
    });
  }
  return pick_varied(std::move(ranked), count, [](const ConvTiling& t, const ConvTiling& pick) {
    constexpr double kSameKindFactor = 1.08, kSameTileFactor = 1.04;  // estimates
    return (t.consumers == pick.consumers ? kSameKindFactor : 1) *
           (t.rows() == pick.rows() && t.columns == pick.columns ? kSameTileFactor : 1);
  });
}

}  // namespace ingot::cuda
