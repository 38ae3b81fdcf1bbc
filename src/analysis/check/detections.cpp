#include "analysis/check/detections.h"

#include <utility>

#include "analysis/check/values.h"
#include "base/tensors.h"
#include "onnx/visit.h"

namespace ingot::checking {
namespace {

using Errors = std::map<std::string, double>;

/// Matching takes time with the square of the rows.
constexpr double kMostMatchingWork = 2e9;
/// A row may be this many tolerances from its match.
constexpr double kMatchingSlack = 8;

/// One output on one side, as [items, rows, width].
struct Table {
  Table(const Tensor& tensor, size_t axis)
      : values(converted(tensor, DType::F64)),
        rows(tensor.dims()[axis]),
        width(element_count(Dims(tensor.dims().begin() + static_cast<int>(axis) + 1, tensor.dims().end()))) {}

  std::span<const double> row(int64_t item, int64_t index) const {
    return {values.data<double>() + (item * rows + index) * width, static_cast<size_t>(width)};
  }

  Tensor values;
  int64_t rows, width;
};

struct Member {
  std::string name;
  Table found, expected;
  DType dtype;
  double scale;
  std::vector<double> kept_found = {}, kept_expected = {};  // the matched rows
};

double distance(const std::vector<Member>& members, int64_t item, int64_t found, int64_t expected) {
  double worst = 0;
  for (const Member& member : members) {
    const std::span a = member.found.row(item, found), b = member.expected.row(item, expected);
    double squares = 0;
    for (size_t k = 0; k < a.size(); ++k) squares += a[k] == b[k] ? 0 : (a[k] - b[k]) * (a[k] - b[k]);
    if (std::isnan(squares) || (squares > 0 && !is_float(member.dtype))) return kInfinity;
    if (squares > 0) worst = std::max(worst, std::sqrt(squares / static_cast<double>(a.size())) / member.scale);
  }
  return worst;
}

/// Whether some column of scores falls on this side, and the row ties there with the last one of the other side.
bool is_at_the_cut(const std::vector<Member>& members, Table Member::*side, Table Member::*other, int64_t item,
                   int64_t index, double tolerance) {
  for (const Member& member : members) {
    const Table &own = member.*side, &rest = member.*other;
    for (int64_t column = 0; is_float(member.dtype) && rest.rows > 0 && column < own.width; ++column) {
      const auto score = [&](int64_t row) { return own.row(item, row)[column]; };
      bool falls = score(0) > score(own.rows - 1);
      for (int64_t row = 1; falls && row < own.rows; ++row) falls = score(row - 1) >= score(row);
      const double last = rest.row(item, rest.rows - 1)[column];
      if (falls && score(index) <= last + tolerance * std::abs(last)) return true;
    }
  }
  return false;
}

Errors compare_sets(std::vector<Member> members, int64_t items, double tolerance) {
  const int64_t found_rows = members[0].found.rows, expected_rows = members[0].expected.rows;
  double unmatched = 0;
  for (int64_t item = 0; item < items; ++item) {
    std::vector<bool> is_taken(found_rows);
    int64_t missing = 0, extra = 0;
    for (int64_t row = 0; row < expected_rows; ++row) {
      std::pair<double, int64_t> best{kMatchingSlack * tolerance, -1};
      for (int64_t other = 0; other < found_rows; ++other) {
        if (!is_taken[other]) best = std::min(best, {distance(members, item, other, row), other});
      }
      if (best.second < 0) {
        missing += !is_at_the_cut(members, &Member::expected, &Member::found, item, row, tolerance);
        continue;
      }
      is_taken[best.second] = true;
      for (Member& member : members) {
        std::ranges::copy(member.found.row(item, best.second), std::back_inserter(member.kept_found));
        std::ranges::copy(member.expected.row(item, row), std::back_inserter(member.kept_expected));
      }
    }
    for (int64_t row = 0; row < found_rows; ++row)
      extra += !is_taken[row] && !is_at_the_cut(members, &Member::found, &Member::expected, item, row, tolerance);
    unmatched += static_cast<double>(std::max(missing, extra));
  }
  const double share = unmatched / static_cast<double>(items * std::max(found_rows, expected_rows));
  const auto as_tensor = [](const std::vector<double>& values) {
    Tensor tensor(DType::F64, {std::ssize(values)});
    std::ranges::copy(values, tensor.data<double>());
    return tensor;
  };
  Errors errors;
  for (const Member& member : members)
    errors[member.name] = std::max(share, error_of(as_tensor(member.kept_found), as_tensor(member.kept_expected)));
  return errors;
}

}  // namespace

bool ranks_rows(const onnx::ModelDef& model) {
  bool found = false;
  onnx::visit_nodes(model, [&](const onnx::NodeDef& node, const std::string&) {
    found |= node.type == "TopK" || node.type == "NonMaxSuppression" || node.type.find("NMS") != std::string::npos;
  });
  return found;
}

Errors errors_as_sets(const Tensors& found, const Tensors& expected, double tolerance) {
  Errors errors;
  for (const auto& [name, tensor] : found) errors[name] = error_of(tensor, expected.at(name));
  // The rows lie along the first axis, or along the second after a batch.
  for (const size_t axis : {1, 0}) {
    std::map<Dims, std::vector<std::string>> groups;  // by the items, and the rows of either side
    for (const auto& [name, tensor] : found) {
      Dims own = tensor.dims();
      const Dims& wanted = expected.at(name).dims();
      if (own.size() != wanted.size() || own.size() <= axis) continue;
      const int64_t rows = std::exchange(own[axis], wanted[axis]);
      if (own == wanted) groups[{axis == 1 ? own[0] : 1, rows, wanted[axis]}].push_back(name);
    }
    for (const auto& [key, names] : groups) {
      const auto worst = [&names = names](const Errors& all) {
        return all.at(std::ranges::max(names, {}, [&](const std::string& name) { return all.at(name); }));
      };
      double work = 0;
      for (const std::string& name : names) work += static_cast<double>(expected.at(name).count() * key[1]);
      if (worst(errors) <= tolerance || work > kMostMatchingWork || key[0] == 0) continue;
      // The numbers within one row of boxes are no set.
      if (axis == 1 && names.size() == 1 && found.at(names[0]).dims().size() == 2 && key[0] > 1) continue;
      std::vector<Member> members;
      for (const std::string& name : names) {
        const Tensor& wanted = expected.at(name);
        members.push_back(
            {name, {found.at(name), axis}, {wanted, axis}, wanted.dtype(), measure(wanted).root_mean_square()});
      }
      if (const Errors as_sets = compare_sets(std::move(members), key[0], tolerance); worst(as_sets) < worst(errors)) {
        for (const auto& [name, error] : as_sets) errors[name] = error;
      }
    }
  }
  return errors;
}

}  // namespace ingot::checking
