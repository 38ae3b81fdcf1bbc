#include "cuda/codegen/conv_problem.h"

#include "base/error.h"
#include "base/tensors.h"
#include "cuda/codegen/packed_weights.h"

namespace ingot::cuda {

void ConvProblem::pair_sums(int64_t outputs, int64_t run) {
  conv.sums = form.sums = 2;
  conv.columns = 2 * round_up(outputs, 32);
  layout.pairs = outputs;
  layout.pair_run = run;
  layout.pair_distance = run * layout.column_stride;
}

bool has_few_rows(const MatmulTask& task, const Schedule& schedule) {
  return task.a.shape[0].evaluate(schedule.plan.opt) <= kFewRows;
}

// All of a point's loads are in flight together.
void print_row_terms(const ConvProblem& problem, KernelSource& source) {
  source.constant("kRowTerms", int{problem.row_terms != nullptr});
  if (problem.row_terms == nullptr) return;
  const loops::Program& program = *problem.row_terms;
  Printer printer(program, source);
  std::string body;
  for (const loops::LoopNest& nest : program.nests) {
    if (nest.axes.empty()) {
      body += printer.print(nest.begin, nest.end);
      continue;
    }
    std::string combine;
    for (loops::Reg reg = nest.begin; reg < nest.end; ++reg) {
      if (program.code[reg].opcode != loops::Opcode::Reduce) continue;
      body += fmt::format("f32 a{0}[1] = {{}};\nconst f32& r{0} = a{0}[0];\n", reg);
      combine += fmt::format("a{0}[0] += __shfl_xor_sync(~0U, a{0}[0], step);\n", reg);
    }
    body += fmt::format(
        "UNROLL for (int first = 0; first < {1}; first += Lanes) {{\nconst Index i{0} = first + threadIdx.x % Lanes;\n"
        "if (first + Lanes > {1} && i{0} >= {1}) break;\n{2}}}\n"
        "UNROLL for (int step = 1; step < Lanes; step *= 2) {{\n{3}}}\n",
        nest.axes[0].id, source.index(nest.axes[0].extent), printer.print(nest.begin, nest.end), combine);
  }
  source.add(fmt::format(
      "template <int Lanes = 1>\nINLINE void store_row_terms(Index i0) const {{\nconst bool live = true;\n{}}}\n",
      body));
}

void print_problem(const ConvProblem& problem, int halo_axes, KernelSource& source, KernelBuilder& kernel_builder) {
  const ConvGeometry& conv = problem.conv;
  source.accessor("weights", add_packed_weights(problem, kernel_builder));
  print_windows(conv, source);
  const std::optional<Bands>& bands = conv.bands;
  source.add(fmt::format("static INLINE u32 first_channel(u32 column) {{ return {}; }}\n",
                         bands ? fmt::format("column / {0} * {1} / {2} * {2}", bands->group_columns,
                                             bands->group_channels, bands->alignment)
                               : "0"));
  print_row_terms(problem, source);
  source.constant("kRank", conv.rank);
  source.constant("kRowBytes", conv.row_bytes());
  source.constant("kChunks", conv.chunks());
  source.constant("kPackedColumns", round_up(conv.columns, 32));
  source.constant("kHaloAxes", halo_axes);
  source.extents("walked", {conv.walked(0, halo_axes), conv.walked(1, halo_axes), conv.walked(2, halo_axes)});
}

}  // namespace ingot::cuda
