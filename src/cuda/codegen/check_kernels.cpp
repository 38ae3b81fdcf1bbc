#include "cuda/codegen/check_kernels.h"

#include "base/error.h"
#include "cuda/codegen/programs.h"
#include "cuda/codegen/source.h"
#include "runtime/underflow.h"

namespace ingot::cuda {

using loops::Opcode;
using loops::Reg;

loops::Program suspecting(const loops::Program& program, BufferId rounded, int data_check) {
  constexpr double kFinite = 1e30;
  Splicer out(program.axes);
  std::vector<Reg> regs;
  for (Reg reg = 0; reg < std::ssize(program.code); ++reg) {
    out.copy(program, reg, reg + 1, regs);
    const loops::Instruction& load = program.code[reg];
    if (load.opcode != Opcode::Load || program.operands[load.operand].buffer != rounded) continue;
    const Reg size = out.apply(Fn::Min, {out.apply(Fn::Abs, {regs[reg]}), out.add({.literal = kFinite})});
    out.add({.opcode = Opcode::Cast, .args = {size}, .to = DType::F16, .data_check = data_check});
  }
  return out.program();
}

loops::Program scan_for_overflow(loops::Operand rounded, const Expr& count, int data_check) {
  const loops::Axis axis{0, count};
  Splicer out({axis});
  out.load(rounded, axis.index());
  return suspecting(out.program(), rounded.buffer, data_check);
}

KernelLaunch report_launch(KernelBuilder& kernel_builder) {
  constexpr int kThreads = 256, kMostBlocks = 128, kChunk = 4096;
  const Plan& plan = kernel_builder.schedule.plan;
  KernelSource source(kernel_builder);
  source.use_fault_flag();
  std::string tests, fills, first_notice;
  Expr warps = 1;
  for (int k = 0; k < plan.data_checks.size(); ++k) {
    const DataCheck& data_check = plan.data_checks[k];
    if (data_check.kind == DataCheck::Kind::Saturation && first_notice.empty()) first_notice = source.check_number(k);
    if (data_check.kind != DataCheck::Kind::Underflow) continue;
    const auto input = static_cast<BufferId>(plan.input_of(data_check));
    const Shape& shape = plan.inputs[input].shape;
    const Expr rows = shape.size() > 1 ? shape[0] : 1;
    const std::string address = source.pointer(input), floor = source.factor(static_cast<float>(data_check.floor));
    tests += fmt::format("check_floor<Problem>({}, {}, {}, {}, unit, {});\n", address, source.index(product(shape)),
                         source.index(rows), floor, source.data_check(k));
    warps += product(shape) / kChunk + min(rows, runtime::kMostBatchRows);
  }
  for (size_t k = 0; k < plan.results(); ++k) {
    if (!is_float(plan.outputs[k].dtype)) continue;
    const auto buffer = static_cast<BufferId>(plan.inputs.size() + k);
    fills += fmt::format("poison({}, {});\n", source.pointer(buffer), source.index(plan.buffers[buffer].bytes));
  }
  source.constant("kTestsInputs", tests.empty() ? 0 : 1);
  source.constant("kChunk", kChunk);
  source.constant("kMostBatchRows", runtime::kMostBatchRows);
  source.constant("kShortestBatchRow", runtime::kShortestBatchRow);
  source.add(fmt::format("INLINE void test_inputs(i64& unit, u32& fired) const {{\n{}}}\n", tests));
  source.add(fmt::format("INLINE u32 first_notice() const {{ return {}; }}\n",
                         first_notice.empty() ? "kNoFault" : first_notice));
  source.add(fmt::format("INLINE void poison_outputs() const {{\n{}}}\n", fills));
  const Expr blocks = min((warps * 32 + kThreads - 1) / kThreads, kMostBlocks);
  return source.finish({.function = "fault_report", .blocks = blocks, .threads = kThreads}, "report_faults.cuh",
                       "report_faults(p)");
}

}  // namespace ingot::cuda
