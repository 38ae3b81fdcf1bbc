#include "ingot/options.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/error.h"

namespace ingot {
namespace {

constexpr std::array<std::string_view, 6> kPrecisions = {"fp32", "tf32", "fp16", "bf16", "int8", "fp8"};
constexpr std::array<std::string_view, 3> kWeightFormats = {"", "int8", "int4"};
constexpr std::array<std::string_view, 3> kMethods = {"minmax", "percentile", "entropy"};

bool spells(std::string_view text, std::string_view lower_case) {
  return std::ranges::equal(text, lower_case, {}, [](unsigned char letter) { return std::tolower(letter); });
}

}  // namespace

std::string_view name_of(Precision precision) { return kPrecisions.at(static_cast<size_t>(precision)); }

Precision parse_precision(std::string_view name) {
  for (size_t i = 0; i < kPrecisions.size(); ++i) {
    if (spells(name, kPrecisions[i])) return static_cast<Precision>(i);
  }
  fail("expected a precision of fp32, tf32, fp16, bf16, int8 or fp8, found '{}'", name);
}

std::string_view name_of(WeightFormat weights) { return kWeightFormats.at(static_cast<size_t>(weights)); }

WeightFormat parse_weights(std::string_view name) {
  for (size_t i = 0; i < kWeightFormats.size(); ++i) {
    if (spells(name, kWeightFormats[i])) return static_cast<WeightFormat>(i);
  }
  fail("expected weights of int8 or int4, found '{}'", name);
}

CalibrationMethod parse_calibration_method(std::string_view name) {
  for (size_t i = 0; i < kMethods.size(); ++i) {
    if (spells(name, kMethods[i])) return static_cast<CalibrationMethod>(i);
  }
  fail("expected a calibration method of minmax, percentile or entropy, found '{}'", name);
}

}  // namespace ingot
