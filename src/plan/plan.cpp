#include "plan/plan.h"

#include <algorithm>

#include "base/error.h"

namespace ingot {

std::vector<int> ReadBack::sizes() const {
  std::vector<int> ids;
  ids.reserve(counts.size());
  for (const Count& count : counts) ids.push_back(count.size);
  if (!loop) return ids;
  for (const auto& [size, value] : loop->opens ? loop->sizes : loop->exits) ids.push_back(size);
  for (const LoopEdge::Rows& rows : loop->rows) ids.push_back(rows.total);
  return ids;
}

bool Plan::extends_cache() const {
  return std::ranges::count(states, PlanState::Change::Extension, &PlanState::change) > 0;
}

size_t Plan::input_of(const DataCheck& data_check) const {
  return std::ranges::find(inputs, data_check.node, &PlanPort::name) - inputs.begin();
}

bool Plan::is_open(const Expr& expr) const {
  return std::ranges::any_of(open, [&](const auto& size) { return expr.uses({Symbol::Kind::Size, size.first}); });
}

size_t Plan::bytes_of(BufferId buffer, const Sizes& sizes) const {
  const Expr& bytes = buffers[buffer].bytes;
  // Evaluation wraps, and bounds saturate.
  const auto up_to_value = [&](const Symbol& size) { return Expr(Symbol{size.kind, size.id, {0, sizes[size.id]}}); };
  if (bytes.range().hi == Range::kUnbounded && bytes.substitute(up_to_value).range().hi == Range::kUnbounded)
    fail(ErrorKind::OutOfMemory, "expected results that fit in memory, found one of 2^63 bytes or more");
  return static_cast<size_t>(std::max<int64_t>(bytes.evaluate(sizes), 0));
}

std::vector<size_t> Plan::slot_bytes(const Sizes& sizes) const {
  std::vector<size_t> all(slots);
  for (BufferId id = 0; slots > 0 && id < buffers.size(); ++id) {
    if (buffers[id].kind != Buffer::Kind::Slot) continue;
    all[buffers[id].place] = std::max(all[buffers[id].place], bytes_of(id, sizes));
  }
  return all;
}

}  // namespace ingot
