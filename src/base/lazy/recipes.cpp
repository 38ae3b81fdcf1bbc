#include "base/lazy/recipes.h"

#include <algorithm>

#include "base/formats.h"
#include "base/tensors.h"

namespace ingot::lazy {
namespace {

/// A longer recipe is computed at once. That bounds the recursion, and the work of one that uses an operand twice.
constexpr int64_t kMostSteps = 64;

LazyTensor derive(DType dtype, Dims dims, Step step, std::vector<LazyTensor> operands) {
  const LazyTensor x(dtype, std::move(dims), std::move(step), std::move(operands));
  return (is_large(x) || has_codes(x)) && x.count() > 0 && x.step_count() <= kMostSteps ? x : x.get();
}

template <class F>
std::vector<LazyTensor> each_operand(const LazyTensor& x, const F& f) {
  std::vector<LazyTensor> results;
  for (const LazyTensor& operand : x.operands()) results.push_back(f(operand));
  return results;
}

/// Of a Dequantized or Quantized step; else null.
Dims* block_of(Step& step) {
  if (auto* quantizes = std::get_if<Quantized>(&step)) return &quantizes->block;
  auto* dequantizes = std::get_if<Dequantized>(&step);
  return dequantizes ? &dequantizes->block : nullptr;
}

Dims permuted_dims(const Dims& dims, const std::vector<int>& order) {
  Dims result;
  for (const int axis : order) result.push_back(dims[axis]);
  return result;
}

Dims quotients(Dims dims, const Dims& divisors) {
  std::ranges::transform(dims, divisors, dims.begin(), ceil_div);
  return dims;
}

/// The block that groups the same elements under other extents, if there is one.
std::optional<Dims> reshaped_block(const Dims& from, const Dims& block, const Dims& to) {
  // The factors of a flat index, the innermost last. Each runs either within a block or from block to block.
  std::vector<std::pair<int64_t, bool>> factors;
  const auto push = [&](int64_t extent, bool is_within) {
    if (extent == 1) return;
    if (factors.empty() || factors.back().second != is_within) factors.emplace_back(1, is_within);
    factors.back().first *= extent;
  };
  for (size_t a = 0; a < from.size(); ++a) {
    if (from[a] % block[a] != 0) return std::nullopt;
    push(from[a] / block[a], false);
    push(block[a], true);
  }
  const auto take = [&](int64_t most, bool is_within) -> int64_t {
    if (factors.empty() || factors.back().second != is_within) return 1;
    const int64_t taken = std::min(most, factors.back().first);
    if (std::max(most, factors.back().first) % taken != 0) return 1;
    if ((factors.back().first /= taken) == 1) factors.pop_back();
    return taken;
  };
  Dims result(to.size());
  for (size_t a = to.size(); a-- > 0;) {
    result[a] = take(to[a], true);
    if (result[a] * take(to[a] / result[a], false) != to[a]) return std::nullopt;
  }
  return result;
}

/// The same Dequantized tensor, with `count` blocks along an axis that had one.
LazyTensor subdivided(const LazyTensor& x, int axis, int64_t count) {
  Dequantized step = *x.made_by<Dequantized>();
  std::vector<LazyTensor> operands = x.operands();
  step.block[axis] = x.dims()[axis] / count;
  for (LazyTensor& parameters : std::span(operands).subspan(1)) {
    Dims dims = parameters.dims();
    dims[axis] = count;
    const std::vector<LazyTensor> copies(count, parameters.get());
    parameters = LazyTensor(parameters.dtype(), dims, Joined{axis}, copies).get();
  }
  return {x.dtype(), x.dims(), step, operands};
}

std::optional<LazyTensor> with_scaled_scales(LazyTensor x, const LazyTensor& factors) {
  for (int a = 0; a < std::ssize(x.dims()); ++a) {
    const int64_t count = factors.dims()[a];
    if (count == 1) continue;
    if (x.operands()[1].dims()[a] == 1) x = subdivided(x, a, count);
    if (x.dims()[a] / count % x.made_by<Dequantized>()->block[a] != 0) return std::nullopt;
  }
  Dequantized step = *x.made_by<Dequantized>();
  step.rounding = x.dtype();
  std::vector<LazyTensor> operands = x.operands();
  operands[1] = scaled(converted(operands[1], compute_type(x.dtype())), factors);
  return dequantized(step, operands);
}

/// Joins the operands of parts that are all Dequantized alike.
std::optional<LazyTensor> join_dequantized(const LazyTensor& x, int axis) {
  std::vector<LazyTensor> parts;
  bool has_zeros = false;
  for (const LazyTensor& operand : x.operands()) {
    const std::optional<LazyTensor> part = as_dequantized(operand);
    if (!part) return std::nullopt;
    parts.push_back(part->operands()[1].dims()[axis] == 1 ? subdivided(*part, axis, part->dims()[axis]) : *part);
    has_zeros |= part->operands().size() > 2;
  }
  const Dequantized first = *parts[0].made_by<Dequantized>();
  std::vector<std::vector<LazyTensor>> lists(has_zeros ? 3 : 2);
  for (const LazyTensor& part : parts) {
    const Dequantized& step = *part.made_by<Dequantized>();
    if (step.block != first.block || step.values != first.values || step.rounding != first.rounding ||
        part.dims()[axis] % step.block[axis] != 0) {
      return std::nullopt;
    }
    const std::vector<LazyTensor>& own = part.operands();
    lists[0].push_back(own[0]);
    lists[1].push_back(converted(own[1], compute_type(x.dtype())));
    if (has_zeros) lists[2].push_back(own.size() > 2 ? own[2] : filled(own[0].dtype(), own[1].dims(), int64_t{0}));
  }
  std::vector<LazyTensor> operands;
  for (std::vector<LazyTensor>& list : lists) operands.push_back(joined(std::move(list), axis));
  return LazyTensor(x.dtype(), x.dims(), first, operands);
}

}  // namespace

bool has_codes(const LazyTensor& x) {
  if (x.made_by<Joined>()) return std::ranges::all_of(x.operands(), has_codes);
  const auto* step = x.made_by<Dequantized>();
  return step && size_of(step->values) == 1;
}

bool is_widened(const LazyTensor& x) {
  if (!x.made_by<Converted>() || !is_float(x.dtype())) return false;
  const DType from = x.operands()[0].dtype();
  return from == DType::I8 || from == DType::U8 || (is_narrow_float(from) && x.dtype() == DType::F32);
}

LazyTensor viewed_as(const LazyTensor& x, DType dtype) {
  if (const auto* stored = x.made_by<Stored>()) return {dtype, x.dims(), *stored, {}};
  return ingot::viewed_as(x.get(), dtype);
}

LazyTensor reshaped(const LazyTensor& x, const Dims& dims) {
  if (dims == x.dims()) return x;
  if (const auto* stored = x.made_by<Stored>()) return {x.dtype(), dims, *stored, {}};
  if (x.made_by<Converted>()) return converted(reshaped(x.operands()[0], dims), x.dtype());
  Step step = x.step();
  Dims* const block = block_of(step);
  const std::optional<Dims> other = block ? reshaped_block(x.dims(), *block, dims) : std::nullopt;
  if (!other) return ingot::reshaped(x.get(), dims);
  *block = *other;
  std::vector<LazyTensor> operands = x.operands();
  for (size_t k = 0; k < operands.size(); ++k) {
    operands[k] = reshaped(operands[k], k == 0 ? dims : quotients(dims, *block));
  }
  return derive(x.dtype(), dims, step, operands);
}

LazyTensor transposed(const LazyTensor& x, const std::vector<int>& order) {
  if (std::ranges::is_sorted(order)) return x;
  const Dims dims = permuted_dims(x.dims(), order);
  if (x.made_by<Stored>()) return derive(x.dtype(), dims, Transposed{order}, {x});
  if (const auto* first = x.made_by<Transposed>()) {
    std::vector<int> both = order;
    for (int& axis : both) axis = first->order[axis];
    return transposed(x.operands()[0], both);
  }
  Step step = x.step();
  if (Dims* block = block_of(step)) *block = permuted_dims(*block, order);
  if (auto* join = std::get_if<Joined>(&step)) join->axis = std::ranges::find(order, join->axis) - order.begin();
  return derive(x.dtype(), dims, step,
                each_operand(x, [&](const LazyTensor& part) { return transposed(part, order); }));
}

LazyTensor converted(const LazyTensor& x, DType to) {
  if (x.dtype() == to) return x;
  if (is_widened(x) && (is_float(to) || to == x.operands()[0].dtype())) return converted(x.operands()[0], to);
  if (const auto* join = x.made_by<Joined>()) {
    return joined(each_operand(x, [&](const LazyTensor& part) { return converted(part, to); }), join->axis);
  }
  if (const auto* step = x.made_by<Dequantized>(); step && is_float(to) && to != DType::F64) {
    const DType rounding = step->rounding == DType::F32 ? to : step->rounding;
    if (rounding == to || (to == DType::F32 && is_narrow_float(rounding))) {
      return derive(to, x.dims(), Dequantized{step->block, step->values, rounding}, x.operands());
    }
  }
  return derive(to, x.dims(), Converted{}, {x});
}

LazyTensor unrounded(const LazyTensor& x) {
  if (const auto* join = x.made_by<Joined>()) return joined(each_operand(x, unrounded), join->axis);
  if (const auto* step = x.made_by<Dequantized>(); step && step->values == DType::F32)
    return dequantized({step->block, step->values}, x.operands());
  return converted(x.made_by<Converted>() ? x.operands()[0] : x, DType::F32);
}

LazyTensor joined(std::vector<LazyTensor> parts, int axis) {
  const DType dtype = parts[0].dtype();
  Dims dims = parts[0].dims();
  for (const LazyTensor& part : std::span(parts).subspan(1)) dims[axis] += part.dims()[axis];
  return derive(dtype, dims, Joined{axis}, std::move(parts));
}

LazyTensor scaled(const LazyTensor& x, const LazyTensor& factors) {
  if (x.count() == 0) return x;
  if (x.dims().empty()) return reshaped(scaled(reshaped(x, {1}), reshaped(factors, {1})), {});
  if (const auto form = x.made_by<Dequantized>() ? std::optional(x) : as_dequantized(x)) {
    if (auto result = with_scaled_scales(*form, factors)) return *result;
  }
  return dequantized({quotients(x.dims(), factors.dims()), x.dtype(), x.dtype()}, {x, factors});
}

LazyTensor dequantized(Dequantized step, std::vector<LazyTensor> operands) {
  const DType dtype = step.rounding;
  const Dims dims = operands[0].dims();
  return derive(dtype, dims, std::move(step), std::move(operands));
}

LazyTensor quantized(Quantized step, std::vector<LazyTensor> operands) {
  const DType dtype = held_type(step.codes);
  const Dims dims = operands[0].dims();
  return derive(dtype, dims, std::move(step), std::move(operands));
}

LazyTensor nibbles(const LazyTensor& codes) {
  const Dims dims{ceil_div(codes.count(), 2)};
  if (const auto* stored = codes.made_by<Stored>(); stored && stored->packed_bits == 4) {
    return {DType::U8, dims, Stored{stored->bytes, 0, stored->is_in_model}, {}};
  }
  return derive(DType::U8, dims, Nibbles{}, {codes});
}

std::optional<LazyTensor> as_dequantized(const LazyTensor& x) {
  if (const auto* join = x.made_by<Joined>()) return join_dequantized(x, join->axis);
  if (const auto* step = x.made_by<Dequantized>()) {
    return size_of(step->values) < size_of(x.dtype()) ? std::optional(x) : std::nullopt;
  }
  if (!is_widened(x)) return std::nullopt;
  const LazyTensor& narrow = x.operands()[0];
  return LazyTensor(x.dtype(), x.dims(), Dequantized{x.dims(), narrow.dtype(), x.dtype()},
                    {narrow, filled(DType::F32, Dims(x.dims().size(), 1), 1.0)});
}

}  // namespace ingot::lazy
