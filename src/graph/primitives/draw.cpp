#include "base/tensors.h"
#include "graph/rules.h"

namespace ingot::op {
namespace {

Type infer(const Draw&, Operands in) {
  in.arity(0);
  return {DType::I64, {2}};
}

/// As in the runs that analyses make.
Tensor compute(const Draw&, Values, const Sizes&) { return filled(DType::I64, {2}, int64_t{0}); }

}  // namespace

constinit const Rules<Draw> Draw::rules{
    .name = "draw",
    .role = Role::Control,
    .infer = infer,
    .compute = compute,
};

}  // namespace ingot::op
