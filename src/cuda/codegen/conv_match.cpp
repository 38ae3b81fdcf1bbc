#include "cuda/codegen/conv_match.h"

#include <algorithm>

#include "base/error.h"
#include "base/tensors.h"
#include "cuda/codegen/loop_kernel.h"
#include "cuda/codegen/programs.h"
#include "loops/transform.h"

namespace ingot::cuda {
namespace {

using Problems = std::vector<ConvProblem>;

// Where windows tile the output, each input pixel gives one of them: a matrix product whose epilogue scatters.
Problems scatter_problems(const ConvTask& task, const Dims& weights) {
  const auto tiles = [](const WindowAxis& window) { return window == WindowAxis{window.size, window.size, 1}; };
  if (!std::ranges::all_of(task.conv.axes, tiles) || element_count(weights) == 0) return {};
  const loops::Program& epilogue = task.epilogue;
  int id = free_id(epilogue);
  std::vector<loops::Axis> axes = {epilogue.axes.front()}, taps;
  IndexMap indices;
  for (size_t k = 0; k < task.conv.axes.size(); ++k) {
    axes.push_back({id++, task.x.shape[2 + k]});
    taps.push_back({id++, task.conv.axes[k].size});
    indices[epilogue.axes[1 + k].id] = axes.back().index() * taps.back().extent + taps.back().index();
  }
  const Expr pixels = product(extents_of(axes));
  std::vector<std::vector<int>> groups(2);
  for (int k = 0; k < 2 * std::ssize(axes); ++k) groups[k < std::ssize(axes) ? 0 : 1].push_back(k);
  append(axes, taps);
  axes.push_back(epilogue.axes.back());
  Splicer scatter(axes);
  std::vector<loops::Reg> regs;
  scatter.copy(epilogue, 0, static_cast<loops::Reg>(epilogue.code.size()), regs, indices);

  const int64_t channels = weights[0], outputs = weights[1], columns = element_count(weights) / channels;
  return {ConvProblem{{0, task.x.storage, channels, columns, pixels},
                      task.x.buffer,
                      task.weights.buffer,
                      channels,
                      columns / outputs,
                      columns,
                      loops::regroup(scatter.program(), groups),
                      outputs}};
}

// Windows that neither overlap nor pad, as in a transformer's patches, are the rows of a matrix once they are copied.
Problems patch_problems(const ConvTask& task, const ConvGeometry& conv) {
  const auto apart = [](const WindowAxis& window) {
    return window.before == 0 && window.after == 0 && window.stride >= window.span();
  };
  if (!std::ranges::all_of(conv.axes, apart)) return {};
  const Shape steps =
      dense_strides({conv.images, conv.input[0], conv.input[1], conv.input[2], conv.channels}, row_major(5));
  View windows{task.x.buffer, conv.storage, Shape(8, conv.images), Shape(8, steps[0])};
  windows.shape[4] = conv.channels;
  windows.strides[4] = 1;
  for (int axis = 0; axis < 3; ++axis) {
    windows.shape[1 + axis] = conv.output(axis);
    windows.strides[1 + axis] = steps[1 + axis] * conv.axes[axis].stride;
    windows.shape[5 + axis] = conv.axes[axis].size;
    windows.strides[5 + axis] = steps[1 + axis] * conv.axes[axis].dilation;
  }
  const int64_t depth = conv.channels * conv.taps();
  return {ConvProblem{.conv = {0, conv.storage, depth, conv.columns, conv.positions(0)},
                      .weights = task.weights.buffer,
                      .pixel_stride = depth,
                      .column_stride = depth,
                      .channel_stride = 1,
                      .epilogue = as_matrix(task.epilogue),
                      .windows = windows}};
}

// Narrow bands multiply fewer zeros, and wide ones use the tensor cores better.
Problems grouped_problems(const ConvTask& task, const ConvGeometry& conv) {
  constexpr int64_t kInputColumns = 64;  // loading a band's input costs as much as so many more columns; estimate
  if (conv.channels * conv.columns <= task.conv.groups || conv.channels == 0) return {};  // depthwise, or empty
  std::multimap<int64_t, ConvGeometry> ranked;
  for (const int64_t columns : {32, 64, 96, 128}) {
    if (columns > round_up(conv.columns, 32)) break;
    const ConvGeometry banded = in_bands(conv, task.conv.groups, columns);
    ranked.emplace(ceil_div(conv.columns, columns) * (columns + kInputColumns) * banded.chunks() * banded.row_bytes(),
                   banded);
  }
  Problems problems;
  for (const auto& [cost, banded] : ranked) {
    problems.push_back({banded, task.x.buffer, task.weights.buffer, banded.pixel_channels(),
                        conv.channels * conv.taps(), conv.taps(), as_matrix(task.epilogue)});
  }
  return problems;
}

Problems problems_of(const ConvTask& task, const Target& target) {
  const std::optional<Dims> weights = constant_dims(task.weights.shape);
  if (!weights) return {};
  if (task.conv.transposed && task.conv.groups == 1) return scatter_problems(task, *weights);
  const std::optional<ConvGeometry> geometry = geometry_of(task);
  if (!geometry) return {};
  ConvGeometry conv = *geometry;
  const auto suits_tma = [&](const WindowAxis& window) { return window.is_modest(conv.rank); };
  const bool can_load = !target.has_wgmma() || std::ranges::all_of(conv.axes, suits_tma);
  if (task.conv.groups > 1) return can_load ? grouped_problems(task, conv) : Problems();
  if (!can_load || (conv.channels < 8 && conv.taps() > 1)) {
    Problems patches = patch_problems(task, conv);
    if (!can_load || !patches.empty()) return patches;
  }
  if (std::ranges::all_of(conv.axes, [](const WindowAxis& window) { return window == WindowAxis{}; })) {
    conv = {0, conv.storage, conv.channels, conv.columns, conv.positions(0)};
  }
  return {ConvProblem{conv, task.x.buffer, task.weights.buffer, conv.channels, conv.channels * conv.taps(), conv.taps(),
                      as_matrix(task.epilogue)}};
}

Problems problems_of(const MatmulTask& task) {
  const std::optional<Dims> weights = constant_dims(task.b.shape), strides = constant_dims(task.b.strides);
  if (!weights || !strides || weights->size() != 2 || task.scaling) return {};
  // A library reads columns in place, but none takes quantized values.
  const bool in_rows = task.a.strides[1] == 1;
  if (!in_rows && !task.a.is_quantized) return {};
  const ConvGeometry conv{0, task.a.storage, weights->at(0), weights->at(1), task.a.shape[0]};
  const Expr row_stride = conv.images == 1 || !in_rows ? conv.channels : task.a.strides[0];
  return {ConvProblem{conv, task.a.buffer, task.b.buffer, row_stride, strides->at(1), strides->at(0),
                      as_matrix(task.epilogue), INT64_MAX, in_rows ? std::nullopt : std::optional(task.a)}};
}

}  // namespace

std::optional<Match> match_conv(const Site& site, const KernelBuilder& kernel_builder) {
  if (!kernel_builder.takes_templates(site.task())) return std::nullopt;
  const auto* conv = site.work<ConvTask>();
  Problems problems = conv ? problems_of(*conv, kernel_builder.target) : problems_of(*site.work<MatmulTask>());
  std::erase_if(problems, [&](const ConvProblem& problem) {
    return !kernel_builder.is_constant(problem.weights) || problem.conv.channels == 0 || problem.conv.columns == 0;
  });
  if (problems.empty()) return std::nullopt;
  for (ConvProblem& problem : problems) {
    if (!kernel_builder.target.has_wgmma() && problem.conv.taps() > 1) problem.conv.most_row_bytes = 64;
  }
  return Match{std::move(problems)};
}

std::vector<Config> conv_configs(const Match& match, const ConfigRequest& request,
                                 std::vector<Config> (*tile)(const ConvProblem&, const EpilogueCost&,
                                                             const ConfigRequest&)) {
  std::vector<Config> all;
  for (const ConvProblem& problem : match.as<Problems>()) {
    if (all.size() > request.kernel_builder.breadth(3)) break;
    KernelSource unused(request.kernel_builder);
    append(all, tile(problem, print_epilogue(problem.epilogue, {}, unused), request));
  }
  all.resize(std::min(all.size(), request.kernel_builder.breadth(match.as<Problems>().size() > 1 ? 5 : 6)));
  return all;
}

ConvProblem with_aligned_pixels(ConvProblem problem, Launches& launches, KernelBuilder& kernel_builder) {
  const ConvGeometry& conv = problem.conv;
  const int64_t alignment = 16 / static_cast<int64_t>(size_of(conv.storage));
  if (const auto& view = problem.windows) {
    problem.input =
        copy_view(*view, conv.storage, row_major(view->shape.size()), 1, "windows", launches, kernel_builder).buffer;
  }
  if (problem.pixel_stride.divisor() % alignment != 0 || problem.pixel_stride.range().lo < conv.pixel_channels()) {
    const View pixels{problem.input,
                      conv.storage,
                      {conv.images * product(conv.input), conv.pixel_channels()},
                      {problem.pixel_stride, 1}};
    const View padded = copy_view(pixels, conv.storage, row_major(2), alignment, "padded", launches, kernel_builder);
    problem.input = padded.buffer;
    problem.pixel_stride = padded.strides[0];
  }
  return problem;
}

}  // namespace ingot::cuda
