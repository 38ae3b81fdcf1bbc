// NVRTC, which here gives PTX in the place of a cubin, and what the simulated GPU lacks: cuBLASLt, cuDNN and Hopper.
#include <dlfcn.h>
#include <nvrtc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

namespace {

std::atomic<int> handles_made, handles_destroyed;

// Each compilation adds a byte to a file in the building process's memory, which its workers find by this variable.
constexpr const char* kTallyVariable = "INGOT_SIMULATED_TALLY";

int tally() {
  static const int file = [] {
    const int made = memfd_create("compilations", MFD_CLOEXEC);
    setenv(kTallyVariable, ("/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(made)).c_str(), 1);
    return made;
  }();
  return file;
}

// NVRTC opens its builtins by name, which finds a wheel's only if they are loaded already.
void* open_nvrtc() {
  void* const library = dlopen(REAL_NVRTC, RTLD_NOW);
  int major = 0, minor = 0;
  reinterpret_cast<decltype(&nvrtcVersion)>(dlsym(library, "nvrtcVersion"))(&major, &minor);
  const std::string builtins = "libnvrtc-builtins.so." + std::to_string(major) + "." + std::to_string(minor);
  dlopen(std::filesystem::path(REAL_NVRTC).replace_filename(builtins).c_str(), RTLD_NOW);
  return library;
}

void* real(const char* name) {
  static void* const library = open_nvrtc();
  return dlsym(library, name);
}

}  // namespace

extern "C" int simulated_compilations() { return static_cast<int>(lseek(tally(), 0, SEEK_END)); }

#define REAL(name) reinterpret_cast<decltype(&(name))>(real(#name))

// No release has this number, so the disk cache keeps PTX apart from cubins.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  tally();  // only the building process asks, and before it starts any worker
  *major = *minor = 0;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  if (const char* path = std::getenv(kTallyVariable)) std::ofstream(path, std::ios::app) << '.';
  std::vector<const char*> changed(options, options + count);
  std::string arch = changed.at(0);
  changed[0] = arch.replace(arch.find("sm_"), 2, "compute").c_str();
  return REAL(nvrtcCompileProgram)(program, count, changed.data());
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name, int count,
                               const char* const* headers, const char* const* names) {
  return REAL(nvrtcCreateProgram)(program, source, name, count, headers, names);
}
nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) { return REAL(nvrtcDestroyProgram)(program); }
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* text) { return REAL(nvrtcGetPTX)(program, text); }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* bytes) { return REAL(nvrtcGetPTXSize)(program, bytes); }
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* text) { return REAL(nvrtcGetProgramLog)(program, text); }
nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* bytes) {
  return REAL(nvrtcGetProgramLogSize)(program, bytes);
}
const char* nvrtcGetErrorString(nvrtcResult status) { return REAL(nvrtcGetErrorString)(status); }

extern "C" int simulated_handles_made() { return handles_made; }
extern "C" int simulated_handles_destroyed() { return handles_destroyed; }

extern "C" int cudnnCreate(void** handle) {
  *handle = &handles_made;
  ++handles_made;
  return 0;
}
extern "C" int cudnnDestroy(void*) {
  ++handles_destroyed;
  return 0;
}
extern "C" int cublasLtCreate(void** handle) { return cudnnCreate(handle); }
extern "C" int cublasLtDestroy(void* handle) { return cudnnDestroy(handle); }

extern "C" size_t cudnnGetCudartVersion() {
  const char* chosen = std::getenv("INGOT_SIMULATED_CUDNN_CUDA");
  return chosen != nullptr ? std::atoi(chosen) : 13000;
}

#define REFUSES(name) \
  extern "C" size_t name() { return 1; }
#define EXPLAINS(name) \
  extern "C" const char* name() { return "the simulator has no such library"; }

EXPLAINS(cublasLtGetStatusString)
EXPLAINS(cudnnGetErrorString)
REFUSES(cuTensorMapEncodeIm2col)
REFUSES(cuTensorMapEncodeTiled)
REFUSES(cublasLtGetVersion)
REFUSES(cublasLtMatmul)
REFUSES(cublasLtMatmulAlgoGetHeuristic)
REFUSES(cublasLtMatmulDescCreate)
REFUSES(cublasLtMatmulDescDestroy)
REFUSES(cublasLtMatmulDescSetAttribute)
REFUSES(cublasLtMatmulPreferenceCreate)
REFUSES(cublasLtMatmulPreferenceDestroy)
REFUSES(cublasLtMatmulPreferenceSetAttribute)
REFUSES(cublasLtMatrixLayoutCreate)
REFUSES(cublasLtMatrixLayoutDestroy)
REFUSES(cublasLtMatrixLayoutSetAttribute)
REFUSES(cudnnBackendCreateDescriptor)
REFUSES(cudnnBackendDestroyDescriptor)
REFUSES(cudnnBackendExecute)
REFUSES(cudnnBackendFinalize)
REFUSES(cudnnBackendGetAttribute)
REFUSES(cudnnBackendSetAttribute)
REFUSES(cudnnGetVersion)
REFUSES(cudnnSetStream)
