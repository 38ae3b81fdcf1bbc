#include "runtime/binding_cache.h"

#include <algorithm>

namespace ingot::runtime {

Binding* BindingCache::use(const Request& request) {
  const auto known = std::ranges::find_if(bindings_, [&](const Binding& binding) {
    const auto same = [](const Dims* given, const Dims& bound) { return *given == bound; };
    return std::equal(request.shapes.begin(), request.shapes.end(), binding.dims.begin(), same) &&
           binding.choice.loaded->matches_values(request);
  });
  if (known == bindings_.end()) return nullptr;
  bindings_.splice(bindings_.begin(), bindings_, known);
  return &*known;
}

Binding& BindingCache::add(Binding binding) {
  if (bindings_.size() == kCapacity) {
    queue_.wait();
    forget_oldest();
  }
  return bindings_.emplace_front(std::move(binding));
}

void BindingCache::clear() {
  if (!bindings_.empty()) queue_.wait();
  while (!bindings_.empty()) forget_oldest();
}

Binding* BindingCache::following(const Signature& signature) {
  if (bindings_.size() < 2) return nullptr;
  const Choice& choice = latest().choice;
  std::optional<Sizes> sizes = next_step(*std::next(bindings_.begin()), latest());
  if (!sizes) return nullptr;
  const auto known = std::ranges::find_if(bindings_, [&](const Binding& binding) {
    return binding.choice.loaded == choice.loaded && binding.choice.sizes == *sizes;
  });
  if (known != bindings_.end()) return &*known;
  if (bindings_.size() == kCapacity) forget_oldest();
  return &*bindings_.insert(std::next(bindings_.begin()), make_binding({choice.loaded, *std::move(sizes)}, signature));
}

void BindingCache::forget_oldest() {
  const auto oldest = std::prev(bindings_.end());
  if (launched == &*oldest) launched = nullptr;
  if (oldest->is_captured) return retired_.splice(retired_.end(), bindings_, oldest);
  bindings_.erase(oldest);
}

}  // namespace ingot::runtime
