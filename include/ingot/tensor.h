#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/error.h"

namespace ingot {

// clang-format off
enum class DType : uint8_t {
  Bool, U8, I8, U16, I16, U32, I32, U64, I64, F16, BF16, F32, F64,
  // ONNX's small types. Each element has a byte to itself, and lies in that byte's low bits.
  F8E4M3FN, F8E4M3FNUZ, F8E5M2, F8E5M2FNUZ, U4, I4, F4E2M1, F8E8M0, U2, I2, F6E2M3, F6E3M2
};
// clang-format on

/// Bytes per element.
INGOT_API size_t size_of(DType dtype);
/// The name that NumPy or ml_dtypes uses, such as "float32" or "float8_e4m3fn".
INGOT_API std::string_view name_of(DType dtype);

using Dims = std::vector<int64_t>;

/// The product of the extents. Throws if one is negative, or the product of those other than 0 overflows.
INGOT_API int64_t element_count(const Dims& dims);
/// "1x3x224x224", or "scalar".
INGOT_API std::string to_string(const Dims& dims);

/// A dense row-major array in host memory. Copies share the elements.
class INGOT_API Tensor {
 public:
  Tensor() = default;
  /// Allocates uninitialized elements, aligned to 64 bytes.
  Tensor(DType dtype, Dims dims);
  /// Refers to existing elements, which `data` keeps alive.
  Tensor(DType dtype, Dims dims, std::shared_ptr<void> data);

  DType dtype() const { return dtype_; }
  const Dims& dims() const { return dims_; }
  int64_t count() const { return element_count(dims_); }
  size_t bytes() const { return static_cast<size_t>(count()) * size_of(dtype_); }
  const std::shared_ptr<void>& memory() const { return data_; }

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(data_.get());
  }

 private:
  DType dtype_ = DType::F32;
  Dims dims_{0};
  std::shared_ptr<void> data_;
};

}  // namespace ingot
