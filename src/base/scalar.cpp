// The table of scalar functions, and their reference meaning.
#include "base/scalar.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "base/levels.h"

namespace ingot {
namespace {

using enum FnInfo::Domain;

// clang-format off
constexpr auto kFunctions = std::to_array<FnInfo>({
    {"neg", 1, Any}, {"abs", 1, Any}, {"sign", 1, Any}, {"floor", 1, Float}, {"ceil", 1, Float}, {"round", 1, Float},
    {"nearest_i8", 1, Float}, {"nearest_u8", 1, Float}, {"nearest_e4m3", 1, Float},
    {"sqrt", 1, Float}, {"exp", 1, Float}, {"log", 1, Float}, {"log1p", 1, Float}, {"sin", 1, Float},
    {"cos", 1, Float}, {"tan", 1, Float}, {"asin", 1, Float}, {"acos", 1, Float}, {"atan", 1, Float},
    {"sinh", 1, Float}, {"cosh", 1, Float}, {"tanh", 1, Float}, {"asinh", 1, Float}, {"acosh", 1, Float},
    {"atanh", 1, Float}, {"erf", 1, Float}, {"sigmoid", 1, Float}, {"is_nan", 1, Float, true}, {"not", 1, Integer},
    {"add", 2, Any}, {"sub", 2, Any}, {"mul", 2, Any}, {"div", 2, Any}, {"rem", 2, Any}, {"pow", 2, Any},
    {"min", 2, Any}, {"max", 2, Any}, {"and", 2, Integer}, {"or", 2, Integer}, {"xor", 2, Integer},
    {"shift_left", 2, Integer}, {"shift_right", 2, Integer}, {"equal", 2, Any, true}, {"less", 2, Any, true},
    {"less_equal", 2, Any, true}, {"select", 3, Any}, {"check_index", 2, Integer},
    {"check_append", 2, Integer}, {"check_fit", 2, Integer}});
// clang-format on
static_assert(kFunctions.size() == static_cast<size_t>(Fn::CheckFit) + 1);

double on_floats(Fn fn, double a, double b) {
  switch (fn) {
    case Fn::Neg: return -a;
    case Fn::Abs: return std::fabs(a);
    case Fn::Sign: return a == 0 || std::isnan(a) ? a : std::copysign(1.0, a);
    case Fn::Floor: return std::floor(a);
    case Fn::Ceil: return std::ceil(a);
    case Fn::Round: return std::nearbyint(a);
    case Fn::NearestI8:
    case Fn::NearestU8:
    case Fn::NearestE4m3: return nearest_level(*levels_of(fn), static_cast<float>(a));
    case Fn::Sqrt: return std::sqrt(a);
    case Fn::Exp: return std::exp(a);
    case Fn::Log: return std::log(a);
    case Fn::Log1p: return std::log1p(a);
    case Fn::Sin: return std::sin(a);
    case Fn::Cos: return std::cos(a);
    case Fn::Tan: return std::tan(a);
    case Fn::Asin: return std::asin(a);
    case Fn::Acos: return std::acos(a);
    case Fn::Atan: return std::atan(a);
    case Fn::Sinh: return std::sinh(a);
    case Fn::Cosh: return std::cosh(a);
    case Fn::Tanh: return std::tanh(a);
    case Fn::Asinh: return std::asinh(a);
    case Fn::Acosh: return std::acosh(a);
    case Fn::Atanh: return std::atanh(a);
    case Fn::Erf: return std::erf(a);
    case Fn::Sigmoid: return 1 / (1 + std::exp(-a));
    case Fn::IsNan: return std::isnan(a) ? 1 : 0;
    case Fn::Add: return a + b;
    case Fn::Sub: return a - b;
    case Fn::Mul: return a * b;
    case Fn::Div: return a / b;
    case Fn::Rem: return std::fmod(a, b);
    case Fn::Pow: return std::pow(a, b);
    case Fn::Min: return std::isnan(a) || a < b ? a : b;
    case Fn::Max: return std::isnan(a) || a > b ? a : b;
    case Fn::Equal: return a == b ? 1 : 0;
    case Fn::Less: return a < b ? 1 : 0;
    case Fn::LessEqual: return a <= b ? 1 : 0;
    default: internal_error(fmt::format("{} does not take floats", info(fn).name));
  }
}

uint64_t power(uint64_t base, uint64_t exponent) {
  uint64_t result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) result *= (exponent & 1) != 0 ? base : 1;
  return result;
}

// Works on sign-extended bits, so that overflow wraps.
uint64_t on_integers(Fn fn, DType dtype, uint64_t a, uint64_t b) {
  const bool is_signed = is_signed_integer(dtype);
  const auto sa = static_cast<int64_t>(a), sb = static_cast<int64_t>(b);
  const bool a_negative = is_signed && sa < 0, less = is_signed ? sa < sb : a < b, in_width = b < 8 * size_of(dtype);
  switch (fn) {
    case Fn::Neg: return -a;
    case Fn::Abs: return a_negative ? -a : a;
    case Fn::Sign: return a_negative ? ~uint64_t{0} : uint64_t{a != 0};
    case Fn::Not: return dtype == DType::Bool ? a ^ 1 : ~a;
    case Fn::Add: return a + b;
    case Fn::Sub: return a - b;
    case Fn::Mul: return a * b;
    case Fn::Div:
      if (b == 0) return 0;
      if (!is_signed) return a / b;
      return sb == -1 ? -a : sa / sb;
    case Fn::Rem:
      if (b == 0) return 0;
      if (!is_signed) return a % b;
      return sb == -1 ? 0 : sa % sb;
    case Fn::Pow: return is_signed && sb < 0 && sa != 1 && sa != -1 ? 0 : power(a, b);
    case Fn::Min: return less ? a : b;
    case Fn::Max: return less ? b : a;
    case Fn::And: return a & b;
    case Fn::Or: return a | b;
    case Fn::Xor: return a ^ b;
    case Fn::ShiftLeft: return in_width ? a << b : 0;
    case Fn::ShiftRight:
      if (a_negative) return sa >> (in_width ? b : 63);
      return in_width ? a >> b : 0;
    case Fn::Equal: return uint64_t{a == b};
    case Fn::Less: return uint64_t{less};
    case Fn::LessEqual: return uint64_t{less || a == b};
    case Fn::CheckIndex:
    case Fn::CheckAppend:
    case Fn::CheckFit: return (a_negative ? ~sa : sa) < sb ? a : 0;
    default: internal_error(fmt::format("{} does not take integers", info(fn).name));
  }
}

}  // namespace

