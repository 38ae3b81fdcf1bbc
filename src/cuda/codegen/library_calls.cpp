// The rows of cuDNN and cuBLASLt: their first algorithms, with the epilogue fused where it can be, and as a loop
// program after them.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/lazy/recipes.h"
#include "base/tensors.h"
#include "cuda/codegen/check_kernels.h"
#include "cuda/codegen/dequantizing_kernel.h"
#include "cuda/codegen/loop_kernel.h"
#include "cuda/codegen/programs.h"
#include "cuda/codegen/templates.h"
#include "loops/epilogue.h"
#include "loops/transform.h"

namespace ingot::cuda {
namespace {

using loops::Program;

// The epilogue, if the library can do it: it wants one type for the bias, the residual and the result.
std::optional<loops::SimpleEpilogue> fusable(const Program& epilogue, DType input, bool allow_wide,
                                             const KernelBuilder& kernel_builder) {
  const std::optional<loops::SimpleEpilogue> simple = loops::match_simple(epilogue);
  if (!simple) return std::nullopt;
  const DType result = epilogue.operands[simple->output].storage;
  const bool bare = !simple->bias && !simple->relu;
  if (result != input && !(allow_wide && bare && result == compute_type(input))) return std::nullopt;
  if (simple->residual && epilogue.operands[*simple->residual].storage != result) return std::nullopt;
  if (simple->bias && epilogue.operands[*simple->bias].storage != result) {
    const LazyTensor* bias = kernel_builder.schedule.constant(epilogue.operands[*simple->bias].buffer);
    if (bias == nullptr) return std::nullopt;
    for (int64_t i = 0; i < bias->count(); ++i) {
      if (std::isinf(as_double(convert(element(*bias, i), bias->dtype(), result)))) return std::nullopt;
    }
  }
  return simple;
}

std::optional<int> first_check(const Program& epilogue) {
  const auto checked = std::ranges::find_if(epilogue.code, &loops::Instruction::checks_overflow);
  return checked != epilogue.code.end() ? checked->data_check : std::nullopt;
}

// Whether the sums may be rounded to fp16 on their way to the epilogue. The precision pass counts on their staying in
// fp32 where it leaves the result wide, or brings it into range by a power of two.
bool sums_fit_f16(const Program& epilogue) {
  const auto is_scale = [&](loops::Reg reg) {
    int exponent = 0;
    const loops::Instruction& factor = epilogue.code[reg];
    return factor.opcode == loops::Opcode::Literal && std::frexp(as_double(factor.literal), &exponent) == 0.5 &&
           std::abs(exponent) > 2;
  };
  return first_check(epilogue) && std::ranges::none_of(epilogue.code, [&](const loops::Instruction& i) {
           return i.opcode == loops::Opcode::Apply && i.fn == Fn::Mul && std::ranges::any_of(i.args, is_scale);
         });
}

struct Algorithm {
  std::optional<loops::SimpleEpilogue> fused;
  DType sums;
  int choice = 0;  // a place in the library's own ranking
};

// Appends the launches that follow the library's, and fills in the call's result.
class Finish {
 public:
  Finish(const Task& task, const Algorithm& algorithm, KernelBuilder& kernel_builder)
      : task_(task),
        epilogue_(program_of(task)),
        fused_(algorithm.fused),
        sums_(algorithm.sums),
        kernel_builder_(kernel_builder) {}

  /// `call.y` has its shape and strides.
  template <class MakeLaunch>
  void add(LibraryCall call, Launches& launches, MakeLaunch make_launch) const {
    call.tf32 = call.x.storage == DType::F32 && kernel_builder_.allows_tensor_cores(task_);
    if (fused_) {
      fuse(*fused_, call);
      launches.emplace_back(make_launch(call));
      if (const std::optional<int> data_check = only_store(epilogue_)->data_check) {
        append(launches,
               loop_launches(scan_for_overflow({call.y.buffer, call.y.storage}, product(call.y.shape), *data_check),
                             kernel_builder_));
      }
      return;
    }
    const Shape shape = extents_of(epilogue_.axes);
    call.y.storage = sums_;
    call.y.buffer =
        kernel_builder_.scratch(call.w.buffer, "sums", product(shape) * static_cast<int64_t>(size_of(sums_)));
    launches.emplace_back(make_launch(call));
    Program rest =
        loops::load_accumulator(epilogue_, {call.y.buffer, sums_}, dense_strides(shape, row_major(shape.size())));
    if (const auto data_check = first_check(epilogue_); data_check && sums_ == DType::F16)
      rest = suspecting(rest, call.y.buffer, *data_check);
    append(launches, loop_launches(rest, kernel_builder_));
  }

 private:
  void fuse(const loops::SimpleEpilogue& simple, LibraryCall& call) const {
    const loops::Operand output = epilogue_.operands[simple.output];
    call.y.buffer = output.buffer;
    call.y.storage = output.storage;
    call.relu = simple.relu;
    if (simple.residual) call.residual = epilogue_.operands[*simple.residual].buffer;
    if (!simple.bias) return;
    const loops::Operand bias = epilogue_.operands[*simple.bias];
    call.bias = bias.storage == output.storage
                    ? bias.buffer
                    : kernel_builder_.repack(bias.buffer, std::string(name_of(output.storage)),
                                             [&](const Tensor& wide) { return converted(wide, output.storage); });
  }

