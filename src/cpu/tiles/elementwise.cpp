#include "cpu/tiles/elementwise.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "base/levels.h"
#include "cpu/tiles/float_loops.h"
#include "shape/terms.h"

namespace ingot::cpu {
namespace {

template <class T, auto kFunction>
void unary(void* out, const void* const* in, size_t count) {
  auto* y = static_cast<decltype(kFunction(T{}))*>(out);
  const T* a = static_cast<const T*>(in[0]);
#pragma omp simd
  for (size_t i = 0; i < count; ++i) y[i] = kFunction(a[i]);
}

template <class T, auto kFunction>
void binary(void* out, const void* const* in, size_t count) {
  auto* y = static_cast<decltype(kFunction(T{}, T{}))*>(out);
  const T *a = static_cast<const T*>(in[0]), *b = static_cast<const T*>(in[1]);
#pragma omp simd
  for (size_t i = 0; i < count; ++i) y[i] = kFunction(a[i], b[i]);
}

template <class T>
void select(void* out, const void* const* in, size_t count) {
  T* y = static_cast<T*>(out);
  const auto* condition = static_cast<const uint8_t*>(in[0]);
  const T *a = static_cast<const T*>(in[1]), *b = static_cast<const T*>(in[2]);
#pragma omp simd
  for (size_t i = 0; i < count; ++i) {
    const T chosen = a[i], other = b[i];
    y[i] = condition[i] ? chosen : other;
  }
}

/// `Wrapping` is a type in which sums and products overflow as the scalar table says.
template <class T, class Wrapping>
Loop arithmetic_loop(Fn fn) {
  switch (fn) {
    case Fn::Add: return binary<Wrapping, [](Wrapping a, Wrapping b) -> Wrapping { return a + b; }>;
    case Fn::Sub: return binary<Wrapping, [](Wrapping a, Wrapping b) -> Wrapping { return a - b; }>;
    case Fn::Mul: return binary<Wrapping, [](Wrapping a, Wrapping b) -> Wrapping { return a * b; }>;
    case Fn::Min: return binary<T, [](T a, T b) { return std::isnan(a) || a < b ? a : b; }>;
    case Fn::Max: return binary<T, [](T a, T b) { return std::isnan(a) || b < a ? a : b; }>;
    case Fn::Equal: return binary<T, [](T a, T b) -> uint8_t { return a == b; }>;
    case Fn::Less: return binary<T, [](T a, T b) -> uint8_t { return a < b; }>;
    case Fn::LessEqual: return binary<T, [](T a, T b) -> uint8_t { return a <= b; }>;
    case Fn::Select: return select<T>;
    default: return nullptr;
  }
}

Loop logical_loop(Fn fn) {
  switch (fn) {
    case Fn::Not: return unary<uint8_t, [](uint8_t a) -> uint8_t { return a == 0; }>;
    case Fn::And: return binary<uint8_t, [](uint8_t a, uint8_t b) -> uint8_t { return (a != 0) & (b != 0); }>;
    case Fn::Or: return binary<uint8_t, [](uint8_t a, uint8_t b) -> uint8_t { return (a | b) != 0; }>;
    case Fn::Xor: return binary<uint8_t, [](uint8_t a, uint8_t b) -> uint8_t { return (a != 0) ^ (b != 0); }>;
    case Fn::Select: return select<uint8_t>;
    default: return nullptr;
  }
}

/// What random numbers are made with.
Loop word_loop(Fn fn) {
  switch (fn) {
    case Fn::And: return binary<uint64_t, [](uint64_t a, uint64_t b) { return a & b; }>;
    case Fn::Xor: return binary<uint64_t, [](uint64_t a, uint64_t b) { return a ^ b; }>;
    case Fn::ShiftRight: return binary<uint64_t, [](uint64_t a, uint64_t b) { return (b < 64 ? a >> b : 0); }>;
    default: return arithmetic_loop<uint64_t, uint64_t>(fn);
  }
}

Loop libm_loop(Fn fn) {
  switch (fn) {
    case Fn::Log1p: return unary<float, [](float a) { return std::log1p(a); }>;
    case Fn::Atan: return unary<float, [](float a) { return std::atan(a); }>;
    case Fn::Pow: return binary<float, [](float a, float b) { return std::pow(a, b); }>;
    default: return nullptr;
  }
}

Loop function_loop(Fn fn, DType dtype) {
  switch (dtype) {
    case DType::F32: return float_loop(fn) ? float_loop(fn) : libm_loop(fn);
    case DType::F64: return arithmetic_loop<double, double>(fn);
    case DType::I64: return arithmetic_loop<int64_t, uint64_t>(fn);
    case DType::U64: return word_loop(fn);
    case DType::I32: return arithmetic_loop<int32_t, uint32_t>(fn);
    case DType::U8: return arithmetic_loop<uint8_t, uint8_t>(fn);
    case DType::Bool: return logical_loop(fn);
    default: return nullptr;
  }
}

template <class From, class To>
To convert_value(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    if (std::abs(value) < From{0x1p63}) return static_cast<To>(static_cast<int64_t>(value));
    return static_cast<To>(std::get<int64_t>(convert(double{value}, DType::F64, DType::I64)));
  } else {
    return static_cast<To>(value);
  }
}

template <class From>
Loop conversion_from(DType to) {
  switch (to) {
    case DType::Bool: return unary<From, [](From a) -> uint8_t { return a != 0; }>;
    case DType::U8:
    case DType::I8: return unary<From, convert_value<From, uint8_t>>;
    case DType::I32: return unary<From, convert_value<From, int32_t>>;
    case DType::I64: return unary<From, convert_value<From, int64_t>>;
    case DType::F32: return unary<From, convert_value<From, float>>;
    case DType::F64: return unary<From, convert_value<From, double>>;
    default: return nullptr;
  }
}

Loop conversion_loop(DType from, DType to) {
  if (is_narrow_float(from) || is_narrow_float(to)) return narrow_float_loop(from, to);
  if (const Loop loop = integer_conversion_loop(from, to)) return loop;
  if (std::minmax(from, to) == std::minmax(DType::U64, DType::I64)) return conversion_from<int64_t>(DType::I64);
  if (from == DType::F8E4M3FN && to == DType::F32) return unary<uint8_t, e4m3_to_float>;
  if (from == DType::F32 && to == DType::F8E4M3FN) return unary<float, float_to_e4m3>;
  switch (from) {
    case DType::Bool:
    case DType::U8: return conversion_from<uint8_t>(to);
    case DType::I8: return conversion_from<int8_t>(to);
    case DType::U16: return conversion_from<uint16_t>(to);
    case DType::I32: return conversion_from<int32_t>(to);
    case DType::I64: return conversion_from<int64_t>(to);
    case DType::F32: return conversion_from<float>(to);
    case DType::F64: return conversion_from<double>(to);
    default: return nullptr;
  }
}

}  // namespace

