// Reads a layer norm or an RMS norm out of a loop program.
#pragma once

#include "compiler/backend.h"
#include "loops/builder.h"

namespace ingot::cuda {

/// result[row, k] = (x[row, k] - mean[row]) * scale[row] * gains[k] + shifts[k]. Both are dense and of one 16-bit type.
struct NormFormula {
  loops::Operand x, result;
  Expr rows;
  int64_t width = 0;
  bool is_centred = false;  // or else the mean is left out
  std::vector<double> gains, shifts;

  /// Appends the code for a row's scale, given its sum and that of its squares.
  std::function<loops::Reg(loops::Builder&, loops::Reg sum, loops::Reg squares)> scale;
};

std::optional<NormFormula> read_norm(const loops::Program& program, const Schedule& schedule);

/// Appends the code for the sum of a row's squared deviations from its mean.
loops::Reg squared_deviations(loops::Builder& builder, loops::Reg sum, loops::Reg squares, int64_t width);

}  // namespace ingot::cuda
