#pragma once

#include <memory>

namespace ingot {

/// An immutable value whose copies share it. It reads as a `const T`, and as a range if T is one.
template <class T>
class Shared {
 public:
  Shared() = default;
  Shared(T value) : value_(std::make_shared<const T>(std::move(value))) {}  // NOLINT(google-explicit-constructor)

  const T& operator*() const { return value_ ? *value_ : kEmpty; }
  const T* operator->() const { return &**this; }
  operator const T&() const { return **this; }  // NOLINT(google-explicit-constructor)

  auto begin() const { return (**this).begin(); }
  auto end() const { return (**this).end(); }
  size_t size() const { return (**this).size(); }
  const auto& operator[](size_t k) const { return (**this)[k]; }

 private:
  static inline const T kEmpty{};

  std::shared_ptr<const T> value_;
};

}  // namespace ingot
