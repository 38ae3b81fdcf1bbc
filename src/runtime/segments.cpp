#include "runtime/segments.h"

#include <algorithm>
#include <list>
#include <ranges>
#include <set>
#include <utility>

#include "base/error.h"
#include "ingot/interrupt.h"

namespace ingot::runtime {
namespace {

/// For each part, how many sets of counts keep their launchers.
constexpr size_t kMaxLaunchers = 32;

/// One read-back, or neighbouring steps under one condition.
struct Part {
  std::span<const PlanStep> steps;
  std::unique_ptr<Executable> executable;  // null for a read-back
  size_t close = 0;                        // where a loop opens, the part that closes it
  std::vector<BufferId> growing;           // those that may need more room than they had before the run
  /// Those of them that it writes for a loop to carry, each with the edge that follows.
  std::vector<std::pair<BufferId, const LoopEdge*>> carried;
};

std::vector<int> data_dependent_sizes(const Plan& plan) {
  std::vector<int> sizes;
  for (const PlanStep& step : plan.steps) {
    if (step.read_back) std::ranges::copy(step.read_back->sizes(), std::back_inserter(sizes));
  }
  return sizes;
}

/// The shape with only the data-dependent sizes left as symbols.
Shape before_run(const Plan& plan, Shape shape, const Sizes& sizes) {
  const std::vector<int> measured = data_dependent_sizes(plan);
  const auto given = [&](const Symbol& size) {
    return std::ranges::count(measured, size.id) > 0 ? std::nullopt : std::optional<Expr>(sizes[size.id]);
  };
  for (Expr& extent : shape) extent = extent.substitute(given);
  return shape;
}

class PartLauncher final : public SegmentLauncher {
 public:
  PartLauncher(const Plan& plan, const std::vector<Part>& parts, Sizes given, Queue& queue)
      : plan_(plan),
        parts_(parts),
        queue_(queue),
        given_(std::move(given)),
        sizes_(given_),
        prepared_(parts.size()),
        turns_(parts.size()) {}

  const Sizes& sizes() const override { return sizes_; }

  void launch(std::span<void* const> addresses, Stream stream) override {
    sizes_ = given_;
    go_through(0, parts_.size(), addresses, stream, [](size_t, const auto& work) { work(); });
  }

  std::vector<SegmentTime> time_segments(std::span<void* const> addresses) override {
    std::vector<SegmentTime> times(parts_.size());
    sizes_ = given_;
    go_through(0, parts_.size(), addresses, queue_.stream(), [&](size_t part, const auto& work) {
      times[part].seconds += queue_.time(work);
      ++times[part].runs;
    });
    return times;
  }

 private:
  using Prepared = std::list<std::pair<Sizes, std::unique_ptr<Launcher>>>;  // the latest used first

  /// A loop's progress. It is kept out of `sizes_`, so that iterations of equal shapes share their launchers.
  struct Turns {
    Sizes start;  // of the next iteration
    Dims totals;  // of the rows stacked
  };

  /// `perform` gets the position and the work of each part that runs.
  template <class Perform>
  void go_through(size_t begin, size_t end, std::span<void* const> addresses, Stream stream, const Perform& perform) {
    for (size_t k = begin; k < end; ++k) {
      const Part& part = parts_[k];
      const PlanStep& first = part.steps.front();
      if (first.read_back && first.read_back->loop) {
        repeat(k, addresses, stream, perform);
        k = part.close;
      } else if (first.read_back) {
        perform(k, [&] { read_back(*first.read_back, first.origins, addresses, stream); });
      } else if (first.when.evaluate(sizes_) != 0) {
        for (const BufferId buffer : part.growing) make_room(buffer, plan_.bytes_of(buffer, sizes_), stream);
        make_room_to_carry(part, stream);
        Launcher& launcher = launcher_for(part, prepared_[k]);
        perform(k, [&] { launcher.launch(addresses, stream); });
      }
    }
  }

  /// A value that is handed to the next iteration, or to the first, has that one's sizes.
  void make_room_to_carry(const Part& part, Stream stream) {
    for (const auto& [buffer, edge] : part.carried) {
      Sizes next = sizes_;
      for (const auto& [size, value] : edge->sizes) next[size] = std::max<int64_t>(value.evaluate(sizes_), 0);
      make_room(buffer, plan_.bytes_of(buffer, next), stream);
    }
  }

  void read_back(const ReadBack& step, const std::vector<std::string>& origins, std::span<void* const> addresses,
                 Stream stream) {
    bool waits = false;
    for (const ReadBack::Count& count : step.counts) {
      if (count.when.evaluate(sizes_) == 0) continue;
      queue_.download(&sizes_[count.size], addresses[count.buffer], sizeof(int64_t), stream);
      waits = true;
    }
    if (waits) queue_.wait();
    InterruptCheck::poll();
    for (const ReadBack::Count& count : step.counts) {
      if (sizes_[count.size] >= 0 && sizes_[count.size] <= plan_.max[count.size]) continue;
      const std::string place = origins.size() == 1 ? fmt::format("node '{}': ", origins[0]) : "";
      fail("{}expected {} to be from 0 to {}, found {}", place, count.name, plan_.max[count.size], sizes_[count.size]);
    }
    check(step.guards);
  }

