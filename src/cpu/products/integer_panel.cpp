// Highway compiles this file once for each target. VNNI multiplies bytes. Without it they are widened to 16 bits, since
// the older instruction for bytes saturates.
#include "cpu/products/integer_panel.h"

#include <array>
#include <utility>

#include "cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/integer_panel.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3

namespace hn = hwy::HWY_NAMESPACE;
using Words = hn::ScalableTag<int32_t>;
using V = hn::Vec<Words>;
constexpr int64_t kLanes = hn::MaxLanes(Words()), kWidth = 2 * kLanes;
constexpr int kMostRows = HWY_TARGET == HWY_AVX3 ? 12 : 6;  // two sums for each fill most of the registers

template <bool kVnni>
HWY_INLINE V add_products(V sum, V left, V right) {
  if constexpr (!kVnni) {
    const hn::Repartition<int16_t, Words> halves;
    V unused = hn::Zero(Words());
    return hn::ReorderWidenMulAccumulate(Words(), hn::BitCast(halves, left), hn::BitCast(halves, right), sum, unused);
  } else if constexpr (HWY_TARGET == HWY_AVX3) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(left.raw), "v"(right.raw));
  } else {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(left.raw), "x"(right.raw));
  }
  return sum;
}

template <bool kVnni, int kRows>
void multiply_words(float* sums, const int32_t* start, const int32_t* left, const int32_t* panel, int64_t words,
                    uintptr_t ahead, int64_t ahead_step) {
  const Words d;
  V low[kRows], high[kRows];
#pragma GCC unroll 12
  for (int r = 0; r < kRows; ++r) low[r] = hn::LoadU(d, start), high[r] = hn::LoadU(d, start + kLanes);
  for (int64_t k = 0; k < words; ++k, panel += kWidth, ahead += ahead_step) {
    __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);  // NOLINT(performance-no-int-to-ptr)
    const V low_weights = hn::LoadU(d, panel), high_weights = hn::LoadU(d, panel + kLanes);
#pragma GCC unroll 12
    for (int r = 0; r < kRows; ++r) {
      const V x = hn::Set(d, left[r * words + k]);
      low[r] = add_products<kVnni>(low[r], x, low_weights);
      high[r] = add_products<kVnni>(high[r], x, high_weights);
    }
  }
  const hn::Rebind<float, Words> floats;
#pragma GCC unroll 12
  for (int r = 0; r < kRows; ++r) {
    hn::StoreU(hn::ConvertTo(floats, low[r]), floats, sums + r * kWidth);
    hn::StoreU(hn::ConvertTo(floats, high[r]), floats, sums + r * kWidth + kLanes);
  }
}

template <bool kVnni, size_t... kCounts>
constexpr auto by_rows(std::index_sequence<kCounts...>) {
  return std::array{multiply_words<kVnni, kCounts + 1>...};
}

/// Each pass prefetches a share of the panel that follows. That may pass the end of the weights, so it is no pointer.
template <bool kVnni>
void multiply_integers(float* sums, const int32_t* left, const int32_t* panel, int64_t rows, int64_t words) {
  static constexpr auto kByRows = by_rows<kVnni>(std::make_index_sequence<kMostRows>());
  const int64_t passes = (rows + kMostRows - 1) / kMostRows;
  const int64_t step = (kWidth * 4 + passes - 1) / passes;
  auto ahead = reinterpret_cast<uintptr_t>(panel + (words + 1) * kWidth);
  for (int64_t pass = 0; pass < passes; ++pass, ahead += step * words) {
    const int64_t first = rows * pass / passes, count = rows * (pass + 1) / passes - first;
    kByRows[count - 1](sums + first * kWidth, panel, left + first * words, panel + kWidth, words, ahead, step);
  }
}

template <class Term>
void set_terms(int32_t* row, int64_t first, const uint8_t* bytes, int64_t count, bool are_signed) {
  Term* const terms = reinterpret_cast<Term*>(row) + first;
  const uint8_t flip = are_signed ? 0x80 : 0;
#pragma omp simd
  for (int64_t k = 0; k < count; ++k) terms[k] = bytes[k] ^ flip;
}

IntegerKernel find_integer_kernel(bool has_vnni) {
  return has_vnni ? IntegerKernel{4, multiply_integers<true>, set_terms<uint8_t>}
                  : IntegerKernel{2, multiply_integers<false>, set_terms<uint16_t>};
}

#else

IntegerKernel find_integer_kernel(bool) { return {}; }

#endif

}  // namespace
}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#include "cpu/products/onednn.h"

namespace ingot::cpu {

HWY_EXPORT(find_integer_kernel);

IntegerKernel integer_kernel() {
  static const IntegerKernel kernel =  // asking the processor takes long
      HWY_DYNAMIC_DISPATCH(find_integer_kernel)(onednn::has_vnni((hwy::SupportedTargets() & HWY_AVX3) != 0));
  return kernel;
}

}  // namespace ingot::cpu
#endif
