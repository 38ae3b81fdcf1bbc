#pragma once

#include "onnx/syntax.h"

namespace ingot::onnx {

/// As Model::growing_axes. It reads the nodes, since a graph shows only one branch of a merged decoder.
std::map<std::string, int> find_growing_axes(const ModelDef& model);

}  // namespace ingot::onnx
