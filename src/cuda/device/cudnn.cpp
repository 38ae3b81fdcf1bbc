// Convolutions through cuDNN's graph interface.
#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "cuda/device/direct.h"

namespace ingot::cuda {
namespace {

constexpr std::string_view kCudnn = "describing a convolution to cuDNN";

// A descriptor, with those that it refers to.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t created = nullptr;
    check(cudnn().cudnnBackendCreateDescriptor(type, &created), kCudnn);
    handle_.reset(created, cudnn().cudnnBackendDestroyDescriptor);
  }

  cudnnBackendDescriptor_t get() const { return handle_.get(); }

  template <class T>
  Descriptor& set_all(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                      const std::vector<T>& values) {
    check(cudnn().cudnnBackendSetAttribute(get(), name, type, std::ssize(values), values.data()), kCudnn);
    return *this;
  }
  template <class T>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, T value) {
    check(cudnn().cudnnBackendSetAttribute(get(), name, type, 1, &value), kCudnn);
    return *this;
  }
  Descriptor& link(cudnnBackendAttributeName_t name, const std::vector<Descriptor>& parts) {
    parts_.insert(parts_.end(), parts.begin(), parts.end());
    return set_all(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles(parts));
  }
  bool try_finish() const { return cudnn().cudnnBackendFinalize(get()) == CUDNN_STATUS_SUCCESS; }
  Descriptor& finish() {
    check(cudnn().cudnnBackendFinalize(get()), kCudnn);
    return *this;
  }

  template <class T>
  std::vector<T> read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, std::vector<T> room) const {
    int64_t count = 0;
    check(cudnn().cudnnBackendGetAttribute(get(), name, type, std::ssize(room), &count, room.data()), kCudnn);
    room.resize(std::min(count, std::ssize(room)));
    return room;
  }
  std::vector<Descriptor> read_parts(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                                     size_t most) const {
    std::vector<Descriptor> parts;
    while (parts.size() < most) parts.emplace_back(type);
    const size_t count = read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles(parts)).size();
    parts.erase(parts.begin() + static_cast<ptrdiff_t>(count), parts.end());
    for (Descriptor& part : parts) part.parts_.push_back(*this);
    return parts;
  }

 private:
  static std::vector<cudnnBackendDescriptor_t> handles(const std::vector<Descriptor>& parts) {
    std::vector<cudnnBackendDescriptor_t> all(parts.size());
    std::ranges::transform(parts, all.begin(), &Descriptor::get);
    return all;
  }

  std::vector<Descriptor> parts_;
  std::shared_ptr<void> handle_;
};

cudnnDataType_t cudnn_type(DType dtype) {
  switch (dtype) {
    case DType::F16: return CUDNN_DATA_HALF;
    case DType::BF16: return CUDNN_DATA_BFLOAT16;
    default: return CUDNN_DATA_FLOAT;
  }
}

// Builds the operations of one launch. A stored tensor's id is its position in `buffers`.
class OperationList {
 public:
  OperationList(const CudnnLaunch& launch, const Sizes& sizes) : call_(launch.call), sizes_(sizes) {
    remaining_ = int{call_.residual.has_value()} + int{call_.bias.has_value()} + int{call_.relu};
    Descriptor value = convolve(launch.conv);
    if (call_.residual) value = pointwise(CUDNN_POINTWISE_ADD, value, tensor(call_.y, call_.residual));
    if (call_.bias) {
      View bias = call_.y;
      bias.shape.assign(bias.shape.size(), 1);
      bias.shape[1] = call_.y.shape[1];
      bias.strides = dense_strides(bias.shape, channels_last(bias.shape.size()));
      value = pointwise(CUDNN_POINTWISE_ADD, value, tensor(bias, call_.bias));
    }
    if (call_.relu) pointwise(CUDNN_POINTWISE_RELU_FWD, value, std::nullopt);
  }

  std::vector<Descriptor> operations;
  std::vector<BufferId> buffers;

 private:
  // Without a buffer, the tensor is an fp32 value between two operations.
  Descriptor tensor(const View& view, std::optional<BufferId> buffer) {
    const int64_t id = buffer ? std::ssize(buffers) : 100 + std::ssize(operations);
    if (buffer) buffers.push_back(*buffer);
    return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, cudnn_type(buffer ? view.storage : DType::F32))
        .set_all(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, evaluate(view.shape, sizes_))
        .set_all(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, evaluate(view.strides, sizes_))
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, int64_t{kBufferAlignment})
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, !buffer)
        .finish();
  }

  Descriptor result() { return tensor(call_.y, remaining_-- == 0 ? std::optional(call_.y.buffer) : std::nullopt); }

  Descriptor window(const op::Conv& conv) const {
    Dims before, after, strides, dilations;
    for (const WindowAxis& axis : conv.axes) {
      before.push_back(axis.before.evaluate(sizes_));
      after.push_back(axis.after.evaluate(sizes_));
      strides.push_back(axis.stride);
      dilations.push_back(axis.dilation);
      // Output padding shows as a shorter pad at the end. cuDNN works it out from the extents.
      if (conv.transposed && after.back() < before.back() && before.back() - after.back() < axis.stride) {
        after.back() = before.back();
      }
      if (before.back() < 0 || after.back() < 0) fail(ErrorKind::Unsupported, "cuDNN takes no negative padding");
    }
    return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
        .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
        .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
        .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{std::ssize(conv.axes)})
        .set_all(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, before)
        .set_all(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, after)
        .set_all(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, strides)
        .set_all(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, dilations)
        .finish();
  }

  Descriptor convolve(const op::Conv& conv) {
    const Descriptor x = tensor(call_.x, call_.x.buffer), w = tensor(call_.w, call_.w.buffer);
    Descriptor y = result();
    if (conv.transposed) {
      operations.push_back(Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR)
                               .link(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, {x})
                               .link(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, {w})
                               .link(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, {y})
                               .link(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, {window(conv)})
                               .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
                               .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, CUDNN_TYPE_FLOAT, 0.0F)
                               .finish());
    } else {
      operations.push_back(Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
                               .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, {x})
                               .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, {w})
                               .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, {y})
                               .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, {window(conv)})
                               .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
                               .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.0F)
                               .finish());
    }
    return y;
  }

  Descriptor pointwise(cudnnPointwiseMode_t mode, const Descriptor& first, const std::optional<Descriptor>& second) {
    Descriptor function(CUDNN_BACKEND_POINTWISE_DESCRIPTOR), operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    function.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
        .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
        .finish();
    Descriptor y = result();
    operation.link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {function})
        .link(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {first})
        .link(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {y});
    if (second) operation.link(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, {*second});
    operations.push_back(operation.finish());
    return y;
  }

  const LibraryCall& call_;
  const Sizes& sizes_;
  int remaining_ = 0;  // operations after the one being added
};

