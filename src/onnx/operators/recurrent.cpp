// Recurrent layers. The inputs' share of every step is one product made beforehand. The steps of a usual layer are one
// primitive, and those of any other a loop.
#include <algorithm>
#include <cctype>

#include "onnx/iterate.h"
#include "onnx/operators/activation.h"

namespace ingot::onnx {
namespace {

using Activation = std::function<Var(Var)>;

/// Each function takes as many of the node's alphas and betas as it needs, in turn.
std::vector<Activation> activations_of(const Call& c, const std::vector<std::string>& names) {
  const auto source = [&](std::string_view name) {
    return [given = c.find<std::vector<double>>(name), next = size_t{0}](double otherwise) mutable {
      return given && next < given->size() ? (*given)[next++] : otherwise;
    };
  };
  auto alpha = source("activation_alpha"), beta = source("activation_beta");
  const auto named = [&](std::string name) -> Activation {
    for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    if (name == "sigmoid") return sigmoid;
    if (name == "softplus") return softplus;
    if (name == "softsign") return softsign;
    if (name == "relu") return [](Var x) { return maximum(x, 0); };
    if (name == "tanh") return [](Var x) { return map(Fn::Tanh, {x}); };
    if (name == "elu") return [a = alpha(1)](Var x) { return elu(x, a); };
    if (name == "leakyrelu") return [a = alpha(0.01)](Var x) { return leaky(x, a); };
    if (name == "thresholdedrelu") return [a = alpha(1)](Var x) { return thresholded(x, a); };
    if (name == "affine") return [a = alpha(1), b = beta(0)](Var x) { return x * a + b; };
    if (name == "hardsigmoid") return [a = alpha(0.2), b = beta(0.5)](Var x) { return hard_sigmoid(x, a, b); };
    if (name == "scaledtanh") return [a = alpha(1), b = beta(1)](Var x) { return map(Fn::Tanh, {x * b}) * a; };
    fail("expected one of the standard's activations, found '{}'", name);
  };
  std::vector<Activation> functions(names.size());
  for (size_t k = 0; k < names.size(); ++k) functions[k] = named(names[k]);
  return functions;
}

/// One direction of a layer.
struct Cell {
  const Call& call;
  int64_t direction;
  Expr hidden;
  std::span<const Activation> activations;
  Var recurrence;  // [hidden, gates * hidden]

  /// This direction's row of an input.
  Var own(Var x) const { return squeeze(slice(x, 0, direction, 1), {0}); }
  Var gate(Var x, int first, int count = 1) const { return slice(x, -1, hidden * first, hidden * count); }

