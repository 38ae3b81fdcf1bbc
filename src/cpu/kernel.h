// What a CPU step holds: the kernels that it runs, in order.
#pragma once

#include "compiler/attention.h"
#include "cpu/products/finish.h"

namespace ingot {

template <class Archive>
void serialize(Archive& archive, ConvTask& task) {
  archive(task.conv, task.x, task.weights, task.epilogue);
}

template <class Archive>
void serialize(Archive& archive, MatmulTask& task) {
  archive(task.a, task.b, task.epilogue);
}

}  // namespace ingot

namespace ingot::cpu {

/// A matrix product with constant weights, which it reads as they are stored. The rows of `a` are contiguous.
struct PackedMatmul {
  View a;
  std::vector<StoredWeights> parts;  // side by side
  bool keeps_panels = false;         // rather than make them in each run
  loops::Program epilogue;           // it has no gate

  template <class Archive>
  void serialize(Archive& archive) {
    archive(a, parts, keeps_panels, epilogue);
  }
};

/// A product of 8-bit rows, which are contiguous, and a constant int8 matrix.
struct IntegerMatmul {
  View a, b;
  loops::Program epilogue;  // it has no gate
  Finish finish = {};       // the epilogue, matched when it is read, so that a new shape need not

  template <class Archive>
  void serialize(Archive& archive) {
    archive(a, b, epilogue);
    if constexpr (Archive::is_loading::value) finish = match_finish(epilogue, true).value();
  }
};

/// Convolutions and matrix products here give fp32, and their epilogues are ones that `match_finish` takes.
using Kernel = std::variant<loops::Program, Attention, ConvTask, MatmulTask, PackedMatmul, IntegerMatmul,
                            StandaloneTask, PluginTask>;

std::string pack_kernels(const std::vector<Kernel>& kernels);
std::vector<Kernel> unpack_kernels(std::string_view bytes);

/// The extents of the epilogue's axes.
Shape result_shape(const loops::Program& epilogue);

}  // namespace ingot::cpu