  void check(const std::vector<ShapeGuard>& guards) const {
    for (const ShapeGuard& guard : guards) {
      if (guard.nonnegative.evaluate(sizes_) < 0) fail("{}", guard.reason);
    }
  }

  /// Runs the loop that this part opens.
  template <class Perform>
  void repeat(size_t part, std::span<void* const> addresses, Stream stream, const Perform& perform) {
    const Part& last = parts_[parts_[part].close];
    const ReadBack &open = *parts_[part].steps.front().read_back, &close = *last.steps.front().read_back;
    const LoopEdge &entry = *open.loop, &exit = *close.loop;
    auto& [start, totals] = turns_[part];
    start = sizes_;
    totals.assign(exit.rows.size(), 0);
    const bool runs = entry.when.evaluate(sizes_) != 0;
    for (const auto& [size, value] : entry.sizes) start[size] = runs ? value.evaluate(sizes_) : 0;

    for (int64_t left = runs ? entry.count.evaluate(sizes_) : 0; left > 0; --left) {
      InterruptCheck::poll();
      sizes_ = start;
      check(open.guards);
      go_through(part + 1, parts_[part].close, addresses, stream, perform);
      for (size_t k = 0; k < totals.size(); ++k) append(last, exit.rows[k], totals[k], addresses, stream);
      for (const auto& [size, value] : exit.sizes) start[size] = value.evaluate(sizes_);
      if (exit.when.evaluate(sizes_) == 0) break;
    }
    sizes_ = start;
    for (const auto& [size, value] : exit.exits) sizes_[size] = value.evaluate(start);
    for (size_t k = 0; k < totals.size(); ++k) sizes_[exit.rows[k].total] = totals[k];
    check(close.guards);
  }

  void append(const Part& part, const LoopEdge::Rows& rows, int64_t& total, std::span<void* const> addresses,
              Stream stream) {
    const PlanStep& step = part.steps.front();
    const int64_t count = rows.count.evaluate(sizes_), each = rows.bytes_each.evaluate(sizes_);
    if (total + count > plan_.max[rows.total]) {
      fail(ErrorKind::Unsupported, "node '{}': expected the loop to collect at most {} results, found more",
           step.origins.at(0), plan_.max[rows.total]);
    }
    if (rows.to && count * each > 0) {
      if (std::ranges::count(part.growing, *rows.to) > 0) make_room(*rows.to, (total + count) * each, stream);
      queue_.copy(static_cast<std::byte*>(addresses[*rows.to]) + total * each, addresses[rows.from], count * each,
                  stream);
    }
    total += count;
  }

  Launcher& launcher_for(const Part& part, Prepared& prepared) {
    const auto known = std::ranges::find(prepared, sizes_, &Prepared::value_type::first);
    if (known != prepared.end()) {
      prepared.splice(prepared.begin(), prepared, known);
    } else {
      if (prepared.size() == kMaxLaunchers) {
        queue_.wait();  // the launcher that goes may have work in flight
        prepared.pop_back();
      }
      prepared.emplace_front(sizes_, part.executable->prepare(sizes_, queue_));
    }
    return *prepared.front().second;
  }

  const Plan& plan_;
  const std::vector<Part>& parts_;
  Queue& queue_;
  Sizes given_, sizes_;             // a size is 0 until it is measured
  std::vector<Prepared> prepared_;  // by part
  std::vector<Turns> turns_;        // by part
};

class SegmentExecutable final : public Executable {
 public:
  SegmentExecutable(Device& device, const Plan& plan, bool joins_steps) : plan_(plan) {
    const PlanStep* previous = nullptr;
    for (const PlanStep& step : plan.steps) {
      const bool is_new = !previous || previous->read_back || step.read_back || previous->when != step.when;
      if (is_new) parts_.emplace_back();
      parts_.back().steps = {is_new ? &step : parts_.back().steps.data(), &step + 1};
      if (joins_steps) previous = &step;
    }
    std::vector<size_t> open;
    for (size_t p = 0; p < parts_.size(); ++p) {
      const std::optional<ReadBack>& read_back = parts_[p].steps.front().read_back;
      if (!read_back) {
        parts_[p].executable = device.load(plan, parts_[p].steps);
      } else if (read_back->loop && read_back->loop->opens) {
        open.push_back(p);
      } else if (read_back->loop) {
        parts_[open.back()].close = p;
        open.pop_back();
      }
    }
    if (!plan.open.empty()) list_growing_buffers();
  }

  std::unique_ptr<Launcher> prepare(const Sizes& sizes, Queue& queue) const override {
    return std::make_unique<PartLauncher>(plan_, parts_, before_counting(plan_, sizes), queue);
  }

