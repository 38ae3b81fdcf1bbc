#include "support/interpreter.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "base/error.h"

namespace ingot::testing {
namespace {

using loops::Instruction;
using loops::Opcode;

class Interpreter {
 public:
  Interpreter(const loops::Program& program, const Sizes& sizes, std::span<const Tensor> buffers)
      : program_(program), sizes_(sizes), buffers_(buffers), registers_(program.code.size()) {}

  void run() {
    walk(program_.axes, [&] {
      for (const loops::LoopNest& nest : program_.nests) run(nest);
    });
  }

 private:
  int64_t value_of(const Expr& expr) const { return expr.evaluate(sizes_, indices_); }

  void set_index(int id, int64_t value) {
    if (id >= indices_.size()) indices_.resize(id + 1);
    indices_[id] = value;
  }

  void walk(std::span<const loops::Axis> axes, const std::function<void()>& body) {
    if (axes.empty()) return body();
    for (int64_t i = 0, extent = value_of(axes[0].extent); i < extent; ++i) {
      set_index(axes[0].id, i);
      walk(axes.subspan(1), body);
    }
  }

  void run(const loops::LoopNest& nest) {
    for (loops::Reg reg = nest.begin; reg < nest.end; ++reg) {
      const Instruction& instruction = program_.code[reg];
      if (instruction.opcode == Opcode::Reduce) registers_[reg] = identity(instruction.fn, instruction.dtype);
    }
    walk(nest.axes, [&] {
      for (loops::Reg reg = nest.begin; reg < nest.end; ++reg) execute(program_.code[reg], registers_[reg]);
    });
  }

  /// The element's position, checked against its buffer.
  int64_t position(const Instruction& instruction) const {
    const loops::Operand& operand = program_.operands[instruction.operand];
    const int64_t at = value_of(instruction.expr);
    const auto count = static_cast<int64_t>(buffers_[operand.buffer].bytes() / size_of(operand.storage));
    if (at < 0 || at >= count) fail("expected one of {} elements, found {} in\n{}", count, at, to_string(program_));
    return at;
  }

  void execute(const Instruction& i, Scalar& result) {
    std::vector<Scalar> args;
    args.reserve(i.args.size() + 1);
    for (const loops::Reg arg : i.args) args.push_back(registers_[arg]);
    const DType from = i.args.empty() ? i.dtype : program_.code[i.args.back()].dtype;
    const bool inside =
        std::ranges::all_of(i.predicates, [&](const Expr& predicate) { return value_of(predicate) >= 0; });
    switch (i.opcode) {
      case Opcode::Literal: result = i.literal; break;
      case Opcode::Index: result = convert(value_of(i.expr), DType::I64, i.dtype); break;
      case Opcode::Accumulator: fail("an epilogue cannot run alone");
      case Opcode::Apply: result = apply(i.fn, from, args); break;
      case Opcode::Cast: result = convert(args[0], from, i.to); break;
      case Opcode::Bind:
        set_index(i.symbol, std::max<int64_t>(std::min(std::get<int64_t>(args[0]), value_of(i.expr) - 1), 0));
        break;
      case Opcode::Reduce:
        args.push_back(result);
        if (inside) result = apply(i.fn, from, args);
        break;
      case Opcode::Load: {
        const auto [buffer, storage] = program_.operands[i.operand];
        result = inside ? load_scalar(buffers_[buffer].data(), storage, position(i)) : convert(0, DType::I64, i.dtype);
        break;
      }
      case Opcode::Store: {
        const auto [buffer, storage] = program_.operands[i.operand];
        if (!stored_.emplace(buffer, position(i)).second)
          fail("an element is stored twice in\n{}", to_string(program_));
        store_scalar(buffers_[buffer].data(), storage, position(i), args[0]);
        break;
      }
    }
  }

  const loops::Program& program_;
  const Sizes& sizes_;
  std::span<const Tensor> buffers_;
  std::vector<Scalar> registers_;
  std::vector<int64_t> indices_;
  std::set<std::pair<BufferId, int64_t>> stored_;
};

Tensor poisoned(DType dtype, Dims dims) {
  Tensor tensor(dtype, std::move(dims));
  if (tensor.bytes() > 0) std::memset(tensor.data(), 0xff, tensor.bytes());
  return tensor;
}

}  // namespace

void interpret(const loops::Program& program, const Sizes& sizes, std::span<const Tensor> buffers) {
  loops::verify(program);
  Interpreter(program, sizes, buffers).run();
}

loops::Program as_loops(const Task& task) {
  if (const auto* conv = std::get_if<ConvTask>(&task.work)) return to_loops(*conv);
  if (const auto* matmul = std::get_if<MatmulTask>(&task.work)) return to_loops(*matmul);
  return program_of(task);
}

std::vector<Tensor> interpret(const Schedule& schedule, const Sizes& sizes, std::span<const Tensor> inputs) {
  const Plan& plan = schedule.plan;
  std::vector<Tensor> buffers, outputs;
  outputs.reserve(plan.outputs.size());
  for (const PlanPort& port : plan.outputs) outputs.push_back(poisoned(port.dtype, evaluate(port.shape, sizes)));
  for (const Buffer& buffer : plan.buffers) {
    switch (buffer.kind) {
      case Buffer::Kind::Input: buffers.push_back(inputs[buffer.place]); break;
      case Buffer::Kind::Output: buffers.push_back(outputs[buffer.place]); break;
      case Buffer::Kind::Constant: buffers.push_back(plan.constants[buffer.place].value.get()); break;
      case Buffer::Kind::Draw: buffers.push_back(filled(DType::I64, {2}, int64_t{0})); break;
      case Buffer::Kind::Slot:
      case Buffer::Kind::Arena: buffers.push_back(poisoned(DType::U8, {buffer.bytes.evaluate(sizes)})); break;
    }
  }
  for (const Task& task : schedule.tasks) interpret(as_loops(task), sizes, buffers);
  return outputs;
}

}  // namespace ingot::testing
