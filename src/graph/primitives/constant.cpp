#include "base/tensors.h"
#include "graph/rules.h"

namespace ingot::op {
namespace {

Type infer(const Constant& op, Operands in) {
  in.arity(0);
  return {op.value.dtype(), to_shape(op.value.dims())};
}

Tensor compute(const Constant& op, Values, const Sizes&) { return op.value.get(); }

void attributes(const Constant& op, Attributes& all) {
  // Larger constants are weights, which seldom repeat and would be slow to compare. But each layer may make the same
  // positions, and the same mask of them.
  constexpr int64_t kMaxCompared = 256, kMaxPositions = 1 << 12, kMaxMask = 1 << 18;
  const DType dtype = op.value.dtype();
  all.is_unique = op.value.count() > (dtype == DType::Bool  ? kMaxMask
                                      : dtype == DType::I64 ? kMaxPositions
                                                            : kMaxCompared);
  if (all.is_unique) return;
  all(op.value.dtype(), op.value.dims());
  all.bytes += op.value.operands().empty() ? std::string(as_text(op.value.get())) : op.value.id().hex();
}

std::string text(const Constant& op) {
  constexpr int64_t kShown = 8;
  if (op.value.count() > kShown) return "constant";
  std::string shown;
  for (int64_t i = 0; i < op.value.count(); ++i) {
    shown += std::visit([&](auto v) { return fmt::format("{}{}", i > 0 ? ", " : "", v); }, element(op.value, i));
  }
  return fmt::format("constant[{}]", shown);
}

}  // namespace

constinit const Rules<Constant> Constant::rules{
    .name = "constant",
    .role = Role::Source,
    .infer = infer,
    .compute = compute,
    .attributes = attributes,
    .text = text,
};

}  // namespace ingot::op
