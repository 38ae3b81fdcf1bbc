// Prints a loop program's instructions as CUDA. The loops around them are the caller's.
#pragma once

#include <set>

#include "cuda/codegen/source.h"

namespace ingot::cuda {

/// A thread works on `count` neighbouring points of one axis at once. That axis's variable then counts whole vectors.
struct Lanes {
  loops::Axis axis;
  int count = 1;
};

/// The most lanes, up to `most`, that divide the axis at every size.
Lanes lanes_along(const loops::Axis& axis, int most);

/// Register n is the variable `rn`: an array if it differs from lane to lane. Stores are made where the variable
/// `live` is true. A Reduce adds into the array `an`, which the caller declares, and an Accumulator reads `values`.
class Printer {
 public:
  Printer(const loops::Program& program, KernelSource& source);

  /// Applies to the instructions printed from here on.
  void set_lanes(const Lanes& lanes) { lanes_ = lanes; }
  /// Whether stored values go to memory, to the array `values`, or to both.
  enum class Stores : uint8_t { Made, Captured, Both };
  /// With a `captured` buffer, only the values that are stored there go to the array.
  void set_stores(Stores stores, std::optional<BufferId> captured = {}) { stores_ = stores, captured_ = captured; }

  std::string print(loops::Reg begin, loops::Reg end);

  /// For a load that is one access, and that depends on no other instruction: its type, and the expression that
  /// makes it. `print` then takes its value from the member `rn` of `fetched`.
  struct Fetch {
    std::string type, expression;
    int bytes = 0;
  };
  std::optional<Fetch> fetch(loops::Reg load);

  /// Says that the caller has defined a Reduce's register.
  void define(loops::Reg reg, bool varying) { varying_[reg] = varying; }

 private:
  enum class Access : uint8_t { Uniform, Vector, Scattered };

  Expr split(const Expr& expr) const;
  bool uses_lane(const Expr& split_expr) const;
  bool varies(const Expr& expr) const { return uses_lane(split(expr)); }
  Expr split_predicate(const Expr& predicate) const;
  Access access(const loops::Instruction& instruction) const;
  std::string text(const Expr& expr) { return source_.index(split(expr)); }
  std::string first_lane(const Expr& expr);
  std::string condition(const loops::Instruction& instruction);
  std::string value(loops::Reg reg) const;
  std::string each_lane(const std::string& statement) const;
  std::string assign(loops::Reg reg, bool varying, const std::string& expression);
  std::string read(const loops::Instruction& load, int count, const std::string& address);
  std::optional<std::string> print_shuffled_load(loops::Reg reg);
  std::string print_load(loops::Reg reg);
  std::string print_check(const loops::Instruction& instruction);
  std::string print_store(const loops::Instruction& store);
  std::string cast(const loops::Instruction& cast) const;
  std::string number(loops::Reg reg);
  std::string apply(const loops::Instruction& apply) const;
  std::string print_bind(loops::Reg reg);
  std::string print(loops::Reg reg);
  Symbol lane() const { return {Symbol::Kind::Index, lane_id_, {0, lanes_.count - 1}}; }

  const loops::Program& program_;
  KernelSource& source_;
  Lanes lanes_;
  int lane_id_ = 0;
  Stores stores_ = Stores::Made;
  std::optional<BufferId> captured_;
  std::vector<bool> varying_, fetched_;
  std::set<int> bound_, bound_by_lane_;  // Index symbols that Binds define
};

std::string literal(DType dtype, Scalar value);

}  // namespace ingot::cuda
