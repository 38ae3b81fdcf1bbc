#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/tensor.h"

namespace ingot {

/// Fp32 is strict. Tf32 rounds the operands of convolutions and matrix products on a GPU, and is Fp32 on the CPU.
/// Fp16 and Bf16 store weights and activations narrow. Sums are always kept in at least fp32.
/// Int8 and Fp8 are Fp16, with 8-bit operands for the convolutions and matrix products that gain by them.
enum class Precision : uint8_t { Fp32, Tf32, Fp16, Bf16, Int8, Fp8 };

INGOT_API std::string_view name_of(Precision precision);
INGOT_API Precision parse_precision(std::string_view name);

/// How the weights of large matrix products are stored. Activations and arithmetic keep the engine's precision.
enum class WeightFormat : uint8_t { AsGiven, Int8, Int4 };

/// "int8", "int4", or empty.
INGOT_API std::string_view name_of(WeightFormat weights);
INGOT_API WeightFormat parse_weights(std::string_view name);

/// How the range of a tensor follows from its magnitudes in the samples. Larger ones saturate.
enum class CalibrationMethod : uint8_t { MinMax, Percentile, Entropy };

/// From "minmax", "percentile" or "entropy".
INGOT_API CalibrationMethod parse_calibration_method(std::string_view name);

/// How Int8 and Fp8 quantize a model that has no QuantizeLinear nodes of its own.
struct CalibrationOptions {
  /// By default MinMax.
  std::optional<CalibrationMethod> method = {};
  /// The share of the magnitudes that Percentile keeps in range, in percent; by default 99.999. It implies that method.
  std::optional<double> percentile = {};
  /// The largest relative L2 error of any output on the samples. The most sensitive layers stay in fp16 to meet it.
  std::optional<double> error_budget = {};
  /// The text of a calibration cache, from Engine::calibration_cache or from TensorRT. Its ranges are used in place of
  /// measured ones.
  std::string cache = {};
  /// A file with such text. If there is none, the build calibrates on its samples and writes it.
  std::filesystem::path cache_file = {};
};

/// The shapes that an input may take, and the one to tune for.
struct ShapeRange {
  Dims min, opt, max;
};

/// The sizes that a named dimension may take, and the one to tune for.
struct DimRange {
  int64_t min = 1, opt = 1, max = 1;
};

/// Shape ranges by input name, which may hold one `*`. A range also serves the other inputs that have the same named
/// dimension. A dynamic extent that gets none, or whose `max` is INT64_MAX, accepts any size.
using Profile = std::map<std::string, ShapeRange>;

/// Called on the building thread, several times a second. An exception thrown from it stops the build.
using ProgressCallback = std::function<void(std::string_view stage, size_t done, size_t total)>;

enum class Severity : uint8_t { Debug, Notice, Warning, Error };
using Logger = std::function<void(Severity, std::string_view message)>;

/// Replaces the logger of all engines that have none of their own. The default, which an empty function restores,
/// prints notices and worse to standard error.
INGOT_API void set_logger(Logger logger);

}  // namespace ingot
