#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "base/fork.h"
#include "plan/plan.h"

namespace ingot::cpu {

/// The packed forms of constants that an engine's plans hold, by the constant and the form.
struct PackedWeights {
  std::mutex mutex;
  std::map<std::pair<Digest, std::string>, std::weak_ptr<const Tensor>> forms;
};

/// A plan's constants, in the forms that kernels want. The best form depends on the sizes and the thread count, so
/// each is made when first needed, and then shared by every plan, context and shape. Thread-safe.
class WeightCache {
 public:
  explicit WeightCache(const Plan& plan, std::shared_ptr<PackedWeights> shared = std::make_shared<PackedWeights>())
      : plan_(plan), shared_(std::move(shared)) {}

  bool is_constant(BufferId buffer) const { return plan_.buffers[buffer].kind == Buffer::Kind::Constant; }

  Tensor constant(BufferId buffer) const { return plan_.constants[plan_.buffers[buffer].place].value.get(); }

  Digest id(BufferId buffer) const { return plan_.constants[plan_.buffers[buffer].place].id(); }

  /// `form` names all that the result depends on, apart from the buffer. The result lasts as long as the cache.
  const void* packed(BufferId buffer, const std::string& form, const std::function<Tensor(const void* plain)>& pack) {
    const ForkDelay delay;
    const std::scoped_lock lock(shared_->mutex);
    std::shared_ptr<const Tensor>& own = forms_[{buffer, form}];
    if (own) return own->data();
    std::weak_ptr<const Tensor>& known = shared_->forms[{id(buffer), form}];
    own = known.lock();
    if (!own) known = own = std::make_shared<const Tensor>(pack(constant(buffer).data()));
    return own->data();
  }

 private:
  const Plan& plan_;
  std::shared_ptr<PackedWeights> shared_;
  std::map<std::pair<BufferId, std::string>, std::shared_ptr<const Tensor>> forms_;
};

}  // namespace ingot::cpu
