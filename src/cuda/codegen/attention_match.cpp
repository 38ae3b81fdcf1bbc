#include "cuda/codegen/attention_match.h"

#include "base/error.h"
#include "cuda/codegen/loop_kernel.h"

namespace ingot::cuda {
namespace {

// The view, or a copy of it, with `inner` running through memory from multiples of 16 bytes.
View in_rows(const View& view, size_t inner, const std::string& use, Launches& launches,
             KernelBuilder& kernel_builder) {
  const int64_t alignment = 16 / static_cast<int64_t>(size_of(view.storage));
  bool fits =
      view.shape[inner].divisor() % alignment == 0 && view.strides[inner] == 1 && view.start.divisor() % alignment == 0;
  Layout layout;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (axis == inner) continue;
    fits &= view.shape[axis] == 1 || view.strides[axis].divisor() % alignment == 0;
    layout.push_back(static_cast<int>(axis));
  }
  layout.push_back(static_cast<int>(inner));
  return fits ? view : copy_view(view, view.storage, layout, alignment, use, launches, kernel_builder);
}

}  // namespace

std::optional<Match> match_attention(const Site& site, const KernelBuilder& kernel_builder) {
  const std::span<const Task> tasks = site.tasks.subspan(site.at);
  std::optional<Attention> attention = attention_at(tasks, site.uses);
  if (!attention || !kernel_builder.takes_templates(tasks[0]) || !kernel_builder.takes_templates(tasks[2]))
    return std::nullopt;
  std::vector<UniformInput> mask = open_mask(*attention, kernel_builder);
  return Match{.problem = *std::move(attention),
               .after = Attention::kTasks - 1,
               .hidden = Attention::kTasks - 1,
               .summary = begin_attention_step(tasks.first(Attention::kTasks)).summary,
               .uniform_inputs = std::move(mask)};
}

bool can_tile(const Attention& attention) {
  const auto is_width = [](const View& view) { return view.shape.back().constant().value_or(0) > 0; };
  return is_width(attention.q) && is_width(attention.v) && attention.keys().range().lo >= 1;
}

TokenRows in_token_rows(const Attention& attention, Launches& launches, KernelBuilder& kernel_builder) {
  const size_t last = attention.q.shape.size() - 1;
  TokenRows rows{in_rows(attention.q, last, "q", launches, kernel_builder),
                 in_rows(attention.k, last - 1, "k", launches, kernel_builder),
                 in_rows(attention.v, attention.v.shape.size() - 1, "v", launches, kernel_builder)};
  std::swap(rows.k.shape[last - 1], rows.k.shape[last]);
  std::swap(rows.k.strides[last - 1], rows.k.strides[last]);
  return rows;
}

}  // namespace ingot::cuda
