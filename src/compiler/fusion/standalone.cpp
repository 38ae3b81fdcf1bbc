#include "compiler/fusion/standalone.h"

#include <algorithm>

#include "base/error.h"
#include "loops/builder.h"
#include "passes/rewriter.h"

namespace ingot::fusion {
namespace {

loops::Program copy_program(loops::Operand from, loops::Operand to, const Expr& count) {
  loops::Builder builder;
  const Expr index = builder.add_axis(count);
  if (count != 0) builder.store(to, index, builder.load(from, index, {}));
  return builder.finish();
}

/// The tasks of one of a loop's primitives.
struct LoopLowering {
  const Graph& graph;
  const Node& node;
  const Phase& phase;
  Buffers& buffers;
  std::vector<Task>& tasks;

  void copy(loops::Operand from, loops::Operand to, ValueId like, const Phase& when) const {
    tasks.push_back({LoopTask{copy_program(from, to, product(graph.type(like).shape))}, node.origins, when});
  }
  void add(LoopEdge edge) const { tasks.push_back({ReadBack{.loop = std::move(edge)}, node.origins, {phase.segment}}); }

  void operator()(const auto&) const {}
  void operator()(const op::Loop& op) const { add({.when = op.when, .count = op.count, .sizes = op.sizes}); }
  void operator()(const op::Carry&) const {
    copy(buffers[node.inputs[0]], buffers[node.result], node.inputs[0], {phase.segment - 1, phase.when});
  }
  void operator()(const op::Last&) const { copy(buffers[node.inputs[0]], buffers[node.result], node.result, phase); }

  void operator()(const op::Repeat& op) const {
    // A carried value is about to be overwritten.
    const auto lasting = [&](ValueId v) {
      if (!graph.made_by<op::Carry>(v)) return buffers[v];
      const loops::Operand spare = buffers.spare(v);
      copy(buffers[v], spare, v, {phase.segment - 2, op.when});
      return spare;
    };
    LoopEdge edge{.opens = false, .when = op.condition, .sizes = op.sizes, .exits = op.exits};
    const size_t first_rows = node.inputs.size() - op.totals.size();
    for (size_t k = 1; k < first_rows; k += 2) {
      const ValueId carry = node.inputs[k], next = node.inputs[k + 1];
      if (next != carry) copy(lasting(next), buffers[carry], next, {phase.segment - 1, op.when});
      edge.carried.push_back(buffers[carry].buffer);
    }
    for (size_t k = first_rows; k < node.inputs.size(); ++k) {
      const Type& type = graph.type(node.inputs[k]);
      edge.rows.push_back({op.totals[k - first_rows], type.shape[0],
                           product(std::span(type.shape).subspan(1)) * static_cast<int64_t>(size_of(type.dtype)),
                           lasting(node.inputs[k]).buffer});
    }
    add(std::move(edge));
  }

