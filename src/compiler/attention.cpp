#include "compiler/attention.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "loops/builder.h"
#include "loops/transform.h"

namespace ingot {
namespace {

using loops::Instruction;
using loops::Opcode;
using loops::Program;
using loops::Reg;

/// With the outer axes regrouped: those before each cut, and those after the last.
Program cut_axes(const Program& program, const std::vector<size_t>& cuts) {
  std::vector<std::vector<int>> groups(cuts.size() + 1);
  for (size_t axis = 0; axis < program.axes.size(); ++axis) {
    groups[std::ranges::upper_bound(cuts, axis) - cuts.begin()].push_back(static_cast<int>(axis));
  }
  return loops::regroup(program, groups);
}

Program by_head(const Program& epilogue) {
  return cut_axes(epilogue, {epilogue.axes.size() - 2, epilogue.axes.size() - 1});
}

/// The program over [head, query], if each of its loops walks the keys. Where its outer axes do not part that way, as
/// when a group's heads are the rows of one matrix, it is over [head and query, 1].
std::optional<Program> by_query(const Program& program, const Shape& extents) {
  const auto walks_keys = [&](const loops::LoopNest& nest) {
    return nest.axes.empty() || extents_of(nest.axes) == Shape{extents[2]};
  };
  if (!std::ranges::all_of(program.nests, walks_keys)) return std::nullopt;
  const Shape outer = extents_of(program.axes);
  if (product(outer) != extents[0] * extents[1]) return std::nullopt;
  size_t cut = 0;
  while (cut < outer.size() && product(std::span(outer).first(cut)) != extents[0]) ++cut;
  return cut_axes(program, {cut});
}

/// How a value depends on the Accumulator.
enum class Part : uint8_t { None, Zero, Proportional, NanTest, Other };

Part part_of(const Instruction& i, const std::vector<Part>& args) {
  using enum Part;
  if (i.opcode == Opcode::Accumulator) return Proportional;
  if (i.opcode == Opcode::Literal) return as_double(i.literal) == 0 ? Zero : None;
  const bool is_rounding = i.opcode == Opcode::Cast && is_float(i.to);
  if (i.opcode == Opcode::Store || (is_rounding && args[0] != NanTest)) return args[0];
  if (std::ranges::all_of(args, [](Part arg) { return arg <= Zero; })) return None;
  if (i.opcode != Opcode::Apply) return Other;
  const auto are = [&](std::initializer_list<Part> wanted) { return std::ranges::equal(args, wanted); };
  switch (i.fn) {
    case Fn::IsNan: return are({Proportional}) ? NanTest : Other;
    case Fn::Mul: return are({Proportional, None}) || are({None, Proportional}) ? Proportional : Other;
    case Fn::Div: return are({Proportional, None}) ? Proportional : Other;
    case Fn::Select:
      return are({None, Zero, Proportional}) || are({None, Proportional, Zero}) || are({NanTest, Zero, Proportional})
                 ? Proportional
                 : Other;
    default: return Other;
  }
}

bool is_proportional(const Program& weights) {
  std::vector<Part> parts;
  for (const Instruction& i : weights.code) {
    std::vector<Part> args;
    for (const Reg arg : i.args) args.push_back(parts[arg]);
    parts.push_back(part_of(i, args));
    if (parts.back() == Part::Other) return false;
  }
  return parts.back() == Part::Proportional;
}

/// Writes the first product's epilogue and all loop nests of the row program as the work of one point, where equal
/// values are one register, and looks for exp(x - max x) / sum there.
class SoftmaxReader {
 public:
  explicit SoftmaxReader(const Shape& extents) : extents_(extents) {
    for (int axis = 0; axis < 3; ++axis) point_[axis] = builder_.add_axis(extents[axis]);
    address_ = (point_[0] * extents[1] + point_[1]) * extents[2] + point_[2];
  }

  /// Each has one Store.
  bool read(const Program& scores, const Program& rows) {
    builder_.paste(scores, point_, [&](const Instruction& i) -> std::optional<Reg> {
      if (i.opcode == Opcode::Accumulator) return unknown(kProduct);
      return i.opcode == Opcode::Store ? std::optional(note_store(scores, i)) : std::nullopt;
    });
    const BufferId stored_scores = target_.buffer;
    const Reg score = store_.args[0];
    loops::IndexMap indices = {{0, point_[0]}, {1, point_[1]}};
    if (rows.axes[0].extent != extents_[0]) indices = {{0, point_[0] * extents_[1] + point_[1]}, {1, 0}};
    for (const loops::LoopNest& nest : rows.nests) {
      if (!nest.axes.empty()) indices[nest.axes[0].id] = point_[2];
    }
    builder_.paste(rows, indices, [&](const Instruction& i) -> std::optional<Reg> {
      if (i.opcode == Opcode::Store) return note_store(rows, i);
      if (i.opcode == Opcode::Reduce) return note_reduction(i);
      if (i.opcode == Opcode::Apply && is_probability(i)) return unknown(kProbability);
      if (i.opcode != Opcode::Load || rows.operands[i.operand].buffer != stored_scores) return std::nullopt;
      fits_ &= i.expr == address_ && i.predicates.empty();
      return score;
    });
    return fits_ && logit_ && term_;
  }

