#pragma once

#include "cuda/codegen/kernel_builder.h"

namespace ingot::cuda {

/// The task's work as one loop program: empty if it has none.
loops::Program plain_loops(const Task& task);

/// The likeliest way to spread the program over threads, at the sizes that the plan is tuned for.
Launches loop_launches(const loops::Program& program, KernelBuilder& kernel_builder);

/// Sets the first `count` integers of a buffer.
Launches fill_launches(loops::Operand to, const Expr& count, int64_t value, KernelBuilder& kernel_builder);

/// Appends a copy of `view` into scratch space, and returns the view of that. Its innermost axis is padded to a
/// multiple of `alignment` elements.
View copy_view(const View& view, DType storage, const Layout& layout, int64_t alignment, const std::string& use,
               Launches& launches, KernelBuilder& kernel_builder);

}  // namespace ingot::cuda
