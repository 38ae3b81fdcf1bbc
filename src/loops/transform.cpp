#include "loops/transform.h"

#include <algorithm>

#include "base/error.h"
#include "loops/queries.h"

namespace ingot::loops {
namespace {

std::vector<Expr*> expressions(Program& program) {
  std::vector<Expr*> all;
  for (Instruction& instruction : program.code) {
    all.push_back(&instruction.expr);
    for (Expr& predicate : instruction.predicates) all.push_back(&predicate);
  }
  return all;
}

/// Calls `visit(id, extent)` for the loop nests' axes and the Binds.
template <class Visit>
void for_each_inner_symbol(Program& program, const Visit& visit) {
  for (LoopNest& nest : program.nests) {
    for (Axis& axis : nest.axes) visit(axis.id, axis.extent);
  }
  for (Instruction& instruction : program.code) {
    if (instruction.opcode == Opcode::Bind) visit(instruction.symbol, instruction.expr);
  }
}

template <class Visit>
void for_each_symbol(Program& program, const Visit& visit) {
  for (Axis& axis : program.axes) visit(axis.id, axis.extent);
  for_each_inner_symbol(program, visit);
}

/// Gives symbols consecutive ids from `next`, and notes the changes in `map`.
auto renumbering(int& next, IndexMap& map) {
  return [&](int& id, const Expr& extent) {
    map[id] = Axis{next, extent}.index();
    id = next++;
  };
}

/// `expr` as a function of `merged`, which walks `outer` and `inner` together, if it is one.
std::optional<Expr> walk_as_one(const Expr& expr, const Axis& outer, const Axis& inner, const Axis& merged) {
  if (!expr.uses(outer.symbol()) && !expr.uses(inner.symbol())) return expr;
  Expr candidate = substituted(expr, {{outer.id, 0}, {inner.id, merged.index()}});
  if (substituted(candidate, {{merged.id, outer.index() * inner.extent + inner.index()}}) != expr) return std::nullopt;
  return candidate;
}

/// Merges neighbours among `axes` wherever all of `exprs` allow it, and rewrites those.
void merge_axes(std::vector<Axis>& axes, const std::vector<Expr*>& exprs, int& next_id) {
  for (size_t k = axes.size(); k-- > 1;) {
    const Axis merged{next_id++, axes[k - 1].extent * axes[k].extent};
    std::vector<Expr> rewritten;
    for (const Expr* expr : exprs) {
      auto walked = walk_as_one(*expr, axes[k - 1], axes[k], merged);
      if (!walked) break;
      rewritten.push_back(std::move(*walked));
    }
    if (rewritten.size() < exprs.size()) continue;
    for (size_t e = 0; e < exprs.size(); ++e) *exprs[e] = rewritten[e];
    axes[k - 1] = merged;
    axes.erase(axes.begin() + static_cast<ptrdiff_t>(k));
  }
}

bool is_unit(const Axis& axis) { return axis.extent == 1; }

}  // namespace

Program bind(const Program& program, const Sizes& sizes) {
  Program result = program;
  // An index's bounds narrow with its extent.
  IndexMap narrowed;
  for_each_symbol(result, [&](int id, Expr& extent) {
    extent = extent.bind(sizes);
    narrowed[id] = Axis{id, extent}.index();
  });
  const std::function bound = [&](const Symbol& symbol) -> std::optional<Expr> {
    if (symbol.kind == Symbol::Kind::Size) return sizes[symbol.id];
    const auto index = narrowed.find(symbol.id);
    return index == narrowed.end() ? std::nullopt : std::optional(index->second);
  };
  for (Expr* expr : expressions(result)) *expr = expr->substitute(bound);
  for (Instruction& instruction : result.code) {
    std::erase_if(instruction.predicates, [](const Expr& predicate) { return predicate.range().lo >= 0; });
  }
  return result;
}

Program coalesce(const Program& program) {
  Program result = program;
  const std::vector<Expr*> exprs = expressions(result);
  int next_id = free_id(result);
  std::erase_if(result.axes, is_unit);
  merge_axes(result.axes, exprs, next_id);
  for (LoopNest& nest : result.nests) {
    if (nest.axes.empty()) continue;
    std::erase_if(nest.axes, is_unit);
    merge_axes(nest.axes, exprs, next_id);
    // A loop stays a loop, so that no Reduce stands in a loop nest without axes.
    if (nest.axes.empty()) nest.axes.push_back({next_id++, 1});
  }

  IndexMap map;
  next_id = 0;
  for_each_symbol(result, renumbering(next_id, map));
  for (Expr* expr : exprs) *expr = substituted(*expr, map);
  return result;
}

Program regroup(const Program& program, const std::vector<std::vector<int>>& groups) {
  Program result = program;
  int spare_id = free_id(result);

  std::vector<std::vector<Axis>> members(groups.size());
  size_t covered = 0;
  result.axes.clear();
  for (size_t k = 0; k < groups.size(); ++k) {
    Expr extent = 1;
    for (const int position : groups[k]) {
      const Axis& axis = program.axes.at(position);
      extent *= axis.extent;
      if (axis.extent.range().hi > 1) members[k].push_back(axis);
      ++covered;
    }
    result.axes.push_back({static_cast<int>(k), extent});
  }
  ensure(covered == program.axes.size(), "the groups must cover the outer axes");

  IndexMap inner;
  auto next_id = static_cast<int>(groups.size());
  for_each_inner_symbol(result, renumbering(next_id, inner));

  for (Expr* expr : expressions(result)) {
    if (expr->is_constant()) continue;
    IndexMap map = inner;
    for (size_t k = 0; k < groups.size(); ++k) {
      std::vector<Axis> runs = members[k];
      merge_axes(runs, {expr}, spare_id);
      Expr step = 1;
      for (size_t r = runs.size(); r-- > 0;) {
        const Expr quotient = result.axes[k].index() / step;
        map[runs[r].id] = r == 0 ? quotient : quotient % runs[r].extent;
        step *= runs[r].extent;
      }
    }
    *expr = substituted(*expr, map);
  }
  return result;
}

Program load_accumulator(const Program& epilogue, Operand sums, std::span<const Expr> strides) {
  ensure(strides.size() == epilogue.axes.size(), "the sums need one stride for each outer axis");
  Expr address;
  for (size_t k = 0; k < strides.size(); ++k) address += epilogue.axes[k].index() * strides[k];

  Program result = epilogue;
  result.operands.push_back(sums);
  for (Instruction& instruction : result.code) {
    if (instruction.opcode != Opcode::Accumulator) continue;
    instruction.opcode = Opcode::Load;
    instruction.operand = static_cast<int>(epilogue.operands.size());
    instruction.expr = address;
  }
  return result;
}

}  // namespace ingot::loops