  std::optional<Program> logits() const { return function_of(kProduct, *logit_, std::nullopt); }

  std::optional<Program> weights() const {
    std::optional<Program> program = function_of(kProbability, store_.args[0], store_.data_check);
    if (!program || !is_proportional(*program)) return std::nullopt;
    const auto scales = [](const Instruction& i) {
      return i.opcode == Opcode::Apply && (i.fn == Fn::Mul || i.fn == Fn::Div);
    };
    if (std::ranges::none_of(program->code, scales)) program->code.back().data_check.reset();
    return program;
  }

 private:
  // Loads from these buffers stand for values that one point cannot compute.
  static constexpr BufferId kProduct = -1, kPeak = -2, kSum = -3, kProbability = -4;

  Reg unknown(BufferId which) { return builder_.load({which}, 0); }

  /// Without the roundings of a model that declares 16-bit floats.
  Reg bare(Reg value) const {
    const Instruction& i = builder_[value];
    return i.opcode == Opcode::Cast && is_float(i.to) && is_float(builder_[i.args[0]].dtype) ? bare(i.args[0]) : value;
  }

  /// The operands, if the value is made by `fn`.
  std::vector<Reg> operands_of(Fn fn, const Instruction& i) const {
    std::vector<Reg> args;
    if (i.opcode != Opcode::Apply || i.fn != fn) return args;
    for (const Reg arg : i.args) args.push_back(bare(arg));
    return args;
  }

  Reg note_store(const Program& program, const Instruction& store) {
    fits_ &= store.expr == address_ && store.dtype == DType::F32;
    store_ = store;
    target_ = program.operands[store.operand];
    return store.args[0];
  }

  Reg note_reduction(const Instruction& i) {
    fits_ &= i.predicates.empty() && i.dtype == DType::F32 && !term_ && i.fn == (logit_ ? Fn::Add : Fn::Max);
    if (!logit_) {
      logit_ = i.args[0];
      return unknown(kPeak);
    }
    term_ = bare(i.args[0]);
    const std::vector<Reg> exponent = operands_of(Fn::Exp, builder_[*term_]), wanted = {bare(*logit_), unknown(kPeak)};
    fits_ &= !exponent.empty() && operands_of(Fn::Sub, builder_[exponent[0]]) == wanted;
    return unknown(kSum);
  }

  bool is_probability(const Instruction& i) {
    if (!term_) return false;
    const Reg sum = unknown(kSum), one = builder_.literal(DType::F32, 1.0);
    if (operands_of(Fn::Div, i) == std::vector{*term_, sum}) return true;
    const std::vector<Reg> factors = operands_of(Fn::Mul, i);
    return std::ranges::count(factors, *term_) == 1 && std::ranges::any_of(factors, [&](Reg factor) {
             return operands_of(Fn::Div, builder_[factor]) == std::vector{one, sum};
           });
  }

  /// The epilogue that computes `result`, if `argument` is the only unknown that it needs.
  std::optional<Program> function_of(BufferId argument, Reg result, std::optional<int> data_check) const {
    loops::Builder all = builder_, function;
    all.store(target_, address_, result);
    const Program needed = all.finish();
    const auto is_other = [&](loops::Operand operand) { return operand.buffer < 0 && operand.buffer != argument; };
    if (std::ranges::any_of(needed.operands, is_other)) return std::nullopt;
    for (const Expr& extent : extents_) function.add_axis(extent);
    function.paste(needed, point_, [&](const Instruction& i) -> std::optional<Reg> {
      if (i.opcode == Opcode::Load && needed.operands[i.operand].buffer < 0) return function.accumulator(DType::F32);
      if (i.opcode != Opcode::Store) return std::nullopt;
      function.store(target_, address_, i.args[0], data_check);
      return i.args[0];
    });
    return function.finish();
  }

