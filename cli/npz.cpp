#include "npz.h"

#include <zip.h>

#include "errors.h"
#include "npy.h"
#include "tensor_files.h"
#include "text.h"

namespace ingot::cli {
namespace {

class Archive {
 public:
  explicit Archive(std::string_view bytes) {
    zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr);
    zip_.reset(zip_open_from_source(source, ZIP_RDONLY, nullptr));
    if (!zip_) {
      zip_source_free(source);
      fail("the .npz archive is damaged or cut short");
    }
    for (zip_int64_t k = 0; k < zip_get_num_entries(zip_.get(), 0); ++k) {
      const char* const stored_name = zip_get_name(zip_.get(), k, 0);
      if (stored_name == nullptr) fail("{}", zip_strerror(zip_.get()));
      std::string name = stored_name;
      if (lower_case(name).ends_with(".npy")) name.resize(name.size() - 4);
      entries_[name] = k;
    }
  }

  const std::map<std::string, zip_int64_t>& entries() const { return entries_; }

  /// Reads in pieces, so that a false size costs no memory.
  template <class Parse>
  auto read(const std::string& name, const Parse& parse) const try {
    const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> entry(zip_fopen_index(zip_.get(), entries_.at(name), 0),
                                                                  zip_fclose);
    if (!entry) fail("{}", zip_strerror(zip_.get()));
    std::string bytes, piece(size_t{1} << 20, '\0');
    while (const zip_int64_t count = zip_fread(entry.get(), piece.data(), piece.size())) {
      if (count < 0) fail("{}", zip_file_strerror(entry.get()));
      bytes.append(piece, 0, count);
    }
    return parse(bytes);
  } catch (const Error& error) {
    fail("in its array '{}': {}", name, error.what());
  }

 private:
  std::unique_ptr<zip_t, void (*)(zip_t*)> zip_{nullptr, zip_discard};
  std::map<std::string, zip_int64_t> entries_;
};

}  // namespace

Tensors parse_npz(std::string_view bytes, const std::vector<TensorInfo>& inputs,
                  const std::vector<TensorInfo>& optional) {
  const Archive archive(bytes);
  Tensors tensors;
  for (const auto* ports : {&inputs, &optional}) {
    for (const TensorInfo& input : *ports) {
      if (archive.entries().contains(input.name)) tensors[input.name] = archive.read(input.name, parse_npy);
    }
  }
  if (!tensors.empty()) return tensors;

  std::vector<std::string> arrays;
  std::string listing;
  for (const auto& [name, index] : archive.entries()) {
    if (archive.entries().size() > 1 && !archive.read(name, is_npy_of_numbers)) continue;
    arrays.push_back(name);
    listing += fmt::format("{}'{}'", listing.empty() ? "" : ", ", name);
  }
  if (inputs.size() != 1 || arrays.size() != 1) {
    fail("expected {} {}; found {}", inputs.size() == 1 ? "one array of numbers, or one named" : "arrays named",
         list_inputs(inputs), listing.empty() ? "none" : listing);
  }
  return {{inputs[0].name, archive.read(arrays[0], parse_npy)}};
}

}  // namespace ingot::cli
