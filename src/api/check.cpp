#include "ingot/check.h"

#include <utility>

#include "analysis/check/check.h"
#include "api/context_impl.h"
#include "api/devices.h"
#include "api/engine_parts.h"
#include "api/model_compiler.h"
#include "base/log.h"

namespace ingot {

CheckReport check(const Engine& engine, const CheckOptions& options) {
  const api::EngineScope scope(api::environment_of(engine));
  return reporting_errors([&] {
    const std::shared_ptr<Device> device = api::open_device(engine.device());
    const auto compile = [&](const Recipe& recipe, const std::vector<Tensors>& given = {}) {
      return api::compile_plans(recipe, device, options.progress, given);
    };
    Recipe recipe = api::recipe_of(engine);
    const bool has_state = !std::exchange(recipe.state, {}).empty();
    if (has_state) log(Severity::Notice, "the model is checked with its states as ordinary inputs and outputs");
    std::vector<Tensors> samples = options.samples;
    for (Tensors& sample : samples) sample = api::plans_of(engine)->signature().with_starting_states(std::move(sample));
    const checking::Findings findings =
        checking::examine(recipe, has_state ? compile(recipe) : api::plans_of(engine), compile,
                          {samples, options.tolerance, options.repro, options.repro_real_data, options.python,
                           options.progress, [&](const Recipe& other) { return compile(other, samples); }});
    return CheckReport{findings.passed(), to_text(findings), to_json(findings)};
  });
}

}  // namespace ingot
