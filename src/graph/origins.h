#pragma once

#include <memory>
#include <string>
#include <vector>

namespace ingot {

/// The names of the ONNX nodes that a node or a task stands for, each once. A copy is cheap, and so is a join of a
/// few more names, however many there are: both share one list, of which each knows its own length. So the copies
/// belong to one thread, and a join ends the iterators into them.
class Origins {
 public:
  Origins() = default;
  explicit Origins(std::string name);

  const std::string* begin() const;
  const std::string* end() const { return begin() + size_; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const std::string& front() const { return *begin(); }
  std::vector<std::string> names() const { return {begin(), end()}; }

  /// `a`, then the names that only `b` has.
  friend Origins joined(Origins a, const Origins& b);

 private:
  struct List;

  std::shared_ptr<List> list_;
  size_t size_ = 0;
};

}  // namespace ingot
