// Chooses the kernel of a convolution or a matrix product, for one set of sizes. The tasks are as in cpu/kernel.h.
#pragma once

#include <memory>

#include "cpu/kernel.h"
#include "cpu/products/weights.h"
#include "cpu/routine.h"

namespace ingot::cpu {

/// Whether the best kernel can apply the task's epilogue, which here may be any.
bool takes_epilogue(const ConvTask& task, const Sizes& sizes, const WeightCache& weights);
bool takes_epilogue(const MatmulTask& task, const Sizes& sizes, const WeightCache& weights);

/// Whether it can at least add a bias and a residual.
bool takes_finish(const ConvTask& task, const WeightCache& weights);
inline bool takes_finish(const MatmulTask&, const WeightCache&) { return true; }

/// The kernel that `prepare_product` would use, for people.
std::string product_name(const ConvTask& task, const Sizes& sizes, const WeightCache& weights);
std::string product_name(const MatmulTask& task, const Sizes& sizes, const WeightCache& weights);

/// Null if the result has no elements.
std::unique_ptr<Routine> prepare_product(const ConvTask& task, const Sizes& sizes, WeightCache& weights);
std::unique_ptr<Routine> prepare_product(const MatmulTask& task, const Sizes& sizes, WeightCache& weights);

}  // namespace ingot::cpu
