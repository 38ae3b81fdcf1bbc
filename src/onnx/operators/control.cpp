// Branches, loops, and operators that only pass values on.
#include <algorithm>

#include "onnx/branches.h"
#include "onnx/iterate.h"
#include "onnx/sequences.h"

namespace ingot::onnx {
namespace {

const GraphDef& subgraph(const Call& c, std::string_view name) {
  const auto* graph = c.find<std::shared_ptr<const GraphDef>>(name);
  if (!graph) fail("expected the attribute '{}', found none", name);
  return **graph;
}

/// An empty branch against one whose extent is measured inside it, as around an NMS, gives just that extent: a size is
/// 0 where its branch does not run. `first` is the first such size.
Var with_plain_extents(Var chosen, Var yes, Var no, int first) {
  if (chosen.items) return chosen;
  const auto vanishes = [&](const Expr& extent) {
    return extent.substitute([&](const Symbol& s) { return s.id >= first ? std::optional<Expr>(0) : std::nullopt; }) ==
           0;
  };
  for (int a = 0; a < chosen.rank(); ++a) {
    if (vanishes(yes.extent(a)) && vanishes(no.extent(a))) chosen = slice(chosen, a, 0, yes.extent(a) + no.extent(a));
  }
  return chosen;
}

Vars branch(const Call& c) {
  const auto lower = [&](bool side) { return c.lower(subgraph(c, side ? "then_branch" : "else_branch"), {}); };
  const Expr taken = decide(c, c[0]);
  if (taken.is_constant()) return lower(taken != 0);

  const auto first = static_cast<int>(c.builder.graph().sizes.size());
  const Vars yes = only_if(c.builder, taken, [&] { return lower(true); });
  const Vars no = only_if(c.builder, 1 - taken, [&] { return lower(false); });
  if (yes.size() != no.size()) fail("expected branches with as many outputs, found {} and {}", yes.size(), no.size());
  Vars results;
  for (size_t k = 0; k < yes.size(); ++k) {
    // Ranks are fixed within a plan, so this takes a plan for each value of the inputs, if they are small enough.
    if (!yes[k].items && !no[k].items && yes[k].rank() != no[k].rank())
      tensor_of(c[0], "the choice between branches of different ranks");
    results.push_back(with_plain_extents(choose(c, taken, yes[k], no[k]), yes[k], no[k], first));
  }
  return results;
}

/// Whether the body gives back its input number `input` as its output number `output`.
bool passes_on(const GraphDef& body, size_t input, size_t output) {
  std::string name = body.outputs[output];
  for (auto node = body.nodes.rbegin(); node != body.nodes.rend(); ++node) {
    if (node->type == "Identity" && node->outputs == std::vector{name} && node->inputs.size() == 1)
      name = node->inputs[0];
  }
  return input < body.inputs.size() && name == body.inputs[input];
}

Vars loop(const Call& c) {
  const GraphDef& body = subgraph(c, "body");
  // By the standard a loop with neither limit never ends. ONNX Runtime lets its body end it.
  const bool body_ends_it = c.has(1) || !c.has(0);
  if (!c.has(0) && !body.outputs.empty() && passes_on(body, 1, 0)) {
    fail("expected a trip count, or a body that changes its condition, found a loop that never ends");
  }
  Vars values;
  for (size_t k = 2; k < c.input_count(); ++k) values.push_back(c.any(k));
  const size_t given = values.size();
  if (body.outputs.size() <= given) {
    fail("expected a body with at least {} outputs, found {}", given + 1, body.outputs.size());
  }
  values.resize(body.outputs.size() - 1, c.make_sequence({}));

  // A value that never changes is not carried, so whatever is known about it stays known.
  std::vector<size_t> places;
  Recurrence recurrence{.stacks = values.size() - given};
  for (size_t k = 0; k < values.size(); ++k) {
    if (k < given && passes_on(body, k + 2, k + 1)) continue;
    places.push_back(k);
    recurrence.start.state.push_back(values[k]);
  }
  const auto with = [&](const Vars& state) {
    Vars all = values;
    for (size_t k = 0; k < places.size(); ++k) all[places[k]] = state[k];
    return all;
  };
  if (c.has(0)) recurrence.trips = cast(c.scalar(0), DType::I64);
  if (c.has(1)) recurrence.start.goes_on = c.scalar(1);
  recurrence.body = [&](Var index, const Vars& state) {
    const Vars all = with(state);
    Vars arguments{index, {&c.builder, c.builder.scalar(DType::Bool, int64_t{1})}};
    std::copy_n(all.begin(), given, std::back_inserter(arguments));
    const Vars results = c.lower(body, arguments);
    Iteration next{{}, body_ends_it ? std::optional(results[0]) : std::nullopt};
    for (const size_t k : places) next.state.push_back(k < given ? results[k + 1] : c.appended(all[k], results[k + 1]));
    return next;
  };
  return with(iterate(c, recurrence));
}

/// Scan from opset 9 on.
Vars scan_over(const Call& c, Vars state) {
  const GraphDef& body = subgraph(c, "body");
  const int64_t count = c.integer("num_scan_inputs");
  if (count < 1 || count > std::ssize(state) || body.outputs.size() + count < state.size()) {
    fail("expected 1 to {} scan inputs and an output of the body for each other input, found {} and {}", state.size(),
         count, body.outputs.size());
  }
  Vars scanned(state.end() - count, state.end());
  state.resize(state.size() - count);
  const auto option = [&](std::string_view name, size_t k) {
    const Dims values = c.integers(name, Dims(k + 1));
    if (k >= values.size()) fail("expected at least {} values for '{}', found {}", k + 1, name, values.size());
    return values[k];
  };
  for (size_t k = 0; k < scanned.size(); ++k) {
    scanned[k] = move_axis(scanned[k], to_axis(option("scan_input_axes", k), scanned[k].rank()), 0);
    if (option(c.opset < 9 ? "directions" : "scan_input_directions", k) != 0) scanned[k] = reversed(scanned[k], 0);
  }
  Vars results =
      iterate_over(c, scanned, state, body.outputs.size() - state.size(), [&](const Vars& rows, Vars arguments) {
        arguments.insert(arguments.end(), rows.begin(), rows.end());
        return c.lower(body, arguments);
      });
  for (size_t k = 0; state.size() + k < results.size(); ++k) {
    Var& stack = results[state.size() + k];
    if (option("scan_output_directions", k) != 0) stack = reversed(stack, 0);
    stack = move_axis(stack, 0, to_axis(option("scan_output_axes", k), stack.rank()));
  }
  return results;
}

/// In opset 8 every input and output has a batch axis in front.
Vars scan_loop(const Call& c) {
  if (c.opset >= 9) return scan_over(c, c.inputs());
  Vars inputs;
  for (size_t k = 1; k < std::max<size_t>(c.input_count(), 2); ++k) inputs.push_back(c[k]);
  return iterate_over(c, inputs, {}, subgraph(c, "body").outputs.size(),
                      [&](const Vars& item, const Vars&) { return scan_over(c, item); });
}

Vars sequence_map(const Call& c) {
  const GraphDef& body = subgraph(c, "body");
  const size_t length = listed(c.sequence(0)).size();
  std::vector<Vars> arguments(length), results(body.outputs.size());
  for (size_t k = 0; k < c.input_count(); ++k) {
    const Vars items = c.any(k).items ? listed(c.sequence(k)) : Vars(length, c[k]);
    if (items.size() != length) fail("expected sequences of one length, found {} and {}", length, items.size());
    for (size_t i = 0; i < length; ++i) arguments[i].push_back(items[i]);
  }
  for (const Vars& each : arguments) {
    const Vars mapped = c.lower(body, each);
    for (size_t k = 0; k < results.size(); ++k) results[k].push_back(tensor(mapped[k]));
  }
  Vars sequences;
  for (const Vars& items : results) sequences.push_back(c.make_sequence(items));
  return sequences;
}

Var has_element(const Call& c) {
  return {&c.builder, c.builder.scalar(DType::Bool, int64_t{c.has(0) && !is_none(c.any(0))})};
}

Var get_element(const Call& c) {
  if (is_none(c.any(0))) fail("expected an optional that holds a value, found an empty one");
  return c.any(0);
}

}  // namespace

Operators control_operators() {
  constexpr auto kPlain = Operator::kPlain;
  return {
      {"Identity", [](const Call& c) { return c.any(0); }},
      {"If", branch, "then_branch else_branch", kPlain,
       "Branches that the data chooses between must give equal ranks, unless the deciding inputs are small enough for "
       "a plan for each value"},
      {"Loop", loop, "body", kPlain, "See [Loops](onnx.md#loops)"},
      {"Optional", [](const Call& c) { return c.has(0) ? c.any(0) : none(c.builder); }, "type", kPlain,
       "The data may not decide whether it holds a value"},
      {"OptionalGetElement", get_element},
      {"OptionalHasElement", has_element},
      {"Scan", scan_loop,
       "body num_scan_inputs directions scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
       kPlain, "In opset 8, without `sequence_lens`"},
      {"SequenceMap", sequence_map, "body", kPlain, "A plan for each length"},
  };
}

}  // namespace ingot::onnx
