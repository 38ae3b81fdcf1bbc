// Activation functions.
#include "onnx/operators/activation.h"

#include <cmath>
#include <numbers>

#include "onnx/call.h"

namespace ingot::onnx {
namespace {

Var celu(const Call& c) {
  const double alpha = c.real("alpha", 1);
  return maximum(c[0], 0) + minimum((map(Fn::Exp, {c[0] / alpha}) - 1) * alpha, 0);
}

Var selu(const Call& c) {
  return elu(c[0], c.real("alpha", 1.67326319217681884)) * c.real("gamma", 1.05070102214813232);
}

Var gelu_of(const Call& c) { return gelu(c[0], c.choice("approximate", {"none", "tanh"}) == "tanh"); }

Var swish(const Call& c) {
  const double alpha = c.real("alpha", 1);
  return c[0] * sigmoid(alpha == 1 ? c[0] : c[0] * alpha);
}

Var shrink(const Call& c) {
  const Var x = is_float(c[0].dtype()) ? c[0] : cast(c[0], DType::F64);
  const double bias = c.real("bias", 0), limit = c.real("lambd", 0.5);
  return cast(select(x < -limit, x + bias, select(limit < x, x - bias, 0)), c[0].dtype());
}

}  // namespace

Operators activation_operators() {
  constexpr auto kWide = Operator::kWide;
  return {
      {"Celu", celu, "alpha", kWide},
      {"Elu", [](const Call& c) { return elu(c[0], c.real("alpha", 1)); }, "alpha", kWide},
      {"GeGLU", [](const Call& c) { return gelu_of(c) * c[1]; }, "approximate", kWide},
      {"Gelu", gelu_of, "approximate", kWide},
      {"HardSigmoid", [](const Call& c) { return hard_sigmoid(c[0], c.real("alpha", 0.2), c.real("beta", 0.5)); },
       "alpha beta", kWide},
      {"HardSwish", [](const Call& c) { return c[0] * hard_sigmoid(c[0], 1.0 / 6, 0.5); }, "", kWide},
      {"LeakyRelu", [](const Call& c) { return leaky(c[0], c.real("alpha", 0.01)); }, "alpha", kWide},
      {"Mish", [](const Call& c) { return c[0] * map(Fn::Tanh, {softplus(c[0])}); }, "", kWide},
      {"PRelu", [](const Call& c) { return leaky(c[0], c[1]); }},
      {"Relu", [](const Call& c) { return maximum(c[0], 0); }},
      {"Selu", selu, "alpha gamma", kWide},
      {"Shrink", shrink, "bias lambd", kWide},
      {"Sigmoid", [](const Call& c) { return sigmoid(c[0]); }},
      {"Softplus", [](const Call& c) { return softplus(c[0]); }, "", kWide},
      {"Softsign", [](const Call& c) { return softsign(c[0]); }, "", kWide},
      {"SwiGLU", [](const Call& c) { return swish(c) * c[1]; }, "alpha", kWide},
      {"Swish", swish, "alpha", kWide},
      {"Tanh", [](const Call& c) { return map(Fn::Tanh, {c[0]}); }},
      {"ThresholdedRelu", [](const Call& c) { return thresholded(c[0], c.real("alpha", 1)); }, "alpha", kWide},
  };
}

}  // namespace ingot::onnx
