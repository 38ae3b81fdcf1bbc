#include "cuda/codegen/templates.h"

#include <array>

namespace ingot::cuda {

extern const KernelTemplate kDecodingAttention, kWgmmaAttention, kAttention, kStem, kVolume, kSkinnyGemm, kWgmmaConv,
    kGatherConv, kDequantizing, kDepthwise, kBatchedMatmul, kRecurrent, kCudnnCalls, kCublasCalls, kLoops, kStandalone;

std::span<const KernelTemplate* const> kernel_templates() {
  static constexpr std::array kTable = {
      &kDecodingAttention,  // decoding_attention_kernel.cpp
      &kWgmmaAttention,     // wgmma_attention_kernel.cpp
      &kAttention,          // attention_kernel.cpp
      &kStem,               // stem_kernel.cpp
      &kVolume,             // volume_kernel.cpp
      &kSkinnyGemm,         // skinny_kernel.cpp
      &kWgmmaConv,          // wgmma_kernel.cpp
      &kGatherConv,         // gather_kernel.cpp
      &kDequantizing,       // dequantizing_kernel.cpp
      &kBatchedMatmul,      // batched_matmul_kernel.cpp
      &kRecurrent,          // recurrent_kernel.cpp
      &kDepthwise,          // depthwise_kernel.cpp
      &kCudnnCalls,         // library_calls.cpp
      &kCublasCalls,        // library_calls.cpp
      &kLoops,              // loop_kernel.cpp
      &kStandalone,         // standalone_kernels.cpp
  };
  return kTable;
}

const LoopTask* Site::next_loops() const {
  const bool has_next = at + 1 < tasks.size() && tasks[at + 1].phase == task().phase;
  return has_next ? std::get_if<LoopTask>(&tasks[at + 1].work) : nullptr;
}

}  // namespace ingot::cuda
