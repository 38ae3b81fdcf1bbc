// The table of scalar functions on the device. base/scalar.h gives their meaning.
#pragma once

#include "data_checks.cuh"

namespace ingot {

template <class T>
constexpr bool kFloat = kSame<T, f32> || kSame<T, f64>;
template <class T>
constexpr bool kSigned = T(-1) < T(0);

// Integer arithmetic is done on unsigned words, where overflow wraps.
template <class T>
INLINE auto wrapping(T value) {
  if constexpr (kFloat<T>) {
    return value;
  } else if constexpr (sizeof(T) == 8) {
    return u64(value);
  } else {
    return u32(value);
  }
}

// From 1.5 * 2^23 on, an f32's last place is 1. Conversions of bytes go through there, since the conversion unit has an
// eighth of the adders' throughput.
constexpr f32 kWholeNumbers = 0x1.8p23F;

template <class T>
INLINE f32 shifted_level(f32 a) {
  return __fadd_rn(fminf(fmaxf(a, kSigned<T> ? -128 : 0), kSigned<T> ? 127 : 255), kWholeNumbers);
}

// The nearest i8 or u8.
template <class T>
INLINE T quantize(f32 a) {
  // Hopper converts to u8 outside the conversion unit, and NaN to 0.
  if constexpr (INGOT_ARCH >= 90 && kSame<T, u8>) {
    u32 level;
    asm("cvt.rni.sat.u8.f32 %0, %1;" : "=r"(level) : "f"(a));
    __builtin_assume(level <= 255);
    return level;
  }
  return T(__float_as_uint(shifted_level<T>(a)));
}

template <class To, class From>
INLINE To cast(From value) {
  if constexpr (kSame<To, f32> && (kSame<From, i8> || kSame<From, u8>)) {
    return __uint_as_float(__float_as_uint(kWholeNumbers) + value) - kWholeNumbers;
  } else if constexpr (kFloat<From> && !kFloat<To> && !kSame<To, bool>) {
    if (value != value) return 0;
    return kSame<To, u64> && value >= 0 ? To(u64(value)) : To(i64(value));
  } else {
    return To(value);
  }
}

#define LIBRARY_FUNCTION(name, call)                   \
  INLINE f32 fn_##name(f32 a) { return ::call##f(a); } \
  INLINE f64 fn_##name(f64 a) { return ::call(a); }

LIBRARY_FUNCTION(floor, floor)
LIBRARY_FUNCTION(ceil, ceil)
LIBRARY_FUNCTION(round, rint)
LIBRARY_FUNCTION(sqrt, sqrt)
LIBRARY_FUNCTION(exp, exp)
LIBRARY_FUNCTION(log, log)
LIBRARY_FUNCTION(log1p, log1p)
LIBRARY_FUNCTION(sin, sin)
LIBRARY_FUNCTION(cos, cos)
LIBRARY_FUNCTION(tan, tan)
LIBRARY_FUNCTION(asin, asin)
LIBRARY_FUNCTION(acos, acos)
LIBRARY_FUNCTION(atan, atan)
LIBRARY_FUNCTION(sinh, sinh)
LIBRARY_FUNCTION(cosh, cosh)
LIBRARY_FUNCTION(tanh, tanh)
LIBRARY_FUNCTION(asinh, asinh)
LIBRARY_FUNCTION(acosh, acosh)
LIBRARY_FUNCTION(atanh, atanh)
LIBRARY_FUNCTION(erf, erf)

INLINE f32 fn_sigmoid(f32 a) { return __fdividef(1, 1 + __expf(-a)); }
INLINE f64 fn_sigmoid(f64 a) { return 1 / (1 + ::exp(-a)); }

INLINE f32 fast_exp2(f32 a) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(a));
  return a;
}

// erfc(|a * scale|) within 1e-6, at a fifth of erf's cost. The polynomial is a minimax fit of log2(erfc(t)) / t. A
// constant scale folds into it.
INLINE f32 erf_tail(f32 a, f32 scale) {
  const f32 t = fabsf(a), s = fabsf(scale), s2 = s * s;
  f32 sum = -0.0029441025F * s2 * s2 * s * t + 0.029589858F * s2 * s2;
  sum = sum * t - 0.14866543F * s2 * s;
  sum = sum * t - 0.9185094F * s2;
  return fast_exp2(t * (sum * t - 1.627889F * s));
}

// The factors of GELU's two forms. Only their absolute error matters.
INLINE f32 one_plus_erf(f32 a, f32 scale) { return a * scale < 0 ? erf_tail(a, scale) : 2 - erf_tail(a, scale); }
INLINE f32 one_plus_tanh(f32 a) {
  f32 inverse = 1 + fast_exp2(a * -2.88539008F);
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(inverse));
  return 2 * inverse;
}

