#pragma once

#include <gmock/gmock.h>

#include "graph/evaluate.h"
#include "passes/passes.h"
#include "support/data.h"
#include "support/network.h"

namespace ingot::testing {

class PassTest : public ::testing::Test {
 protected:
  /// Makes `value` an output, runs the pass, and compares the numbers of the graphs before and after.
  Graph run(const std::function<std::optional<Graph>(const Graph&)>& pass, ValueId value) {
    net.output("y", value);
    Graph after = pass(before).value_or(before);
    verify(after, "the pass under test");
    for (const Sizes& sizes : corner_sizes(before)) {
      const std::vector<Tensor> inputs = random_inputs(before, sizes);
      EXPECT_LE(max_error(evaluate(after, inputs), evaluate(before, inputs)), 1e-6) << to_string(after);
    }
    return after;
  }

  /// The graph's text without its inputs, constants, broadcasts, value numbers and types.
  static std::vector<std::string> steps(const Graph& graph) {
    std::vector<std::string> lines;
    std::istringstream text(to_string(graph));
    for (std::string line; std::getline(text, line) && line[0] == '%';) {
      const size_t name = line.find("= ") + 2, operands = line.find("(%");
      if (operands == std::string::npos || line.compare(name, 9, "broadcast") == 0) continue;
      const size_t placement = std::min(line.find(" as ", operands), line.find(" layout", operands));
      lines.push_back(line.substr(name, operands - name) + line.substr(std::min(placement, line.size())));
    }
    return lines;
  }

  Graph before;
  Network net{before};
  Expr batch = net.size("batch", {1, 3}, 2);
};

}  // namespace ingot::testing
