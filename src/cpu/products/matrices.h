#pragma once

#include <algorithm>

#include "compiler/attention.h"
#include "cpu/products/panel.h"

namespace ingot::cpu {

/// A product's operand: a matrix for each head, or for each item of another batch.
struct Matrices {
  Matrices(const View& view, int64_t heads, const Sizes& sizes)
      : buffer(view.buffer),
        start(head_start(view, loops::Axis{0, heads}.index()).bind(sizes)),
        rows(view.shape.rbegin()[1].evaluate(sizes)),
        columns(view.shape.back().evaluate(sizes)),
        row_stride(view.strides.rbegin()[1].evaluate(sizes)),
        column_stride(view.strides.back().evaluate(sizes)) {}

  const float* of(int64_t head, std::span<void* const> addresses) const {
    return static_cast<const float*>(addresses[buffer]) + start.evaluate({}, {&head, 1});
  }

  /// So many rows from `from` on, and the columns from `first` to `end`, as [panel][row][width]. Columns past the last
  /// are zero.
  void pack(float* to, const float* from, int64_t count, int64_t width, int64_t first = 0,
            int64_t end = INT64_MAX) const {
    for (; first < std::min(end, columns); first += width) {
      const int64_t live = std::min(width, columns - first);
      for (int64_t row = 0; row < count; ++row, to += width) {
        const float* line = from + row * row_stride + first * column_stride;
        if (column_stride == 1) std::copy_n(line, live, to);
        for (int64_t k = 0; k < live && column_stride != 1; ++k) to[k] = line[k * column_stride];
        std::fill(to + live, to + width, 0.0F);
      }
    }
  }

  /// Multiplies few rows by the panel of `matrix` from `column` on, where it lies. False if that is no whole panel.
  bool multiply_in_place(const PanelKernel& kernel, PanelProduct product, const float* matrix, int64_t column) const {
    if (column + kernel.width() > columns) return false;
    product.panel = matrix + column * column_stride;
    kernel.multiply_in_place(product, row_stride, column_stride);
    return true;
  }

  BufferId buffer;
  Expr start;
  int64_t rows, columns, row_stride, column_stride;
};

}  // namespace ingot::cpu
