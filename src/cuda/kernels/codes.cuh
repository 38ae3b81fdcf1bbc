// Turns eight codes of 4 or 8 bits into 16-bit floats, less their zero point. All of it is exact.
//
// A code is put into the low bits of a float whose unit in the last place is 1. The zero point has the same offset, so
// one subtraction finishes a pair. bf16 has too few bits for a byte, which goes through f32 instead.
#pragma once

#include "memory.cuh"

namespace ingot {

// P gives Element, kCodeBits and kSigned.
template <class P>
struct Codes {
  using T = typename P::Element;
  using Eight = Pack<u32, P::kCodeBits / 4>;
  static constexpr bool kIsWide = kSame<T, bf16> && P::kCodeBits == 8;
  static constexpr u32 kCode = (1U << P::kCodeBits) - 1, kBoth = kIsWide ? 1 : 0x10001;
  // Flipping the sign bit adds half the range to a signed code.
  static constexpr u32 kNoZero = ((kIsWide         ? 0x4b000000
                                   : kSame<T, f16> ? 0x6400
                                                   : 0x4300) |
                                  P::kSigned * (kCode / 2 + 1)) *
                                 kBoth;

  static INLINE u32 load_zero(const void* zeros, u32 place) {
    constexpr int kPerByte = 8 / P::kCodeBits;
    return offset((load<u8, 1, true>(zeros, place / kPerByte)[0] >> place % kPerByte * P::kCodeBits & kCode) * kBoth);
  }

  // Each pair is of codes 16 bits apart.
  static INLINE uint4 numbers(const Eight& codes, u32 zero) {
    constexpr int kWordPairs = 16 / P::kCodeBits;
    u32 pairs[4];
    UNROLL for (int i = 0; i < 4; ++i) {
      const u32 bits = codes.items[i / kWordPairs] >> i % kWordPairs * P::kCodeBits;
      if constexpr (kIsWide) {
        const auto number = [&](u32 code) { return __uint_as_float(offset(code)) - __uint_as_float(zero); };
        pairs[i] = narrow_pair<T>(number(bits), number(bits >> 16));
      } else if (kSame<T, f16> && P::kCodeBits == 4 && i % 2 == 1) {
        // The high nibble of a byte needs no shift, if the unit in the last place is 1/16.
        const u32 high = offset<4>(codes.items[0] >> i / 2 * 8);
        pairs[i] = difference(high, (zero & kCode * kBoth) << 4 | kSixtyFour);
      } else if constexpr (kSame<T, f16>) {
        pairs[i] = difference(offset(bits), zero);
      } else {
        asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(pairs[i]) : "r"(zero), "r"(0xbf80bf80), "r"(offset(bits)));
      }
    }
    return {pairs[0], pairs[1], pairs[2], pairs[3]};
  }

  // Brings eight 16-bit elements into that order.
  static INLINE void reorder(u32 (&pairs)[4]) {
    constexpr int kApart = 8 / P::kCodeBits;
    const u32 given[4] = {pairs[0], pairs[1], pairs[2], pairs[3]};
    UNROLL for (int i = 0; i < 4; ++i) {
      const int first = i / 2 * (3 - kApart);
      pairs[i] = __byte_perm(given[first], given[first + kApart], i % 2 ? 0x7632 : 0x5410);
    }
  }

 private:
  static constexpr u32 kSixtyFour = 0x54005400;

  static INLINE u32 difference(u32 a, u32 b) {
    asm("sub.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
  }

  // Masks the codes that lie so many bits up, and flips in their offset, in one instruction.
  template <int Up = 0>
  static INLINE u32 offset(u32 bits) {
    constexpr u32 kFlipped = Up == 0 ? kNoZero : (kNoZero & kCode * kBoth) << Up | kSixtyFour;
    asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(bits) : "r"(kCode * kBoth << Up), "r"(kFlipped));
    return bits;
  }
};

}  // namespace ingot
