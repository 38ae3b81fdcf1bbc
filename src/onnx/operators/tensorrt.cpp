// The plugin operators of TensorRT that models are exported with. Detections are padded to fixed shapes, so none of
// them waits for the device.
#include <cmath>

#include "onnx/call.h"

namespace ingot::onnx {
namespace {

struct Candidates {
  Var boxes;   // [B, N, C or 1, 4]
  Var scores;  // [B, N, C]
};

/// Inputs 0 and 1, as float32.
Candidates candidates_of(const Call& c) {
  Var boxes = cast(c[0], DType::F32), scores = cast(c[1], DType::F32);
  if (boxes.rank() == 3) boxes = unsqueeze(boxes, 2);
  if (scores.rank() == 4) scores = squeeze(scores, {3});
  if (boxes.rank() != 4 || scores.rank() != 3) {
    fail("expected boxes [B, N, 4] or [B, N, C, 4] and scores [B, N, C], found {} and {}", to_string(c[0].shape()),
         to_string(c[1].shape()));
  }
  boxes = conform(conform(boxes, 0, scores.extent(0), "the batch"), 1, scores.extent(1), "the boxes");
  if (boxes.extent(2) != 1) boxes = conform(boxes, 2, scores.extent(2), "the classes");
  c.builder.require(scores.extent(1) * scores.extent(2) - 1, "expected at least one box and one class, found none");
  return {conform(boxes, 3, 4, "a box"), scores};
}

/// Scores [B, N, C] that fail, or are the background's, become -kInfinity.
Var eligible(Var scores, Var passes, int64_t background) {
  const Var is_object = map(Fn::Not, {equal(iota(*scores.builder, scores.extent(2)), background)});
  return select(passes & is_object, scores, -kInfinity);
}

/// Boxes [B, N, C or 1, 4] at positions [B, ...].
Var pick_boxes(Var boxes, Var numbers, Var classes) {
  Shape shape = numbers.shape();
  shape.emplace_back(4);
  const auto spread = [&](Var x) { return broadcast(unsqueeze(x, x.rank()), shape); };
  return make(op::Gather{{0, kIndexed, kIndexed, numbers.rank()}}, {boxes, spread(numbers), spread(classes)});
}

Var low(Var boxes) { return slice(boxes, -1, 0, 2); }
Var high(Var boxes) { return slice(boxes, -1, 2, 2); }
Var box(Var first, Var second) { return concat({first, second}, first.rank() - 1); }
Var ordered(Var boxes) { return box(minimum(low(boxes), high(boxes)), maximum(low(boxes), high(boxes))); }

/// op::Nms over candidates [B, C, K], whose boxes broadcast to [B, C, K, 4].
Var suppress(Var boxes, Var candidates, double threshold, int64_t limit) {
  const Shape shape = candidates.shape();
  const auto rows = [&](Var x) { return regroup(x, 0, 2, {shape[0] * shape[1]}); };
  return reshape(make(op::Nms{}, {rows(broadcast(boxes, {shape[0], shape[1], shape[2], 4})), rows(candidates),
                                  Operand(threshold).like(boxes), extents(*boxes.builder, {limit}, {})}),
                 shape);
}

struct Best {
  Var positions, scores, is_real;  // [B, count]
};

/// The highest of scores [B, K]. Those of -kInfinity, and the places beyond K, are padding.
Best best_of(Var scores, int64_t count) {
  const Expr length = scores.extent(1);
  scores = pad(scores, 1, 0, max(count - length, 0), -kInfinity);
  const Var positions = sorted_positions(scores, count, true), highest = take_along(scores, 1, positions);
  return {positions, highest, -kInfinity < highest};
}

/// The count, boxes, scores and classes.
Vars results(const Call& c, Var is_real, Var boxes, Var scores, Var classes) {
  return {reduce(Fn::Add, cast(is_real, DType::I32), {1}), cast(select(unsqueeze(is_real, 2), boxes, 0), c[0].dtype()),
          cast(select(is_real, scores, 0), c[1].dtype()), classes};
}

/// The corners of the boxes with these numbers and classes. With anchors, a box is an offset from its anchor.
Var decoded_corners(const Call& c, Var all, Var numbers, Var classes) {
  const int64_t coding = c.integer("box_coding", 0);
  if (coding != 0 && coding != 1) fail("expected 0 or 1 for the attribute 'box_coding', found {}", coding);
  Var boxes = pick_boxes(all, numbers, classes);
  if (c.has(2)) {
    const Var every = broadcast(cast(c[2], DType::F32), {all.extent(0), all.extent(1), 4});
    const Var anchors = pick_boxes(unsqueeze(every, 2), numbers, classes);
    boxes = coding == 0 ? ordered(boxes) + ordered(anchors)
                        : box(low(boxes) * high(anchors) + low(anchors), map(Fn::Exp, {high(boxes)}) * high(anchors));
  }
  return coding == 0 ? boxes : box(low(boxes) - high(boxes) * 0.5, low(boxes) + high(boxes) * 0.5);
}

/// One pass over an image's best pairs of a box and a class.
Vars efficient_nms(const Call& c) {
  constexpr int64_t kMostConsidered = 5000;  // TensorRT's number on desktop and server GPUs
  const auto [all_boxes, all_scores] = candidates_of(c);
  const Expr batch = all_scores.extent(0), kinds = all_scores.extent(2), pairs = all_scores.extent(1) * kinds;
  const int64_t limit = c.positive("max_output_boxes");
  const bool are_logits = c.flag("score_activation");
  double least = c.real("score_threshold");
  if (are_logits) least = least <= 0 ? -kInfinity : least >= 1 ? kInfinity : std::log(least / (1 - least));
  const Var flat =
      reshape(eligible(all_scores, least <= all_scores, c.integer("background_class", -1)), {batch, pairs});

  const Var order = sorted_positions(flat, min(pairs, kMostConsidered), true), scores = take_along(flat, 1, order);
  const Var classes = map(Fn::Rem, {order, kinds}), boxes = decoded_corners(c, all_boxes, order / kinds, classes);
  Var candidates = unsqueeze(-kInfinity < scores, 1);
  if (!c.flag("class_agnostic")) candidates = candidates & equal(unsqueeze(classes, 1), iota(c.builder, kinds, 1));
  // Here an overlap that equals the threshold suppresses too.
  const float threshold = std::nextafter(static_cast<float>(c.real("iou_threshold")), -1.F);
  const Var kept = suppress(unsqueeze(ordered(boxes), 1), candidates, threshold, limit);

  const Best best =
      best_of(select(0 < squeeze(reduce(Fn::Max, cast(kept, DType::U8), {1}), {1}), scores, -kInfinity), limit);
  return results(c, best.is_real, take_along(boxes, 1, broadcast(unsqueeze(best.positions, 2), {batch, limit, 4})),
                 are_logits ? map(Fn::Sigmoid, {best.scores}) : best.scores,
                 select(best.is_real, cast(take_along(classes, 1, best.positions), DType::I32), 0));
}

/// One pass over each class's best boxes, and then the best of all that are left.
Vars batched_nms(const Call& c) {
  const auto [all_boxes, all_scores] = candidates_of(c);
  const Expr batch = all_scores.extent(0), kinds = all_scores.extent(2);
  const Expr each = min(all_scores.extent(1), c.positive("topK"));
  const int64_t limit = c.positive("keepTopK");
  if (const auto* declared = c.find<int64_t>("numClasses")) conform(all_scores, 2, *declared, "'numClasses'");
  if (const auto* shares = c.find<int64_t>("shareLocation")) {
    conform(all_boxes, 2, *shares != 0 ? 1 : kinds, "the boxes of each place, given 'shareLocation'");
  }
  const Var by_class =
      move_axis(eligible(all_scores, c.real("scoreThreshold") < all_scores, c.integer("backgroundLabelId", -1)), 2, 1);

  const Var order = sorted_positions(by_class, each, true), scores = take_along(by_class, 2, order);
  Var boxes = ordered(pick_boxes(all_boxes, order, iota(c.builder, kinds, 1)));
  // In pixels, a box includes its last row and column.
  if (!c.flag("isNormalized", true) && c.flag("caffeSemantics", true)) boxes = box(low(boxes), high(boxes) + 1);
  const Var kept = suppress(boxes, -kInfinity < scores, c.real("iouThreshold"), limit);

  const Best best = best_of(reshape(select(kept, scores, -kInfinity), {batch, kinds * each}), limit);
  const Var classes = best.positions / each;
  const Var numbers = take_along(reshape(order, {batch, kinds * each}), 1, best.positions);
  const Var found = pick_boxes(all_boxes, numbers, classes);
  Vars outputs = results(c, best.is_real, c.flag("clipBoxes", true) ? clamp(found, 0, 1) : found, best.scores,
                         select(best.is_real, cast(classes, c[1].dtype()), -1));
  // For MMDeploy's form, whose integers may be too large for the scores' type.
  for (const Var integers : {classes, numbers}) outputs.push_back(select(best.is_real, cast(integers, DType::I32), -1));
  return outputs;
}

/// The older plugin's count has no second axis.
Vars static_batched_nms(const Call& c) {
  Vars outputs = batched_nms(c);
  outputs[0] = squeeze(outputs[0], {1});
  return outputs;
}

Var flatten_concat(const Call& c) {
  Vars parts = c.inputs();
  for (Var& part : parts) {
    const Expr batch = part.extent(0);
    const Shape shape = part.shape();
    part = reshape(part, {batch, product(std::span(shape).subspan(1))});
  }
  const int axis = to_axis(c.integer("axis", 1), 4);
  if (axis == 0) fail("expected an axis after the batch's, found 0");
  return move_axis(unsqueeze(concat(parts, 1), 2, 2), 1, axis);
}

/// Inputs: values [B, pixels of all levels, heads, channels], each level's height and width, each level's first pixel,
/// locations [B, queries, heads, levels, points, 2] in 0 ... 1, and their weights.
Var deformable_attention(const Call& c) {
  if (c[0].rank() != 4 || c[3].rank() != 6) {
    fail("expected values of rank 4 and locations of rank 6, found {} and {}", to_string(c[0].shape()),
         to_string(c[3].shape()));
  }
  const Shape sizes = extents_of(c[1], "the levels' sizes"), starts = extents_of(c[2], "the levels' starts");
  if (starts.empty() || sizes.size() != 2 * starts.size())
    fail("expected two extents for each level's start, found {} and {}", to_string(sizes), to_string(starts));
  const Expr batch = c[0].extent(0), heads = c[0].extent(2);
  const Var locations = conform(c[3], 3, std::ssize(starts), "the levels");
  const Var weights = broadcast(unsqueeze(c[4], 5), locations.shape());
  const auto by_head = [&](Var x) { return regroup(move_axis(x, 2, 1), 0, 2, {batch * heads}); };
  Vars sums;
  for (int level = 0; level < std::ssize(starts); ++level) {
    const Shape size{sizes[2 * level], sizes[2 * level + 1]};
    c.builder.require(c[0].extent(1) - starts[level] - product(size), "expected values for each pixel of each level");
    const Var image = regroup(move_axis(by_head(slice(c[0], 1, starts[level], product(size))), 1, 2), 2, 1, size);
    const auto of_level = [&](Var x) { return by_head(squeeze(slice(x, 3, level, 1), {3})); };
    const Var samples = c.apply("GridSample", {image, of_level(locations) * 2 - 1})[0];
    const Var sum = reduce(Fn::Add, samples * move_axis(slice(of_level(weights), 3, 0, 1), 3, 1), {3});
    sums.push_back(sums.empty() ? sum : sums.back() + sum);
  }
  return move_axis(regroup(squeeze(sums.back(), {3}), 0, 1, {batch, heads}), 3, 1);
}

Var quantize_to_fp8(const Call& c) {
  constexpr int64_t kFloat8E4M3FN = 17;  // ONNX's number for the type
  return c.apply("QuantizeLinear", {c[0], c[1]}, {{"output_dtype", kFloat8E4M3FN}})[0];
}

}  // namespace

Operators tensorrt_operators() {
  constexpr std::string_view kBatched =
      "backgroundLabelId caffeSemantics clipBoxes iouThreshold isNormalized keepTopK numClasses scoreBits "
      "scoreThreshold shareLocation topK";
  constexpr std::string_view kInFull = "Scores are compared in full, whatever `scoreBits` says";
  constexpr auto kPlugin = Operator::kPlugin;
  return {
      {"BatchedNMSDynamic_TRT", batched_nms, kBatched, kPlugin, kInFull},
      {"BatchedNMS_TRT", static_batched_nms, kBatched, kPlugin, kInFull},
      {"EfficientNMS_TRT", efficient_nms,
       "background_class box_coding class_agnostic iou_threshold max_output_boxes score_activation score_threshold",
       kPlugin, "Considers the 5000 best pairs of a box and a class in each image"},
      {"FlattenConcat_TRT", flatten_concat, "axis ignoreBatch", kPlugin,
       "Joins every sample, whatever `ignoreBatch` says"},
      {"MultiscaleDeformableAttnPlugin_TRT", deformable_attention, "", kPlugin | Operator::kWide},
      {"TRT_FP8DequantizeLinear",
       [](const Call& c) {
         return c.apply("DequantizeLinear", {c[0], c[1]});
       },
       "", kPlugin},
      {"TRT_FP8QuantizeLinear", quantize_to_fp8, "", kPlugin},
  };
}

}  // namespace ingot::onnx
