// What the rows of kernels/attention.cuh and wgmma_attention.cuh share.
#pragma once

#include "compiler/attention.h"
#include "cuda/codegen/epilogue.h"
#include "cuda/codegen/key_spans.h"
#include "cuda/codegen/templates.h"

namespace ingot::cuda {

/// The match holds an Attention.
std::optional<Match> match_attention(const Site& site, const KernelBuilder& kernel_builder);

/// Whether the heads' widths are constant, and there is always a key.
bool can_tile(const Attention& attention);

/// The first `count` tilings of the ranking.
template <class Tiling>
std::vector<Config> attention_configs(const std::multimap<double, Tiling>& ranked, size_t count,
                                      const Attention& attention) {
  return best_configs(ranked, count, [&](const Tiling& tiling) {
    return tiling.name() + (finds_spans(attention) ? ", skipping masked keys" : "");
  });
}

/// Q, K and V as [batch..., token, channel], with the channels running through memory from multiples of 16 bytes.
/// Appends the copies that this takes.
struct TokenRows {
  View q, k, v;
};
TokenRows in_token_rows(const Attention& attention, Launches& launches, KernelBuilder& kernel_builder);

/// Whether the softmax may have to run the printed logits or weights, which takes registers.
bool runs_programs(const Attention& attention, const KernelBuilder& kernel_builder);

/// The loads of the logits that repeat from one step of so many keys to the next, as those of a position bias by an
/// image's columns do. They are made once for each tile, before its operands arrive.
std::vector<loops::Reg> periodic_loads(const Attention& attention, int64_t keys);

/// Adds what kernels/online_softmax.cuh uses, for steps of so many keys in runs of `run`. Appends the launches that
/// must come first.
void print_softmax(const Attention& attention, int64_t keys, int run, KernelSource& source, Launches& launches,
                   KernelBuilder& kernel_builder);

}  // namespace ingot::cuda