const FnInfo& info(Fn fn) { return kFunctions.at(static_cast<size_t>(fn)); }

Scalar apply(Fn fn, DType dtype, std::span<const Scalar> operands) {
  if (fn == Fn::Select) return operands[as_double(operands[0]) != 0 ? 1 : 2];
  const DType result = info(fn).gives_bool ? DType::Bool : compute_type(dtype);
  const Scalar a = operands.front(), b = operands.back();
  if (is_float(dtype)) return convert(on_floats(fn, as_double(a), as_double(b)), DType::F64, result);
  return convert(static_cast<int64_t>(on_integers(fn, dtype, std::get<int64_t>(a), std::get<int64_t>(b))), dtype,
                 result);
}

Scalar identity(Fn combine, DType dtype) {
  if (combine == Fn::Add || combine == Fn::Mul) return convert(int64_t{combine == Fn::Mul}, DType::I64, dtype);
  const bool lowest = combine == Fn::Max;
  if (is_float(dtype)) return (lowest ? -1 : 1) * std::numeric_limits<double>::infinity();
  if (!is_signed_integer(dtype)) return convert(int64_t{lowest ? 0 : -1}, DType::I64, dtype);
  const int64_t highest = std::numeric_limits<int64_t>::max() >> (64 - 8 * size_of(dtype));
  return lowest ? -highest - 1 : highest;
}

}  // namespace ingot
