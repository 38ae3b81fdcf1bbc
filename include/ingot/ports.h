#pragma once

#include <functional>
#include <map>
#include <optional>

#include "ingot/tensor.h"

namespace ingot {

/// An input or output of an engine.
struct TensorInfo {
  struct Extent {
    std::optional<int64_t> value;  ///< absent when the extent is dynamic
    std::string name;              ///< of a dynamic extent, if the model gives one
  };

  std::string name;
  DType dtype = DType::F32;
  std::optional<std::vector<Extent>> shape;  ///< absent when even the rank is open
};

/// A dense row-major array in the memory of an engine's device. On the CPU that is host memory.
struct DeviceTensor {
  DType dtype = DType::F32;
  Dims dims;
  void* data = nullptr;
  std::shared_ptr<void> owner = {};  ///< keeps `data` alive; may be empty for the caller's own memory
};

/// All three go by ONNX name.
using Tensors = std::map<std::string, Tensor>;
using DeviceTensors = std::map<std::string, DeviceTensor>;
using Shapes = std::map<std::string, Dims>;

/// Gives the address of device memory for an output of this shape. It must not call the context.
using OutputAllocator = std::function<void*(const TensorInfo& output, const Dims& shape)>;

/// A CUDA stream handle as an integer; 0 is the default stream. The CPU ignores it.
using Stream = uintptr_t;

}  // namespace ingot
