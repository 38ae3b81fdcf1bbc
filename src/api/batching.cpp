#include "ingot/batching.h"

#include <algorithm>

#include "api/context_impl.h"
#include "api/engine_parts.h"
#include "compiler/compile.h"
#include "graph/rows/rows.h"
#include "plan/engine_file.h"

namespace ingot {
namespace {

Profile ranges_of(const Graph& graph) {
  Sizes opt;
  for (const SizeInfo& size : graph.sizes) opt.push_back(size.opt);
  Profile profile;
  for (const Port& input : graph.inputs) {
    ShapeRange& range = profile[input.name];
    for (const Expr& extent : graph.type(input.value).shape) {
      range.min.push_back(extent.range().lo);
      range.opt.push_back(extent.evaluate(opt));
      range.max.push_back(extent.range().hi);
    }
  }
  return profile;
}

/// Adds the profile, or the reason against it.
void examine(const onnx::Model& model, const Profile& profile, Batching& batching) {
  try {
    const Graph graph = simplify_graph(model.import(profile));
    const Profile ranges = ranges_of(graph);
    if (const auto dependence = rows::find_dependence(graph)) {
      batching.obstacle = *dependence;
    } else if (std::ranges::all_of(ranges,
                                   [](const auto& input) { return input.second.max[0] == Range::kUnbounded; })) {
      batching.obstacle = "the batch has no bound; build with a range of shapes";
    } else {
      batching.profiles.push_back(ranges);
    }
  } catch (const onnx::NeedsSpecialization& reason) {
    batching.obstacle = fmt::format("the graph is not known before a run ({})", reason.what());
  }
}

}  // namespace

Batching find_batching(const Engine& engine) {
  const api::EngineScope scope(api::environment_of(engine));
  return reporting_errors([&] {
    const Recipe recipe = api::recipe_of(engine);
    const onnx::Model model(onnx::Source{recipe.model, recipe.external});
    Batching batching;
    if (!recipe.state.empty()) return Batching{.obstacle = "the engine has state"};
    for (const Profile& profile : recipe.profiles.empty() ? std::vector<Profile>(1) : recipe.profiles) {
      examine(model, profile, batching);
    }
    return batching;
  });
}

}  // namespace ingot
