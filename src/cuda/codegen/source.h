#pragma once

#include "cuda/codegen/kernel_builder.h"

namespace ingot::cuda {

/// The name that kernels/memory.cuh gives a type's values, and its elements in memory.
std::string_view value_type(DType dtype);
std::string_view storage_type(DType dtype);

/// As a whole word, so that i3 is found neither in i30 nor in the type ingot::i32.
bool names_variable(std::string_view code, std::string_view name);

/// A generated kernel: one struct, Problem, that is its parameter and holds what is particular to it, and an entry
/// point that hands it to a template. No text from the model gets in, only numbers.
class KernelSource {
 public:
  explicit KernelSource(KernelBuilder& kernel_builder) : kernel_builder_(kernel_builder) {}

  bool is_constant(BufferId buffer) const { return kernel_builder_.is_constant(buffer); }
  Expr bytes_of(BufferId buffer) const { return kernel_builder_.schedule.plan.buffers[buffer].bytes; }
  bool is_strict() const { return kernel_builder_.schedule.precision == Precision::Fp32; }
  /// The member that holds the buffer's address.
  std::string pointer(BufferId buffer);
  /// A new member that holds the value.
  std::string factor(float value);
  /// The expression's text. Index becomes 64 bits wide if any expression needs it.
  std::string index(const Expr& expr);

  /// The arguments by which a function of kernels/data_checks.cuh reports this one of the plan's checks. The variable
  /// `fired` must be in scope, and be given to Problem's `raise` at the end.
  std::string data_check(int number);
  /// The member that holds that check's number.
  std::string check_number(int number);
  /// Gives Problem the member `fault_flag`.
  void use_fault_flag();

  /// A function that gives the buffer's address.
  void accessor(std::string_view name, BufferId buffer);
  void add(const std::string& members) { members_ += members; }
  void constant(std::string_view name, int64_t value);
  /// A constexpr function of one small index.
  void table(std::string_view name, const std::vector<int64_t>& values);
  /// As `table`, for values that depend on the sizes.
  void extents(std::string_view name, const Shape& values);

  /// Fills in the launch's module and buffers. `call` is the entry point's body, with the parameters `p`, and
  /// `map0`, `map1` and so on for the launch's TMA descriptors.
  KernelLaunch finish(KernelLaunch launch, std::string_view header, std::string_view call,
                      int resident_blocks = 1) const;

 private:
  KernelBuilder& kernel_builder_;
  std::vector<BufferId> buffers_;
  std::vector<float> factors_;
  std::optional<std::vector<int>> data_checks_;
  std::string members_;
  bool wide_ = false;
};

}  // namespace ingot::cuda
