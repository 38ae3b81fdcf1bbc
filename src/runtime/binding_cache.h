#pragma once

#include <list>

#include "runtime/binding.h"

namespace ingot::runtime {

/// The bindings that a context has used lately. Each keeps its address until it is dropped.
class BindingCache {
 public:
  static constexpr size_t kCapacity = 64;

  /// Dropping a binding waits for the queue, since its launcher may have work in flight.
  explicit BindingCache(Queue& queue) : queue_(queue) {}

  /// The binding that serves the request, which becomes the latest; null if there is none. Allocates nothing.
  Binding* use(const Request& request);
  /// It becomes the latest, and the oldest makes room.
  Binding& add(Binding binding);
  void clear();
  Binding& latest() { return bindings_.front(); }

  /// The binding of a decoder's next step, if the last two were its steps. It is added behind the latest, without a
  /// wait: no other binding may be in flight.
  Binding* following(const Signature& signature);

  /// That of the last run, if the run succeeded and its binding is still here.
  const Binding* launched = nullptr;

 private:
  void forget_oldest();

  Queue& queue_;
  std::list<Binding> bindings_;  // the latest used first
  std::list<Binding> retired_;   // a caller's CUDA graph goes on using the plans that it captured
};

}  // namespace ingot::runtime
