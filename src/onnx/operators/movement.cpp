// Operators that rearrange, join, repeat and pad.
#include <algorithm>

#include "base/tensors.h"
#include "graph/fold.h"
#include "onnx/branches.h"
#include "onnx/measured.h"

namespace ingot::onnx {
namespace {

/// What a -1 stands for. Equal extents cancel first, since one that may be 0 cannot be divided out.
Expr remaining_extent(Shape from, const Shape& others) {
  Expr divisor = 1;
  for (const Expr& extent : others) {
    if (extent == 0) fail("cannot infer an extent beside an extent of 0");
    if (const auto same = std::ranges::find(from, extent); same != from.end()) {
      from.erase(same);
    } else {
      divisor *= extent;
    }
  }
  return product(from) / divisor;
}

Var reshape_to(const Call& c) {
  const Var x = c[0];
  const Shape given = extents_of(c[1], "the shape");
  const std::string reason = fmt::format("cannot reshape {} to {}", to_string(x.shape()), to_string(given));
  const bool copies_zeros = !c.flag("allowzero");
  Shape from = x.shape(), target = given;
  std::optional<int> inferred;
  for (int a = 0; a < target.size(); ++a) {
    if (target[a] == -1 && !inferred) {
      inferred = a;
    } else if (target[a] == 0 && copies_zeros) {
      target[a] = x.extent(a);
    } else {
      const bool would_copy_another = copies_zeros && (a >= x.rank() || from[a] != target[a]);
      // A 0 that copies another 0 does no harm.
      c.builder.require(target[a] - (!would_copy_another ? 0 : a < x.rank() ? min(from[a], 1) : 1), reason);
    }
  }
  const bool places_batch = c.rebatch && c.rebatch->axis(from) && !c.rebatch->axis(target);
  if (places_batch) from = c.rebatch->original(from);
  if (inferred) {
    target[*inferred] = 1;
    target[*inferred] = remaining_extent(from, target);
  }
  c.builder.require_equal(product(from), product(target), reason);
  return reshape(x, places_batch ? c.rebatch->place(x.id, target, inferred) : target);
}

Var flatten(const Call& c) {
  const Shape shape = c[0].shape();
  const int axis = c.integer("axis", 1) == c[0].rank() ? c[0].rank() : c.axis(1);
  return reshape(c[0], {product(std::span(shape).first(axis)), product(std::span(shape).subspan(axis))});
}

Var squeeze_axes(const Call& c) {
  const Var x = c[0];
  std::vector<int> axes = c.axes(1, x.rank()).value_or(std::vector<int>{});
  if (!axes.empty()) return squeeze(x, axes);
  for (int a = 0; a < x.rank(); ++a) {
    const Expr differs = min(max(x.extent(a) - 1, 1 - x.extent(a)), 1);
    // One that the data decides stays: see doubtful_axes.h.
    if (!is_data_dependent(c.builder.graph(), differs) && !assume(c, differs, "which axes to drop")) axes.push_back(a);
  }
  return squeeze(x, axes);
}

Var unsqueeze_axes(const Call& c) {
  const Dims given = c.has(1) ? integers_of(c[1], "the axes") : c.integers("axes");
  std::vector<int> axes = to_axes(given, c[0].rank() + static_cast<int>(given.size()));
  std::ranges::sort(axes);
  Shape shape = c[0].shape();
  for (int axis : axes) shape.insert(shape.begin() + axis, 1);
  return reshape(c[0], shape);
}

Var permute(const Call& c) {
  const auto* given = c.find<Dims>("perm");
  std::vector<int> order = given ? to_axes(*given, c[0].rank()) : row_major(c[0].rank());
  if (!given) std::ranges::reverse(order);
  return transpose(c[0], order);
}

Var expand(const Call& c) {
  const Var x = c[0];
  Shape target = extents_of(c[1], "the shape");
  if (const auto axis = c.rebatch ? c.rebatch->axis(x.shape()) : std::nullopt) {
    const auto at = std::ssize(target) - x.rank() + *axis;
    if (at >= 0 && target[at] == c.rebatch->original(x.shape())[*axis]) target[at] = x.extent(*axis);
  }
  return broadcast(x, c.builder.common_shape(x.shape(), target));
}

Var tile(const Call& c) {
  const Var x = c[0];
  const Shape repeats = extents_of(c[1], "the repeats");
  if (repeats.size() != x.rank()) fail("expected {} repeats, found {}", x.rank(), to_string(repeats));
  Shape single, repeated, merged;
  for (int a = 0; a < x.rank(); ++a) {
    if (repeats[a] != 1) single.emplace_back(1), repeated.push_back(repeats[a]);
    single.push_back(x.extent(a));
    repeated.push_back(x.extent(a));
    merged.push_back(repeats[a] * x.extent(a));
  }
  return reshape(broadcast(reshape(x, single), repeated), merged);
}

/// A constant that joins a batch, such as a class token, was expanded to the declared batch by the exporter.
void expand_to_batch(const Rebatch& rebatch, Vars& parts, int joined) {
  for (const Var batched : Vars(parts)) {
    const auto axis = rebatch.axis(batched.shape());
    if (!axis || *axis == joined) continue;
    for (Var& part : parts) {
      if (part.rank() != batched.rank() || part.extent(*axis) != rebatch.declared()) continue;
      Shape shape = part.shape();
      shape[*axis] = batched.extent(*axis);
      const Graph& graph = part.builder->graph();
      if (const auto all = known_tensor(graph, part.id)) {
        const Var first = slice(constant(*part.builder, *all), *axis, 0, 1);
        if (as_text(tensor_of(broadcast(first, part.shape()), "a constant")) == as_text(*all)) part = first;
      }
      part = broadcast(part, shape);
    }
  }
}

Var join(const Call& c) {
  Vars parts = c.inputs();
  // PyTorch lets an empty vector join tensors of any rank.
  std::erase_if(parts, [](Var part) { return part.shape() == Shape{0}; });
  if (parts.empty()) return c[0];
  const int axis = to_axis(c.integer("axis"), parts[0].rank());
  if (c.rebatch) expand_to_batch(*c.rebatch, parts, axis);
  return concat(parts, axis);
}

Vars split(const Call& c) {
  const Var x = c[0];
  const int axis = c.axis(0);
  const Expr extent = x.extent(axis);
  const auto count = static_cast<int64_t>(c.output_count());
  if (count == 0 || c.integer("num_outputs", count) != count) {
    fail("expected {} outputs, found {}", c.integer("num_outputs", 1), count);
  }
  Shape sizes = c.list("split", 1).value_or(Shape{});
  if (sizes.empty()) {
    sizes.assign(count, (extent + count - 1) / count);
    sizes.back() = extent - sizes[0] * (count - 1);
  }
  const std::string reason = fmt::format("expected {} parts that add up to axis {} of {}, found {}", count, axis,
                                         to_string(x.shape()), to_string(sizes));
  if (sizes.size() != count) fail("{}", reason);
  Shape starts{0};
  for (const Expr& size : sizes) starts.push_back(starts.back() + size);
  c.builder.require_equal(starts.back(), extent, reason);
  Vars parts;
  for (int k = 0; k < count; ++k) parts.push_back(slice(x, axis, starts[k], sizes[k]));
  return parts;
}

/// The position that a padded axis reads, by one of the modes that repeat the input.
Var padded_positions(std::string_view mode, Var position, const Expr& extent, const Expr& reach) {
  if (mode == "edge" || extent == 1) return position;  // which `take` clamps
  if (mode == "wrap") return map(Fn::Rem, {map(Fn::Rem, {position, extent}) + extent, extent});
  position = map(Fn::Abs, {position});
  if ((extent - 1 - reach).range().lo < 0) position = map(Fn::Rem, {position, 2 * (extent - 1)});
  return minimum(position, 2 * (extent - 1) - position);
}

/// Where the data decides the pads, which may crop too, only the new extents are read back.
Var pad_by_data(Var x, const std::vector<int>& axes, const Vars& pads, const Operand& fill) {
  if (pads.size() != 2 * axes.size()) fail("expected {} pads, found {}", 2 * axes.size(), pads.size());
  for (size_t k = 0; k < axes.size(); ++k) {
    const Expr extent = x.extent(axes[k]);
    const Expr length = to_extent(pads[k] + pads[k + axes.size()] + extent, "the padded extent");
    if (const auto before = known_extents(x.builder->graph(), pads[k].id)) {
      x = pad(x, axes[k], (*before)[0], length - extent - (*before)[0], fill);
    } else {
      x = take(pad(x, axes[k], 1, 1, fill), axes[k], iota(*x.builder, length) + 1 - pads[k]);
    }
  }
  return x;
}

Var pad_axes(const Call& c) {
  Var x = c[0];
  const std::vector<int> axes = c.axes(3, x.rank()).value_or(row_major(x.rank()));
  const Operand fill = c.has(2) && c[2].shape() != Shape{0} ? Operand(c.scalar(2)) : Operand(c.real("value", 0));
  const std::string_view mode = c.choice("mode", {"constant", "reflect", "edge", "wrap"});
  if (mode == "constant" && c.has(1) && !known_extents(c.builder.graph(), c[1].id) && must_measure(c[1])) {
    return pad_by_data(x, axes, scalars_of(c[1], "the pads"), fill);
  }
  const Shape pads = c.list("pads", 1).value_or(Shape{});
  if (pads.size() != 2 * axes.size()) fail("expected {} pads, found {}", 2 * axes.size(), to_string(pads));
  op::Pad op{Shape(x.rank()), Shape(x.rank())};
  for (size_t k = 0; k < axes.size(); ++k) {
    op.before[axes[k]] = pads[k];
    op.after[axes[k]] = pads[k + axes.size()];
  }
  if (mode == "constant") return make(op, {x, fill.like(x)});
  for (int a : axes) {
    const Expr before = max(op.before[a], 0), after = max(op.after[a], 0);
    const Expr kept = x.extent(a) + min(op.before[a], 0) + min(op.after[a], 0);
    x = slice(x, a, max(-op.before[a], 0), kept);
    if (before == 0 && after == 0) continue;
    c.builder.require(kept - 1, fmt::format("expected elements to repeat on axis {}, found none", a));
    const Var position = iota(c.builder, before + kept + after) - before;
    x = take(x, a, padded_positions(mode, position, kept, max(before, after)));
  }
  return x;
}

Var center_crop_pad(const Call& c) {
  Var x = c[0];
  const Shape target = extents_of(c[1], "the shape");
  const std::vector<int> axes = c.axes(2, x.rank()).value_or(row_major(x.rank()));
  if (target.size() != axes.size()) fail("expected {} extents, found {}", axes.size(), to_string(target));
  for (size_t k = 0; k < axes.size(); ++k) {
    const Expr growth = target[k] - x.extent(axes[k]), before = max(growth, 0) / 2 - max(-growth, 0) / 2;
    x = pad(x, axes[k], before, growth - before, 0);
  }
  return x;
}

int64_t block_size(const Call& c) {
  const int64_t block = c.integer("blocksize");
  if (c[0].rank() != 4 || block < 1) {
    fail("expected rank 4 and a positive block size, found {} and {}", to_string(c[0].shape()), block);
  }
  return block;
}

Var depth_to_space(const Call& c) {
  const int64_t block = block_size(c);
  const Shape in = c[0].shape();
  const Expr channels = in[1] / block / block;
  const Var blocks = c.choice("mode", {"DCR", "CRD"}) == "DCR"
                         ? transpose(regroup(c[0], 1, 1, {block, block, channels}), {0, 3, 4, 1, 5, 2})
                         : transpose(regroup(c[0], 1, 1, {channels, block, block}), {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {in[0], channels, in[2] * block, in[3] * block});
}

Var space_to_depth(const Call& c) {
  const int64_t block = block_size(c);
  const Shape in = c[0].shape();
  const Var blocks = regroup(c[0], 2, 2, {in[2] / block, block, in[3] / block, block});
  const bool blocks_first = c.choice("mode", {"DCR", "CRD"}) == "DCR";
  return regroup(transpose(blocks, blocks_first ? std::vector{0, 3, 5, 1, 2, 4} : std::vector{0, 1, 3, 5, 2, 4}), 1, 3,
                 {in[1] * block * block});
}

}  // namespace

Operators movement_operators() {
  return {
      {"CenterCropPad", center_crop_pad, "axes"},
      {"Concat", join, "axis"},
      {"DepthToSpace", depth_to_space, "blocksize mode"},
      {"Expand", expand},
      {"Flatten", flatten, "axis"},
      {"Pad", pad_axes, "mode pads value", Operator::kPlain,
       "Pads that the data decides may be negative only in constant mode"},
      {"Reshape", reshape_to, "allowzero"},
      {"SpaceToDepth", space_to_depth, "blocksize mode"},
      {"Split", split, "axis split num_outputs"},
      {"Squeeze", squeeze_axes, "axes", Operator::kPlain,
       "Without axes, a run fails where the data leaves an extent of 1 and the rank matters afterwards"},
      {"Tile", tile},
      {"Transpose", permute, "perm"},
      {"Unsqueeze", unsqueeze_axes, "axes"},
  };
}

}  // namespace ingot::onnx
