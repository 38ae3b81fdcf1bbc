#include "onnx/roll.h"

#include <algorithm>

#include "graph/fold.h"
#include "onnx/branches.h"
#include "onnx/sequences.h"

namespace ingot::onnx {
namespace {

// A trip count that allows more than this is no useful bound, so buffers grow as the loop runs.
constexpr int64_t kMostBytes = int64_t{1} << 30, kMostGrowing = 1 << 16;
/// Kernels are tuned for a loop of this length, where the true one is not known.
constexpr int64_t kUsualTrips = 128;

/// By position in the state and axis, the most that an extent gains in one iteration. Other extents do not change.
using Growth = std::map<std::pair<size_t, int>, Expr>;

/// One attempt at a loop over the iterations from `first` on.
class Roller {
 public:
  Roller(const Call& c, const Recurrence& recurrence, int64_t first, Expr trips, Growth& growth)
      : c_(c), builder_(c.builder), recurrence_(recurrence), first_(first), trips_(std::move(trips)), growth_(growth) {}

  /// Gives nothing if more of the state changes its shape than `growth` knew, and adds that.
  std::optional<Vars> run(const Vars& start) {
    const Vars state = open(start);
    const bool is_stable = only_if(builder_, min(trips_, 1), [&] {
      const Iteration next = recurrence_.body(index_, state);
      if (!follow_shapes(state, next.state)) return false;
      close(state, next);
      return true;
    });
    return is_stable ? std::optional(results(start, state)) : std::nullopt;
  }

 private:
  /// Without a bound, it is open.
  Expr new_size(std::string name, std::optional<int64_t> bound, int64_t opt) const {
    const int64_t most = bound.value_or(Builder::kMostMeasured);
    const Expr size =
        builder_.size(std::move(name), {0, std::max<int64_t>(most, 1)}, std::clamp<int64_t>(opt, 0, most), !bound);
    builder_.graph().sizes.back().is_data_dependent = true;
    return size;
  }
  bool is_open(const Expr& extent) const { return ingot::is_open(builder_.graph(), extent); }
  int last_size() const { return static_cast<int>(builder_.graph().sizes.size()) - 1; }

  Var retyped(Op op, Var x, Var sync_point) const {
    return {&builder_, builder_.add(std::move(op), {x.id, sync_point.id}), nullptr, x.coded};
  }

  Vars open(const Vars& start) {
    op::Loop loop{trips_, builder_.condition()};
    std::vector<Shape> shapes;
    for (const Var x : start) shapes.push_back(x.items ? Shape{} : x.shape());
    const bool is_short = trips_.range().hi <= kMostGrowing && !is_open(trips_);
    for (const auto& [place, gain] : growth_) {
      Expr& extent = shapes[place.first][place.second];
      const Expr initial = extent;
      const Expr largest = initial + trips_ * gain;
      const bool is_bounded = (is_short || gain == 0) && !is_open(largest) && !is_open(gain);
      extent = new_size("a carried extent", is_bounded ? std::optional(largest.range().hi) : std::nullopt,
                        builder_.typical(initial + min(trips_, kUsualTrips) / 2 * gain));
      loop.sizes.emplace_back(last_size(), initial);
    }
    const Var counter = extents(builder_, {first_}, {});
    loop_ = {&builder_, builder_.add(loop)};
    index_ = retyped(op::Carry{}, counter, loop_);
    Vars state = start;
    for (size_t k = 0; k < state.size(); ++k) {
      if (is_none(state[k])) fail("it carries an optional");
      state[k] =
          state[k].items ? c_.make_sequence({earlier_items(builder_)}) : retyped(op::Carry{shapes[k]}, state[k], loop_);
    }
    return state;
  }

  bool follow_shapes(const Vars& state, const Vars& next) const {
    const size_t known = growth_.size();
    for (size_t k = 0; k < state.size(); ++k) {
      if (state[k].items) continue;
      if (tensor(next[k]).rank() != state[k].rank() || next[k].dtype() != state[k].dtype()) {
        fail("a carried value changes from {} to {}", to_string(state[k].type()), to_string(next[k].type()));
      }
      for (int a = 0; a < state[k].rank(); ++a) {
        const Expr from = state[k].extent(a), to = next[k].extent(a);
        if (from != to) growth_.try_emplace({k, a}, gain_of(from, to));
      }
    }
    return growth_.size() == known;
  }

