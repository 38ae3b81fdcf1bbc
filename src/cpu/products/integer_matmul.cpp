// The threads share out pairs of a block of rows and a panel of weights. A thread packs each block that it meets into
// the kernel's words. Signed rows are raised by 128 there, and each sum starts from what takes that back.
#include "cpu/products/integer_matmul.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "base/tensors.h"
#include "cpu/products/integer_panel.h"
#include "cpu/products/panel.h"
#include "cpu/threads.h"

namespace ingot::cpu::integer_matmul {
namespace {

class IntegerRoutine final : public Routine {
 public:
  IntegerRoutine(const IntegerMatmul& product, const Sizes& sizes, WeightCache& cache)
      : finish_(match_finish(product.epilogue).value()),
        left_(product.a.buffer),
        raise_(product.a.storage == DType::I8 ? 128 : 0),
        rows_(product.a.shape[0].evaluate(sizes)),
        depth_(product.a.shape[1].evaluate(sizes)),
        columns_(product.b.shape[1].evaluate(sizes)),
        start_(product.a.start.evaluate(sizes)),
        row_stride_(product.a.strides[0].evaluate(sizes)),
        words_(ceil_div(depth_, kernel_.terms)),
        panels_(ceil_div(columns_, width_)),
        threads_(static_cast<double>(rows_) * static_cast<double>(depth_ * columns_) < kParallelWork ? 1
                                                                                                     : thread_count()),
        blocks_(row_blocks(rows_, kBlockRows, panels_, threads_)) {
    const Dims strides = evaluate(product.b.strides, sizes);
    const std::string form = fmt::format("words of {} from {} {} by {}, raised by {}", kernel_.terms,
                                         to_string(strides), to_string(product.b.shape), width_, raise_);
    weights_ = static_cast<const int32_t*>(cache.packed(product.b.buffer, form, [&](const void* plain) {
      return all_panels(static_cast<const int8_t*>(plain), strides);
    }));
  }

  size_t workspace_bytes() const override { return threads_ * worker_bytes(); }

  void run(std::span<void* const> addresses, std::byte* workspace) override {
    run_team(threads_, [&](const Worker& worker) {
      auto* const sums = reinterpret_cast<float*>(workspace + worker.index * worker_bytes());
      auto* const rows = reinterpret_cast<int32_t*>(sums + kBlockRows * width_);
      for (int64_t begin = worker.begin(blocks_ * panels_), item = begin; item < worker.end(blocks_ * panels_);
           ++item) {
        const int64_t block = item / panels_, first = rows_ * block / blocks_, column = item % panels_ * width_;
        const int64_t count = rows_ * (block + 1) / blocks_ - first;
        if (item == begin || column == 0)
          pack_rows(rows, static_cast<const uint8_t*>(addresses[left_]) + start_ + first * row_stride_, count);
        const int32_t* const panel = weights_ + column * (words_ + 1);
        kernel_.multiply(sums, panel, rows, panel + width_, count, words_);
        floats_.finish(outlet_at(finish_, addresses, first * columns_ + column, column), columns_, sums, count,
                       std::min(width_, columns_ - column));
      }
    });
  }

 private:
  static constexpr int64_t kBlockRows = 144;
  /// Fewer multiply-adds than this take less time than waking the team.
  static constexpr double kParallelWork = 1 << 18;

  size_t worker_bytes() const { return round_up(kBlockRows * (width_ + words_) * 4, 64); }

  /// As [panel][the starts, and then each word][width].
  Tensor all_panels(const int8_t* plain, const Dims& strides) const {
    const Tensor packed(DType::I32, {panels_, words_ + 1, width_});
    std::memset(packed.data(), 0, packed.bytes());
    const int64_t bits = 32 / kernel_.terms;
    run_team(threads_, [&](const Worker& worker) {
      for (int64_t n = worker.begin(panels_) * width_; n < std::min(worker.end(panels_) * width_, columns_); ++n) {
        uint32_t* const own =
            reinterpret_cast<uint32_t*>(packed.data()) + n / width_ * width_ * (words_ + 1) + n % width_;
        for (int64_t k = 0; k < depth_; ++k) {
          const auto weight = static_cast<uint32_t>(int32_t{plain[k * strides[0] + n * strides[1]]});
          own[0] -= raise_ * weight;
          own[(1 + k / kernel_.terms) * width_] |= weight << (32 - bits) >> (32 - bits) << (k % kernel_.terms * bits);
        }
      }
    });
    return packed;
  }

  void pack_rows(int32_t* to, const uint8_t* from, int64_t count) const {
    const auto pack = [depth = depth_, flip = raise_](auto* __restrict terms, const uint8_t* __restrict row) {
#pragma omp simd
      for (int64_t k = 0; k < depth; ++k) terms[k] = row[k] ^ flip;
    };
    for (int64_t row = 0; row < count; ++row, to += words_, from += row_stride_) {
      kernel_.terms == 4 ? pack(reinterpret_cast<uint8_t*>(to), from) : pack(reinterpret_cast<uint16_t*>(to), from);
    }
  }

  const IntegerKernel kernel_ = integer_kernel();
  const PanelKernel floats_ = panel_kernel();
  const int64_t width_ = floats_.width();
  const Finish finish_;
  const BufferId left_;
  const uint8_t raise_;
  const int64_t rows_, depth_, columns_, start_, row_stride_, words_, panels_;
  const int threads_;
  const int64_t blocks_;
  const int32_t* weights_ = nullptr;
};

}  // namespace

bool applies(const MatmulTask& task) {
  return task.a.is_quantized && task.b.storage == DType::I8 && task.a.strides[1] == 1 && integer_kernel().terms > 0;
}

std::unique_ptr<Routine> prepare(const IntegerMatmul& product, const Sizes& sizes, WeightCache& weights) {
  if (product.a.shape[0].evaluate(sizes) <= 0) return nullptr;
  return std::make_unique<IntegerRoutine>(product, sizes, weights);
}

}  // namespace ingot::cpu::integer_matmul
