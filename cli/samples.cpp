#include "samples.h"

#include <algorithm>
#include <array>

#include "errors.h"
#include "tensor_files.h"
#include "text.h"

namespace ingot::cli {
namespace {

namespace fs = std::filesystem;

Tensors read_data_set(const fs::path& folder, const std::vector<TensorInfo>& inputs) {
  Tensors sample;
  for (size_t k = 0; k < inputs.size(); ++k) {
    sample.merge(read_unnamed(folder / fmt::format("input_{}.pb", k), {inputs[k]}));
  }
  return sample;
}

}  // namespace

std::vector<fs::path> sample_files(const fs::path& path) {
  if (!fs::is_directory(path)) return {path};
  std::vector<fs::path> files;
  for (const fs::path& file : fs::directory_iterator(path)) {
    if (file.filename().string().starts_with('.') || fs::is_directory(file)) continue;
    const std::string type = extension_of(file);
    constexpr std::array kTypes = {".npy", ".npz", ".pb", ".png", ".jpg", ".jpeg", ".wav"};
    if (std::ranges::count(kTypes, type) > 0 || is_tiff(file)) files.push_back(file);
  }
  std::ranges::sort(files);
  return files;
}

std::vector<Tensors> gather_samples(const fs::path& path, const std::vector<TensorInfo>& inputs,
                                    const std::vector<Profile>& profiles) {
  if (!fs::exists(path)) fail("cannot find the samples '{}'", path.string());
  if (fs::exists(path / "input_0.pb") && fs::exists(path / "output_0.pb")) return {read_data_set(path, inputs)};
  std::vector<Tensors> samples;
  for (const fs::path& file : sample_files(path)) {
    std::ranges::move(read_samples(file, inputs, profiles), std::back_inserter(samples));
  }
  if (samples.empty())
    fail("expected .npy, .npz, .pb, TIFF, PNG, JPEG or WAV samples in '{}', found none", path.string());
  return samples;
}

}  // namespace ingot::cli
