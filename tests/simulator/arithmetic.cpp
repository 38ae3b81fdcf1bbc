// The instructions that work on one lane's registers.
#include <algorithm>
#include <cfenv>
#include <cmath>

#include "simulator/machine.h"

namespace ingot::simulator {
namespace {

using u64 = uint64_t;
using Wide = __int128;

/// The first operand becomes `f` of up to four others.
template <class F>
Action lanewise(const Instruction& i, F f) {
  std::array<int, 5> r{};
  for (size_t k = 0; k < i.operands.size(); ++k) r.at(k) = i.operands[k][0];
  return [r, f](Warp& w, uint32_t mask) {
    u64 *to = w[r[0]].data(), *a = w[r[1]].data(), *b = w[r[2]].data(), *c = w[r[3]].data(), *d = w[r[4]].data();
    const F local = f;  // which no store can change
    for_each_lane(mask, [&](int lane) { to[lane] = local(a[lane], b[lane], c[lane], d[lane]); });
  };
}

#define OF(...) lanewise(i, [=](u64 a, u64 b, u64 c, u64 d) -> u64 { return __VA_ARGS__; })

Wide value(Type t, u64 bits) { return t.kind == 's' ? Wide(static_cast<int64_t>(t.extend(bits))) : t.extend(bits); }
u64 low_bits(u64 count) { return count >= 64 ? ~u64{0} : (u64{1} << count) - 1; }
u64 amount(u64 bits, u64 most) { return std::min<u64>(static_cast<uint32_t>(bits), most); }

/// The unsigned add, sub and mad that set the carry (".cc"), take it in ("addc"), or both.
Action with_carry(const Instruction& i) {
  const std::string& op = i.words[0];
  return [t = Type{'u', i.type().bits}, r = i.operands, takes = op.ends_with('c'), sets = i.has("cc"),
          sign = op.starts_with("sub") ? -1 : 1, high = i.has("hi")](Warp& w, uint32_t mask) {
    for_each_lane(mask, [&](int lane) {
      const auto operand = [&](size_t k) -> __uint128_t { return t.extend(w[r[k][0]][lane]); };
      const Wide first = r.size() == 4 ? t.extend(operand(1) * operand(2) >> (high ? t.bits : 0)) : operand(1);
      const Wide sum = first + sign * static_cast<Wide>(operand(r.size() - 1) + (takes && w.carries[lane] ? 1 : 0));
      w[r[0][0]][lane] = t.extend(sum);
      if (sets) w.carries[lane] = sum >> t.bits != 0;
    });
  };
}

u64 permute(u64 bytes, u64 selector) {
  u64 result = 0;
  for (int k = 0; k < 4; ++k, selector >>= 4) {
    const u64 byte = bytes >> (selector & 7) * 8 & 0xff;
    result |= ((selector & 8) != 0 ? (byte >> 7) * 0xff : byte) << 8 * k;
  }
  return result;
}

u64 look_up(u64 a, u64 b, u64 c, u64 table) {
  u64 result = 0;
  for (int row = 0; row < 8; ++row) {
    const auto term = [&](u64 bits, int place) { return (row >> place & 1) != 0 ? bits : ~bits; };
    if ((table >> row & 1) != 0) result |= term(a, 2) & term(b, 1) & term(c, 0);
  }
  return result;
}

u64 reverse(u64 bits, int count) {
  u64 result = 0;
  for (int k = 0; k < count; ++k) result = result << 1 | (bits >> k & 1);
  return result;
}

u64 dot(Type left, u64 a, Type right, u64 b) {
  u64 sum = 0;
  for (int k = 0; k < 32 / left.bits; ++k) sum += left.extend(a >> k * left.bits) * right.extend(b >> k * right.bits);
  return sum;
}

Action integer(const Instruction& i, Type t) {
  const std::string& op = i.words[0];
  const Type word{'u', 32};
  const int high = i.has("hi") ? t.bits : 0;
  const auto product = [=](u64 a, u64 b) {
    return static_cast<u64>(static_cast<unsigned __int128>(value(t, a)) * value(t, b) >> high);
  };
  if (i.has("sat")) return {};
  if (op == "add") return OF(a + b);
  if (op == "sub") return OF(a - b);
  if (op == "mul" && i.has("lo")) return OF(a * b);
  if (op == "mad" && i.has("lo")) return OF(a * b + c);
  if (op == "mul") return OF(product(a, b));
  if (op == "mad") return OF(product(a, b) + c);
  if (op == "div") return OF(t.extend(b) == 0 ? -1 : value(t, a) / value(t, b));
  if (op == "rem") return OF(t.extend(b) == 0 ? -1 : value(t, a) % value(t, b));
  if (op == "neg") return OF(-a);
  if (op == "abs") return OF(value(t, a) < 0 ? -a : a);
  if (op == "min") return OF(std::min(value(t, a), value(t, b)));
  if (op == "max") return OF(std::max(value(t, a), value(t, b)));
  if (op == "and") return OF(a & b);
  if (op == "or") return OF(a | b);
  if (op == "xor") return OF(a ^ b);
  if (op == "lop3") return OF(look_up(a, b, c, d));
  if (op == "not") return OF(~a);
  if (op == "shl") return OF(static_cast<unsigned __int128>(a) << amount(b, 64));
  if (op == "shr") return OF(value(t, a) >> amount(b, 64));
  if (op == "popc") return OF(std::popcount(t.extend(a)));
  if (op == "clz") return OF(t.bits - std::bit_width(t.extend(a)));
  if (op == "brev") return OF(reverse(a, t.bits));
  if (op == "bfind" && i.has("shiftamt")) return OF(t.extend(a) == 0 ? -1 : t.bits - std::bit_width(t.extend(a)));
  if (op == "prmt" && i.words.size() == 2) return OF(permute(b << 32 | word.extend(a), c));
  if (op == "bfe") return OF((c & 255) == 0 ? 0 : Type{t.kind, int(c & 255)}.extend(value(t, a) >> (b & 255)));
  if (op == "bfi") return OF((b & ~(low_bits(d & 255) << (c & 63))) | (a & low_bits(d & 255)) << (c & 63));
  if (op == "dp2a" || op == "dp4a") {
    const Type left{t.kind, op == "dp2a" ? 16 : 8}, right{i.type(1).kind, 8};
    return OF(c + dot(left, a, right, b >> high / 2));
  }
  if (op == "shf" && i.has("wrap")) {
    return i.has("l") ? OF((b << 32 | word.extend(a)) << (c & 31) >> 32) : OF((b << 32 | word.extend(a)) >> (c & 31));
  }
  return {};
}

double extreme(double x, double y, bool largest, bool keeps_nan) {
  if (keeps_nan && std::isunordered(x, y)) return NAN;
  return largest ? std::fmax(x, y) : std::fmin(x, y);
}

template <class T>
Action real(const Instruction& i) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, u64>;
  const std::string& op = i.words[0];
  const bool flushes = i.has("ftz"), saturates = i.has("sat"), largest = op == "max", keeps_nan = i.has("NaN");
  const auto flush = [=](T x) { return flushes && std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(T(0), x) : x; };
  const auto in = [=](u64 bits) { return flush(std::bit_cast<T>(static_cast<Bits>(bits))); };
  const auto out = [=](T x) { return std::bit_cast<Bits>(saturates ? std::fmin(std::fmax(x, T(0)), T(1)) : flush(x)); };
  if (op == "add") return OF(out(in(a) + in(b)));
  if (op == "sub") return OF(out(in(a)-in(b)));
  if (op == "mul") return OF(out(in(a)*in(b)));
  if (op == "fma") return OF(out(std::fma(in(a), in(b), in(c))));
  if (op == "div") return OF(out(in(a) / in(b)));
  if (op == "neg") return OF(out(-in(a)));
  if (op == "abs") return OF(out(std::abs(in(a))));
  if (op == "min" || op == "max") return OF(out(T(extreme(in(a), in(b), largest, keeps_nan))));
  if (op == "copysign") return OF(out(std::copysign(in(b), in(a))));
  if (op == "rcp") return OF(out(1 / in(a)));
  if (op == "sqrt") return OF(out(std::sqrt(in(a))));
  if (op == "rsqrt") return OF(out(1 / std::sqrt(in(a))));
  if (op == "ex2") return OF(out(std::exp2(in(a))));
  if (op == "lg2") return OF(out(std::log2(in(a))));
  if (op == "tanh") return OF(out(std::tanh(in(a))));
  return {};
}

// Of two 16-bit floats in each register.
Action paired(const Instruction& i, Type t) {
  const auto both = [&](auto f) {
    const auto half = [=](u64 x, u64 y, u64 z) {
      return from_double(t, f(to_double(t, x), to_double(t, y), to_double(t, z)));
    };
    return OF(half(a, b, c) | half(a >> 16, b >> 16, c >> 16) << 16);
  };
  const std::string& op = i.words[0];
  if (op == "max")
    return both([keeps_nan = i.has("NaN")](double x, double y, double) { return extreme(x, y, true, keeps_nan); });
  if (op == "sub") return both([](double x, double y, double) { return x - y; });
  return op == "fma" ? both([](double x, double y, double z) { return x * y + z; }) : Action();
}

Action compare(const Instruction& i, Type t) {
  // One bit each for less, equal, greater and unordered.
  static const std::map<std::string, int> kOutcomes = {
      {"lt", 1},   {"eq", 2},   {"le", 3},   {"gt", 4},   {"ne", 5},   {"ge", 6}, {"num", 7}, {"nan", 8}, {"ltu", 9},
      {"equ", 10}, {"leu", 11}, {"gtu", 12}, {"neu", 13}, {"geu", 14}, {"lo", 1}, {"ls", 3},  {"hi", 4},  {"hs", 6}};
  if (i.operands.size() != 3 || i.operands[0].registers.size() != 1) return {};
  const int wanted = kOutcomes.at(i.words[1]);
  const auto holds = [=](auto x, auto y) { return wanted >> (x < y ? 0 : x == y ? 1 : x > y ? 2 : 3) & 1; };
  return t.is_float() ? OF(holds(to_double(t, a), to_double(t, b))) : OF(holds(value(t, a), value(t, b)));
}

Action convert(const Instruction& i, Type to, Type from) {
  const bool saturates = i.has("sat");
  if (!from.is_float() && !to.is_float()) return saturates ? Action() : OF(to.extend(from.extend(a)));
  if (!from.is_float()) {
    return OF(to.bits == 32 ? std::bit_cast<uint32_t>(float(value(from, a))) : from_double(to, double(value(from, a))));
  }
  if (i.has("tf32")) return OF(std::isfinite(to_double(from, a)) ? (a + 0x1000) & ~u64{0x1fff} : a);
  if (from.kind == 'e') return OF(from_double(to, to_double(from, a >> 8)) << 16 | from_double(to, to_double(from, a)));
  if (i.operands.size() == 3)
    return OF(from_double(to, to_double(from, a)) << to.bits | from_double(to, to_double(from, b)));
  const bool whole = i.has("rni") || i.has("rzi") || i.has("rmi") || i.has("rpi");
  const auto rounded = [=](u64 bits) { return whole ? std::nearbyint(to_double(from, bits)) : to_double(from, bits); };
  if (to.is_float()) return OF(from_double(to, saturates ? std::fmin(std::fmax(rounded(a), 0), 1) : rounded(a)));
  const Wide most = low_bits(to.bits - (to.kind == 's' ? 1 : 0)), least = to.kind == 's' ? -most - 1 : 0;
  return OF(std::isnan(rounded(a)) ? 0 : std::clamp(Wide(std::clamp(rounded(a), -1e30, 1e30)), least, most));
}

// It also splits a register into parts, or joins them.
Action move(const Instruction& i) {
  const std::vector<int> to = i.operands[0].registers, from = i.operands[1].registers;
  if (to.size() == from.size()) return OF(a);
  const Type part{'u', i.type().bits / static_cast<int>(std::max(to.size(), from.size()))};
  return [=](Warp& w, uint32_t mask) {
    for_each_lane(mask, [&](int lane) {
      u64 whole = from.size() == 1 ? w[from[0]][lane] : 0;
      for (size_t k = 0; k < from.size(); ++k) whole |= part.extend(w[from[k]][lane]) << k * part.bits;
      for (size_t k = 0; k < to.size(); ++k) w[to[k]][lane] = whole >> k * part.bits;
    });
  };
}

Action decode_to_nearest(const Instruction& i) {
  const std::string& op = i.words[0];
  const Type t = i.type();
  if (op == "mov") return move(i);
  if (op == "selp") return OF((c & 1) != 0 ? a : b);
  if (op == "setp") return compare(i, t);
  if (op == "cvt") return convert(i, t, i.type(1));
  if (!t.is_float()) return integer(i, t);
  if (t.bits == 16) return paired(i, t);
  return t.bits == 32 ? real<float>(i) : real<double>(i);
}

}  // namespace

