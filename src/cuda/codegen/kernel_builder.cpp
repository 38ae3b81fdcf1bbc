#include "cuda/codegen/kernel_builder.h"

namespace ingot::cuda {

bool suits_tensor_cores(const View& left, bool is_strict) {
  return left.is_quantized || is_narrow_float(left.storage) || (left.storage == DType::F32 && !is_strict);
}

bool KernelBuilder::allows_tensor_cores(const Task& task) const {
  return suits_tensor_cores(*left_operand(task), schedule.is_strict(task));
}

bool KernelBuilder::takes_templates(const Task& task) const {
  return left_operand(task) != nullptr && allows_tensor_cores(task) && target.has_mma(left_operand(task)->storage);
}

bool KernelBuilder::may_run_ahead(BufferId read) const {
  return !is_constant(read) && schedule.plan.buffers[read].kind != Buffer::Kind::Input;
}

int KernelBuilder::add_source(const std::string& source) {
  const auto [entry, added] = source_numbers_.try_emplace(source, sources_.size());
  if (added) sources_.push_back(source);
  return entry->second;
}

BufferId KernelBuilder::once(BufferId owner, const std::string& name, const std::function<BufferId()>& add) {
  const auto [entry, added] = buffers_.try_emplace({owner, name});
  if (added) entry->second = add();
  return entry->second;
}

BufferId KernelBuilder::repack(BufferId from, const std::string& form,
                               const std::function<Tensor(const Tensor&)>& pack) {
  return once(from, form, [&] { return schedule.add_constant(pack(schedule.constant(from)->get())); });
}

BufferId KernelBuilder::scratch(BufferId owner, const std::string& use, const Expr& bytes) {
  return once(owner, use + " " + bytes.str(), [&] { return schedule.add_scratch(bytes); });
}

}  // namespace ingot::cuda
