// Values that are only another way to walk a stored one.
#pragma once

#include "passes/strides.h"

namespace ingot::fusion {

/// Whether a Reshape, Transpose or Broadcast makes the value.
bool is_view(const Graph& graph, ValueId value);

/// The first value behind `value` that is stored, or is no view.
ValueId view_base(const Graph& graph, const std::vector<bool>& stored, ValueId value);

/// The same for operand `k` of a convolution or matrix product. A batched product also sees through forward slices.
ValueId operand_base(const Graph& graph, const std::vector<bool>& stored, const Node& node, int k);

/// The strides of `value`, given those of `base`, which lies behind it. Absent if strides cannot say it.
std::optional<passes::Strides> view_strides(const Graph& graph, ValueId value, ValueId base,
                                            const passes::Strides& base_strides);

/// Where `value` starts among the channels of `base`, if it is `base` or a range of those, and they are innermost.
std::optional<Expr> channel_range(const Graph& graph, ValueId value, ValueId base);

/// Operand `k` of a convolution or matrix product as its task would read it from the buffer of `base`, if it can.
std::optional<passes::Strided> operand_view(const Graph& graph, const Node& node, int k, ValueId base);

}  // namespace ingot::fusion
