#include "cuda/codegen/packed_weights.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/archive.h"
#include "base/lazy/recipes.h"
#include "base/tensors.h"

namespace ingot::cuda {

template <class Archive>
void serialize(Archive& archive, Bands& bands) {
  archive(bands.columns, bands.group_columns, bands.group_channels, bands.all_channels, bands.alignment);
}

namespace {

/// What a PlanConstant's `packing` holds.
struct Packing {
  int64_t columns = 0, channels = 0, taps = 0, chunks = 0, row_bytes = 0;
  WeightLayout layout;
  std::optional<Bands> bands;

  int64_t rows() const { return round_up(columns, 32); }
  int64_t chunk_bytes() const { return taps * rows() * row_bytes; }
  /// The last tile may run over, so there is room at the end.
  int64_t bytes() const { return chunks * chunk_bytes() + 256 * row_bytes; }

  template <class Archive>
  void serialize(Archive& archive) {
    archive(columns, channels, taps, chunks, row_bytes, layout, bands);
  }
};

// Where a column's weights start, unless it is padding.
std::optional<int64_t> start_of(const Packing& p, int64_t column) {
  const WeightLayout& layout = p.layout;
  if (layout.pairs == 0) return column < p.columns ? std::optional(column * layout.column_stride) : std::nullopt;
  const int64_t output = column / 64 * 32 + column % 32;
  if (output >= layout.pairs) return std::nullopt;
  return (output + output / layout.pair_run * layout.pair_run) * layout.column_stride +
         column / 32 % 2 * layout.pair_distance;
}

// The weights of all phases, as [column][channel][tap].
Tensor by_phase(const Packing& p, const Tensor& weights) {
  const Tensor wide = converted(weights, DType::F32), all(DType::F32, {p.columns, p.channels, p.taps});
  const int64_t outputs = p.columns * p.taps / std::ssize(p.layout.phase_taps);
  lazy::in_slabs(p.columns, p.channels * p.taps, [&](int64_t first, int64_t count) {
    float* to = all.data<float>() + first * p.channels * p.taps;
    for (int64_t column = first; column < first + count; ++column) {
      const auto taps = std::span(p.layout.phase_taps).subspan(column / outputs * p.taps, p.taps);
      const float* from = wide.data<float>() + column % outputs * p.layout.column_stride;
      for (int64_t channel = 0; channel < p.channels; ++channel, from += p.layout.channel_stride) {
        for (const std::vector<int>& terms : taps)
          *to++ = std::accumulate(terms.begin(), terms.end(), 0.0F, [&](float sum, int k) { return sum + from[k]; });
      }
    }
  });
  return converted(all, weights.dtype());
}

template <class T>
void pack_chunk(const Packing& p, int64_t chunk, const Tensor& weights, const Tensor& packed) {
  const int64_t rows = p.rows(), width = p.row_bytes / sizeof(T), channel_stride = p.layout.channel_stride;
  T* const to = packed.data<T>() + chunk * p.taps * rows * width;
  std::memset(to, 0, p.chunk_bytes());
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t column = channel_in_row(row), swizzle = row_swizzle(row, p.row_bytes) / sizeof(T);
    const std::optional<int64_t> first_weight = start_of(p, column);
    if (!first_weight) continue;
    // The chunk's first channel, counted from the first that this column reads.
    int64_t start = chunk * width, channels = p.channels;
    if (p.bands) {
      start += p.bands->first_channel(column) - column / p.bands->group_columns * p.bands->group_channels;
      channels = p.bands->group_channels;
    }
    const int64_t begin = std::max<int64_t>(-start, 0), end = std::min(width, channels - start);
    const T* source = weights.data<T>() + *first_weight;
    for (int64_t tap = 0; tap < p.taps; ++tap) {
      T* line = to + (tap * rows + row) * width;
      for (int64_t k = begin; k < end; ++k) line[k ^ swizzle] = source[(start + k) * channel_stride + tap];
    }
  }
  if constexpr (sizeof(T) == 4) std::transform(to, to + p.taps * rows * width, to, nearest_tf32);
}

}  // namespace

BufferId add_packed_weights(const ConvProblem& problem, KernelBuilder& kernel_builder) {
  const ConvGeometry& conv = problem.conv;
  const Packing packing{conv.columns,     conv.channels,  conv.taps(), conv.chunks(),
                        conv.row_bytes(), problem.layout, conv.bands};
  Schedule& schedule = kernel_builder.schedule;
  return kernel_builder.once(problem.weights[0], pack(problem.weights) + pack(packing), [&] {
    std::vector<LazyTensor> parts;
    for (const BufferId part : problem.weights) parts.push_back(*schedule.constant(part));
    return schedule.add_constant({parts.size() > 1 ? lazy::joined(parts, 0) : parts[0], pack(packing)},
                                 packing.bytes());
  });
}

Tensor device_bytes(const PlanConstant& constant) {
  Tensor weights = constant.value.get();
  if (constant.packing.empty()) return weights;
  auto packing = unpack<Packing>(constant.packing);
  if (!packing.layout.phase_taps.empty()) {
    weights = by_phase(packing, weights);
    packing.layout = {packing.channels * packing.taps, packing.taps};
  }
  Tensor packed(DType::U8, {packing.bytes()});
  std::fill(packed.data() + packing.chunks * packing.chunk_bytes(), packed.data() + packing.bytes(), std::byte{});
  const size_t size = size_of(weights.dtype());
  const auto pack_one = size == 1 ? pack_chunk<uint8_t> : size == 2 ? pack_chunk<uint16_t> : pack_chunk<uint32_t>;
  lazy::in_slabs(packing.chunks, weights.count() / packing.chunks, [&](int64_t first, int64_t count) {
    for (int64_t chunk = first; chunk < first + count; ++chunk) pack_one(packing, chunk, weights, packed);
  });
  return packed;
}

}  // namespace ingot::cuda
