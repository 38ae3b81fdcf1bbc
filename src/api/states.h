// What the compiler does for an engine with state: it pairs the ports, and adds a plan for one token at a time.
#pragma once

#include "onnx/import.h"
#include "plan/signature.h"

namespace ingot::api {

using StatePairs = std::map<std::string, std::string>;  // outputs by input

/// The whole names that the patterns stand for, and with `finds_usual` also the pairs that exporters usually write.
StatePairs pair_states(const onnx::Model& model, const StatePairs& patterns, bool finds_usual);

/// The model with its ports in the order of a plan's.
onnx::Model with_states_last(const onnx::Model& model, const StatePairs& pairs);

/// Of such a model, without the limits.
Signature signature_of(const onnx::Model& model, const StatePairs& pairs);

/// Says which of the graph's ports are states.
Graph with_states(Graph graph, const Signature& signature);

/// What a plan is compiled for, as Model::import_around takes it.
struct Stage {
  Profile profile;
  Shapes hints;
};

struct DecodingStages {
  Stage prompt;                // many tokens, tuned for an empty cache
  std::optional<Stage> token;  // one, after a long cache; absent if the number is fixed
};

/// Nothing unless the graph, which has the profile's ranges and its states, appends to one of them. An open cache is
/// tuned for `usual_cache` positions.
std::optional<DecodingStages> find_stages(const Graph& graph, const Profile& profile, int64_t usual_cache);

}  // namespace ingot::api