 private:
  void list_growing_buffers() {
    const std::vector<int> measured = data_dependent_sizes(plan_);
    const auto grows = [&](BufferId id) {
      const Buffer& buffer = plan_.buffers[id];
      const auto is_used = [&](int size) { return buffer.bytes.uses({Symbol::Kind::Size, size}); };
      return buffer.kind == Buffer::Kind::Slot ? std::ranges::any_of(measured, is_used) : is_placed_late(plan_, id);
    };
    // A fault may fill the outputs at the end of any part.
    std::set<BufferId> outputs;
    for (size_t k = 0; k < plan_.outputs.size(); ++k) outputs.insert(static_cast<BufferId>(plan_.inputs.size() + k));
    const LoopEdge* next_edge = nullptr;
    for (Part& part : parts_ | std::views::reverse) {
      std::set<BufferId> written = outputs;
      for (const PlanStep& step : part.steps) written.insert(step.writes.begin(), step.writes.end());
      std::ranges::copy_if(written, std::back_inserter(part.growing), grows);
      const std::optional<ReadBack>& read_back = part.steps.front().read_back;
      if (read_back) next_edge = read_back->loop ? &*read_back->loop : nullptr;
      for (const BufferId id : read_back || !next_edge ? std::span<BufferId>() : part.growing) {
        const auto is_used = [&](const auto& size) {
          return plan_.buffers[id].bytes.uses({Symbol::Kind::Size, size.first});
        };
        if (std::ranges::any_of(next_edge->sizes, is_used) && is_carried(id)) part.carried.emplace_back(id, next_edge);
      }
    }
  }

  bool is_carried(BufferId buffer) const {
    return std::ranges::any_of(plan_.steps, [&](const PlanStep& step) {
      return step.read_back && step.read_back->loop && std::ranges::count(step.read_back->loop->carried, buffer) > 0;
    });
  }

  const Plan& plan_;
  std::vector<Part> parts_;
};

}  // namespace

std::unique_ptr<Executable> load_segments(Device& device, const Plan& plan) {
  const bool is_plain =
      std::ranges::none_of(plan.steps, [](const PlanStep& step) { return step.read_back.has_value(); });
  return is_plain ? device.load(plan, plan.steps) : std::make_unique<SegmentExecutable>(device, plan, true);
}

std::unique_ptr<Executable> load_steps(Device& device, const Plan& plan) {
  return std::make_unique<SegmentExecutable>(device, plan, false);
}

Sizes before_counting(const Plan& plan, Sizes sizes) {
  for (const int size : data_dependent_sizes(plan)) sizes[size] = 0;
  return sizes;
}

bool is_placed_late(const Plan& plan, BufferId buffer) {
  if (plan.buffers[buffer].kind != Buffer::Kind::Output || !plan.is_open(plan.buffers[buffer].bytes)) return false;
  return std::ranges::any_of(data_dependent_sizes(plan), [&](int size) {
    return plan.open.contains(size) && plan.buffers[buffer].bytes.uses({Symbol::Kind::Size, size});
  });
}

Dims largest_dims(const Plan& plan, const PlanPort& port, const Sizes& sizes) {
  constexpr double kOfferedBytes = 64 << 20;
  constexpr int64_t kLongestOffered = 1 << 20;
  std::vector<int> measured = data_dependent_sizes(plan);
  if (measured.empty()) return evaluate(port.shape, sizes);  // far quicker than substituting
  std::ranges::sort(measured);
  Dims dims;
  for (int64_t factor = 1; factor <= kLongestOffered; factor *= 2) {
    Shape values = to_shape(sizes);
    const auto value_of = [&](const Symbol& size) { return values[size.id]; };
    for (const int id : measured) {
      int64_t most = plan.max[id];
      if (const auto open = plan.open.find(id); open != plan.open.end()) {
        const int64_t offered = std::min(std::max<int64_t>(plan.opt[id], 1) * factor, kLongestOffered);
        most = std::clamp<int64_t>(open->second ? open->second->substitute(value_of).range().hi : offered, 0, most);
      }
      values[id] = Expr(Symbol{Symbol::Kind::Size, id, {0, most}});
    }
    Dims larger;
    auto bytes = static_cast<double>(size_of(port.dtype));
    for (const Expr& extent : port.shape)
      bytes *= static_cast<double>(larger.emplace_back(std::max<int64_t>(extent.substitute(value_of).range().hi, 0)));
    if (std::exchange(dims, larger) == larger || bytes >= kOfferedBytes) break;
  }
  return dims;
}

Dims known_dims(const Plan& plan, const Shape& shape, const Sizes& sizes) {
  Dims dims;
  for (const Expr& extent : before_run(plan, shape, sizes)) dims.push_back(extent.constant().value_or(-1));
  return dims;
}

}  // namespace ingot::runtime
