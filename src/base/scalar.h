// Single values, and the table of scalar functions that pointwise maps and reductions draw on.
#pragma once

#include <limits>
#include <span>
#include <variant>

#include "ingot/tensor.h"

namespace ingot {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

constexpr bool is_float(DType t) { return t >= DType::F16 && t <= DType::F64; }
/// The 8-bit floats and the types of fewer bits. No value of a graph has such a type: it holds their codes as U8.
constexpr bool is_coded(DType t) { return t > DType::F64; }
constexpr bool is_narrow_float(DType t) { return t == DType::F16 || t == DType::BF16; }
constexpr bool is_signed_integer(DType t) {
  return t == DType::I8 || t == DType::I16 || t == DType::I32 || t == DType::I64;
}
/// The type that arithmetic on `t` is done in: narrow floats are only a storage format.
constexpr DType compute_type(DType t) { return is_narrow_float(t) || t == DType::F8E4M3FN ? DType::F32 : t; }
/// The largest finite value of a floating type.
constexpr double largest_finite(DType t) {
  if (t == DType::F16) return 0x1.ffcp15;
  if (t == DType::BF16) return 0x1.fep127;
  return t == DType::F32 ? 0x1.fffffep127 : 0x1.fffffffffffffp1023;
}

/// Floating types are held as double, the rest as int64 (uint64 by its bits).
using Scalar = std::variant<int64_t, double>;

inline double as_double(Scalar s) {
  return std::visit([](auto v) { return static_cast<double>(v); }, s);
}

/// Floats round to nearest even. Integers wrap. Float to integer truncates, saturates at the limits of 64 bits
/// and then wraps; NaN gives 0. Anything non-zero is true.
Scalar convert(Scalar value, DType from, DType to);
Scalar load_scalar(const void* data, DType dtype, int64_t index);
/// Takes either alternative of `value`, and converts it to `dtype`.
void store_scalar(void* data, DType dtype, int64_t index, Scalar value);

float half_to_float(uint16_t bits);
uint16_t float_to_half(float value);
float bfloat_to_float(uint16_t bits);
uint16_t float_to_bfloat(float value);

/// Operands have one type, apart from Select's first, which is bool. Not, And, Or and Xor are logical on bool and
/// bitwise on integers. Round goes to even. Min and Max propagate NaN. Integer Div truncates, Rem has the dividend's
/// sign, and both give 0 for a zero divisor. Shifts by the width or more give 0 (-1 for a negative ShiftRight).
/// The Nearest functions round to even among the levels of an 8-bit type, and saturate. NaN gives the lowest integer,
/// and stays NaN in E4m3.
/// A check gives its int64 operand a where -b <= a < b. Elsewhere it gives 0, and the run fails. Only graphs hold
/// checks: fusion writes them out as checked comparisons.
// clang-format off
enum class Fn : uint8_t {
  Neg, Abs, Sign, Floor, Ceil, Round, NearestI8, NearestU8, NearestE4m3, Sqrt,
  Exp, Log, Log1p, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh, Erf, Sigmoid, IsNan, Not,
  Add, Sub, Mul, Div, Rem, Pow, Min, Max, And, Or, Xor, ShiftLeft, ShiftRight, Equal, Less, LessEqual,
  Select, CheckIndex, CheckAppend, CheckFit
};
// clang-format on

constexpr bool is_check(Fn fn) { return fn >= Fn::CheckIndex; }

struct FnInfo {
  enum class Domain : uint8_t { Any, Float, Integer };

  std::string_view name;  // in snake case
  int arity;
  Domain domain;  // Integer includes bool
  bool gives_bool;
};

const FnInfo& info(Fn fn);

/// The reference meaning of `fn` on operands of type `dtype`. The result is rounded to `compute_type(dtype)`.
Scalar apply(Fn fn, DType dtype, std::span<const Scalar> operands);

/// What a reduction over Add, Mul, Min or Max gives for no elements.
Scalar identity(Fn combine, DType dtype);

}  // namespace ingot