  void operator()(const op::Stack& op) const {
    for (Task& task : tasks) {
      auto* edge = std::get_if<ReadBack>(&task.work);
      if (!edge || !edge->loop) continue;
      for (LoopEdge::Rows& rows : edge->loop->rows) {
        if (rows.total == graph.made_by<op::Repeat>(node.inputs[0])->totals[op.index])
          rows.to = buffers[node.result].buffer;
      }
    }
  }
};

/// Where the plugin writes each result: in the buffer of its op::Result, or in one that nothing reads.
std::vector<View> result_views(const Graph& graph, const Node& node, Buffers& buffers) {
  const auto& custom = std::get<op::Custom>(node.op);
  std::vector<View> views;
  for (int k = 0; k < custom.shapes.size(); ++k) {
    const Shape& shape = custom.shapes[k];
    const auto reader = std::ranges::find_if(graph.nodes, [&](const Node& other) {
      const auto* result = std::get_if<op::Result>(&other.op);
      return result && result->index == k && other.inputs[0] == node.result;
    });
    const BufferId buffer = reader != graph.nodes.end()
                                ? buffers[reader->result].buffer
                                : buffers.scratch(product(shape) * static_cast<int64_t>(size_of(custom.dtypes[k])));
    views.push_back({buffer, custom.dtypes[k], shape, dense_strides(shape, row_major(shape.size()))});
  }
  return views;
}

}  // namespace

void lower_standalone(const Graph& graph, const Node& node, const Phase& phase, Buffers& buffers,
                      std::vector<Task>& tasks) {
  const auto view = [&](ValueId v) {
    const Value& value = graph.values[v];
    return View{buffers[v].buffer, value.storage, value.type->shape, dense_strides(value.type->shape, value.layout)};
  };
  if (const auto* measure = std::get_if<op::Measure>(&node.op)) {
    const ReadBack::Count count{measure->size, buffers[node.inputs[0]].buffer, phase.when,
                                graph.sizes[measure->size].name};
    tasks.push_back({ReadBack{{count}}, node.origins, {phase.segment}});
  } else if (const auto* choose = std::get_if<op::Choose>(&node.op)) {
    for (int k = 0; k < 2; ++k) {
      const ValueId v = node.inputs[k];
      tasks.push_back({LoopTask{copy_program(buffers[v], buffers[node.result], product(graph.type(v).shape))},
                       node.origins,
                       {phase.segment, min(phase.when, k == 0 ? choose->condition : 1 - choose->condition)}});
    }
  } else if (passes::is<op::Loop, op::Carry, op::Repeat, op::Last, op::Stack>(node)) {
    std::visit(LoopLowering{graph, node, phase, buffers, tasks}, node.op);
  } else if (const auto* custom = std::get_if<op::Custom>(&node.op)) {
    PluginTask task{.call = custom->call, .results = result_views(graph, node, buffers)};
    for (const ValueId v : node.inputs) task.operands.push_back(view(v));
    tasks.push_back({std::move(task), Origins(custom->call->node), phase});
  } else if (!passes::is<op::Result, op::Draw>(node)) {
    StandaloneTask task{.result = view(node.result)};
    for (const ValueId v : node.inputs) task.operands.push_back(view(v));
    std::visit(
        [&](const auto& op) {
          if constexpr (std::is_assignable_v<decltype(task.op), decltype(op)>) {
            task.op = op;
          } else {
            internal_error("StandaloneTask does not list the primitive");
          }
        },
        node.op);
    tasks.push_back({std::move(task), node.origins, phase});
  }
}

void order_segments(std::vector<Task>& tasks) {
  std::vector<size_t> order(tasks.size());
  std::ranges::generate(order, [next = size_t{0}]() mutable { return next++; });
  std::ranges::sort(order, {}, [&](size_t t) {
    return std::tuple(tasks[t].phase.segment, !std::holds_alternative<ReadBack>(tasks[t].work), t);
  });
  std::vector<Task> ordered;
  ordered.reserve(tasks.size());
  for (const size_t t : order) {
    Task& task = tasks[t];
    const auto* more = std::get_if<ReadBack>(&task.work);
    if (more && !ordered.empty() && ordered.back().phase.segment == task.phase.segment) {
      std::get<ReadBack>(ordered.back().work).counts.push_back(more->counts[0]);
      ordered.back().origins = joined(ordered.back().origins, task.origins);
    } else {
      ordered.push_back(std::move(task));
    }
  }
  tasks = std::move(ordered);
}

void defer_guards(Schedule& schedule) {
  for (auto task = schedule.tasks.rbegin(); task != schedule.tasks.rend(); ++task) {
    auto* read_back = std::get_if<ReadBack>(&task->work);
    if (!read_back) continue;
    const auto is_settled_here = [&](const ShapeGuard& guard) {
      return std::ranges::any_of(read_back->sizes(), [&](int size) {
        return guard.nonnegative.uses({Symbol::Kind::Size, size});
      });
    };
    std::ranges::copy_if(schedule.plan.guards, std::back_inserter(read_back->guards), is_settled_here);
    std::erase_if(schedule.plan.guards, is_settled_here);
  }
}

}  // namespace ingot::fusion
