#include "compiler/fuse.h"

#include <algorithm>

#include "base/log.h"
#include "compiler/attention.h"
#include "compiler/fusion/data_checks.h"
#include "compiler/fusion/siblings.h"
#include "compiler/fusion/standalone.h"
#include "compiler/fusion/stored_tensors.h"
#include "compiler/fusion/tasks.h"
#include "passes/rewriter.h"

namespace ingot {
namespace {

/// The tasks that run in the place of `node`.
void lower(const fusion::Fusion& fusion, const Node& node, std::vector<Task>& tasks) {
  const ValueId value = node.result;
  if (!fusion.groups.floats(value)) {
    const int group = fusion.groups.of[value];
    if (fusion.groups.list[group].members.back() == value) tasks.push_back(lower_group(fusion, group));
  } else if (const auto runs = fusion.stores.runs.find(value); runs != fusion.stores.runs.end()) {
    for (const fusion::Pieces& pieces : runs->second) tasks.push_back(lower_pieces(fusion, pieces));
  } else if (fusion.stores.stored[value] && !passes::is<op::Input, op::Constant>(node)) {
    tasks.push_back(lower_value(fusion, value));
  }
}

/// The convolution's task, without buffers, strides or an epilogue.
Task sketch_conv(const Graph& graph, const Node& node) {
  const auto operand = [&](int k) {
    const Value& value = graph.values[node.inputs[k]];
    return View{.storage = value.storage, .shape = value.type->shape, .is_quantized = value.is_quantized()};
  };
  return {ConvTask{std::get<op::Conv>(node.op), operand(0), operand(1)}, node.origins};
}

/// Lowering can do without a stored value: an empty one, or indices that have a closed form.
void drop_unread_tasks(Schedule& schedule) {
  std::vector<bool> needed;
  for (const Buffer& buffer : schedule.plan.buffers) needed.push_back(buffer.kind == Buffer::Kind::Output);
  std::vector<Task> kept;
  kept.reserve(schedule.tasks.size());
  for (auto task = schedule.tasks.rbegin(); task != schedule.tasks.rend(); ++task) {
    const auto is_needed = [&](BufferId buffer) -> bool { return needed[buffer]; };
    if (!std::holds_alternative<ReadBack>(task->work) && std::ranges::none_of(writes(*task), is_needed)) continue;
    for (const BufferId buffer : reads(*task)) needed[buffer] = true;
    kept.push_back(std::move(*task));
  }
  std::ranges::reverse(kept);
  schedule.tasks = std::move(kept);
}

/// A copy of an input stands for no node of its own, and is named after the first task that it serves.
void name_copies(std::vector<Task>& tasks) {
  for (auto task = tasks.begin(); task != tasks.end(); ++task) {
    if (!task->origins.empty() || !has_program(*task)) continue;
    const BufferId buffer = writes(*task)[0];
    const auto reader =
        std::find_if(task, tasks.end(), [&](const Task& t) { return std::ranges::count(reads(t), buffer) > 0; });
    if (reader != tasks.end() && !reader->origins.empty()) task->origins = Origins(reader->origins.front());
  }
}

}  // namespace

void fuse(const Graph& graph, Schedule& schedule, const ProgressCallback& progress, const Backend* backend) {
  const fusion::Groups groups = fusion::choose_groups(graph);
  const auto absorbs_input = [&](const Node& conv) {
    const Task task = sketch_conv(graph, conv);
    return backend != nullptr && backend->absorbs_input(std::get<ConvTask>(task.work), schedule.is_strict(task));
  };
  const fusion::Stores stores =
      fusion::choose_stores(graph, groups, absorbs_input, backend != nullptr && backend->reads_parts());
  fusion::Buffers buffers(graph, schedule);
  const std::vector<Phase> phases = find_phases(graph);
  std::set<int> listed;
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    if (n % 64 == 0) report(progress, "fusing", n, graph.nodes.size());
    const Node& node = graph.nodes[n];
    if (is_standalone(node.op)) {
      fusion::lower_standalone(graph, node, phases[node.result], buffers, schedule.tasks);
      continue;
    }
    const size_t first = schedule.tasks.size();
    lower({graph, groups, stores, buffers, listed}, node, schedule.tasks);
    for (Task& task : std::span(schedule.tasks).subspan(first)) task.phase = phases[node.result];
  }
  fusion::order_segments(schedule.tasks);
  schedule.plan.tensors = fusion::list_stored_tensors(graph, stores, buffers);
  drop_unread_tasks(schedule);
  fusion::join_siblings(schedule, backend);
  name_copies(schedule.tasks);
  fusion::settle_data_checks(schedule);
  gather_attention(schedule);
  report(progress, "fusing", graph.nodes.size(), graph.nodes.size());
}

}  // namespace ingot
