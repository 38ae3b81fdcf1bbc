#include "plan/options_json.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace ingot {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ShapeRange, min, opt, max)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PluginName, op, version, library)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Widening, ranges, floors, is_total)

std::string options_to_json(const Recipe& recipe) {
  std::map<std::string, std::string> pins;
  for (const auto& [name, precision] : recipe.layer_precisions) pins[name] = name_of(precision);
  try {
    return nlohmann::json{{"device", recipe.device},
                          {"precision", name_of(recipe.precision)},
                          {"profiles", recipe.profiles},
                          {"effort", recipe.effort},
                          {"layer_precisions", pins},
                          {"ranges", recipe.ranges},
                          {"metadata", recipe.metadata},
                          {"plugins", recipe.plugins},
                          {"calibration", recipe.calibration},
                          {"widening", recipe.widening},
                          {"hints", recipe.hints},
                          {"seed", recipe.seed ? nlohmann::json(*recipe.seed) : nlohmann::json()}}
        .dump();
  } catch (const nlohmann::json::exception& error) {
    fail("cannot save the build options, since a name or the metadata is not UTF-8: {}", error.what());
  }
}

void options_from_json(std::string_view text, Recipe& recipe) {
  try {
    const auto options = nlohmann::json::parse(text);
    options.at("device").get_to(recipe.device);
    recipe.precision = parse_precision(options.at("precision").get<std::string>());
    options.at("profiles").get_to(recipe.profiles);
    recipe.effort = std::clamp(options.value("effort", recipe.effort), 0, kMostEffort);
    for (const auto& [name, precision] : options.value("layer_precisions", std::map<std::string, std::string>())) {
      recipe.layer_precisions[name] = parse_precision(precision);
    }
    recipe.ranges = options.value("ranges", ValueRanges());
    recipe.calibration = options.value("calibration", Calibration());
    recipe.widening = options.value("widening", Widening());
    recipe.hints = options.value("hints", Shapes());
    if (const auto seed = options.value("seed", nlohmann::json()); !seed.is_null()) recipe.seed = seed.get<uint64_t>();
    recipe.metadata = options.value("metadata", recipe.metadata);
    recipe.plugins = options.value("plugins", std::vector<PluginName>());
  } catch (const nlohmann::json::exception& error) {
    fail(ErrorKind::Model, "the engine's build options are damaged: {}", error.what());
  }
}

}  // namespace ingot