double to_double(Type type, uint64_t bits) {
  if (type.bits == 64) return std::bit_cast<double>(bits);
  if (type.kind == 'e') {
    const int field = static_cast<int>(bits >> 3 & 15), fraction = static_cast<int>(bits & 7);
    const double size = std::ldexp(field == 0 ? fraction : 8 + fraction, std::max(field, 1) - 10);
    return (bits & 0x7f) == 0x7f ? NAN : (bits & 0x80) != 0 ? -size : size;
  }
  static const std::vector<float> halves = [] {
    std::vector<float> all;
    for (int k = 0; k < 1 << 16; ++k) all.push_back(std::bit_cast<_Float16>(static_cast<uint16_t>(k)));
    return all;
  }();
  if (type.bits == 16 && type.kind == 'f') return halves[bits & 0xffff];
  return std::bit_cast<float>(static_cast<uint32_t>(bits << (32 - type.bits)));
}

uint64_t from_double(Type type, double value) {
  if (type.bits == 64) return std::bit_cast<uint64_t>(value);
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  if (type.bits == 32) return bits;
  if (std::isnan(value)) return low_bits(type.bits - 1);
  if (type.kind == 'e') {  // it saturates
    const auto halfway = [&](u64 code) { return (to_double(type, code) + to_double(type, code + 1)) / 2; };
    u64 code = 0;
    while (code < 0x7e && (std::abs(value) > halfway(code) || (std::abs(value) == halfway(code) && code % 2 == 1)))
      ++code;
    return code | (std::signbit(value) ? 0x80 : 0);
  }
  if (type.kind == 'f') return std::bit_cast<uint16_t>(static_cast<_Float16>(value));
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

Action decode_arithmetic(const Instruction& i) {
  if (i.has("cc") || i.has("addc") || i.has("subc") || i.has("madc")) return with_carry(i);
  int mode = FE_TONEAREST;
  if (i.has("rz") || i.has("rzi")) mode = FE_TOWARDZERO;
  if (i.has("rm") || i.has("rmi")) mode = FE_DOWNWARD;
  if (i.has("rp") || i.has("rpi")) mode = FE_UPWARD;
  Action action = decode_to_nearest(i);
  if (!action || mode == FE_TONEAREST) return action;
  return [=](Warp& warp, uint32_t mask) {
    std::fesetround(mode);
    action(warp, mask);
    std::fesetround(FE_TONEAREST);
  };
}

}  // namespace ingot::simulator
