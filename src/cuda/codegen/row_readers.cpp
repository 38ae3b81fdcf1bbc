#include "cuda/codegen/row_readers.h"

#include <algorithm>

#include "cuda/codegen/programs.h"

namespace ingot::cuda {
namespace {

using loops::Instruction;
using loops::Opcode;
using loops::Program;
using loops::Reg;

bool has(const Program& program, Opcode opcode) {
  return std::ranges::count(program.code, opcode, &Instruction::opcode) != 0;
}

// The reader's axes in terms of `points`, if they are the same apart from those of extent 1.
std::optional<IndexMap> same_points(const Program& reader, const std::vector<loops::Axis>& points) {
  if (long_extents(extents_of(reader.axes)) != long_extents(extents_of(points))) return std::nullopt;
  IndexMap indices;
  auto next = points.begin();
  for (const loops::Axis& axis : reader.axes) {
    if (axis.extent == 1) continue;
    while (next->extent == 1) ++next;
    indices[axis.id] = next++->index();
  }
  return indices;
}

// Whether the column lies in the row wherever the predicates hold. They may use no other index than the row's own.
bool stays_in_row(const Expr& column, const std::vector<Expr>& predicates, const loops::Axis& along) {
  for (int64_t k = 0; k < along.extent.range().hi; ++k) {
    const auto at = [&](const Expr& expr) { return loops::substituted(expr, {{along.id, k}}).range(); };
    if (std::ranges::any_of(predicates, [&](const Expr& predicate) { return at(predicate).hi < 0; })) continue;
    if (at(column).lo < 0 || at(column).hi >= along.extent.range().hi) return false;
  }
  return true;
}

std::optional<Program> join(const Program& rows, const Program& reader, const Instruction& store) {
  constexpr int64_t kMostColumns = 1024;
  constexpr int kMostReads = 3;
  const loops::LoopNest& last = rows.nests.back();
  if (last.axes.size() != 1 || last.axes[0].extent.constant().value_or(INT64_MAX) > kMostColumns) return std::nullopt;
  const loops::Axis& along = last.axes[0];
  std::vector<loops::Axis> points = rows.axes;
  points.push_back(along);
  const std::optional<IndexMap> indices = same_points(reader, points);
  if (!indices || store.expr != dense_address(points)) return std::nullopt;

  Splicer out(rows.axes);
  std::vector<Reg> row_regs, regs(reader.code.size());
  for (const loops::LoopNest& nest : rows.nests) {
    out.begin_nest(nest.axes);
    if (&nest != &last) out.copy(rows, nest.begin, nest.end, row_regs);
  }
  int reads = 0;
  for (Reg reg = 0; reg < std::ssize(reader.code); ++reg) {
    const Instruction& load = reader.code[reg];
    if (load.opcode != Opcode::Load || reader.operands[load.operand] != rows.operands[store.operand]) {
      out.copy(reader, reg, reg + 1, regs, *indices);
      continue;
    }
    const Expr column = loops::substituted(load.expr, *indices) - store.expr + along.index();
    std::vector<Expr> predicates = load.predicates;
    for (Expr& predicate : predicates) predicate = loops::substituted(predicate, *indices);
    if (++reads > kMostReads || predicates.size() > 1 || !stays_in_row(column, predicates, along)) return std::nullopt;
    const std::optional<Expr> predicate = predicates.empty() ? std::nullopt : std::optional(predicates[0]);
    out.copy(rows, last.begin, last.end - 1, row_regs, {{along.id, column}}, predicate);
    regs[reg] = row_regs[store.args[0]];
    if (!predicate) continue;
    const Reg zero = out.add({.dtype = DType::I64, .literal = int64_t{0}});
    const Reg holds =
        out.apply(Fn::LessEqual, {zero, out.add({.opcode = Opcode::Index, .dtype = DType::I64, .expr = *predicate})});
    regs[reg] = out.apply(Fn::Select, {holds, regs[reg], out.add({.literal = 0.0})});
  }
  return out.program();
}

std::optional<Program> join(std::span<const Task> both, const BufferUses& uses) {
  const Program &rows = program_of(both[0]), &reader = program_of(both[1]);
  const auto is_loops = [](const Task& task) { return std::holds_alternative<LoopTask>(task.work); };
  if (!std::ranges::all_of(both, is_loops) || both[0].phase != both[1].phase || !has(rows, Opcode::Reduce) ||
      reader.nests.size() != 1 || !reader.nests[0].axes.empty() || has(rows, Opcode::Bind) ||
      has(reader, Opcode::Bind)) {
    return std::nullopt;
  }
  const Instruction* store = only_store(rows);
  if (store == nullptr || store != &rows.code.back()) return std::nullopt;
  const loops::Operand result = rows.operands[store->operand];
  // The rounding of a narrow float can be left out, and that of anything else cannot.
  const bool is_float_storage = result.storage == DType::F32 || is_narrow_float(result.storage);
  if (!is_float_storage || !uses.is_private(result.buffer, both)) return std::nullopt;
  return join(rows, reader, *store);
}

}  // namespace

void join_row_readers(Schedule& schedule) {
  const BufferUses uses(schedule);
  std::vector<Task> tasks;
  for (std::span rest = schedule.tasks; !rest.empty(); rest = rest.subspan(1)) {
    if (std::optional<Program> both = rest.size() > 1 ? join(rest.first(2), uses) : std::nullopt) {
      tasks.push_back({LoopTask{*std::move(both)}, origins_of(rest.first(2)), rest[0].phase});
      rest = rest.subspan(1);
    } else {
      tasks.push_back(std::move(rest[0]));
    }
  }
  schedule.tasks = std::move(tasks);
}

}  // namespace ingot::cuda