// y * one_plus_erf(a, scale), where y has the sign of a * scale.
INLINE f32 gelu_product(f32 y, f32 a, f32 scale) { return fmaf(fabsf(y), 1 - erf_tail(a, scale), y); }

// clang-format off
template <class T> INLINE T fn_neg(T a) { return T(-wrapping(a)); }
template <class T> INLINE T fn_abs(T a) { return a <= 0 ? T(0 - wrapping(a)) : a; }
template <class T> INLINE T fn_sign(T a) { return a > 0 ? T(1) : a < 0 ? T(-1) : a; }
template <class T> INLINE bool fn_is_nan(T a) { return a != a; }
template <class T> INLINE T fn_not(T a) { return kSame<T, bool> ? T(!a) : T(~wrapping(a)); }
template <class T> INLINE T fn_add(T a, T b) { return T(wrapping(a) + wrapping(b)); }
template <class T> INLINE T fn_sub(T a, T b) { return T(wrapping(a) - wrapping(b)); }
template <class T> INLINE T fn_mul(T a, T b) { return T(wrapping(a) * wrapping(b)); }
template <class T> INLINE T fn_min(T a, T b) { return a != a || a < b ? a : b; }
template <class T> INLINE T fn_max(T a, T b) { return a != a || a > b ? a : b; }
template <class T> INLINE T fn_and(T a, T b) { return T(a & b); }
template <class T> INLINE T fn_or(T a, T b) { return T(a | b); }
template <class T> INLINE T fn_xor(T a, T b) { return T(a ^ b); }
template <class T> INLINE T fn_shift_left(T a, T b) { return u64(b) < 8 * sizeof(T) ? T(wrapping(a) << b) : T(0); }
template <class T> INLINE T fn_shift_right(T a, T b) { return u64(b) < 8 * sizeof(T) ? T(a >> b) : T(a < 0 ? -1 : 0); }
template <class T> INLINE bool fn_equal(T a, T b) { return a == b; }
template <class T> INLINE bool fn_less(T a, T b) { return a < b; }
template <class T> INLINE bool fn_less_equal(T a, T b) { return a <= b; }
template <class T> INLINE T fn_select(bool first, T a, T b) { return first ? a : b; }
// clang-format on

#if INGOT_ARCH >= 80
INLINE f32 fn_min(f32 a, f32 b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
INLINE f32 fn_max(f32 a, f32 b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

INLINE f32 fn_nearest_i8(f32 a) { return shifted_level<i8>(a) - kWholeNumbers; }
INLINE f32 fn_nearest_u8(f32 a) { return shifted_level<u8>(a) - kWholeNumbers; }
INLINE f32 fn_nearest_e4m3(f32 a) {
  const f32 size = fn_min(fabsf(a), 448.0F);
  const f32 shift = fmaxf(__uint_as_float(__float_as_uint(size) & 0x7f800000), 0x1p-6F) * 0x1p20F;
  return copysignf(size + shift - shift, a);
}

template <class T>
INLINE T fn_div(T a, T b) {
  if (!kFloat<T> && b == 0) return 0;
  return !kFloat<T> && kSigned<T> && b == T(-1) ? fn_neg(a) : T(a / b);
}

INLINE f32 fn_rem(f32 a, f32 b) { return ::fmodf(a, b); }
INLINE f64 fn_rem(f64 a, f64 b) { return ::fmod(a, b); }
template <class T>
INLINE T fn_rem(T a, T b) {
  return b == 0 || (kSigned<T> && b == T(-1)) ? T(0) : T(a % b);
}

INLINE f32 fn_pow(f32 a, f32 b) { return ::powf(a, b); }
INLINE f64 fn_pow(f64 a, f64 b) { return ::pow(a, b); }
template <class T>
INLINE T fn_pow(T a, T b) {
  if (b < 0 && a != 1 && a != T(-1)) return 0;
  T result = 1;
  for (u64 bits = b; bits != 0; bits >>= 1, a = fn_mul(a, a)) result = bits & 1 ? fn_mul(result, a) : result;
  return result;
}

// The functions that a printed Expr calls. A kernel's arguments derive from this.
template <class I>
struct IndexMath {
  using Index = I;

  static INLINE I min(I a, I b) { return a < b ? a : b; }
  static INLINE I max(I a, I b) { return a > b ? a : b; }
  static INLINE I floor_div(I a, I b) { return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0)); }
  static INLINE I floor_mod(I a, I b) { return b == 0 ? 0 : a - floor_div(a, b) * b; }
  static INLINE I clamp_index(i64 value, I extent) {
    return max(0, value < 0 ? 0 : value < extent ? I(value) : extent - 1);
  }
};

}  // namespace ingot