// Engines that cuDNN compiles on the spot take seconds each, and would do so again at every new shape.
bool acceptable(const Descriptor& config, const LibraryCall& call) {
  const Descriptor engine = config.read_parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  const auto behaviour = engine.read(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                                     std::vector<cudnnBackendBehaviorNote_t>(CUDNN_BEHAVIOR_NOTE_TYPE_COUNT + 8));
  if (std::ranges::count(behaviour, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) != 0) return false;
  const auto numerics = engine.read(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                    std::vector<cudnnBackendNumericalNote_t>(CUDNN_NUMERICAL_NOTE_TYPE_COUNT + 8));
  return std::ranges::none_of(numerics, [&](cudnnBackendNumericalNote_t note) {
    switch (note) {
      case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: return call.x.storage == DType::F32 && !call.tf32;
      case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
      case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
      case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
      case CUDNN_NUMERICAL_NOTE_FFT:
      case CUDNN_NUMERICAL_NOTE_WINOGRAD: return true;
      default: return false;
    }
  });
}

struct Prepared {
  Descriptor plan;
  int64_t workspace_bytes;
};

// Choices count down the ranking's acceptable engines. Where the one asked for cannot be built, the next stands in.
std::optional<Prepared> choose(const Descriptor& graph, cudnnBackendHeurMode_t mode, const LibraryCall& call,
                               int choice, cudnnHandle_t handle) {
  Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph})
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  if (!heuristics.try_finish()) return std::nullopt;
  constexpr size_t kMostEngines = 64;
  for (const Descriptor& config :
       heuristics.read_parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMostEngines)) {
    if (!acceptable(config, call) || choice-- > 0) continue;
    Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle)
        .link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {config});
    if (!plan.try_finish()) continue;
    const int64_t bytes = plan.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, Dims(1)).at(0);
    if (bytes <= LibraryState::kMostWorkspace) return Prepared{plan, bytes};
  }
  return std::nullopt;
}

class CudnnConvolution final : public DirectLaunch {
 public:
  CudnnConvolution(const Prepared& prepared, std::vector<BufferId> buffers, LibraryState& libraries)
      : handle_(libraries.cudnn_handle()),
        plan_(prepared.plan),
        workspace_(libraries.workspace(prepared.workspace_bytes)),
        buffers_(std::move(buffers)),
        pointers_(buffers_.size()) {}

  void launch(Addresses addresses, CUstream stream, bool) override {
    for (size_t i = 0; i < buffers_.size(); ++i) {
      if (pointers_[i] != addresses[buffers_[i]]) arguments_.reset();
      pointers_[i] = addresses[buffers_[i]];
    }
    if (!arguments_) arguments_ = variant_pack();
    check(cudnn().cudnnSetStream(handle_, stream), "giving cuDNN its stream");
    check(cudnn().cudnnBackendExecute(handle_, plan_.get(), arguments_->get()), "a convolution in cuDNN");
  }

 private:
  Descriptor variant_pack() const {
    Dims ids(pointers_.size());
    std::iota(ids.begin(), ids.end(), 0);
    return Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
        .set_all(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers_)
        .set_all(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids)
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace_.get())
        .finish();
  }

  cudnnHandle_t handle_;
  Descriptor plan_;
  Memory workspace_;
  std::vector<BufferId> buffers_;
  std::vector<void*> pointers_;
  std::optional<Descriptor> arguments_;  // of `pointers_`
};

}  // namespace

std::unique_ptr<DirectLaunch> prepare_direct(const CudnnLaunch& launch, const Sizes& sizes, GpuQueue& queue) {
  if (element_count(evaluate(launch.call.y.shape, sizes)) == 0) return nullptr;
  cudnnHandle_t handle = queue.libraries().cudnn_handle();
  const OperationList list(launch, sizes);
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.link(CUDNN_ATTR_OPERATIONGRAPH_OPS, list.operations)
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
      .finish();

  std::optional<Prepared> prepared = choose(graph, CUDNN_HEUR_MODE_A, launch.call, launch.call.choice, handle);
  if (!prepared && launch.call.choice > 0) prepared = choose(graph, CUDNN_HEUR_MODE_A, launch.call, 0, handle);
  // For a fused graph the last resorts are many times slower than the convolution alone and loops.
  if (!prepared && list.operations.size() == 1)
    prepared = choose(graph, CUDNN_HEUR_MODE_FALLBACK, launch.call, 0, handle);
  if (!prepared) fail(ErrorKind::Unsupported, "cuDNN has no engine for this convolution");
  return std::make_unique<CudnnConvolution>(*prepared, list.buffers, queue.libraries());
}

}  // namespace ingot::cuda
