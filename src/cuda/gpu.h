#pragma once

#include "compiler/backend.h"
#include "cuda/target.h"
#include "runtime/device.h"

namespace ingot::cuda {

/// The number of GPUs; 0 when there is no driver. It loads nothing but the driver, and throws an Error with the
/// driver's reason if that does not start, as after a fork.
int usable_device_count();
/// The same, with 0 in the place of the Error.
int device_count();

struct CallerContext {
  int ordinal = 0;
  void* own = nullptr;  // the CUcontext, unless it is the GPU's primary one
};

/// The CUDA context that is current on this thread.
std::optional<CallerContext> caller_context();

/// Throws an Error that says what is missing: the driver, its version, the GPU or a library.
/// It works in the GPU's primary context, unless it is lent another.
std::shared_ptr<Device> open_device(int ordinal, void* context = nullptr);

/// Page-locked host memory, for a device from `open_device`.
Memory allocate_pinned(const Device& device, size_t bytes);

/// The GPU of a device from `open_device`, with the libraries that this process has.
Target tuning_target(const Device& device);

/// A back end that tunes on a device from `open_device`. Each step of `effort`, from 0 up, doubles the number of
/// kernels that it times. At kUntuned it only checks the likeliest.
std::unique_ptr<Backend> make_backend(const std::shared_ptr<Device>& device, int effort);

}  // namespace ingot::cuda
