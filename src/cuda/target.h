#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "ingot/tensor.h"

namespace ingot::cuda {

/// The host memory that kernels can use with no bus in between.
enum class HostAccess : uint8_t {
  None,     // a discrete GPU
  Pinned,   // which the GPU does not cache, as on a Jetson Orin
  Pageable  // any, through the host's page tables and the GPU's cache, as on a Jetson Thor
};

/// What the compiler knows of a GPU. It is plain data, so plans can be made and checked without one.
///
/// The costs of one template are constants in its own cost model. Each names its source: "hardware" is a documented
/// figure, "counted" follows from the kernel's code, and "estimate" is neither, nor fitted to recorded timings.
/// A cost model only picks the configs to time.
struct Target {
  // Hardware, for one multiprocessor.
  static constexpr int kRegisters = 65536, kMostThreads = 2048;
  static constexpr int kReservedSharedBytes = 1024;  // that the system keeps for each block

  std::string name;
  int arch = 0;  // the compute capability, as 90 for 9.0
  int multiprocessors = 0;
  int shared_bytes = 0;  // of one multiprocessor
  int real_arch = 0;     // of a newer GPU that is held to what `arch` offers
  HostAccess host_access = HostAccess::None;
  std::optional<size_t> cudnn_version = {};  // as 91900 for 9.19

  bool has_mma(DType operands) const {
    if (operands == DType::F8E4M3FN) return arch >= 89;
    return arch >= 80 || (operands != DType::BF16 && operands != DType::F32);
  }
  bool has_wgmma() const { return arch == 90; }
  /// Clock cycles that one mma.sync keeps a multiprocessor's tensor cores busy: 2 on data-centre GPUs and Jetsons, and
  /// 6 on the rest. Estimate.
  int mma_cycles() const { return (std::max(arch, real_arch) % 10 == 0 && arch != 120) || arch == 87 ? 2 : 6; }
  std::string_view tensor_instruction() const { return has_wgmma() ? "wgmma" : "mma"; }
  /// Programmatic dependent launch: a kernel's set-up runs under the end of the one before.
  bool has_pdl() const { return arch >= 90; }
  int shared_bytes_for(int resident_blocks) const { return shared_bytes / resident_blocks - kReservedSharedBytes; }
  /// How many blocks a multiprocessor holds, by their shared memory and by their warps' registers.
  int64_t blocks_by_memory(int64_t block_bytes) const { return shared_bytes / (block_bytes + kReservedSharedBytes); }
  static int64_t blocks_by_registers(int64_t warps, int64_t thread_registers) {
    return kRegisters / 32 / thread_registers / warps;
  }
};

}  // namespace ingot::cuda