  const Task& task_;
  const Program& epilogue_;
  std::optional<loops::SimpleEpilogue> fused_;
  DType sums_;

  KernelBuilder& kernel_builder_;
};

// cuDNN has no one-dimensional convolution.
View at_least_2d(View view) {
  if (view.shape.size() == 3) view.shape.insert(view.shape.begin() + 2, 1);
  view.strides = dense_strides(view.shape, channels_last(view.shape.size()));
  return view;
}

Launches emit_cudnn(const Match& match, const Config& config, KernelBuilder& kernel_builder) {
  const auto& task = std::get<ConvTask>(match.as<const Task*>()->work);
  const auto& algorithm = config.as<Algorithm>();
  const Finish finish(*match.as<const Task*>(), algorithm, kernel_builder);
  const Layout layout = channels_last(task.x.shape.size());
  Launches launches;
  // cuDNN's results have its operands' type, so wide sums need wide copies. tf32 holds every fp16 value exactly.
  const DType storage = algorithm.sums;
  const View x = storage == task.x.storage && is_whole(task.x)
                     ? task.x
                     : copy_view(task.x, storage, layout, 1, "input", launches, kernel_builder);
  View weights = task.weights;
  if (kernel_builder.is_constant(weights.buffer)) {
    const Dims dims = evaluate(weights.shape, kernel_builder.schedule.plan.max);
    weights.storage = storage;
    const std::string form = fmt::format("channels last {} {}", to_string(dims), name_of(storage));
    weights.buffer = kernel_builder.once(task.weights.buffer, form, [&] {
      const LazyTensor plain = lazy::reshaped(*kernel_builder.schedule.constant(task.weights.buffer), dims);
      return kernel_builder.schedule.add_constant(lazy::converted(lazy::transposed(plain, layout), storage));
    });
  } else {
    weights = copy_view(weights, storage, layout, 1, "channels last", launches, kernel_builder);
  }
  View result{.shape = extents_of(task.epilogue.axes)};
  std::rotate(result.shape.begin() + 1, result.shape.end() - 1, result.shape.end());
  op::Conv conv = task.conv;
  if (conv.axes.size() == 1) conv.axes.insert(conv.axes.begin(), WindowAxis{});
  finish.add({.x = at_least_2d(x), .w = at_least_2d(weights), .y = at_least_2d(result), .choice = algorithm.choice},
             launches, [&](const LibraryCall& call) {
               return CudnnLaunch{conv, call};
             });
  return launches;
}

// The view as [batch, rows, columns], if its matrices lie at equal distances.
std::optional<View> as_batch(const View& view) {
  const size_t rows = view.shape.size() - 2, columns = rows + 1;
  Expr count = 1, stride = 0;
  for (size_t axis = rows; axis-- > 0;) {
    if (view.shape[axis] == 1) continue;
    if (count == 1) stride = view.strides[axis];
    if (view.strides[axis] != stride * count) return std::nullopt;
    count *= view.shape[axis];
  }
  View batch{view.buffer,
             view.storage,
             {count, view.shape[rows], view.shape[columns]},
             {stride, view.strides[rows], view.strides[columns]}};
  if (batch.shape[2] == 1) batch.strides[2] = 1;
  return batch;
}

bool cublas_reads(const View& batch) {
  const int inner = batch.strides[2] == 1 ? 2 : 1, outer = 3 - inner;
  const bool adjacent = batch.shape[inner] == 1 || batch.strides[inner] == 1;
  const bool apart = batch.shape[outer] == 1 || (batch.strides[outer] - batch.shape[inner]).range().lo >= 0 ||
                     (batch.strides[outer] / batch.shape[inner]).range().lo >= 1;
  return adjacent && apart && batch.strides[0].range().lo >= 0;
}

Launches emit_cublas(const Match& match, const Config& config, KernelBuilder& kernel_builder) {
  const auto& task = std::get<MatmulTask>(match.as<const Task*>()->work);
  const auto& algorithm = config.as<Algorithm>();
  const Finish finish(*match.as<const Task*>(), algorithm, kernel_builder);
  Launches launches;
  const auto readable = [&](const View& view, const std::string& use) {
    // The algorithms are chosen for aligned starts.
    if (const std::optional<View> batch = as_batch(view); batch && view.start == 0 && cublas_reads(*batch))
      return *batch;
    Layout layout = row_major(view.shape.size());
    if (view.strides.back() != 1) std::swap(layout.back(), layout[layout.size() - 2]);
    return as_batch(copy_view(view, view.storage, layout, 1, use, launches, kernel_builder)).value();
  };
  const View a = readable(task.a, "left"),
             b = readable(task.scaling ? dequantized_copy(task, launches, kernel_builder) : task.b, "right");
  View result{.shape = {a.shape[0], a.shape[1], b.shape[2]}};
  result.strides = dense_strides(result.shape, row_major(3));
  finish.add({.x = a, .w = b, .y = result, .choice = algorithm.choice}, launches,
             [](const LibraryCall& call) { return CublasLaunch{call}; });
  return launches;
}

// On some, cuDNN 9.3 divides by zero, does not return, or runs an illegal instruction, which spoils the context.
// 9.19 does not; the releases between have not been tried.
bool crashes_on_transposed(const Target& target) { return target.cudnn_version && *target.cudnn_version < 91900; }

// One of cuDNN 9.3's engines gives wrong results for these. They are rare, so no release gets them.
bool is_pointwise_with_trailing_pad(const op::Conv& conv) {
  const auto trails = [](const WindowAxis& axis) { return axis.after != axis.before && axis.after.range().hi > 0; };
  return std::ranges::all_of(conv.axes, [](const WindowAxis& axis) { return axis.size == 1; }) &&
         std::ranges::any_of(conv.axes, trails);
}

std::optional<Match> match_cudnn(const Site& site, const KernelBuilder& kernel_builder) {
  const auto* task = site.work<ConvTask>();
  if (task == nullptr || task->x.is_quantized || compute_type(task->x.storage) != DType::F32) return std::nullopt;
  const Expr least = product(std::span(task->x.shape).subspan(1)) * product(task->weights.shape);
  if (task->conv.axes.empty() || task->conv.axes.size() > 3) return std::nullopt;
  if (task->conv.transposed && crashes_on_transposed(kernel_builder.target)) return std::nullopt;
  if (is_pointwise_with_trailing_pad(task->conv)) return std::nullopt;
  return Match{.problem = &site.task(), .guards = {least - 1}};
}

std::optional<Match> match_cublas(const Site& site, const KernelBuilder&) {
  const auto* task = site.work<MatmulTask>();
  if (task == nullptr || task->a.is_quantized || !is_float(task->a.storage)) return std::nullopt;
  return Match{.problem = &site.task(), .guards = {task->a.shape.back() - 1}};
}

// How many to time of each form.
size_t algorithm_count(const ConfigRequest& request) {
  const KernelBuilder& kernel_builder = request.kernel_builder;
  if (request.rivals != ConfigRequest::Rivals::Kernel) return kernel_builder.breadth(3);
  // The libraries cannot be held to an older GPU's instructions.
  if (kernel_builder.target.real_arch != 0) return 0;
  return kernel_builder.breadth(kernel_builder.target.has_wgmma() ? 1 : 2);
}

void add_algorithms(std::vector<Config>& configs, std::string_view name, size_t count, Algorithm algorithm) {
  constexpr size_t kMostAlgorithms = 8;
  for (; algorithm.choice < static_cast<int>(std::min(count, kMostAlgorithms)); ++algorithm.choice)
    configs.push_back({fmt::format("{} algorithm {}", name, algorithm.choice), algorithm});
}

std::vector<Config> cudnn_configs(const Match& match, const ConfigRequest& request) {
  const auto& task = std::get<ConvTask>(match.as<const Task*>()->work);
  const DType storage = task.x.storage;
  const size_t count = algorithm_count(request);
  std::vector<Config> configs;
  const std::optional<loops::SimpleEpilogue> fused = fusable(task.epilogue, storage, false, request.kernel_builder);
  const bool bare = fused && !fused->bias && !fused->residual && !fused->relu;
  if (fused && (bare || (fused->bias && !task.conv.transposed)))
    add_algorithms(configs, "cuDNN fused,", count, {fused, storage});
  if (!bare) {
    const bool widen = storage == DType::F16 && request.kernel_builder.schedule.precision == Precision::Fp16 &&
                       !sums_fit_f16(task.epilogue);
    add_algorithms(configs, "cuDNN and loops,", count, {{}, widen ? DType::F32 : storage});
  }
  return configs;
}

std::vector<Config> cublas_configs(const Match& match, const ConfigRequest& request) {
  const auto& task = std::get<MatmulTask>(match.as<const Task*>()->work);
  const DType storage = task.a.storage;
  // With fewer rows, writing and reading the dequantized weights takes longer than the whole product. An estimate.
  constexpr int64_t kLeastRowsToDequantize = 64;
  if (task.scaling && request.rivals == ConfigRequest::Rivals::Kernel &&
      task.a.shape[0].evaluate(request.sizes) < kLeastRowsToDequantize)
    return {};
  const size_t count = algorithm_count(request);
  std::vector<Config> configs;
  if (const auto fused = fusable(task.epilogue, storage, true, request.kernel_builder))
    add_algorithms(configs, "cuBLASLt fused,", count, {fused, storage});
  // Sums stay wide on their way to the epilogue, which may be about to scale them down.
  add_algorithms(configs, "cuBLASLt and loops,", configs.empty() ? count : 1, {{}, compute_type(storage)});
  return configs;
}

}  // namespace

extern const KernelTemplate kCudnnCalls{"cuDNN", match_cudnn, cudnn_configs, emit_cudnn, nullptr, true};
extern const KernelTemplate kCublasCalls{"cuBLASLt", match_cublas, cublas_configs, emit_cublas, nullptr, true};

}  // namespace ingot::cuda
