#include "compiler/fusion/data_checks.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <utility>

#include "graph/fold.h"
#include "passes/carriers.h"
#include "passes/rewriter.h"

namespace ingot::fusion {
namespace {

using loops::Instruction;
using loops::Opcode;
using passes::is;

/// Ordinary inputs exceed a calibrated range a little. Saturation is reported from this many times that range on.
constexpr double kFarBeyond = 3;

/// For each value, whether arithmetic follows it in a model that works in float16. An infinity that is only moved to an
/// output, or that a cast for its own sake makes, is the answer that the standard gives.
std::vector<bool> find_inner_values(const Graph& graph) {
  std::vector<bool> inner(graph.values.size());
  const auto works_in_half = [&](const Node& node) {
    return graph.type(node.result).dtype == DType::F16 && !is<op::Cast, op::Reshape, op::Transpose>(node);
  };
  if (std::ranges::none_of(graph.nodes, works_in_half)) return inner;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const bool moves = !is<op::Map, op::Reduce, op::Window>(*node) && !passes::carried_operands(graph, *node).empty();
    for (const ValueId v : node->inputs) inner[v] = inner[v] || !moves || inner[node->result];
  }
  return inner;
}

/// For each value, whether it may hold a NaN, or follow the scale of an input, that no earlier rounding to 8 bits has
/// seen. The many roundings between quantized layers then need no check.
std::vector<bool> find_raw_values(const Graph& graph) {
  const auto is_tame = [&](const Node& node, Fn fn) {
    if (fn == Fn::Div) return stored_constant(graph, node.inputs[1]) != nullptr;
    constexpr std::array kWild = {Fn::Sqrt, Fn::Exp,  Fn::Log,   Fn::Log1p, Fn::Asin, Fn::Acos,
                                  Fn::Sinh, Fn::Cosh, Fn::Acosh, Fn::Atanh, Fn::Rem,  Fn::Pow};
    return std::ranges::count(kWild, fn) == 0;
  };
  std::vector<bool> raw(graph.values.size());
  for (const Node& node : graph.nodes) {
    const auto* map = std::get_if<op::Map>(&node.op);
    if (!is_float(graph.type(node.result).dtype) || graph.values[node.result].is_quantized()) continue;
    if (map && levels_of(map->fn)) continue;
    raw[node.result] = is<op::Input, op::Result, op::Carry, op::Last, op::Stack>(node) ||
                       (map && !is_tame(node, map->fn)) ||
                       std::ranges::any_of(node.inputs, [&](ValueId v) -> bool { return raw[v]; });
  }
  return raw;
}

constexpr double kAny = std::numeric_limits<double>::infinity();

double bound_of(DType dtype) {
  if (dtype == DType::F16) return largest_finite(dtype);
  return size_of(dtype) == 1 ? 512 : kAny;
}

double bound_of(Fn fn, const std::vector<double>& args) {
  switch (fn) {
    case Fn::Sign:
    case Fn::Sin:
    case Fn::Cos:
    case Fn::Tanh:
    case Fn::Erf:
    case Fn::Sigmoid: return 1;
    case Fn::Neg:
    case Fn::Abs:
    case Fn::Min:
    case Fn::Max: return std::ranges::max(args);
    case Fn::Select: return std::max(args[1], args[2]);
    case Fn::Mul: return std::ranges::max(args) == kAny ? kAny : args[0] * args[1];
    default: return kAny;
  }
}

/// For each register, a magnitude that none of its finite values exceeds.
std::vector<double> find_bounds(const loops::Program& program) {
  std::vector<double> bounds;
  for (const Instruction& i : program.code) {
    std::vector<double> args;
    args.reserve(i.args.size());
    for (const loops::Reg arg : i.args) args.push_back(bounds[arg]);
    double bound = kAny;
    if (i.opcode == Opcode::Literal) bound = std::isfinite(as_double(i.literal)) ? std::abs(as_double(i.literal)) : 0;
    if (i.opcode == Opcode::Load) bound = bound_of(program.operands[i.operand].storage);
    if (i.opcode == Opcode::Cast) bound = is_float(i.to) ? std::min(args[0], bound_of(i.to)) : bound_of(i.to);
    if (i.opcode == Opcode::Apply && is_float(i.dtype)) bound = bound_of(i.fn, args);
    if (i.opcode == Opcode::Reduce && (i.fn == Fn::Min || i.fn == Fn::Max)) bound = args[0];
    bounds.push_back(bound);
  }
  return bounds;
}

template <class Work>
loops::Program* program_in(Work& work) {
  if constexpr (requires { work.epilogue; }) return &work.epilogue;
  if constexpr (requires { work.program; }) return &work.program;
  return nullptr;
}

}  // namespace

