#include "onnx/inputs.h"

#include <algorithm>

#include "base/error.h"
#include "base/formats.h"

namespace ingot::onnx {
namespace {

using Extents = std::vector<Declaration::Extent>;

/// The sizes that one axis may take.
struct Span {
  Range range;
  int64_t opt = 1;

  auto operator<=>(const Span&) const = default;
};

Span span_of(const ShapeRange& range, size_t axis) { return {{range.min[axis], range.max[axis]}, range.opt[axis]}; }

std::string describe(const Extents& shape) {
  std::string text;
  for (const auto& [value, name] : shape) {
    text += (text.empty() ? "" : "x") + (value ? std::to_string(*value) : name.empty() ? "?" : "<" + name + ">");
  }
  return shape.empty() ? "scalar" : text;
}

std::string describe(const ShapeRange& range) {
  if (range.min == range.opt && range.opt == range.max) return to_string(range.opt);
  return fmt::format("min {}, opt {}, max {}", to_string(range.min), to_string(range.opt), to_string(range.max));
}

void check_range(const std::string& name, const Extents& declared, const ShapeRange& range) {
  const auto reject = [&](const std::string& expected) {
    fail("the shapes for input '{}': expected {}, found {}", name, expected, describe(range));
  };
  const size_t rank = declared.size();
  if (range.min.size() != rank || range.opt.size() != rank || range.max.size() != rank) {
    reject(fmt::format("rank {}, as in the model's {}", rank, describe(declared)));
  }
  for (size_t a = 0; a < rank; ++a) {
    const auto [bounds, opt] = span_of(range, a);
    if (bounds.lo < 0 || bounds.lo > opt || opt > bounds.hi)
      reject(fmt::format("0 <= min <= opt <= max on axis {}", a));
    const auto fixed = declared[a].value;
    if (fixed && (a > 0 || *fixed == 0) && bounds != Range{*fixed, *fixed}) {
      reject(fmt::format("{} on axis {}, as in the model's {}", *fixed, a, describe(declared)));
    }
  }
  Dims stated = range.max;
  std::erase(stated, Range::kUnbounded);
  element_count(stated);
}

void check_names(const std::vector<Declaration>& inputs, const Profile& profile) {
  for (const auto& [name, range] : profile) {
    if (std::ranges::count(inputs, name, &Declaration::name) > 0) continue;
    std::string known;
    for (const Declaration& input : inputs) known += fmt::format("{}'{}'", known.empty() ? "" : ", ", input.name);
    fail("expected shapes for the model's inputs ({}), found some for '{}'", known, name);
  }
}

}  // namespace

std::optional<BatchChange> add_inputs(Builder& builder, const std::vector<Declaration>& inputs, const Profile& profile,
                                      std::span<const OpenSize> open) {
  check_names(inputs, profile);
  std::map<std::pair<size_t, size_t>, Expr> assumed;
  for (const OpenSize& size : open) {
    const Expr extent = builder.size(size.name, size.range, size.hint, true);
    for (const auto& axis : size.axes) assumed[axis] = extent;
  }
  std::map<std::pair<std::string, Span>, Expr> named;
  std::vector<Type> types;
  std::vector<size_t> rebatched;
  std::pair<int64_t, Span> change;
  for (const Declaration& input : inputs) {
    const ShapeRange* range = profile.contains(input.name) ? &profile.at(input.name) : nullptr;
    if (!input.shape && !range)
      throw NeedsSpecialization(fmt::format("input '{}' has no declared rank", input.name), {});
    const Extents declared = input.shape ? *input.shape : Extents(range->opt.size());
    if (range) check_range(input.name, declared, *range);

    Shape& shape = types.emplace_back(Type{held_type(input.dtype)}).shape;
    for (const auto& [fixed, name] : declared) {
      const size_t axis = shape.size();
      const Span span = range ? span_of(*range, axis) : Span{};
      if (const auto found = assumed.find({types.size() - 1, axis}); found != assumed.end()) {
        shape.push_back(found->second);
      } else if (!fixed && name.empty()) {
        shape.push_back(builder.size(fmt::format("{}[{}]", input.name, axis), span.range, span.opt));
      } else if (!fixed) {
        const auto [entry, is_new] = named.try_emplace({name, span});
        if (is_new) entry->second = builder.size(name, span.range, span.opt);
        shape.push_back(entry->second);
      } else {
        shape.emplace_back(*fixed);
        if (!range || span.range == Range{*fixed, *fixed}) continue;
        if (!rebatched.empty() && change != std::pair(*fixed, span)) {
          const std::string& first = inputs[rebatched[0]].name;
          fail("expected the same change of the fixed batch for every input, found {} for '{}' and {} for '{}'",
               describe(profile.at(first)), first, describe(*range), input.name);
        }
        change = {*fixed, span};
        rebatched.push_back(types.size() - 1);
      }
    }
  }

  std::optional<BatchChange> result;
  if (!rebatched.empty()) {
    auto [declared, span] = change;
    const bool single = span.range.lo == span.range.hi;
    if (single) span.range = {std::min(declared, span.opt), std::max(declared, span.opt)};
    const Expr batch = builder.size("batch", span.range, span.opt);
    for (size_t k : rebatched) types[k].shape[0] = batch;
    result = {batch.symbol().value_or(Symbol{}), declared, single ? std::optional(span.opt) : std::nullopt};
  }
  for (size_t k = 0; k < inputs.size(); ++k) builder.input(inputs[k].name, types[k]);
  return result;
}

}  // namespace ingot::onnx
