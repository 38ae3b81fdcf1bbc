#include "cuda/tune/tuning_unit.h"

#include <algorithm>

#include "base/error.h"
#include "cuda/codegen/loop_kernel.h"
#include "cuda/codegen/standalone_kernels.h"
#include "loops/queries.h"

namespace ingot::cuda {
namespace {

// Each once.
std::vector<loops::Operand> accessed(const Task& task, loops::Opcode access) {
  std::vector<loops::Operand> operands;
  const auto add = [&](loops::Operand operand) {
    if (std::ranges::count(operands, operand) == 0) operands.push_back(operand);
  };
  const loops::Program program = plain_loops(task);
  for (const loops::Instruction& instruction : program.code) {
    if (instruction.opcode == access) add(program.operands[instruction.operand]);
  }
  std::vector<View> views;
  const bool loads = access == loops::Opcode::Load;
  if (const auto* own = std::get_if<StandaloneTask>(&task.work))
    views = loads ? own->operands : std::vector{own->result};
  if (const auto* own = std::get_if<PluginTask>(&task.work)) views = loads ? own->operands : own->results;
  for (const View& view : views) add({view.buffer, view.storage});
  return operands;
}

Launches as_loops(std::span<const Task> tasks, KernelBuilder& kernel_builder) {
  Launches launches;
  for (const Task& task : tasks) {
    append(launches, has_program(task) ? loop_launches(plain_loops(task), kernel_builder)
                                       : standalone_launches(task, kernel_builder));
  }
  return launches;
}

// The fused kernel may lose, as attention does with few queries and many keys. A single product keeps all its
// candidates, since it takes nearly all of the time; several take the likeliest of each.
std::vector<Candidate> unfused_candidates(const TuningUnit& unit, const ConfigRequest& request) {
  const Sizes& sizes = request.sizes;
  KernelBuilder& kernel_builder = request.kernel_builder;
  const auto is_product = [](const Task& task) { return left_operand(task) != nullptr; };
  std::vector<Candidate> all;
  if (std::ranges::count_if(unit.tasks, is_product) == 1) {
    const size_t at = std::ranges::find_if(unit.tasks, is_product) - unit.tasks.begin();
    for (const Candidate& alone : unit.parts[at].candidates(sizes, kernel_builder, request.rivals)) {
      all.push_back({alone.name + ", unfused", [alone, at, tasks = unit.tasks, &kernel_builder] {
                       Launches launches = as_loops(tasks.first(at), kernel_builder);
                       append(launches, alone.make());
                       append(launches, as_loops(tasks.subspan(at + 1), kernel_builder));
                       return launches;
                     }});
    }
    return all;
  }
  all.reserve(unit.parts.size());
  for (const TuningUnit& part : unit.parts) all.push_back(part.candidates(sizes, kernel_builder).front());
  return {{fmt::format("unfused, {} and {}", all.front().name, all.back().name), [all] {
             Launches launches;
             for (const Candidate& part : all) append(launches, part.make());
             return launches;
           }}};
}

// Drops the guards that always hold, and says whether the rest can be left to each run.
bool settle_guards(std::vector<Expr>& guards, const Plan& plan) {
  std::erase_if(guards, [](const Expr& guard) { return guard.range().lo >= 0; });
  return std::ranges::all_of(guards, [&](const Expr& guard) { return plan.is_open(guard); }) &&
         all_hold(guards, plan.opt);
}

TuningUnit widest_unit(const Site& site, const KernelBuilder& kernel_builder) {
  TuningUnit unit;
  for (const KernelTemplate* row : kernel_templates()) {
    std::optional<Match> match = row->match(site, kernel_builder);
    if (!match || !settle_guards(match->guards, kernel_builder.schedule.plan)) continue;
    const std::span<const Task> covered = site.tasks.subspan(site.at - match->before, match->before + 1 + match->after);
    if (covered.size() > unit.tasks.size()) unit = {covered, {}};
    if (covered.data() == unit.tasks.data() && covered.size() == unit.tasks.size())
      unit.offers.push_back({row, std::make_shared<const Match>(*std::move(match))});
  }
  ensure(!unit.offers.empty(), "no template takes a task");

  // A template that covers the whole has had its chance.
  const auto covers_whole = [&](const TuningUnit::Offer& offer) {
    const auto whole = std::ranges::find(unit.offers, offer.row, &TuningUnit::Offer::row);
    return whole != unit.offers.end() && !whole->match->may_lose_to_parts;
  };
  for (size_t k = 0; unit.tasks.size() > 1 && k < unit.tasks.size(); ++k) {
    TuningUnit& part = unit.parts.emplace_back(widest_unit({site.uses, unit.tasks.subspan(k, 1)}, kernel_builder));
    std::erase_if(part.offers, covers_whole);
    append(unit.guards, part.guards);
  }
  for (const TuningUnit::Offer& offer : unit.offers) append(unit.guards, offer.match->guards);
  std::ranges::sort(unit.guards, ExprLess());
  unit.guards.erase(std::ranges::unique(unit.guards).begin(), unit.guards.end());
  return unit;
}

}  // namespace

std::string TuningUnit::signature(const KernelBuilder& kernel_builder) const {
  std::string text;
  for (const Task& task : tasks) {
    const loops::Program program = plain_loops(task);
    text += (kernel_builder.schedule.is_strict(task) ? "strict " : "") + begin_step(task).summary +
            loops::to_string(program);
    for (const loops::Operand& operand : program.operands) {
      text += fmt::format("{} {}\n", name_of(operand.storage), kernel_builder.is_constant(operand.buffer));
    }
  }
  return text;
}

std::vector<Candidate> TuningUnit::candidates(const Sizes& sizes, KernelBuilder& kernel_builder, Rivals rivals) const {
  ConfigRequest request{sizes, kernel_builder, rivals};
  std::vector<Candidate> all;
  bool is_unrivalled = false;
  for (const Offer& offer : offers) {
    if (is_unrivalled && !offer.match->is_unrivalled) break;
    const std::vector<Config> configs = offer.row->configs(*offer.match, request);
    if (configs.empty()) continue;
    for (const Config& config : configs) {
      all.push_back({config.name,
                     [offer, config, &kernel_builder] { return offer.row->emit(*offer.match, config, kernel_builder); },
                     offer.row});
    }
    // Only a trial shows whether a library takes the work, so one that comes first keeps its rivals.
    if (kernel_builder.effort == kUntuned && !all.front().row->is_library) return {all.front()};
    is_unrivalled |= offer.match->is_unrivalled;
    request.rivals = std::max(request.rivals, offer.row->is_library ? Rivals::Library : Rivals::Kernel);
  }
  if (!parts.empty() && !is_unrivalled) append(all, unfused_candidates(*this, request));
  return all;
}

Candidate TuningUnit::reference(KernelBuilder& kernel_builder) const {
  return {"plain loops", [tasks = tasks, &kernel_builder] { return as_loops(tasks, kernel_builder); }};
}

std::vector<loops::Operand> TuningUnit::inputs() const {
  std::vector<loops::Operand> all, seen;
  for (const Task& task : tasks) {
    for (const loops::Operand& operand : accessed(task, loops::Opcode::Load)) {
      if (std::ranges::count(seen, operand) == 0) all.push_back(seen.emplace_back(operand));
    }
    append(seen, accessed(task, loops::Opcode::Store));
  }
  return all;
}

std::vector<loops::Operand> TuningUnit::outputs() const {
  const Match& match = *std::ranges::max(offers, {}, [](const Offer& offer) { return offer.match->hidden; }).match;
  std::vector<loops::Operand> all;
  for (const Task& task : tasks) {
    for (const loops::Operand& operand : accessed(task, loops::Opcode::Store)) {
      if (std::ranges::count(all, operand) == 0 && !match.hides(&task - tasks.data())) all.push_back(operand);
    }
  }
  return all;
}

std::vector<Expr> TuningUnit::loop_counts() const {
  std::vector<Expr> counts;
  const auto note = [&](const std::vector<loops::Axis>& axes) {
    const Expr count = product(extents_of(axes));
    if (!count.is_constant() && std::ranges::count(counts, count) == 0) counts.push_back(count);
  };
  for (const Task& task : tasks) {
    const loops::Program program = plain_loops(task);
    note(program.axes);
    for (const loops::LoopNest& nest : program.nests) note(nest.axes);
  }
  return counts;
}

PlanStep TuningUnit::describe() const {
  if (std::holds_alternative<ReadBack>(tasks[0].work)) return begin_step(tasks[0]);
  PlanStep whole{.origins = origins_of(tasks).names(), .when = tasks[0].phase.when};
  for (const Task& task : tasks) {
    const PlanStep part = begin_step(task);
    whole.summary += (whole.summary.empty() ? "" : " + ") + part.summary;
    whole.operations += part.operations;
    if (part.levels) whole.levels = part.levels;
  }
  if (const std::string& summary = offers.front().match->summary; !summary.empty()) whole.summary = summary;
  return whole;
}

std::vector<TuningUnit> group_tasks(const KernelBuilder& kernel_builder) {
  const std::span<const Task> tasks = kernel_builder.schedule.tasks;
  const BufferUses uses(kernel_builder.schedule);
  std::vector<TuningUnit> units;
  // The `free` tasks before the next are units by themselves, and a template may take them back.
  for (size_t next = 0, free = 0; next < tasks.size();) {
    TuningUnit unit = widest_unit({uses, tasks.subspan(next - free), free}, kernel_builder);
    const size_t before = &tasks[next] - unit.tasks.data();
    next += unit.tasks.size() - before;
    free = unit.tasks.size() == 1 ? free + 1 : 0;
    units.resize(units.size() - before);
    units.push_back(std::move(unit));
  }
  return units;
}

}  // namespace ingot::cuda
