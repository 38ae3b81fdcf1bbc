#include "cpu/tiles/machine.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>

#include "base/tensors.h"

namespace ingot::cpu {
namespace {

using Kind = TileOp::Kind;

void write_ramp(int64_t* out, const Field& f, const Triple& extents) {
  for (int64_t i = 0; i < extents[0]; ++i) {
    for (int64_t j = 0; j < extents[1]; ++j) {
      for (int64_t k = 0; k < extents[2]; ++k) *out++ = f.offset + i * f.steps[0] + j * f.steps[1] + k * f.steps[2];
    }
  }
}

/// Combines `rows` rows of `width` elements pairwise into one. `space` may be `from`.
const void* fold_rows(const Elementwise& combine, std::byte* space, const std::byte* from, int64_t rows, int64_t width,
                      size_t element_bytes) {
  const size_t row_bytes = width * element_bytes;
  for (; rows > 1; rows -= rows / 2, from = space) {
    const int64_t half = rows / 2;
    combine(space, {from, from + (rows - half) * row_bytes}, half * width);
    if (rows % 2 != 0 && from != space) std::memcpy(space + half * row_bytes, from + half * row_bytes, row_bytes);
  }
  return from;
}

bool overflowed(const void* narrow, DType dtype, const void* wide, int64_t count) {
  const uint16_t infinity = dtype == DType::F16 ? 0x7C00 : 0x7F80;
  const auto* bits = static_cast<const uint16_t*>(narrow);
  int infinities = 0;
#pragma omp simd reduction(+ : infinities)
  for (int64_t k = 0; k < count; ++k) infinities += (bits[k] & 0x7FFF) == infinity ? 1 : 0;
  const auto* sources = static_cast<const float*>(wide);
  return infinities > 0 && infinities > std::count_if(sources, sources + count, [](float v) { return std::isinf(v); });
}

/// Room for one reduction's totals over any outer tile.
size_t totals_bytes(const TileProgram& program) {
  int64_t points = 1;
  for (const Walk& walk : program.walks) points *= walk.block;
  return round_up(points * static_cast<int64_t>(sizeof(double)), 64);
}

}  // namespace

size_t Machine::memory_bytes(const TileProgram& program) {
  const size_t bytes =
      program.slot_bytes + program.ops.size() * sizeof(void*) + program.nests.size() * sizeof(Position);
  return round_up(static_cast<int64_t>(bytes), 64);
}

size_t Machine::exchange_bytes(const TileProgram& program) {
  size_t reductions = 0;
  for (const TileNest& nest : program.nests) reductions = std::max(reductions, nest.reductions.size());
  return reductions * kParts * totals_bytes(program);
}

Machine::Machine(const TileProgram& program, std::span<void* const> addresses, std::byte* memory, FaultFlag* fault_flag)
    : program_(program),
      addresses_(addresses),
      fault_flag_(fault_flag),
      slots_(memory),
      values_(reinterpret_cast<const void**>(memory + program.slot_bytes)),
      visited_(reinterpret_cast<Position*>(values_ + program.ops.size())) {
  std::uninitialized_fill_n(visited_, program.nests.size(), Position{.extents = {}});
}

void Machine::run(int64_t begin, int64_t end) {
  seek(program_.walks, 0, begin);
  for (int64_t tile = begin; tile < end; ++tile, advance(program_.walks, 0)) {
    for (size_t s = 0; s < program_.nests.size(); ++s) {
      run_tiles(s, 0, block_count(program_.nests[s].walks));
      publish_totals(program_.nests[s]);
    }
  }
}

void Machine::run_together(const Worker& worker, std::byte* exchange) {
  seek(program_.walks, 0, 0);
  for (int64_t left = block_count(program_.walks); left > 0; --left, advance(program_.walks, 0)) {
    for (size_t s = 0; s < program_.nests.size(); ++s) {
      // Every worker needs the values of a loop nest without walks, but one may store them.
      const bool repeated = program_.nests[s].walks.empty();
      stores_ = !repeated || worker.index == 0;
      repeated ? run_tiles(s, 0, 1) : share_nest(s, worker, exchange);
      publish_totals(program_.nests[s]);
    }
  }
}

void Machine::share_nest(size_t s, const Worker& worker, std::byte* exchange) {
  const TileNest& nest = program_.nests[s];
  const int64_t tiles = block_count(nest.walks), parts = std::min(tiles, kParts);
  const size_t stride = totals_bytes(program_);
  const auto partial = [&](size_t reduction, int64_t part) { return exchange + (reduction * kParts + part) * stride; };
  const auto count = [&](const TileReduction& r) { return point_count(extents_of(program_.ops[r.op].span)); };

  for (int64_t part = worker.begin(parts); part < worker.end(parts); ++part) {
    run_tiles(s, tiles * part / parts, tiles * (part + 1) / parts);
    for (size_t k = 0; k < nest.reductions.size(); ++k) {
      const TileReduction& r = nest.reductions[k];
      std::memcpy(partial(k, part), slots_ + r.total_slot, count(r) * size_of(r.total_dtype));
    }
  }
  if (nest.reductions.empty()) return;
  worker.barrier();
  clear_totals(nest);
  for (size_t k = 0; k < nest.reductions.size(); ++k) {
    const TileReduction& r = nest.reductions[k];
    void* total = slots_ + r.total_slot;
    for (int64_t part = 0; part < parts; ++part) r.accumulate(total, {total, partial(k, part)}, count(r));
  }
  worker.barrier();
}

void Machine::place(const Walk& walk, size_t at, int64_t origin) {
  position_.origins[at] = origin;
  if (walk.dimension >= 0) position_.extents[walk.dimension] = std::min(walk.block, walk.extent - origin);
}

void Machine::seek(std::span<const Walk> walks, size_t first, int64_t tile) {
  for (size_t k = walks.size(); k-- > 0;) {
    place(walks[k], first + k, tile % walks[k].blocks() * walks[k].block);
    tile /= walks[k].blocks();
  }
}

void Machine::advance(std::span<const Walk> walks, size_t first) {
  for (size_t k = walks.size(); k-- > 0;) {
    const int64_t next = position_.origins[first + k] + walks[k].block;
    if (next < walks[k].extent) return place(walks[k], first + k, next);
    place(walks[k], first + k, 0);
  }
}

/// What has changed since the loop nest last ran.
Changes Machine::catch_up(size_t nest) {
  Position& last = visited_[nest];
  Changes changes = last.extents[0] == 0 ? kFirstTile : 0;
  for (size_t k = program_.walks.size() + program_.nests[nest].walks.size(); k-- > 0;) {
    changes |= Changes{last.origins[k] != position_.origins[k]} << k;
    last.origins[k] = position_.origins[k];
  }
  for (int d = 0; d < kTileRank; ++d) changes |= last.extents[d] != position_.extents[d] ? resized(1U << d) : 0;
  last.extents = position_.extents;
  return changes;
}

void Machine::run_tiles(size_t s, int64_t begin, int64_t end) {
  const TileNest& nest = program_.nests[s];
  clear_totals(nest);
  if (begin == end) return;
  seek(nest.walks, program_.walks.size(), begin);
  for (int64_t tile = begin; tile < end; ++tile, advance(nest.walks, program_.walks.size())) {
    const Changes changes = catch_up(s);
    for (TileValue v = nest.begin; v < nest.end; ++v) {
      if (program_.ops[v].always || (program_.ops[v].depends & changes) != 0) execute(nest, v);
    }
  }
}

void Machine::execute(const TileNest& nest, TileValue v) {
  const TileOp& op = program_.ops[v];
  void* slot = slots_ + op.slot;
  const auto arg = [&](int k) { return op.args[k] == kNoValue ? nullptr : values_[op.args[k]]; };
  values_[v] = slot;
  switch (op.kind) {
    case Kind::Literal: fill(slot, op.bits, 1, size_of(op.dtype)); break;
    case Kind::Ramp: write_ramp(static_cast<int64_t*>(slot), resolve(op.index), extents_of(op.span)); break;
    case Kind::Expand: {
      const Triple extents = extents_of(op.span);
      scatter(slot, {.steps = dense_steps(extents)}, arg(0), layout_of(op.args[0]), extents, size_of(op.dtype));
      break;
    }
    case Kind::Map: {
      const Triple extents = extents_of(op.span);
      if (op.is_stored && stores_) {
        const TileOp& store = program_.ops[v + 1];
        if (is_dense(store.index.steps, extents))
          values_[v] = slot =
              static_cast<std::byte*>(addresses_[store.buffer]) + resolve(store.index).offset * size_of(op.dtype);
      }
      op.apply(slot, {arg(0), arg(1), arg(2)}, point_count(extents));
      break;
    }
    case Kind::Load: values_[v] = fetch(op, slot, addresses_[op.buffer], resolve(op.index), 0, op.span); break;
    case Kind::Store:
      if (!stores_ || (program_.ops[op.args[0]].is_stored && is_dense(op.index.steps, extents_of(op.span)))) break;
      scatter(addresses_[op.buffer], resolve(op.index), arg(0), layout_of(op.args[0]), extents_of(op.span),
              size_of(op.dtype));
      break;
    case Kind::Overflow:
      if (fault_flag_ && overflowed(arg(0), op.dtype, arg(1), point_count(extents_of(op.span))))
        fault_flag_->raise(op.data_check);
      break;
    case Kind::Require:
      if (fault_flag_ && std::memchr(arg(0), 0, point_count(extents_of(op.span)))) fault_flag_->raise(op.data_check);
      break;
    case Kind::Reduce: accumulate(nest.reductions[op.reduction]); break;
  }
}

const void* Machine::fetch(const TileOp& op, void* space, const void* from, const Field& index, uint64_t filler,
                           Span span) {
  if (op.predicates.empty()) return gather(space, from, index, {}, filler, extents_of(span), size_of(op.dtype));
  std::array<Field, kMaxPredicates> predicates;
  for (size_t k = 0; k < op.predicates.size(); ++k) predicates[k] = resolve(op.predicates[k]);
  return gather(space, from, index, std::span(predicates).first(op.predicates.size()), filler, extents_of(span),
                size_of(op.dtype));
}

void Machine::clear_totals(const TileNest& nest) {
  for (const TileReduction& r : nest.reductions) {
    const int64_t count = point_count(extents_of(program_.ops[r.op].span));
    fill(slots_ + r.total_slot, r.total_identity, count, size_of(r.total_dtype));
  }
}

void Machine::accumulate(const TileReduction& r) {
  const TileOp& op = program_.ops[r.op];
  std::byte *first = slots_ + program_.scratch_slots[0], *second = slots_ + program_.scratch_slots[1];
  const size_t element_bytes = size_of(op.dtype);
  const Span inner = r.input_span & ~op.span;
  const int64_t count = point_count(extents_of(op.span)), length = point_count(extents_of(inner));
  const auto* terms = static_cast<const std::byte*>(
      fetch(op, first, values_[op.args[0]], layout_of(op.args[0]), r.identity, r.input_span));

  const void* combined = second;
  if (inner != 1U << kLanes) {
    combined = fold_rows(r.combine, second, terms, length, count, element_bytes);
  } else if (r.combine_rows) {
    r.combine_rows(second, terms, count, length);
  } else {
    for (int64_t row = 0; row < count; ++row) {
      std::byte* place = second + row * element_bytes;
      const std::byte* row_terms = terms + row * length * element_bytes;
      std::memmove(place, fold_rows(r.combine, place, row_terms, length, 1, element_bytes), element_bytes);
    }
  }
  if (r.total_dtype != op.dtype) {
    std::byte* wide = combined == first ? second : first;
    r.widen(wide, {combined}, count);
    combined = wide;
  }
  void* total = slots_ + r.total_slot;
  r.accumulate(total, {total, combined}, count);
}

void Machine::publish_totals(const TileNest& nest) {
  for (const TileReduction& r : nest.reductions) {
    const TileOp& op = program_.ops[r.op];
    values_[r.op] = slots_ + r.total_slot;
    if (r.total_dtype == op.dtype) continue;
    r.narrow(slots_ + op.slot, {values_[r.op]}, point_count(extents_of(op.span)));
    values_[r.op] = slots_ + op.slot;
  }
}

Triple Machine::extents_of(Span span) const {
  const Triple& all = position_.extents;
  return {(span & 1) != 0 ? all[0] : 1, (span & 2) != 0 ? all[1] : 1, (span & 4) != 0 ? all[2] : 1};
}

Field Machine::layout_of(TileValue v) const { return {.steps = dense_steps(extents_of(program_.ops[v].span))}; }

Field Machine::resolve(const TileIndex& index) const {
  Field field{.offset = index.offset, .steps = index.steps};
  for (const auto& [walk, stride] : index.strides) field.offset += position_.origins[walk] * stride;
  if (index.rest == kNoValue) return field;
  const auto* rest = static_cast<const int64_t*>(values_[index.rest]);
  const Triple steps = layout_of(index.rest).steps;
  if (steps == Triple{}) {
    field.offset += *rest;
  } else {
    field.rest = rest;
    field.rest_steps = steps;
  }
  return field;
}

}  // namespace ingot::cpu
