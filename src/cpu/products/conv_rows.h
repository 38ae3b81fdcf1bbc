// A channels-last convolution as a matrix product: a row for each output pixel, which reads one input pixel for each
// tap.
#pragma once

#include "cpu/kernel.h"

namespace ingot::cpu {

/// The rows come in phases, each with taps of its own. A plain convolution has one. A transposed one has a phase for
/// each remainder of the position by the strides.
class ConvRows {
 public:
  static constexpr int64_t kPadding = -1;

  struct Phase {
    int64_t rows = 0;
    int64_t first_tap = 0, taps = 0;  // a run of `tap_order`
    Dims first, counts;               // of the output's positions, by axis
  };

  /// It has at least one spatial axis.
  ConvRows(const ConvTask& task, const Sizes& sizes);

  const std::vector<Phase>& phases() const { return phases_; }
  /// The taps' row-major numbers, phase by phase. It does not depend on the sizes.
  const Dims& tap_order() const { return tap_order_; }
  /// The pixels from one row's output to the next one's, within a line.
  int64_t output_step() const { return is_transposed_ ? axes_.back().stride : 1; }

  /// For `count` rows from `first` on: each one's output pixel, and the input pixels as [tap][row].
  void locate(const Phase& phase, int64_t first, int64_t count, int64_t* outputs, int64_t* inputs) const;

 private:
  struct Axis {
    int64_t input, output, size, stride, dilation, before;
  };

  void add_phase(int64_t number);

  bool is_transposed_ = false;
  int64_t images_ = 0;
  std::vector<Axis> axes_;
  std::vector<Phase> phases_;
  Dims tap_order_;
};

/// Calls `visit(first, count)` for each run of rows whose output pixels lie `step` apart.
template <class Visit>
void for_each_run(const int64_t* outputs, int64_t rows, int64_t step, const Visit& visit) {
  for (int64_t first = 0, end = 0; first < rows; first = end) {
    for (++end; end < rows && outputs[end] == outputs[end - 1] + step;) ++end;
    visit(first, end - first);
  }
}

}  // namespace ingot::cpu
