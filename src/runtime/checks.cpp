#include "runtime/checks.h"

#include <algorithm>

#include "base/error.h"

namespace ingot::runtime {
namespace {

std::string quoted(const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text += fmt::format("{}'{}'", text.empty() ? "" : ", ", name);
  return text.empty() ? "none" : text;
}

/// "[1..32, 3, any, any]".
std::string pattern(const InputLimits& limits) {
  std::string text;
  for (size_t axis = 0; axis < limits.min.size(); ++axis) {
    const int64_t lo = limits.min[axis], hi = limits.max[axis];
    if (axis > 0) text += ", ";
    if (hi == Range::kUnbounded) {
      text += lo > 0 ? fmt::format("{} or more", lo) : "any";
    } else {
      text += lo == hi ? std::to_string(lo) : fmt::format("{}..{}", lo, hi);
    }
  }
  return "[" + text + "]";
}

std::string expectation(const InputLimits& limits) {
  if (limits.min == limits.max) return "the shape " + to_string(limits.min);
  if (std::ranges::count(limits.max, Range::kUnbounded) > 0) return "a shape like " + pattern(limits);
  return fmt::format("a shape from {} to {}", to_string(limits.min), to_string(limits.max));
}

/// Empty if the limits admit the shape.
std::string objection(const std::string& name, const InputLimits& limits, const Dims& dims) {
  if (limits.any_rank) return {};
  if (dims.size() != limits.min.size()) {
    return fmt::format("input '{}': expected rank {} and {}, found rank {} and the shape {}{}", name, limits.min.size(),
                       expectation(limits), dims.size(), to_string(dims),
                       dims.size() + 1 == limits.min.size() ? " (is the batch axis missing?)" : "");
  }
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] >= limits.min[axis] && dims[axis] <= limits.max[axis]) continue;
    const bool ranged = limits.min[axis] != limits.max[axis];
    return fmt::format("input '{}': expected {}, found {}{}", name, expectation(limits), to_string(dims),
                       ranged ? " (outside the profile; build with a wider range of shapes)" : "");
  }
  return {};
}

}  // namespace

void fail_names(std::string_view role, const std::vector<TensorInfo>& ports, const std::vector<std::string>& given) {
  std::vector<std::string> expected;
  expected.reserve(ports.size());
  for (const TensorInfo& port : ports) expected.push_back(port.name);
  for (const std::string& name : given) {
    if (std::ranges::count(expected, name) == 0) {
      fail("the model has no {} '{}': expected {}, found {}", role, name, quoted(expected), quoted(given));
    }
  }
  for (const std::string& name : expected) {
    if (std::ranges::count(given, name) == 0) {
      fail("{} '{}' is missing: expected {}, found {}", role, name, quoted(expected), quoted(given));
    }
  }
  internal_error("the names were refused, yet they match");
}

void check_type(std::string_view role, const TensorInfo& port, DType found) {
  if (found != port.dtype) fail("{} '{}': expected {}, found {}", role, port.name, name_of(port.dtype), name_of(found));
}

void check_shapes(const Signature& signature, std::span<const Dims* const> shapes) {
  std::string objections;
  for (size_t profile = 0; profile < signature.limits.size(); ++profile) {
    std::string text;
    for (size_t k = 0; k < shapes.size() && text.empty(); ++k) {
      text = objection(signature.input(k).name, signature.limits[profile][k], *shapes[k]);
    }
    if (text.empty()) return;
    if (signature.limits.size() == 1) throw Error(text);
    objections += fmt::format("\n  profile {}: {}", profile, text);
  }
  fail("the inputs fit no profile:{}", objections);
}

}  // namespace ingot::runtime
