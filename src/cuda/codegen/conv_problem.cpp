#include "cuda/codegen/conv_problem.h"

#include "base/error.h"
#include "base/tensors.h"
#include "cuda/codegen/packed_weights.h"

namespace ingot::cuda {
namespace {

// One thread runs a point of the program, with all of its loads in flight together.
void print_row_terms(const loops::Program& program, KernelSource& source) {
  Printer printer(program, source);
  std::string body;
  for (const loops::LoopNest& nest : program.nests) {
    if (nest.axes.empty()) {
      body += printer.print(nest.begin, nest.end);
      continue;
    }
    for (loops::Reg reg = nest.begin; reg < nest.end; ++reg) {
      if (program.code[reg].opcode == loops::Opcode::Reduce)
        body += fmt::format("f32 a{0}[1] = {{}};\nconst f32& r{0} = a{0}[0];\n", reg);
    }
    body += fmt::format("UNROLL for (Index i{0} = 0; i{0} < {1}; ++i{0}) {{\n{2}}}\n", nest.axes[0].id,
                        source.index(nest.axes[0].extent), printer.print(nest.begin, nest.end));
  }
  source.add(fmt::format("INLINE void store_row_terms(Index i0) const {{\nconst bool live = true;\n{}}}\n", body));
}

}  // namespace

void print_problem(const ConvProblem& problem, int halo_axes, KernelSource& source, KernelBuilder& kernel_builder) {
  const ConvGeometry& conv = problem.conv;
  source.accessor("weights", add_packed_weights(problem, kernel_builder));
  print_windows(conv, source);
  const std::optional<Bands>& bands = conv.bands;
  source.add(fmt::format("static INLINE u32 first_channel(u32 column) {{ return {}; }}\n",
                         bands ? fmt::format("column / {0} * {1} / {2} * {2}", bands->group_columns,
                                             bands->group_channels, bands->alignment)
                               : "0"));
  if (problem.row_terms != nullptr) print_row_terms(*problem.row_terms, source);
  source.constant("kRowTerms", int{problem.row_terms != nullptr});
  source.constant("kRank", conv.rank);
  source.constant("kRowBytes", conv.row_bytes());
  source.constant("kChunks", conv.chunks());
  source.constant("kPackedColumns", round_up(conv.columns, 32));
  source.constant("kHaloAxes", halo_axes);
  source.extents("walked", {conv.walked(0, halo_axes), conv.walked(1, halo_axes), conv.walked(2, halo_axes)});
}

}  // namespace ingot::cuda
