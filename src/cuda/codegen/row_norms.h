// Layer norms and RMS norms between matrix products, folded into those products.
//
// The product after the norm reads the raw rows. Its weights take the norm's gains, and are centred so that a row's
// mean drops out. Its epilogue then applies one scale to each row. The norm leaves two small tasks, which the products'
// kernels take in: one for the moments of each 32 columns, and one that makes a row's terms, its scale and mean, of
// them. Where the weights must stay as they are, the product before an RMS norm also stores its rows times the gains.
#pragma once

#include "cuda/codegen/epilogue.h"

namespace ingot::cuda {

/// Folds each norm whose 16-bit input comes from a product's epilogue, and whose result only products read: as their
/// operand, or as a residual.
void fold_row_norms(Schedule& schedule, const Target& target);

/// Set if the task takes the moments of a result of this epilogue, which is a matrix.
std::optional<RowMoments> row_moments_in(const LoopTask& task, const loops::Program& epilogue);

/// Whether the task makes row terms, of which this epilogue loads only those of its own row.
bool gives_row_terms(const LoopTask& task, const loops::Program& epilogue);

}  // namespace ingot::cuda