  Expr gain_of(const Expr& from, const Expr& to) const {
    if (!is_open(to)) return std::max<int64_t>(to.range().hi - from.range().hi, 0);
    return is_inner(to - from) ? Expr(1) : max(to - from, 0);  // the extent will be open, so this only guides tuning
  }

  /// What an iteration has appended to a sequence.
  std::optional<Var> new_rows(Var sequence) const {
    if (!sequence.items || sequence.items->empty() || !is_earlier(sequence.items->front())) {
      fail("it does more than append to a sequence that it carries");
    }
    const Vars items(sequence.items->begin() + 1, sequence.items->end());
    if (items.empty()) return {};
    for (const Var item : items) {
      const Shape shape = rows_of(item).shape(), model = rows_of(items[0]).shape();
      if (!std::equal(shape.begin() + 1, shape.end(), model.begin() + 1, model.end()) ||
          std::any_of(shape.begin() + 1, shape.end(), [&](const Expr& extent) { return is_inner(extent); })) {
        fail("the shapes of the results that it collects may differ");
      }
    }
    return stacked(items);
  }

  bool is_inner(const Expr& extent) const {
    return std::ranges::any_of(extent.symbols(), [&](const Symbol& size) { return size.id >= first_inner_; });
  }

  /// The first extent of the stack of `rows`.
  Expr add_total(op::Repeat& repeat, Var rows) const {
    const Expr each = rows.extent(0);
    const int64_t bytes = std::max<int64_t>((product(rows.shape()) * size_of(rows.dtype())).range().hi, 1);
    const bool is_exact = repeat.condition == 1 && !is_inner(each);
    const Expr largest = trips_ * each;
    const bool is_known = is_exact && trips_.range().hi < kEndless - 1 && !is_data_dependent(builder_.graph(), trips_);
    const bool is_bounded = is_known || (trips_.range().hi <= kMostBytes / bytes && !is_open(largest));
    const Expr total =
        new_size("the number of results collected", is_bounded ? std::optional(largest.range().hi) : std::nullopt,
                 builder_.typical(is_bounded ? largest : min(trips_, kUsualTrips) * each));
    repeat.totals.push_back(last_size());
    return is_exact && is_bounded ? largest : total;
  }

  void close(const Vars& state, const Iteration& next) {
    op::Repeat repeat{next.goes_on ? measure_condition(*next.goes_on) : 1, builder_.condition()};
    std::vector<ValueId> operands{loop_.id, index_.id, (index_ + 1).id};
    for (size_t k = 0; k < state.size(); ++k) {
      if (!state[k].items) operands.insert(operands.end(), {state[k].id, next.state[k].id});
      rows_.push_back(state[k].items ? new_rows(next.state[k]) : std::nullopt);
      shapes_.push_back(rows_[k] ? rows_[k]->shape() : state[k].items ? Shape{} : state[k].shape());
    }
    for (const auto& [place, gain] : growth_) {
      const Expr from = state[place.first].extent(place.second), to = next.state[place.first].extent(place.second);
      const int64_t bound = from.range().hi;
      if (!is_open(from) && to.range().hi > bound && (gain == 0 || (to - from - gain).range().hi > 0))
        fail("a carried value grows unevenly");
      builder_.require(bound - to, fmt::format("expected a carried extent of at most {}, found more", bound));
      repeat.sizes.emplace_back(from.symbol().value_or(Symbol{}).id, to);
      shapes_[place.first][place.second] =
          new_size("a carried extent", is_open(from) ? std::nullopt : std::optional(bound), builder_.typical(from));
      repeat.exits.emplace_back(last_size(), from);
    }
    for (size_t k = 0; k < state.size(); ++k) {
      if (const auto& rows = rows_[k]) {
        operands.push_back(rows->id);
        shapes_[k][0] = add_total(repeat, *rows);
      }
    }
    repeat_ = {&builder_, builder_.add(repeat, operands)};
  }

