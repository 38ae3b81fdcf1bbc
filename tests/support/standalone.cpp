#include "support/standalone.h"

#include <algorithm>

#include "compiler/compile.h"
#include "graph/builder.h"
#include "graph/evaluate.h"
#include "runtime/executor.h"
#include "support/data.h"

namespace ingot::testing {
namespace {

void output(Builder& b, ValueId value) { b.output("y" + std::to_string(b.graph().outputs.size()), value); }
ValueId number(Builder& b, double value) { return b.scalar(DType::F32, value); }

ValueId true_positions(Builder& b, ValueId mask) {
  const Expr length = product(b.shape(mask));
  mask = b.add(op::Reshape{{length}}, {mask});
  const ValueId positions = b.add(op::NonZero{}, {mask});
  const ValueId count = b.add(op::Reduce{Fn::Add, {0}}, {b.add(op::Cast{DType::I64}, {mask})});
  return b.add(op::Slice{{0}, {1}, {b.measure(b.add(op::Reshape{}, {count}), length, "a count")}}, {positions});
}

void sorts(Builder& b) {
  const Expr length = b.size("length", {0, 2500}, 257);
  // The logarithm makes NaNs, and the small integers ties.
  const ValueId floats = b.map(Fn::Log, {b.input("floats", {DType::F32, {3, length}})});
  output(b, b.add(op::Sort{length}, {floats}));
  output(b, b.add(op::Sort{min(length, 300), true}, {b.input("integers", {DType::I8, {2, length}})}));
  output(b, b.add(op::Sort{2, true}, {b.input("short", {DType::F64, {length, 5}})}));
}

void scans(Builder& b) {
  const Expr length = b.size("length", {0, 5000}, 2049);
  output(b, b.add(op::Scan{Fn::Add}, {b.input("floats", {DType::F32, {9, length}})}));
  output(b, b.add(op::Scan{Fn::Mul}, {b.input("integers", {DType::I32, {length, 3}})}));
}

// The rows repeat, and lie on both sides of the data's.
void scatters(Builder& b) {
  const Expr count = b.size("count", {0, 700}, 3);
  const ValueId rows = b.input("rows", {DType::I64, {count}});
  const ValueId data = b.input("data", {DType::F32, {4, 70}}), updates = b.input("updates", {DType::F32, {count, 70}});
  output(b, b.add(op::Scatter{}, {data, rows, updates}));
  output(b, b.add(op::Scatter{Fn::Add}, {data, rows, updates}));
  output(b, b.add(op::Scatter{Fn::Max},
                  {b.input("bytes", {DType::U8, {6, 1}}), rows, b.input("more", {DType::U8, {count, 1}})}));
}

// A GPU has another kernel for long rows.
template <int Longest>
void suppression(Builder& b) {
  const Expr length = b.size("length", {0, Longest}, 33);
  const ValueId low = b.input("low", {DType::F32, {3, length, 2}});
  const ValueId boxes = b.add(op::Concat{2}, {low, b.map(Fn::Add, {low, number(b, Longest > 1000 ? 0.1 : 0.5)})});
  const ValueId candidates = b.input("candidates", {DType::Bool, {3, length}});
  for (const int64_t limit : {7, 1000}) {
    output(b, b.add(op::Nms{}, {boxes, candidates, number(b, 0.4), b.scalar(DType::I64, limit)}));
  }
}

// The lengths lie on both sides of the steps'.
void recurrences(Builder& b) {
  using Cell = op::Recurrent::Cell;
  const Expr steps = b.size("steps", {0, 4}, 3), batch = b.size("batch", {0, 17}, 2);
  const ValueId lengths = b.input("lengths", {DType::I64, {batch}});
  for (const auto& [op, directions, hidden] :
       {std::tuple<op::Recurrent, int, int>{{Cell::Lstm}, 2, 20}, {{Cell::Gru, 0}, 1, 11}, {{Cell::Tanh}, 1, 3}}) {
    const auto floats = [&](const Shape& shape) {
      return b.input("x" + std::to_string(b.graph().inputs.size()), {DType::F32, shape});
    };
    const int width = op.gates() * hidden;
    output(b, b.add(op, {floats({steps, batch, directions, width}), floats({directions, width, hidden}),
                         floats({directions, hidden}), floats({op.states(), batch, directions, hidden}), lengths}));
  }
}

// The second count depends on the first, and a Concat joins pieces of three stages.
void selections(Builder& b) {
  const ValueId x = b.input("x", {DType::F32, {b.size("length", {1, 5000}, 40)}});
  const auto above = [&](ValueId from, double least) {
    return b.add(op::Gather{{op::Gather::kIndexed}},
                 {from, true_positions(b, b.map(Fn::Less, {number(b, least), from}))});
  };
  const ValueId some = above(x, 0), few = above(some, 0.9);
  output(b, b.add(op::Concat{0}, {b.map(Fn::Exp, {x}), some, few}));
  output(b, above(x, 2));
}

void branches(Builder& b) {
  const ValueId x = b.input("x", {DType::F32, {b.size("length", {1, 600}, 40)}});
  const ValueId first = b.add(op::Reshape{}, {b.add(op::Slice{{0}, {1}, {1}}, {x})});
  const Expr taken =
      b.measure(b.add(op::Cast{DType::I64}, {b.map(Fn::Less, {first, number(b, 0)})}), 1, "the condition");
  b.set_condition(taken);
  const ValueId yes = b.add(op::Cast{DType::F32}, {true_positions(b, b.map(Fn::Less, {x, number(b, 0.5)}))});
  b.set_condition(1 - taken);
  const ValueId no = b.add(op::Concat{0}, {x, b.map(Fn::Neg, {x})});
  b.set_condition(1);
  output(b, b.map(Fn::Mul, {b.add(op::Choose{taken}, {yes, no}), first}));
}

// Two values swap places, and a third grows, until the first element has become large.
void repetition(Builder& b) {
  const Expr length = b.size("length", {1, 6}, 3);
  const ValueId x = b.input("x", {DType::F32, {length}}), negated = b.map(Fn::Neg, {x});
  const auto measured = [&](int64_t bound) {
    const Expr size = b.size("a size of the loop", {0, bound}, bound / 2);
    b.graph().sizes.back().is_data_dependent = true;
    return size;
  };
  const auto id = [](const Expr& size) { return size.symbol()->id; };
  const Expr width = measured(36);
  const ValueId loop = b.add(op::Loop{5, 1, {{id(width), length}}});
  const ValueId p = b.add(op::Carry{{length}}, {x, loop}), q = b.add(op::Carry{{length}}, {negated, loop});
  const ValueId all = b.add(op::Carry{{width}}, {x, loop}), more = b.add(op::Concat{0}, {all, q});
  const ValueId next = b.map(Fn::Add, {q, number(b, 0.75)});
  const ValueId first = b.add(op::Reshape{}, {b.add(op::Slice{{0}, {1}, {1}}, {next})});
  const Expr again = b.measure(b.add(op::Cast{DType::I64}, {b.map(Fn::Less, {first, number(b, 1.5)})}), 1, "more");
  const Expr last_width = measured(36), total = measured(30);
  const ValueId repeat =
      b.add(op::Repeat{again, 1, {{id(width), width + length}}, {{id(last_width), width}}, {id(total)}},
            {loop, p, next, q, p, all, more, q});
  output(b, b.add(op::Last{{length}}, {q, repeat}));
  output(b, b.add(op::Last{{last_width}}, {all, repeat}));
  output(b, b.add(op::Stack{0, DType::F32, {total}}, {repeat}));
}

/// Without a seed, the words of every run are the evaluator's.
void draws(Builder& b) {
  const ValueId words = b.add(op::Cast{DType::F32}, {b.add(op::Draw{})});
  output(b, b.map(Fn::Add, {b.input("x", {DType::F32, {2}}), words}));
}

StandaloneCase make_case(std::string name, void (*build)(Builder&)) {
  StandaloneCase result{std::move(name)};
  Builder builder(result.graph);
  build(builder);
  return result;
}

}  // namespace

const std::vector<StandaloneCase>& standalone_cases() {
  static const std::vector<StandaloneCase> cases{make_case("sorts", sorts),
                                                 make_case("scans", scans),
                                                 make_case("scatters", scatters),
                                                 make_case("suppression", suppression<200>),
                                                 make_case("long_suppression", suppression<2500>),
                                                 make_case("recurrences", recurrences),
                                                 make_case("selections", selections),
                                                 make_case("branches", branches),
                                                 make_case("repetition", repetition),
                                                 make_case("draws", draws)};
  return cases;
}

double error_on_device(const Graph& graph, const std::shared_ptr<Device>& device, Backend& backend) {
  Compiled compiled;
  for (const Port& port : graph.inputs) compiled.signature.inputs.push_back({port.name, graph.type(port.value).dtype});
  for (const Port& port : graph.outputs)
    compiled.signature.outputs.push_back({port.name, graph.type(port.value).dtype});
  compiled.plans.push_back(compile(graph, Precision::Fp32, backend));
  runtime::Executor executor(std::make_shared<runtime::PlanSet>(device, std::move(compiled), nullptr));
  const auto run = [&](const std::vector<Tensor>& inputs) {
    Tensors named;
    for (size_t k = 0; k < inputs.size(); ++k) named[graph.inputs[k].name] = inputs[k];
    named = executor.run(named);
    std::vector<Tensor> outputs;
    outputs.reserve(named.size());
    for (const Port& port : graph.outputs) outputs.push_back(named.at(port.name));
    return outputs;
  };

  double error = 0;
  for (const Sizes& sizes : corner_sizes(graph)) {
    for (uint64_t seed = 0; seed < 4; ++seed) {
      const std::vector<Tensor> inputs = random_inputs(graph, sizes, seed), found = run(inputs);
      if (max_error(run(inputs), found) != 0) return std::numeric_limits<double>::infinity();
      error = std::max(error, max_error(found, evaluate(graph, inputs)));
    }
  }
  return error;
}

}  // namespace ingot::testing
