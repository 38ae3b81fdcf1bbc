#include "onnx/growing_axes.h"

#include <algorithm>

#include "onnx/visit.h"

namespace ingot::onnx {

std::map<std::string, int> find_growing_axes(const ModelDef& model) {
  // The input that a tensor is, or is a part of. Axes are counted from the end, which a Gather of keys or values keeps.
  std::map<std::string, const Declaration*> sources;
  for (const Declaration& input : model.inputs) {
    if (input.shape) sources[input.name] = &input;
  }
  std::set<std::string> parts;
  std::map<std::string, int> axes;
  const auto note = [&](const std::string& tensor, int64_t axis) {
    if (!sources.contains(tensor)) return;
    const Declaration& input = *sources.at(tensor);
    const int64_t rank = std::ssize(input.shape.value());
    axis += axis < 0 ? rank : parts.contains(tensor) ? 1 : 0;
    if (axis >= 0 && axis < rank && !input.shape.value()[axis].value) axes.emplace(input.name, axis);
  };
  visit_nodes(model, [&](const NodeDef& node, const std::string&) {
    if (node.inputs.empty() || node.outputs.empty()) return;
    const auto attribute = node.attributes.find("axis");
    const auto* axis = attribute == node.attributes.end() ? nullptr : std::get_if<int64_t>(&attribute->second);
    const bool takes_part = node.type == "Gather" && (axis == nullptr || *axis == 0);
    if ((node.type == "Identity" || node.type == "Cast" || takes_part) && sources.contains(node.inputs[0])) {
      sources.emplace(node.outputs[0], sources.at(node.inputs[0]));
      if (takes_part || parts.contains(node.inputs[0])) parts.insert(node.outputs[0]);
    } else if (node.type == "Concat" && axis != nullptr) {
      note(node.inputs[0], *axis);
    } else if (node.type.ends_with("Attention") && node.outputs.size() > 1) {
      // Each kind takes its past after three other inputs, with the tokens on the last axis but one.
      for (size_t k = 3; k < node.inputs.size(); ++k) {
        if (sources.contains(node.inputs[k]) && sources.at(node.inputs[k])->shape.value().size() > 3)
          note(node.inputs[k], -2);
      }
    }
  });
  return axes;
}

}  // namespace ingot::onnx
