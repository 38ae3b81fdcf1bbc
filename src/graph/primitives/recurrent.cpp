#include <algorithm>
#include <cmath>

#include "base/tensors.h"
#include "graph/rules.h"

namespace ingot::op {
namespace {

Type infer(const Recurrent& op, Operands in) {
  in.arity(5);
  const Shape& shares = in.wide_rows(4);
  const Expr batch = shares[1], directions = shares[2], hidden = shares[3] / op.gates();
  in.expect(0, {DType::F32, {shares[0], batch, directions, hidden * op.gates()}});
  in.expect(1, {DType::F32, {directions, shares[3], hidden}});
  in.expect(2, {DType::F32, {directions, hidden}});
  in.expect(3, {DType::F32, {op.states(), batch, directions, hidden}});
  in.expect(4, {DType::I64, {batch}});
  return {DType::F32, {shares[0] + op.states(), batch, directions, hidden}};
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

// `states` is as [S][H].
void step(const Recurrent& op, const float* shares, const float* weights, const float* bias,
          std::vector<double>& states) {
  const size_t hidden = states.size() / op.states();
  std::vector<double> sums(op.gates() * hidden);
  for (size_t i = 0; i < sums.size() * hidden; ++i) sums[i / hidden] += weights[i] * states[i % hidden];
  for (size_t unit = 0; unit < hidden; ++unit) {
    const auto gate = [&](size_t k) { return shares[k * hidden + unit] + sums[k * hidden + unit]; };
    double& output = states[unit];
    if (op.cell == Recurrent::Cell::Lstm) {
      double& memory = states[hidden + unit];
      memory = sigmoid(gate(2)) * memory + sigmoid(gate(0)) * std::tanh(gate(3));
      output = sigmoid(gate(1)) * std::tanh(memory);
    } else if (op.cell == Recurrent::Cell::Gru) {
      const double recalled = sigmoid(gate(1)) * (sums[2 * hidden + unit] + bias[unit]);
      output = std::lerp(std::tanh(shares[2 * hidden + unit] + recalled), output, sigmoid(gate(0)));
    } else {
      output = std::tanh(gate(0));
    }
  }
}

Tensor compute(const Recurrent& op, Values in, const Sizes&) {
  Dims dims = in[3].dims();
  const int64_t steps = in[0].dims()[0], directions = dims[2], hidden = dims[3], lines = dims[1] * directions;
  const int64_t width = op.gates() * hidden;
  dims[0] += steps;
  Tensor out = filled(DType::F32, dims, 0.0);
  for (int64_t line = 0; line < lines; ++line) {
    const int64_t direction = line % directions;
    const int64_t length = std::clamp<int64_t>(in[4].data<int64_t>()[line / directions], 0, steps);
    const auto row = [&](const Tensor& of, int64_t index) {
      return of.data<float>() + (index * lines + line) * hidden;
    };
    std::vector<double> states;
    for (int k = 0; k < op.states(); ++k) states.insert(states.end(), row(in[3], k), row(in[3], k) + hidden);
    for (int64_t done = 0; done < length; ++done) {
      const int64_t time = direction < op.forwards ? done : length - 1 - done;
      step(op, in[0].data<float>() + (time * lines + line) * width, in[1].data<float>() + direction * width * hidden,
           in[2].data<float>() + direction * hidden, states);
      std::copy_n(states.begin(), hidden, row(out, time));
    }
    for (int k = 0; k < op.states(); ++k) std::copy_n(states.begin() + k * hidden, hidden, row(out, steps + k));
  }
  return out;
}

void attributes(const Recurrent& op, Attributes& all) { all(op.cell, op.forwards); }

std::string text(const Recurrent& op) {
  const char* cell = op.cell == Recurrent::Cell::Lstm ? "lstm" : op.cell == Recurrent::Cell::Gru ? "gru" : "tanh";
  return fmt::format("recurrent_{}[{} forwards]", cell, op.forwards);
}

AxisMap map_axes(const Recurrent&, Operands in) {
  AxisMap map = in.opaque();
  map[0][1] = map[3][1] = map[4][0] = AxisUse::aligned(1);
  return map;
}

}  // namespace

constinit const Rules<Recurrent> Recurrent::rules{
    .name = "recurrent",
    .role = Role::Kernel,
    .infer = infer,
    .compute = compute,
    .attributes = attributes,
    .text = text,
    .map_axes = map_axes,
};

}  // namespace ingot::op