DataChecks::DataChecks(const Graph& graph, Schedule& schedule)
    : graph_(graph),
      schedule_(schedule),
      makers_(passes::find_makers(graph)),
      is_inner_(find_inner_values(graph)),
      is_raw_(find_raw_values(graph)) {
  for (const Node& node : graph.nodes) {
    const auto* custom = std::get_if<op::Custom>(&node.op);
    for (const ValueId v : node.inputs) {
      if (custom && graph.made_by<op::Cast>(v)) plugin_operands_[v] = custom->call->node;
    }
  }
}

int DataChecks::add(DataCheck::Kind kind, const std::string& node) {
  schedule_.plan.data_checks.push_back({kind, node});
  return static_cast<int>(schedule_.plan.data_checks.size()) - 1;
}

std::optional<int> DataChecks::overflow(ValueId value, DType storage) {
  if (storage == DType::F16 && plugin_operands_.contains(value))
    return add(DataCheck::Kind::Operand, plugin_operands_[value]);
  if (storage != DType::F16 || (graph_.type(value).dtype == DType::F16 && !is_inner_[value])) return std::nullopt;
  return add(DataCheck::Kind::Overflow, makers_[value]);
}

int DataChecks::check(const Node& node) {
  using enum DataCheck::Kind;
  const Fn fn = std::get<op::Map>(node.op).fn;
  return add(fn == Fn::CheckIndex ? Index : fn == Fn::CheckAppend ? Append : Fit, makers_[node.result]);
}

std::vector<DataChecks::Limit> DataChecks::limits(const Node& node) {
  const std::optional<DType> levels = levels_of(std::get<op::Map>(node.op).fn);
  if (!levels || !is_raw_[node.inputs[0]]) return {};
  const bool is_eight_bit_float = levels == DType::F8E4M3FN;
  // The standard keeps a NaN through a cast to an 8-bit float.
  if (is_eight_bit_float && !schedule_.is_quantized && !graph_.values[node.result].is_quantized()) return {};
  // Exporters leave a ReLU to the saturation at a zero point, so there the low side tells nothing.
  const auto* before = graph_.made_by<op::Map>(node.inputs[0]);
  const bool has_zero_point = levels == DType::U8 || (before && before->fn == Fn::Add);
  const Fn measure = has_zero_point ? Fn::Max : Fn::Abs;
  const std::string& name = makers_[node.inputs[0]];
  std::vector<Limit> limits = {{add(DataCheck::Kind::Nan, name), measure, kAny}};
  if (schedule_.is_quantized) {
    // An 8-bit float's range is half its highest level, and a zero point can double an integer's.
    const double range = is_eight_bit_float ? highest_level(*levels) / 2
                         : has_zero_point   ? 255
                                            : highest_level(*levels);
    limits.push_back({add(DataCheck::Kind::Saturation, name), measure, kFarBeyond * range});
  }
  return limits;
}

void settle_data_checks(Schedule& schedule) {
  const std::vector<DataCheck> drafts = std::exchange(schedule.plan.data_checks, {});
  std::vector<DataCheck>& data_checks = schedule.plan.data_checks;
  std::ranges::copy_if(drafts, std::back_inserter(data_checks),
                       [](const DataCheck& data_check) { return data_check.kind == DataCheck::Kind::Underflow; });
  std::vector<Instruction*> checked;
  for (Task& task : schedule.tasks) {
    loops::Program* const program = std::visit([](auto& work) { return program_in(work); }, task.work);
    if (!program) continue;
    const std::vector<double> bounds = find_bounds(*program);
    for (Instruction& i : program->code) {
      if (i.checks_overflow() && bounds[i.args[0]] <= largest_finite(DType::F16)) i.data_check.reset();
      if (i.data_check) checked.push_back(&i);
    }
  }
  std::ranges::stable_partition(
      checked, [&](const Instruction* i) { return drafts[i->data_check.value()].kind != DataCheck::Kind::Saturation; });
  std::map<std::pair<DataCheck::Kind, std::string>, int> numbers;
  for (Instruction* i : checked) {
    const DataCheck& draft = drafts[i->data_check.value()];
    const auto [entry, is_new] = numbers.try_emplace({draft.kind, draft.node}, static_cast<int>(data_checks.size()));
    if (is_new) data_checks.push_back(draft);
    i->data_check = entry->second;
  }
}

}  // namespace ingot::fusion
