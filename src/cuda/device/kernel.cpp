#include "cuda/device/kernel.h"

#include <bit>

#include "base/error.h"

namespace ingot::cuda {
namespace {

CUtensorMap encode(const TensorMapSpec& spec, const Sizes& sizes, void* buffer) {
  const auto element_bytes = static_cast<cuuint32_t>(size_of(spec.storage));
  void* const address = static_cast<std::byte*>(buffer) + spec.start.evaluate(sizes) * element_bytes;
  std::array<cuuint64_t, 5> extents{}, strides{};
  std::array<cuuint32_t, 5> steps{1, 1, 1, 1, 1};
  for (size_t i = 0; i < spec.extents.size(); ++i) extents[i] = spec.extents[i].evaluate(sizes);
  for (size_t i = 0; i < spec.strides.size(); ++i) strides[i] = spec.strides[i].evaluate(sizes) * element_bytes;
  std::ranges::copy(spec.steps, steps.begin() + 1);

  // As TFLOAT32, TMA rounds; the tensor cores would truncate.
  CUtensorMapDataType type = CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
  if (spec.storage == DType::F16) type = CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
  if (spec.storage == DType::BF16) type = CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
  if (element_bytes == 1) type = CU_TENSOR_MAP_DATA_TYPE_UINT8;
  CUtensorMapSwizzle swizzle = CU_TENSOR_MAP_SWIZZLE_128B;
  if (spec.row_bytes == 64) swizzle = CU_TENSOR_MAP_SWIZZLE_64B;
  if (spec.row_bytes == 32) swizzle = CU_TENSOR_MAP_SWIZZLE_32B;

  const std::array<cuuint32_t, 5> box = {spec.row_bytes / element_bytes, static_cast<cuuint32_t>(spec.rows), 1, 1, 1};
  const auto rank = static_cast<cuuint32_t>(spec.extents.size());
  CUtensorMap map;
  check(spec.lower_corner.empty()
            ? driver().cuTensorMapEncodeTiled(&map, type, rank, address, extents.data(), strides.data(), box.data(),
                                              steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                                              CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)
            : driver().cuTensorMapEncodeIm2col(&map, type, rank, address, extents.data(), strides.data(),
                                               spec.lower_corner.data(), spec.upper_corner.data(), box[0], box[1],
                                               steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                                               CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "making a TMA descriptor");
  return map;
}

}  // namespace

std::vector<CUfunction> KernelLoader::load(const Launches& launches) {
  std::vector<CUfunction> functions(launches.size());
  for (size_t i = 0; i < launches.size(); ++i) {
    const auto* kernel = std::get_if<KernelLaunch>(&launches[i]);
    if (kernel == nullptr) continue;
    Owned<CUmodule>& module = modules_[kernel->module];
    if (!module) module = gpu_.load_module(cubin_(kernel->module));
    check(driver().cuModuleGetFunction(&functions[i], module.get(), kernel->function.c_str()), "loading a kernel");
    int& reserved = shared_bytes_[functions[i]];
    if (kernel->shared_bytes <= reserved) continue;
    check(driver().cuFuncSetAttribute(functions[i], CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                      kernel->shared_bytes),
          "reserving shared memory");
    reserved = kernel->shared_bytes;
  }
  return functions;
}

CUDA_KERNEL_NODE_PARAMS KernelArguments::fill(const KernelNode& node, const Scalars& scalars, Addresses addresses) {
  const KernelLaunch& launch = *node.launch;
  words_.clear();
  for (const BufferId buffer : launch.buffers) words_.push_back(reinterpret_cast<int64_t>(addresses[buffer]));
  words_.insert(words_.end(), scalars.sizes.begin(), scalars.sizes.end());
  for (const float factor : launch.factors) words_.push_back(std::bit_cast<uint32_t>(factor));
  if (launch.data_checks) {
    words_.push_back(reinterpret_cast<int64_t>(scalars.fault_flag));
    for (const int data_check : *launch.data_checks) words_.push_back(scalars.first_check + data_check);
  }
  maps_.clear();
  for (const TensorMapSpec& map : launch.maps) maps_.push_back(encode(map, scalars.sizes, addresses[map.buffer]));
  pointers_.assign(1, words_.data());
  for (CUtensorMap& map : maps_) pointers_.push_back(&map);
  return {.func = node.function,
          .gridDimX = node.blocks,
          .gridDimY = 1,
          .gridDimZ = 1,
          .blockDimX = static_cast<unsigned>(launch.threads),
          .blockDimY = 1,
          .blockDimZ = 1,
          .sharedMemBytes = static_cast<unsigned>(launch.shared_bytes),
          .kernelParams = pointers_.data()};
}

std::optional<CUlaunchAttribute> grouping_of(const KernelNode& node) {
  if (node.launch->is_cooperative)
    return CUlaunchAttribute{.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value = {.cooperative = 1}};
  if (node.launch->cluster == 1) return std::nullopt;
  return CUlaunchAttribute{.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                           .value = {.clusterDim = {static_cast<unsigned>(node.launch->cluster), 1, 1}}};
}

void launch_kernel(const KernelNode& node, const CUDA_KERNEL_NODE_PARAMS& parameters, CUstream stream) {
  std::array<CUlaunchAttribute, 2> attributes{};
  unsigned count = 0;
  if (node.uses_pdl) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attributes[count++].value.programmaticStreamSerializationAllowed = 1;
  }
  if (const std::optional<CUlaunchAttribute> grouping = grouping_of(node)) attributes[count++] = *grouping;
  const CUlaunchConfig config{
      parameters.gridDimX, 1,    1, parameters.blockDimX, 1, 1, parameters.sharedMemBytes, stream,
      attributes.data(),   count};
  check(driver().cuLaunchKernelEx(&config, node.function, parameters.kernelParams, nullptr), "launching a kernel");
}

}  // namespace ingot::cuda
