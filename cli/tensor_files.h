// Tensors in files: .npy, .npz, ONNX's .pb, TIFF, pictures and sound.
#pragma once

#include "volumes/volume_files.h"

namespace ingot::cli {

/// An error gives the cause, and leaves naming the file to the caller.
std::string read_file(const std::filesystem::path& path);

/// Their names, for an error.
std::string list_inputs(const std::vector<TensorInfo>& inputs);

/// Opens --input arguments: NAME=FILE, or just FILE for a model's only input or a .npz archive of inputs by name.
/// An optional input is named in its argument or in the archive.
std::map<std::string, VolumeFile> open_inputs(const std::vector<std::string>& arguments,
                                              const std::vector<TensorInfo>& inputs,
                                              const std::vector<TensorInfo>& optional = {});

/// In the input's type. Throws if that would change a value by more than a float's rounding.
Tensor as_input(const Tensor& tensor, const TensorInfo& input);

/// Reads a .npy, .pb, picture or sound file for a model's only input, or a .npz archive of inputs by name, in their
/// types.
Tensors read_unnamed(const std::filesystem::path& path, const std::vector<TensorInfo>& inputs);

/// The samples in one file. An image or a volume that the profiles do not admit is cut to a few patches that they do.
std::vector<Tensors> read_samples(const std::filesystem::path& path, const std::vector<TensorInfo>& inputs,
                                  const std::vector<Profile>& profiles);

}  // namespace ingot::cli
