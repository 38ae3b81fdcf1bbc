// What the two rows on kernels/attention_tiles.cuh share.
#pragma once

#include "cuda/codegen/attention_match.h"

namespace ingot::cuda {

/// The shared memory for so many queries and staged keys, with so many columns of their values.
int64_t tile_bytes(const Attention& attention, int64_t queries, int64_t keys, int64_t columns);

/// Adds the operands and the softmax, for steps of so many keys. Appends the launches that must come first.
void print_tiles(const Attention& attention, int64_t keys, KernelSource& source, Launches& launches,
                 KernelBuilder& kernel_builder);

/// Whether the sums of so many parts of the keys take little memory.
bool has_room_for_parts(const Attention& attention, int64_t parts, const KernelBuilder& kernel_builder);

/// Adds kParts and the buffer for them, which is [head][query][part][the sums, and then the row's outcome]. Gives the
/// launches that merge the parts and run the epilogue; none for one part.
Launches print_parts(const Attention& attention, int64_t parts, KernelSource& source, KernelBuilder& kernel_builder);

}  // namespace ingot::cuda
