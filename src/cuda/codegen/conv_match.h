// What the rows of kernels/conv.cuh, gather_conv.cuh and skinny_gemm.cuh share: all but their tilings.
#pragma once

#include "cuda/codegen/conv_problem.h"
#include "cuda/codegen/templates.h"

namespace ingot::cuda {

/// Matches a convolution or matrix product with constant weights, and takes in an upsampling before it, a gate or a
/// rotation after it, and the parts of folded norms on either side. The match holds one ConvProblem, or for a grouped
/// convolution one for each width of its bands.
std::optional<Match> match_conv(const Site& site, const KernelBuilder& kernel_builder);
/// The same, but the weights may be codes.
std::optional<Match> match_product(const Site& site, const KernelBuilder& kernel_builder);

/// The tiling of a Config of such a match.
template <class Tiling>
struct TiledConv {
  const ConvProblem* problem;  // one of the match's
  Tiling tiling;
  bool inlines_terms = false;  // the kernel itself stores the problem's row terms

  std::string suffix() const { return inlines_terms ? ", row terms inline" : ""; }
};

/// Whether that pays in a kernel whose warps take so many tiles one after another.
bool inlines_row_terms(const ConvProblem& problem, int64_t rounds);

/// The configs that `tile` gives for the match's likeliest problems.
std::vector<Config> conv_configs(const Match& match, const ConfigRequest& request,
                                 std::vector<Config> (*tile)(const ConvProblem&, const EpilogueCost&,
                                                             const ConfigRequest&));

/// Appends what must run before the kernel: the row terms, and copies that start each pixel at a multiple of 16 bytes.
/// Gives the problem that is left.
ConvProblem prepared(ConvProblem problem, bool inlines_terms, Launches& launches, KernelBuilder& kernel_builder);

}  // namespace ingot::cuda
