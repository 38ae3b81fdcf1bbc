#include "api/profiles.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/wildcard.h"
#include "onnx/open_sizes.h"

namespace ingot::api {
namespace {

using Inputs = std::vector<onnx::Declaration>;
using DimRanges = std::map<std::string, DimRange>;

void check_dims(const Inputs& inputs, const DimRanges& dims) {
  std::set<std::string> names;
  for (const onnx::Declaration& input : inputs) {
    if (!input.shape) continue;
    for (const auto& extent : *input.shape) names.insert(extent.name);
  }
  names.erase("");
  for (const auto& [name, range] : dims) {
    if (!names.contains(name)) {
      fail("expected the name of one of the inputs' dynamic dimensions ({}), found '{}'",
           names.empty() ? "the model names none" : fmt::format("'{}'", fmt::join(names, "', '")), name);
    }
    if (range.min < 0 || range.min > range.opt || range.opt > range.max) {
      fail("dimension '{}': expected 0 <= min <= opt <= max, found {}, {} and {}", name, range.min, range.opt,
           range.max);
    }
  }
}

/// A whole name wins, and then the longest pattern. One that fits no input stays, for the importer to report.
Profile with_whole_names(const Inputs& inputs, const Profile& given) {
  Profile profile = given;
  for (const onnx::Declaration& input : inputs) {
    const Profile::value_type* best = nullptr;
    for (const auto& entry : given) {
      const bool is_whole = std::ranges::count(inputs, entry.first, &onnx::Declaration::name) > 0;
      if (is_whole || !fits_pattern(entry.first, input.name)) continue;
      profile.erase(entry.first);
      if (!best || entry.first.size() > best->first.size()) best = &entry;
    }
    if (best) profile.try_emplace(input.name, best->second);
  }
  return profile;
}

/// Where the profile gives one name several ranges, the others get one that holds them all.
DimRanges named_ranges(const Inputs& inputs, const Profile& profile) {
  DimRanges named;
  for (const onnx::Declaration& input : inputs) {
    if (!input.shape || !profile.contains(input.name)) continue;
    const auto& [min, opt, max] = profile.at(input.name);
    for (size_t axis = 0; axis < std::min({input.shape->size(), min.size(), opt.size(), max.size()}); ++axis) {
      DimRange& range =
          named.try_emplace((*input.shape)[axis].name, DimRange{min[axis], opt[axis], max[axis]}).first->second;
      range = {std::min(range.min, min[axis]), range.opt, std::max(range.max, max[axis])};
    }
  }
  named.erase("");
  return named;
}

}  // namespace

std::vector<Profile> resolve_profiles(const Inputs& inputs, std::vector<Profile> profiles, const DimRanges& dims) {
  check_dims(inputs, dims);
  if (profiles.empty() && !dims.empty()) profiles.emplace_back();
  for (Profile& profile : profiles) {
    profile = with_whole_names(inputs, profile);
    DimRanges named = dims;
    named.merge(named_ranges(inputs, profile));
    for (const onnx::Declaration& input : inputs) {
      if (!input.shape || profile.contains(input.name)) continue;
      if (std::ranges::none_of(*input.shape, [&](const auto& extent) { return named.contains(extent.name); })) continue;
      ShapeRange& range = profile[input.name];
      for (const auto& [value, name] : *input.shape) {
        const DimRange own = value ? DimRange{*value, *value, *value}
                             : named.contains(name)
                                 ? named.at(name)
                                 : DimRange{0, usual_extent(input, range.min.size()), Range::kUnbounded};
        range.min.push_back(own.min);
        range.opt.push_back(own.opt);
        range.max.push_back(own.max);
      }
    }
  }
  return profiles;
}

}  // namespace ingot::api
