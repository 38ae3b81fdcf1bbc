// The reports in JSON. The keys of a Record are its members' names, and the diagnosis adds its own among them.
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "analysis/profile/report.h"
#include "analysis/profile/wording.h"
#include "base/error.h"

namespace ingot::profiling {

using Json = nlohmann::json;

// The library finds these by the namespace of their types.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Limits, operations_per_second, bytes_per_second, step_seconds, timing_seconds,
                                   call_seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StepRecord, nodes, kernel, precision, waits, runs, operations, bytes, timed_seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Copies, upload_bytes, download_bytes, pageable_upload_seconds, pinned_upload_seconds,
                                   download_seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BatchRecord, batch, seconds, spread)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Retuning, tuned_shapes, seconds, retuned_seconds, spread)

void to_json(Json& json, Residence residence) { json = name_of(residence); }
void from_json(const Json& json, Residence& residence) { residence = parse_residence(json.get<std::string>()); }

// An error that is not finite is written as null.
void to_json(Json& json, const LayerError& layer) {
  json = {{"node", layer.node}, {"tensor", layer.tensor}, {"error", layer.error}};
}
void from_json(const Json& json, LayerError& layer) {
  layer = {json.at("node"), json.at("tensor"), json.at("error").is_null() ? HUGE_VAL : json.at("error").get<double>()};
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Record, device, hardware, precision, shapes, memory, batch, call_seconds,
                                   device_seconds, spread, copies, limits, steps, sweep, retuning, layer_errors, notes)

namespace {

std::string dump(const Json& json, int indent) { return json.dump(indent, ' ', false, Json::error_handler_t::replace); }

/// No measurement is negative or absurdly large or small, and a report is only a few levels deep.
bool check_value(int depth, Json::parse_event_t event, Json& value) {
  constexpr int kDeepest = 8;
  if (depth > kDeepest) fail("it is nested too deeply");
  if (event != Json::parse_event_t::value || !value.is_number()) return true;
  const auto number = value.get<double>();
  if (number != 0 && !(number > 1e-100 && number < 1e100)) fail("no measurement can be {}", number);
  return true;
}

void check_record(const Record& record) {
  const auto require = [](double value, std::string_view key) {
    if (value <= 0) fail("expected '{}' to be above 0, found {}", key, value);
  };
  require(record.device_seconds, "device_seconds");
  require(record.limits.bytes_per_second, "bytes_per_second");
  if (record.limits.operations_per_second.empty()) fail("'operations_per_second' is empty");
  for (const auto& [precision, rate] : record.limits.operations_per_second) require(rate, "operations_per_second");
  int64_t last = 0;
  for (const BatchRecord& point : record.sweep) {
    require(point.seconds, "seconds");
    if (point.batch <= std::exchange(last, point.batch)) fail("expected the sweep's batches to rise from 1 or more");
  }
}

}  // namespace

std::string to_json_text(const Record& record, const Diagnosis& diagnosis) {
  Json report = record;
  for (size_t k = 0; k < record.steps.size(); ++k) {
    const StepVerdict& step = diagnosis.steps[k];
    report["steps"][k].update(
        {{"seconds", step.seconds}, {"share_of_limit", step.share_of_limit()}, {"bound", name_of(step.bound)}});
  }
  for (size_t k = 0; k < record.sweep.size(); ++k) report["sweep"][k]["items_per_second"] = throughput(record.sweep[k]);
  report["kinds"] = Json::array();
  for (const KindTotal& total : diagnosis.kinds) {
    report["kinds"].push_back({{"kind", total.kind},
                               {"steps", total.steps},
                               {"seconds", total.seconds},
                               {"share_of_limit", total.share_of_limit()}});
  }
  Json findings = Json::array();
  for (const Finding& finding : diagnosis.findings) {
    findings.push_back({{"cause", name_of(finding.cause)},
                        {"title", headline(finding, diagnosis.time)},
                        {"evidence", finding.evidence},
                        {"change", finding.change},
                        {"gain_seconds", finding.gain_seconds}});
  }
  const Breakdown& time = diagnosis.time;
  report["time"] = {{"upload", time.upload},     {"compute", time.compute}, {"waits", time.waits},
                    {"download", time.download}, {"host", time.host},       {"total", time.total()}};
  report["findings"] = findings;
  report["steps_seconds"] = diagnosis.steps_seconds;
  report["overlap"] = diagnosis.overlap.empty() ? Json() : Json(diagnosis.overlap);
  report["full_batch"] = diagnosis.full_batch == 0 ? Json() : Json(diagnosis.full_batch);
  return dump(report, 2);
}

Record parse_record(std::string_view json) {
  const auto refuse = [](const std::exception& error) {
    return Error(fmt::format("expected the JSON of `ingot profile`, but: {}", error.what()));
  };
  try {
    auto record = Json::parse(json, check_value).get<Record>();
    check_record(record);
    return record;
  } catch (const Json::exception& error) {
    throw refuse(error);
  } catch (const Error& error) {
    throw refuse(error);
  }
}

// Medians laid end to end, in whole nanoseconds so that no step sticks out of its run.
std::string to_trace(const Record& record, const Diagnosis& diagnosis) {
  enum Track : uint8_t { Call = 1, Steps };
  Json events = Json::array();
  const auto name = [&](std::string_view what, Track track, const std::string& text) {
    events.push_back({{"ph", "M"}, {"name", what}, {"pid", 1}, {"tid", track}, {"args", {{"name", text}}}});
  };
  name("process_name", Call, fmt::format("Ingot, {} on {}", record.precision, record.hardware));
  name("thread_name", Call, "call");
  name("thread_name", Steps, "steps");

  const auto add = [&](Track track, const std::string& text, double& clock, double seconds, const Json& details) {
    const double start = std::round(clock * 1e9), end = std::round((clock += seconds) * 1e9);
    if (seconds == 0) return;
    events.push_back({{"ph", "X"},
                      {"name", text},
                      {"pid", 1},
                      {"tid", track},
                      {"ts", start / 1e3},
                      {"dur", (end - start) / 1e3},
                      {"args", details}});
  };
  const Breakdown& time = diagnosis.time;
  double clock = 0, step_clock = time.upload;
  add(Call, "upload", clock, time.upload, {{"bytes", record.copies.upload_bytes}});
  add(Call, "run", clock, record.device_seconds, {{"waits_seconds", time.waits}});
  add(Call, "download", clock, time.download, {{"bytes", record.copies.download_bytes}});
  add(Call, "host", clock, time.host, Json::object());
  for (size_t k = 0; k < record.steps.size(); ++k) {
    const StepVerdict& verdict = diagnosis.steps[k];
    Json details = record.steps[k];
    details.update({{"bound", name_of(verdict.bound)}, {"share_of_limit", verdict.share_of_limit()}});
    add(Steps, label_of(record.steps[k]), step_clock, verdict.seconds * diagnosis.scale, details);
  }
  return dump({{"traceEvents", events}, {"displayTimeUnit", "ns"}}, -1);
}

}  // namespace ingot::profiling