  Shape extents_;
  loops::Builder builder_;
  loops::IndexMap point_;
  Expr address_;
  Instruction store_;  // the latest
  loops::Operand target_;
  std::optional<Reg> logit_, term_;  // what the maximum and the sum are taken of
  bool fits_ = true;
};

bool is_row_major(const View& view) {
  const std::vector<Expr> dense = dense_strides(view.shape, row_major(view.shape.size()));
  for (size_t axis = 0; axis < dense.size(); ++axis) {
    if (view.shape[axis] != 1 && view.strides[axis] != dense[axis]) return false;
  }
  return view.start == 0;
}

std::optional<Attention> match(const MatmulTask& first, const Program& rows, const MatmulTask& second) {
  if (first.a.is_quantized || first.a.storage != second.a.storage || compute_type(first.a.storage) != DType::F32 ||
      !is_row_major(second.a))
    return std::nullopt;
  const Program scores = by_head(first.epilogue), epilogue = by_head(second.epilogue);
  const Shape extents = extents_of(scores.axes);
  if (extents != Shape{epilogue.axes[0].extent, epilogue.axes[1].extent, second.a.shape.back()}) return std::nullopt;
  const std::optional<Program> softmax = by_query(rows, extents);
  SoftmaxReader reader(extents);
  if (!softmax || !reader.read(scores, *softmax)) return std::nullopt;
  const std::optional<Program> logits = reader.logits(), weights = reader.weights();
  if (!logits || !weights) return std::nullopt;
  return Attention{first.a, first.b, second.b, *logits, *weights, epilogue};
}

/// The only task that reads the only result of this one, if one step can run both.
const Task* only_reader(const Task& task, const BufferUses& uses) {
  if (only_store(program_of(task)) == nullptr) return nullptr;
  const BufferId result = writes(task)[0];
  if (!uses.is_in_arena(result) || uses.writers(result).size() != 1 || uses.readers(result).size() != 1) return nullptr;
  const Task* reader = uses.readers(result)[0];
  return reader->phase == task.phase ? reader : nullptr;
}

struct Found {
  std::array<const Task*, Attention::kTasks> tasks;
  Attention attention;
};

std::optional<Found> attention_from(const Task& task, const BufferUses& uses) {
  const auto* first = std::get_if<MatmulTask>(&task.work);
  const Task* middle = first ? only_reader(task, uses) : nullptr;
  const auto* rows = middle ? std::get_if<LoopTask>(&middle->work) : nullptr;
  const Task* last = rows ? only_reader(*middle, uses) : nullptr;
  const auto* second = last ? std::get_if<MatmulTask>(&last->work) : nullptr;
  if (second == nullptr || first->scaling || second->scaling) return std::nullopt;
  const BufferId weights = writes(*middle)[0];
  if (second->a.buffer != weights || second->b.buffer == weights ||
      std::ranges::count(second->epilogue.operands, weights, &loops::Operand::buffer) != 0)
    return std::nullopt;
  std::optional<Attention> attention = match(*first, rows->program, *second);
  if (!attention) return std::nullopt;
  return Found{{&task, middle, last}, *std::move(attention)};
}

/// The second product of one attention is not the first of another.
std::vector<Found> search(const Schedule& schedule) {
  const BufferUses uses(schedule);
  std::vector<Found> all;
  std::set<const Task*> taken;
  for (const Task& task : schedule.tasks) {
    std::optional<Found> found = taken.contains(&task) ? std::nullopt : attention_from(task, uses);
    if (!found) continue;
    taken.insert(found->tasks.back());
    all.push_back(*std::move(found));
  }
  return all;
}

bool are_neighbours(const Found& found) { return found.tasks.back() - found.tasks[0] + 1 == Attention::kTasks; }

}  // namespace

Expr head_start(const View& view, const Expr& head) {
  Expr start = view.start, rest = head;
  for (size_t axis = view.shape.size() - 2; axis-- > 0; rest = rest / view.shape[axis]) {
    start += (axis == 0 ? rest : rest % view.shape[axis]) * view.strides[axis];
  }
  return start;
}

void gather_attention(Schedule& schedule) {
  std::vector<size_t> places(schedule.tasks.size());
  std::iota(places.begin(), places.end(), 0);
  std::vector<size_t> order = places;
  for (const Found& found : search(schedule)) {
    const Task* const first = schedule.tasks.data();
    for (const Task* task : found.tasks) places[task - first] = found.tasks.back() - first;
  }
  std::ranges::stable_sort(order, {}, [&](size_t task) { return places[task]; });
  std::vector<Task> tasks;
  for (const size_t task : order) tasks.push_back(std::move(schedule.tasks[task]));
  schedule.tasks = std::move(tasks);
}

std::map<size_t, Attention> find_attention(const Schedule& schedule) {
  std::map<size_t, Attention> all;
  for (Found& found : search(schedule)) {
    if (are_neighbours(found)) all[found.tasks[0] - schedule.tasks.data()] = std::move(found.attention);
  }
  return all;
}

std::optional<Attention> attention_at(std::span<const Task> tasks, const BufferUses& uses) {
  std::optional<Found> found = tasks.size() < Attention::kTasks ? std::nullopt : attention_from(tasks[0], uses);
  if (!found || !are_neighbours(*found)) return std::nullopt;
  return std::move(found->attention);
}

std::vector<BufferId> reads(const Attention& a) {
  std::set<BufferId> buffers;
  for (const MatmulTask& part : {MatmulTask{a.q, a.k, a.logits}, {a.v, a.v, a.weights}, {a.v, a.v, a.epilogue}}) {
    for (const BufferId buffer : reads(Task{part})) buffers.insert(buffer);
  }
  return {buffers.begin(), buffers.end()};
}

std::vector<BufferId> writes(const Attention& a) { return writes(Task{LoopTask{a.epilogue}}); }

PlanStep begin_attention_step(std::span<const Task> tasks) {
  const auto &first = std::get<MatmulTask>(tasks.front().work), &second = std::get<MatmulTask>(tasks.back().work);
  PlanStep step{.origins = origins_of(tasks).names(),
                .summary = fmt::format("attention {} over {}", to_string(first.a.shape), to_string(second.b.shape)),
                .when = tasks[0].phase.when};
  for (const Task& task : tasks) step.operations += begin_step(task).operations;
  return step;
}

}  // namespace ingot
