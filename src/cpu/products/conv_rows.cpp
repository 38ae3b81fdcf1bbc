#include "cpu/products/conv_rows.h"

#include <algorithm>

#include "base/tensors.h"
#include "shape/terms.h"

namespace ingot::cpu {

ConvRows::ConvRows(const ConvTask& task, const Sizes& sizes)
    : is_transposed_(task.conv.transposed), images_(task.x.shape[0].evaluate(sizes)) {
  int64_t phases = 1;
  for (const WindowAxis& window : task.conv.axes) {
    const size_t k = axes_.size();
    axes_.push_back({task.x.shape[2 + k].evaluate(sizes), task.epilogue.axes[1 + k].extent.evaluate(sizes), window.size,
                     window.stride, window.dilation, window.before.evaluate(sizes)});
    if (is_transposed_) phases *= window.stride;
  }
  for (int64_t number = 0; number < phases; ++number) add_phase(number);
}

// In a transposed convolution, tap t joins input i to the output i * stride + t * dilation - before.
void ConvRows::add_phase(int64_t number) {
  Phase& phase = phases_.emplace_back(Phase{.rows = images_, .first_tap = std::ssize(tap_order_)});
  Dims taps = {0};
  for (const Axis& axis : axes_) {
    const int64_t period = is_transposed_ ? axis.stride : 1, remainder = number % period;
    number /= period;
    phase.first.push_back(floor_mod(remainder - axis.before, period));
    phase.rows *= phase.counts.emplace_back(ceil_div(std::max<int64_t>(axis.output - phase.first.back(), 0), period));
    Dims longer;
    for (const int64_t outer : taps) {
      for (int64_t tap = 0; tap < axis.size; ++tap) {
        if (tap * axis.dilation % period == remainder) longer.push_back(outer * axis.size + tap);
      }
    }
    taps = std::move(longer);
  }
  phase.taps = std::ssize(taps);
  tap_order_.insert(tap_order_.end(), taps.begin(), taps.end());
}

// Line by line, since along a line each tap's pixels are evenly spaced.
void ConvRows::locate(const Phase& phase, int64_t first, int64_t count, int64_t* outputs, int64_t* inputs) const {
  const Axis& last = axes_.back();
  const int64_t length = phase.counts.back(), outer_axes = std::ssize(axes_) - 1;
  const auto source = [&](const Axis& axis, int64_t output, int64_t tap) {
    return is_transposed_ ? (output + axis.before - tap * axis.dilation) / axis.stride
                          : output * axis.stride + tap * axis.dilation - axis.before;
  };
  for (int64_t done = 0, run = 0; done < count; done += run) {
    const int64_t line = (first + done) / length, along = (first + done) % length;
    const int64_t start = phase.first.back() + along * output_step();
    run = std::min(length - along, count - done);
    for (int64_t k = -1; k < phase.taps; ++k) {  // the outputs first
      int64_t rest = line, tap = k < 0 ? 0 : tap_order_[phase.first_tap + k], pixel = 0;
      int64_t stride = k < 0 ? last.output : last.input;
      const int64_t last_tap = tap % last.size;
      bool is_inside = true;
      tap /= last.size;
      for (int64_t a = outer_axes - 1; a >= 0; tap /= axes_[a].size, rest /= phase.counts[a--]) {
        const Axis& axis = axes_[a];
        const int64_t output = phase.first[a] + rest % phase.counts[a] * (is_transposed_ ? axis.stride : 1);
        const int64_t position = k < 0 ? output : source(axis, output, tap % axis.size);
        is_inside &= position >= 0 && position < axis.input;
        pixel += position * stride;
        stride *= k < 0 ? axis.output : axis.input;
      }
      pixel += rest * stride;
      if (k < 0) {
        for (int64_t r = 0; r < run; ++r) outputs[done + r] = pixel + start + r * output_step();
        continue;
      }
      const int64_t step = is_transposed_ ? 1 : last.stride, end = is_inside ? last.input : 0;
      int64_t position = source(last, start, last_tap);
      for (int64_t r = 0; r < run; ++r, position += step)
        inputs[k * count + done + r] = position >= 0 && position < end ? pixel + position : kPadding;
    }
  }
}

}  // namespace ingot::cpu
