// Threads share out the rows, so the result does not depend on their number.
#include "cpu/standalone.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "base/with_type.h"
#include "cpu/recurrent.h"
#include "cpu/threads.h"

namespace ingot::cpu {
namespace {

constexpr int64_t kElementsPerThread = 1 << 14;

template <class T>
T combined(Fn fn, T a, T b) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (fn == Fn::Add) return static_cast<T>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b));
  if (fn == Fn::Mul) return static_cast<T>(static_cast<Wrapping>(a) * static_cast<Wrapping>(b));
  return std::isnan(a) || (fn == Fn::Min ? a < b : a > b) ? a : b;
}

/// Unsigned integers that are ordered as op::Sort orders the values.
template <class T>
uint64_t sort_key(T value) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return std::numeric_limits<uint64_t>::max();
    const auto bits = std::bit_cast<uint64_t>(value == 0 ? 0.0 : static_cast<double>(value));
    return bits & kSign ? ~bits : bits | kSign;
  } else {
    return static_cast<uint64_t>(value) ^ (std::is_signed_v<T> ? kSign : 0);
  }
}

struct Box {
  float top, left, bottom, right;

  float area() const { return (bottom - top) * (right - left); }
  float overlap(const Box& other) const {
    const float height = std::min(bottom, other.bottom) - std::max(top, other.top);
    const float width = std::min(right, other.right) - std::max(left, other.left);
    return height > 0 && width > 0 ? height * width / (area() + other.area() - height * width) : 0;
  }
};

using Entry = std::pair<uint64_t, int64_t>;  // a key and its position
static_assert(sizeof(Entry) == sizeof(Box));

/// One thread's share of one run: the rows from `begin` up to `end`.
struct Share {
  const StandaloneTask& task;
  const Sizes& sizes;
  std::span<void* const> addresses;
  int64_t begin, end, length;
  std::byte* workspace;  // an Entry or a Box for each element of a row

  template <class T>
  const T* in(int k) const {
    return static_cast<const T*>(addresses[task.operands[k].buffer]);
  }
  template <class T>
  T* out() const {
    return static_cast<T*>(addresses[task.result.buffer]);
  }

  void operator()(const op::Scatter& op) const {
    const int64_t updates = task.operands[1].shape[0].evaluate(sizes);
    with_type<bool>(task.result.storage, [&]<class T>(T) {
      std::copy(in<T>(0) + begin * length, in<T>(0) + end * length, out<T>() + begin * length);
      for (int64_t u = 0; u < updates; ++u) {
        const int64_t row = in<int64_t>(1)[u];
        if (row < begin || row >= end) continue;
        const T* from = in<T>(2) + u * length;
        T* to = out<T>() + row * length;
        if (op.combine) {
          for (int64_t i = 0; i < length; ++i) to[i] = combined(*op.combine, to[i], from[i]);
        } else {
          std::copy_n(from, length, to);
        }
      }
    });
  }

  void operator()(const op::Scan& op) const {
    with_type<bool>(task.result.storage, [&]<class T>(T) {
      // A float total would stop taking in small terms along a long row.
      using Total = std::conditional_t<std::is_integral_v<T>, T, double>;
      for (int64_t row = begin; row < end; ++row) {
        const T* from = in<T>(0) + row * length;
        T* to = out<T>() + row * length;
        Total total = to[0] = from[0];
        for (int64_t i = 1; i < length; ++i)
          to[i] = static_cast<T>(total = combined<Total>(op.combine, total, from[i]));
      }
    });
  }

  void operator()(const op::Sort& op) const {
    const int64_t count = op.count.evaluate(sizes);
    auto* entries = reinterpret_cast<Entry*>(workspace);
    for (int64_t row = begin; row < end; ++row) {
      with_type<bool>(task.operands[0].storage, [&]<class T>(T) {
        const T* from = in<T>(0) + row * length;
        for (int64_t i = 0; i < length; ++i) entries[i] = {op.descending ? ~sort_key(from[i]) : sort_key(from[i]), i};
      });
      std::nth_element(entries, entries + count, entries + length);
      std::sort(entries, entries + count);
      for (int64_t i = 0; i < count; ++i) out<int64_t>()[row * count + i] = entries[i].second;
    }
  }

  void operator()(const op::NonZero&) const {
    for (int64_t i = 0, found = 0; i < length; ++i) {
      if (in<uint8_t>(0)[i] != 0) out<int64_t>()[found++] = i;
    }
  }

  void operator()(const op::Recurrent&) const {}  // has a routine of its own

  void operator()(const op::Nms&) const {
    const float threshold = *in<float>(2);
    const int64_t limit = *in<int64_t>(3);
    auto* kept = reinterpret_cast<Box*>(workspace);
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t i = row * length, count = 0; i < (row + 1) * length; ++i) {
        const Box box = in<Box>(0)[i];
        const auto hides = [&](const Box& other) { return other.overlap(box) > threshold; };
        const bool keeps = count < limit && in<uint8_t>(1)[i] != 0 && std::none_of(kept, kept + count, hides);
        out<bool>()[i] = keeps;
        if (keeps) kept[count++] = box;
      }
    }
  }
};

class StandaloneRoutine final : public Routine {
 public:
  StandaloneRoutine(StandaloneTask task, Sizes sizes) : task_(std::move(task)), sizes_(std::move(sizes)) {
    const Dims dims = evaluate(task_.operands[0].shape, sizes_);
    rows_ = dims.size() == 1 ? 1 : dims[0];
    length_ = dims.size() == 1 ? dims[0] : dims[1];
    const int64_t useful = std::min(rows_, rows_ * length_ / kElementsPerThread);
    threads_ = static_cast<int>(std::clamp<int64_t>(useful, 1, thread_count()));
    if (std::holds_alternative<op::Sort>(task_.op) || std::holds_alternative<op::Nms>(task_.op)) {
      thread_bytes_ = length_ * sizeof(Entry);
    }
  }

  size_t workspace_bytes() const override { return threads_ * thread_bytes_; }

  void run(std::span<void* const> addresses, std::byte* workspace) override {
    run_team(threads_, [&](Worker worker) {
      std::visit(Share{task_, sizes_, addresses, worker.begin(rows_), worker.end(rows_), length_,
                       workspace + worker.index * thread_bytes_},
                 task_.op);
    });
  }

 private:
  StandaloneTask task_;
  Sizes sizes_;
  int64_t rows_ = 0, length_ = 0;
  int threads_ = 1;
  size_t thread_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Routine> prepare_standalone(const StandaloneTask& task, const Sizes& sizes) {
  if (product(task.result.shape).evaluate(sizes) == 0) return nullptr;
  if (std::holds_alternative<op::Recurrent>(task.op)) return prepare_recurrent(task, sizes);
  return std::make_unique<StandaloneRoutine>(task, sizes);
}

}  // namespace ingot::cpu