Elementwise Elementwise::function(Fn fn, DType operands) {
  Elementwise result;
  result.loop_ = function_loop(fn, operands);
  result.fn_ = fn;
  result.from_ = operands;
  result.to_ = info(fn).gives_bool ? DType::Bool : operands;
  return result;
}

Elementwise Elementwise::conversion(DType from, DType to) {
  Elementwise result;
  result.loop_ = conversion_loop(from, to);
  result.converts_ = true;
  result.from_ = from;
  result.to_ = to;
  return result;
}

Elementwise Elementwise::floor_quotient() {
  Elementwise result;
  result.loop_ = binary<int64_t, floor_div>;
  return result;
}

Elementwise Elementwise::floor_remainder() {
  Elementwise result;
  result.loop_ = binary<int64_t, floor_mod>;
  return result;
}

void Elementwise::run_reference(void* out, const std::array<const void*, 3>& in, size_t count) const {
  const size_t arity = converts_ ? 1 : info(fn_).arity;
  std::array<Scalar, 3> operands;
  for (int64_t i = 0; i < count; ++i) {
    for (size_t k = 0; k < arity; ++k) {
      operands[k] = load_scalar(in[k], fn_ == Fn::Select && k == 0 ? DType::Bool : from_, i);
    }
    store_scalar(out, to_, i,
                 converts_ ? convert(operands[0], from_, to_) : apply(fn_, from_, std::span(operands).first(arity)));
  }
}

}  // namespace ingot::cpu
