// A step's kind is read from its summary, so that saved profiles have it too.
#include <algorithm>
#include <array>

#include "analysis/profile/diagnosis.h"

namespace ingot::profiling {
namespace {

/// A step that joins several tasks counts as the first kind here that it has.
std::string_view kind_of(const StepRecord& step) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 8> kKinds = {{
      {" attention [", "attention"},
      {" conv ", "convolutions"},
      {" matmul [", "matrix products"},
      {" pool ", "pools"},
      {" reduce max add ", "softmaxes"},
      {" reduce ", "norms and reductions"},
      {" pointwise ", "pointwise"},
      {" copy ", "copies"},
  }};
  if (step.waits) return "waits";
  const std::string tasks = " " + step.kernel.substr(0, step.kernel.find(':')) + " ";
  const auto* found =
      std::ranges::find_if(kKinds, [&](const auto& kind) { return tasks.find(kind.first) != tasks.npos; });
  return found == kKinds.end() ? "other" : found->second;
}

}  // namespace

std::vector<KindTotal> total_by_kind(const Record& record, const std::vector<StepVerdict>& verdicts) {
  std::vector<KindTotal> totals;
  for (size_t k = 0; k < record.steps.size(); ++k) {
    const StepRecord& step = record.steps[k];
    if (step.runs == 0) continue;
    auto total = std::ranges::find(totals, kind_of(step), &KindTotal::kind);
    if (total == totals.end()) total = totals.insert(total, {kind_of(step)});
    total->steps += 1;
    total->seconds += verdicts[k].seconds;
    total->least_seconds += verdicts[k].least_seconds;
  }
  std::ranges::stable_sort(totals, std::greater(), &KindTotal::seconds);
  return totals;
}

}  // namespace ingot::profiling
