// The binary form of plans and kernels. It is read only by the build that wrote it, so it needs no versions.
#pragma once

#include <cereal/archives/binary.hpp>
#include <cereal/types/array.hpp>
#include <cereal/types/map.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/variant.hpp>
#include <cereal/types/vector.hpp>
#include <sstream>

namespace ingot {

template <class T>
std::string pack(const T& value) {
  std::ostringstream stream;
  cereal::BinaryOutputArchive{stream}(value);
  return std::move(stream).str();
}

template <class T>
T unpack(std::string_view bytes) {
  std::istringstream stream{std::string(bytes)};
  T value;
  cereal::BinaryInputArchive{stream}(value);
  return value;
}

}  // namespace ingot