  Vars results(Vars start, const Vars& state) const {
    int index = 0;
    for (size_t k = 0; k < state.size(); ++k) {
      if (const auto& rows = rows_[k]) {
        const ValueId stack = builder_.add(op::Stack{index++, builder_.dtype(rows->id), shapes_[k]}, {repeat_.id});
        start[k] = c_.appended(start[k], as_run({&builder_, stack, nullptr, rows->coded}));
      } else if (!state[k].items) {
        start[k] = retyped(op::Last{shapes_[k]}, state[k], repeat_);
      }
    }
    return start;
  }

  const Call& c_;
  Builder& builder_;
  const Recurrence& recurrence_;
  int64_t first_;
  Expr trips_;
  Growth& growth_;
  int first_inner_ = last_size() + 1;  // sizes from this one on belong to one iteration
  Var loop_, index_, repeat_;
  std::vector<std::optional<Var>> rows_;  // by position in the state
  std::vector<Shape> shapes_;             // of the results
};

Expr trip_count(const Call& c, const Recurrence& recurrence) {
  if (!recurrence.trips) return kEndless;
  const Var given = *recurrence.trips;
  const auto is_sequence = [](Var x) { return x.items != nullptr; };
  // With a plan for each value, what the loop collects has a shape that is known before the run.
  if (known_extents(c.builder.graph(), given.id) ||
      (!depends_on_data(given) && std::ranges::any_of(recurrence.start.state, is_sequence))) {
    return min(max(extents_of(given, "the number of iterations")[0], 0), kEndless);
  }
  return c.builder.measure(clamp(given, 0, kEndless).id, kEndless, "the number of iterations");
}

Expr condition_of(const Iteration& iteration) { return iteration.goes_on ? measure_condition(*iteration.goes_on) : 1; }

}  // namespace

Checkpoint::Checkpoint(Builder& builder)
    : builder_(builder),
      nodes_(builder.graph().nodes.size()),
      values_(builder.graph().values.size()),
      sizes_(builder.graph().sizes.size()),
      guards_(builder.graph().guards.size()),
      condition_(builder.condition()),
      origins_(builder.origins()) {}

void Checkpoint::restore() const {
  Graph& graph = builder_.graph();
  graph.nodes.resize(nodes_);
  graph.values.resize(values_);
  builder_.keep_sizes(sizes_);
  graph.guards.resize(guards_);
  builder_.set_condition(condition_);
  builder_.set_origins(origins_);
}

Vars roll(const Call& c, const Recurrence& recurrence) {
  const std::vector<SizeInfo>& sizes = c.builder.graph().sizes;
  if (std::ranges::any_of(sizes, [](const SizeInfo& size) { return size.range.hi == Range::kUnbounded; })) {
    throw NeedsSpecialization("the inputs' sizes decide the room for a loop", {});
  }
  const Expr trips = trip_count(c, recurrence) * condition_of(recurrence.start);
  const Checkpoint before(c.builder);
  Growth growth;
  if (auto state = Roller(c, recurrence, 0, trips, growth).run(recurrence.start.state)) return *state;
  before.restore();

  // Often only the first iteration changes a shape, as when a total starts from a scalar 0.
  const Expr runs = min(trips, 1);
  Vars state = only_if(c.builder, runs, [&] {
    const Iteration first = recurrence.body(extents(c.builder, {0}, {}), recurrence.start.state);
    const Expr rest = max(trips - 1, 0) * condition_of(first);
    const Checkpoint peeled(c.builder);
    for (growth.clear();; peeled.restore()) {
      if (auto last = Roller(c, recurrence, 1, rest, growth).run(first.state)) return *last;
    }
  });
  for (size_t k = 0; k < state.size(); ++k) state[k] = choose(c, runs, state[k], recurrence.start.state[k]);
  return state;
}

}  // namespace ingot::onnx
