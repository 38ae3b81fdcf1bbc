// The plugin nodes that MMDeploy exports, as the standard's operators and TensorRT's.
#include "onnx/call.h"

namespace ingot::onnx {
namespace {

/// The node's attributes, under the names that another operator has for them.
Attributes renamed(const Call& c, std::initializer_list<std::pair<std::string_view, std::string_view>> names) {
  Attributes attributes = c.attributes();
  for (const auto& [from, to] : names) {
    if (const auto found = c.attributes().find(from); found != c.attributes().end())
      attributes.emplace(to, found->second);
  }
  return attributes;
}

/// Gives boxes with their scores [B, M, 5], labels, and the boxes' numbers.
Vars deployed_nms(const Call& c) {
  Attributes attributes = renamed(c, {{"background_label_id", "backgroundLabelId"},
                                      {"iou_threshold", "iouThreshold"},
                                      {"keep_topk", "keepTopK"},
                                      {"num_classes", "numClasses"},
                                      {"score_threshold", "scoreThreshold"}});
  attributes["clipBoxes"] = c.integer("clip_boxes", 0);
  attributes["isNormalized"] = c.integer("is_normalized", 0);
  attributes["topK"] = c.integer("topk", -1) > 0 ? c.integer("topk") : int64_t{INT32_MAX};
  const Vars found = c.apply("BatchedNMSDynamic_TRT", {c[0], c[1]}, attributes);
  return {concat({found[1], unsqueeze(cast(found[2], found[1].dtype()), 2)}, 2), found[4], found[5]};
}

Vars deployed_deformable_conv(const Call& c) {
  return c.apply("ModulatedDeformConv2d", {c[0], c[1], c[2], c[3], c.given(4)},
                 renamed(c, {{"deform_groups", "deformable_group"}, {"groups", "group"}}));
}

/// The modes have PyTorch's numbers.
Vars grid_sampler(const Call& c) {
  const auto mode = [&](std::string_view name, std::array<std::string_view, 3> modes) {
    const int64_t number = c.integer(name, 0);
    if (number < 0 || number > 2) fail("expected 0, 1 or 2 for the attribute '{}', found {}", name, number);
    return std::string(modes[number]);
  };
  return c.apply("GridSample", {c[0], c[1]},
                 {{"align_corners", c.integer("align_corners", 0)},
                  {"mode", mode("interpolation_mode", {"linear", "nearest", "cubic"})},
                  {"padding_mode", mode("padding_mode", {"zeros", "border", "reflection"})}});
}

Vars deployed_instance_norm(const Call& c) {
  return c.apply("InstanceNormalization", {c[0], c[1], c[2]}, c.attributes());
}

}  // namespace

Operators mmdeploy_operators() {
  constexpr auto kPlugin = Operator::kPlugin;
  return {
      {"MMCVModulatedDeformConv2d", deployed_deformable_conv, "deform_groups dilation groups padding stride", kPlugin},
      {"TRTBatchedNMS", deployed_nms,
       "background_label_id clip_boxes iou_threshold is_normalized keep_topk num_classes return_index score_threshold "
       "topk",
       kPlugin},
      {"TRTInstanceNormalization", deployed_instance_norm, "epsilon", kPlugin},
      {"grid_sampler", grid_sampler, "align_corners interpolation_mode padding_mode", kPlugin},
  };
}

}  // namespace ingot::onnx
