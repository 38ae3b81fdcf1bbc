#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "errors.h"
#include "ingot/profile.h"
#include "open.h"
#include "shapes.h"
#include "terminal.h"
#include "trial_inputs.h"

namespace ingot::cli {
namespace {

/// The shapes asked for; else the first profile's `opt`; else those that the first plan is tuned for.
Shapes choose_shapes(const Engine& engine, const std::vector<Profile>& asked) {
  Shapes shapes;
  for (const auto* profiles : {&engine.profiles(), &asked}) {
    if (profiles->empty()) continue;
    for (const auto& [name, range] : profiles->front()) shapes[name] = range.opt;
  }
  std::erase_if(shapes, [&](const auto& shape) { return engine.state().contains(shape.first); });
  const nlohmann::json plans = nlohmann::json::parse(engine.describe()).at("plans");
  return complete_shapes(engine.inputs(), shapes, [&](const TensorInfo& input, int axis) -> int64_t {
    if (!plans.empty() && axis >= 0) return plans[0].at("inputs").at(input.name).at("opt").at(axis);
    fail("input '{0}' has a dynamic shape; choose one with --shape {0}=SHAPE", input.name);
  });
}

}  // namespace

void bench_command(const Arguments& arguments) {
  check_duration(arguments);
  const Engine engine = open_engine(arguments, true);
  const Shapes shapes = choose_shapes(engine, parse_profiles(arguments.shapes, [&] { return engine.inputs(); }));
  Context context = engine.context();
  DeviceTensors inputs;
  for (const auto& [name, dims] : shapes) {
    const auto input = std::ranges::find(engine.inputs(), name, &TensorInfo::name);
    // An unknown name goes on to the run, which reports it beside the right ones.
    inputs[name] = context.upload(make_input(input != engine.inputs().end() ? input->dtype : DType::U8, dims));
  }
  const DeviceTensors outputs = first_run(engine, context, inputs, true);
  clear_progress();
  const RunTimes timing = time_runs(context, inputs, outputs, arguments.duration,
                                    [](std::string_view, size_t, size_t) { stop_if_interrupted(); });
  const auto quantile_ms = [&](double share) {
    return 1e3 * timing.seconds[std::lround(share * static_cast<double>(timing.seconds.size() - 1))];
  };

  const double median = quantile_ms(0.5);
  const size_t runs = timing.seconds.size() * timing.runs_per_sample;
  if (arguments.json) {
    const nlohmann::ordered_json result = {{"device", engine.device()},
                                           {"precision", name_of(engine.precision())},
                                           {"shapes", shapes},
                                           {"runs", runs},
                                           {"runs_per_sample", timing.runs_per_sample},
                                           {"median_ms", median},
                                           {"min_ms", quantile_ms(0)},
                                           {"p90_ms", quantile_ms(0.9)},
                                           {"max_ms", quantile_ms(1)},
                                           {"runs_per_second", 1e3 / median}};
    fmt::print("{}\n", result.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
    return;
  }
  fmt::print("{} on {}\n", name_of(engine.precision()), engine.device());
  for (const auto& [name, dims] : shapes) fmt::print("{}: {}\n", name, to_string(dims));
  fmt::print("median {:.4g} ms (min {:.4g}, p90 {:.4g}, max {:.4g}) over {} runs; {:.1f} runs/s\n", median,
             quantile_ms(0), quantile_ms(0.9), quantile_ms(1), runs, 1e3 / median);
}

}  // namespace ingot::cli
