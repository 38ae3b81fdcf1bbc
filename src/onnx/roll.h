// Builds a loop of the graph, whose body is imported once.
#pragma once

#include "onnx/iterate.h"

namespace ingot::onnx {

/// Exporters write "no limit" as the largest int32 or int64. A loop stops here at the latest.
constexpr int64_t kEndless = std::numeric_limits<int32_t>::max();

/// Lets an attempt be taken back.
class Checkpoint {
 public:
  explicit Checkpoint(Builder& builder);
  /// Removes all that has been added since.
  void restore() const;

 private:
  Builder& builder_;
  size_t nodes_, values_, sizes_, guards_;
  Expr condition_;
  Origins origins_;
};

/// The last state. Throws, and leaves a half-built graph, where the iterations differ in more than such a loop allows.
Vars roll(const Call& c, const Recurrence& recurrence);

}  // namespace ingot::onnx
