#include "graph/origins.h"

#include <algorithm>
#include <set>

namespace ingot {

struct Origins::List {
  static constexpr size_t kMostSearched = 32;

  std::vector<std::string> names;
  std::set<std::string> index;  // of the names past those that are searched

  void add(const std::string& name) {
    const auto searched = names.begin() + static_cast<ptrdiff_t>(std::min(names.size(), kMostSearched));
    if (std::find(names.begin(), searched, name) != searched) return;
    if (names.size() < kMostSearched || index.insert(name).second) names.push_back(name);
  }
};

Origins::Origins(std::string name) : list_(std::make_shared<List>()), size_(1) {
  list_->names.push_back(std::move(name));
}

const std::string* Origins::begin() const { return list_ ? list_->names.data() : nullptr; }

Origins joined(Origins a, const Origins& b) {
  if (a.empty() || b.empty() || a.list_ == b.list_) return a.size_ < b.size_ ? b : a;
  if (a.size_ < a.list_->names.size()) {
    const auto own = std::make_shared<Origins::List>();
    for (const std::string& name : a) own->add(name);
    a.list_ = own;
  }
  for (const std::string& name : b) a.list_->add(name);
  a.size_ = a.list_->names.size();
  return a;
}

}  // namespace ingot