  Var clipped(size_t which, Var x) const {
    const auto* limit = call.find<double>("clip");
    return activations[which](limit ? clamp(x, -*limit, *limit) : x);
  }
};

/// Gives the next states, the visible one first. `bias` belongs to the recurrence.
using CellStep = Vars (*)(const Cell& cell, Var input, Var bias, const Vars& states);

Vars plain_step(const Cell& cell, Var input, Var bias, const Vars& states) {
  return {cell.clipped(0, matmul(states[0], cell.recurrence) + bias + input)};
}

Vars gru_step(const Cell& cell, Var input, Var bias, const Vars& states) {
  const Var h = states[0];
  const bool resets_last = cell.call.flag("linear_before_reset");
  const int together = resets_last ? 3 : 2;
  const Var mixed = matmul(h, cell.gate(cell.recurrence, 0, together)) + cell.gate(bias, 0, together);
  const auto gate = [&](int k) { return cell.clipped(0, cell.gate(input, k) + cell.gate(mixed, k)); };
  const Var update = gate(0), reset = gate(1);
  const Var memory =
      resets_last ? reset * cell.gate(mixed, 2) : matmul(reset * h, cell.gate(cell.recurrence, 2)) + cell.gate(bias, 2);
  return {(1 - update) * cell.clipped(1, cell.gate(input, 2) + memory) + update * h};
}

Vars lstm_step(const Cell& cell, Var input, Var bias, const Vars& states) {
  const Var sums = matmul(states[0], cell.recurrence) + bias + input;
  const auto gate = [&](int k, Var peeked) {
    const Var x = cell.gate(sums, k);
    return cell.clipped(0, cell.call.has(7) ? x + cell.gate(cell.own(cell.call[7]), k) * peeked : x);
  };
  const Var admit = gate(0, states[1]), keep = cell.call.flag("input_forget") ? 1 - admit : gate(2, states[1]);
  const Var memory = keep * states[1] + admit * cell.clipped(1, cell.gate(sums, 3));
  return {gate(1, memory) * cell.activations[2](memory), memory};
}

struct Layer {
  CellStep step;
  op::Recurrent op;
  std::vector<std::string> activations;
};

/// Gives all outputs [time, batch, hidden], then each last state [batch, hidden].
Vars run_direction(const Cell& cell, const Layer& layer, Var x, bool backwards) {
  const Call& c = cell.call;
  const auto directed = [&](Var steps) { return backwards ? reversed(steps, 0) : steps; };
  const Var zero = Operand(0).like(x);
  const Var biases = c.has(3) ? cell.own(c[3]) : broadcast(zero, {cell.hidden * layer.op.gates() * 2});
  const Var inputs = matmul(x, transpose(cell.own(c[1]), {1, 0})) + cell.gate(biases, 0, layer.op.gates());
  const Var bias = cell.gate(biases, layer.op.gates(), layer.op.gates());
  Vars states;
  for (int k = 0; k < layer.op.states(); ++k) {
    const Var first = c.has(5 + k) ? cell.own(move_axis(c[5 + k], c.flag("layout") ? 1 : 0, 0)) : zero;
    states.push_back(broadcast(first, {x.extent(1), cell.hidden}));
  }
  Vars scanned{directed(inputs)};
  if (c.has(4)) scanned.push_back(directed(iota(c.builder, x.extent(0), 2) < unsqueeze(cast(c[4], DType::I64), 1)));
  Vars results = iterate_over(c, scanned, states, 1, [&](const Vars& rows, const Vars& now) {
    Vars next = layer.step(cell, rows[0], bias, now);
    next.push_back(next[0]);
    for (size_t k = 0; k < next.size() && c.has(4); ++k)
      next[k] = select(rows[1], next[k], k < now.size() ? now[k] : zero);
    return next;
  });
  results.insert(results.begin(), directed(results.back()));
  results.pop_back();
  return results;
}

/// Whether op::Recurrent computes the layer, and is the faster way.
bool is_usual(const Call& c, const Layer& layer, Var x) {
  // A few steps unroll into less work, and large ones fill a GPU as plain products. Estimates.
  constexpr int64_t kMostUnrolledSteps = 2, kMostUnits = 2048, kMostCells = 1 << 17;
  const auto* named = c.find<std::vector<std::string>>("activations");
  for (size_t k = 0; named && k < named->size(); ++k) {
    const auto lower = [](unsigned char letter) { return std::tolower(letter); };
    if (!std::ranges::equal((*named)[k], layer.activations[k % layer.activations.size()], {}, lower, lower))
      return false;
  }
  const bool resets_first = layer.op.cell == op::Recurrent::Cell::Gru && !c.flag("linear_before_reset");
  if (resets_first || c.find<double>("clip") || c.flag("input_forget") || c.has(7)) return false;
  const int64_t hidden = c[2].extent(2).constant().value_or(0);
  return compute_type(x.dtype()) == DType::F32 && x.extent(0).range().hi > kMostUnrolledSteps && hidden > 0 &&
         hidden <= kMostUnits && c.builder.typical(x.extent(1)) * hidden <= kMostCells;
}

/// Gives all outputs [time, batch, directions, hidden], then each last state [batch, directions, hidden].
Vars run_usual(const Call& c, const op::Recurrent& op, Var x, int64_t directions) {
  const Expr steps = x.extent(0), batch = x.extent(1), hidden = c[2].extent(2), width = hidden * op.gates();
  const auto by_direction = [&](Var given, const Expr& length) {
    return conform(conform(given, 0, directions, "the directions"), 1, length, "the gates");
  };
  const Var zero = Operand(0).like(x);
  const Var biases = c.has(3) ? by_direction(c[3], 2 * width) : broadcast(zero, {directions, 2 * width});
  // A GRU resets the bias of its last product along with the product.
  const Expr added = op.cell == op::Recurrent::Cell::Gru ? 2 * hidden : width;
  const Var bias = slice(biases, 1, 0, width) + pad(slice(biases, 1, width, added), 1, 0, width - added, 0);
  const Var weights = transpose(regroup(by_direction(c[1], width), 0, 2, {directions * width}), {1, 0});
  const Var shares = regroup(matmul(x, weights) + reshape(bias, {directions * width}), 2, 1, {directions, width});
  Vars states;
  for (int k = 0; k < op.states(); ++k) {
    const Var first = c.has(5 + k) ? move_axis(c[5 + k], c.flag("layout") ? 0 : 1, 0) : zero;
    states.push_back(broadcast(first, {1, batch, directions, hidden}));
  }
  const Var lengths = broadcast(c.has(4) ? cast(c[4], DType::I64) : extents(c.builder, {steps}, {}), {batch});
  const auto wide = [](Var value) { return cast(value, DType::F32); };
  const Var all = make(op, {wide(shares), wide(by_direction(c[2], width)),
                            wide(slice(biases, 1, 2 * width - hidden, hidden)), wide(concat(states, 0)), lengths});
  Vars results{cast(slice(all, 0, 0, steps), x.dtype())};
  for (int k = 0; k < op.states(); ++k) results.push_back(cast(squeeze(slice(all, 0, steps + k, 1), {0}), x.dtype()));
  return results;
}

Vars recurrent(const Call& c, const Layer& layer) {
  if (c[0].rank() != 3) fail("expected an input of rank 3, found {}", to_string(c[0].shape()));
  const bool batch_first = c.flag("layout");
  const std::string_view direction = c.choice("direction", {"forward", "reverse", "bidirectional"});
  const size_t directions = direction == "bidirectional" ? 2 : 1, each = layer.activations.size();
  const auto* named = c.find<std::vector<std::string>>("activations");
  if (named && named->size() < each * directions) {
    fail("expected {} activations, found {}", each * directions, named->size());
  }
  const std::vector<Activation> activations = activations_of(c, named ? *named : layer.activations);
  const Var x = move_axis(c[0], batch_first ? 1 : 0, 0);
  if (is_usual(c, layer, x)) {
    Vars results = run_usual(c, {layer.op.cell, direction == "reverse" ? 0 : 1}, x, static_cast<int64_t>(directions));
    for (Var& result : results) result = move_axis(result, -3, batch_first ? 0 : -2);
    return results;
  }
  std::vector<Vars> parts(1 + layer.op.states());
  for (int d = 0; d < directions; ++d) {
    Cell cell{c, d, c[2].extent(2), std::span(activations).subspan(named ? d * each : 0)};
    cell.recurrence = transpose(cell.own(conform(c[2], 1, cell.hidden * layer.op.gates(), "the gates")), {1, 0});
    const Vars results = run_direction(cell, layer, x, d == 1 || direction == "reverse");
    for (size_t k = 0; k < parts.size(); ++k) parts[k].push_back(unsqueeze(results[k], results[k].rank() - 2));
  }
  Vars results;
  for (const Vars& part : parts) {
    const Var joined = concat(part, part[0].rank() - 3);
    results.push_back(batch_first ? move_axis(joined, -2, 0) : joined);
  }
  return results;
}

Vars rnn(const Call& c) { return recurrent(c, {plain_step, {op::Recurrent::Cell::Tanh}, {"Tanh"}}); }
Vars gru(const Call& c) { return recurrent(c, {gru_step, {op::Recurrent::Cell::Gru}, {"Sigmoid", "Tanh"}}); }
Vars lstm(const Call& c) { return recurrent(c, {lstm_step, {op::Recurrent::Cell::Lstm}, {"Sigmoid", "Tanh", "Tanh"}}); }

}  // namespace

Operators recurrent_operators() {
  return {
      {"GRU", gru,
       "activation_alpha activation_beta activations clip direction hidden_size layout linear_before_reset"},
      {"LSTM", lstm, "activation_alpha activation_beta activations clip direction hidden_size input_forget layout"},
      {"RNN", rnn, "activation_alpha activation_beta activations clip direction hidden_size layout"},
  };
}

}  // namespace ingot::onnx
