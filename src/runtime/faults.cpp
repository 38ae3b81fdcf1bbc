#include "runtime/faults.h"

#include "base/error.h"
#include "ingot/overflow.h"

namespace ingot::runtime {

std::string explain(const DataCheck& fired) {
  const std::string remedies = fmt::format(
      "so the run has no results. Call `run` on this input, which widens the engine; or build with samples like it "
      "(--samples PATH; in Python, samples=[...]), or keep the value in fp32 (--layer-precision '{0}=fp32'; in Python, "
      "layer_precisions={{'{0}': 'fp32'}})",
      fired.node);
  switch (fired.kind) {
    case DataCheck::Kind::Underflow:
      return fmt::format("fp16 underflow at '{}': this input, or a row of its batch, lies wholly below {:.2g}, {}",
                         fired.node, fired.floor, remedies);
    case DataCheck::Kind::Overflow:
      return fmt::format("fp16 overflow at '{}': a value there exceeds 65504, {}", fired.node, remedies);
    case DataCheck::Kind::Index:
      return fmt::format(
          "node '{}': an index is out of range for the axis that it selects from, so the run has no results. Check the "
          "input that gives it, such as tokens from another vocabulary, or more positions than the model has",
          fired.node);
    case DataCheck::Kind::Fit:
      return fmt::format(
          "node '{}': an int64 value does not fit the int32 that it is bound as, so the run has no results",
          fired.node);
    case DataCheck::Kind::Append:
      return fmt::format(
          "node '{}': a row is shorter than the total sequence length, so the run has no results. Call `run` on this "
          "input, which rebuilds the engine for such rows",
          fired.node);
    case DataCheck::Kind::Operand:
      return fmt::format(
          "node '{}': its plugin takes an input only as float16, and a value there exceeds 65504, so the run has no "
          "results",
          fired.node);
    case DataCheck::Kind::Nan:
      return fmt::format(
          "a value at '{}' is NaN, which its 8-bit type would turn into a number, so the run has no results. Check the "
          "inputs for NaN and infinities",
          fired.node);
    case DataCheck::Kind::Saturation:
      return fmt::format(
          "values at '{}' lie far beyond their calibrated range and saturate, so the results may be far off. Calibrate "
          "on samples like this input",
          fired.node);
  }
  internal_error("an unknown kind of data check");
}

void raise(const DataCheck& fault) {
  if (fault.needs_widening()) throw OverflowError(fault.node, explain(fault));
  throw Error(explain(fault));
}

}  // namespace ingot::runtime
