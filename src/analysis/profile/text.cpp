// The report for a terminal.
#include <algorithm>
#include <numeric>

#include "analysis/lines.h"
#include "analysis/profile/report.h"
#include "analysis/profile/wording.h"

namespace ingot::profiling {
namespace {

constexpr size_t kMostSteps = 10;

void add_summary(Lines& page, const Record& record, const Breakdown& time) {
  page.line("{} on {} ({}) at {}", record.precision, record.device, record.hardware, describe(record.shapes));
  page.line("call    {}{}: upload {}, compute {}, waits {}, download {}, host {}", duration(time.total()),
            record.on_cpu() ? "" : fmt::format(" from {} memory", name_of(record.memory)), duration(time.upload),
            duration(time.compute), duration(time.waits), duration(time.download), duration(time.host));
  std::string rates;
  for (const auto& [precision, rate] : record.limits.operations_per_second) {
    rates += fmt::format("{} in {}, ", quantity(rate, "FLOP/s"), precision);
  }
  page.line("limits  {}{}, {} a step", rates, quantity(record.limits.bytes_per_second, "B/s"),
            duration(record.limits.step_seconds));
}

void add_findings(Lines& page, const Diagnosis& diagnosis) {
  page.line("");
  if (diagnosis.findings.empty()) page.line("No single cause takes a tenth of a call.");
  int number = 0;
  for (const Finding& finding : diagnosis.findings) {
    page.line("{}. {}", ++number, headline(finding, diagnosis.time));
    page.line("   {}", finding.evidence);
    page.line("   {}", finding.change);
  }
}

void add_sweep(Lines& page, const Record& record, int64_t full_batch) {
  if (record.sweep.size() < 2) return;
  page.line("");
  page.line("{:>7} {:>9} {:>12}", "batch", "latency", "items/s");
  for (const BatchRecord& point : record.sweep) {
    page.line("{:>7} {:>9} {:>12.1f}{}", point.batch, duration(point.seconds), throughput(point),
              point.batch == full_batch ? "  the device is full" : "");
  }
  if (full_batch == 0) page.line("Throughput does not level off within these batches.");
}

void add_kinds(Lines& page, const Diagnosis& diagnosis) {
  if (diagnosis.kinds.empty()) return;
  const auto row = [&](const auto&... cells) { page.line("{:<20} {:>5} {:>9} {:>5} {:>8}", cells...); };
  page.line("");
  row("kind", "steps", "time", "share", "of limit");
  for (const KindTotal& total : diagnosis.kinds) {
    row(total.kind, total.steps, duration(total.seconds),
        percent(total.seconds > 0 ? total.seconds / diagnosis.steps_seconds : 0), percent(total.share_of_limit()));
  }
}

void add_steps(Lines& page, const Record& record, const Diagnosis& diagnosis) {
  std::vector<size_t> order(record.steps.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t k) { return diagnosis.steps[k].seconds; });
  order.resize(std::min(order.size(), kMostSteps));

  page.line("");
  const auto row = [&](const auto&... cells) {
    page.line("{:>4} {:>9} {:>5} {:<5} {:>11} {:>8} {:>8} {:<10}  {}", cells...);
  };
  row("step", "time", "share", "type", "operations", "bytes", "of limit", "bound", "nodes: kernel");
  double rest = diagnosis.steps_seconds;
  for (const size_t k : order) {
    const StepRecord& step = record.steps[k];
    const StepVerdict& verdict = diagnosis.steps[k];
    row(k, duration(verdict.seconds), percent(verdict.seconds > 0 ? verdict.seconds / diagnosis.steps_seconds : 0),
        step.precision, step.operations > 0 ? quantity(step.operations, "FLOP") : "", quantity(step.bytes, "B"),
        percent(verdict.share_of_limit()), name_of(verdict.bound),
        fmt::format("{}{}{}", step.nodes.empty() ? "" : label_of(step) + ": ", step.kernel,
                    step.runs == 1 ? "" : fmt::format(", {} times", step.runs)));
    rest -= verdict.seconds;
  }
  if (const size_t more = record.steps.size() - order.size(); more > 0) {
    page.line("{:>4} {:>9}  in {} more, which --json and --html list", "", duration(std::max(rest, 0.0)), more);
  }
  if (!diagnosis.overlap.empty()) return page.line("{}", diagnosis.overlap);
  page.line("The steps add up to {}, and a whole run takes {}.", duration(diagnosis.steps_seconds),
            duration(record.device_seconds));
}

}  // namespace

std::string to_text(const Record& record, const Diagnosis& diagnosis) {
  Lines page;
  add_summary(page, record, diagnosis.time);
  add_findings(page, diagnosis);
  add_sweep(page, record, diagnosis.full_batch);
  add_kinds(page, diagnosis);
  add_steps(page, record, diagnosis);
  if (!record.layer_errors.empty()) {
    const LayerError worst = std::ranges::max(record.layer_errors, {}, &LayerError::error);
    page.line("The largest error from strict fp32 is {:.1e}, after '{}'.", worst.error, worst.node);
  }
  for (const std::string& note : record.notes) page.line("note: {}", note);
  page.text.pop_back();
  return page.text;
}

}  // namespace ingot::profiling
