// A thread takes one head's keys and values, packed as panels, and a block of its queries. The block's scores stay in
// the cache from the first product, through the softmax, to the second. Few queries, as in decoding, meet the keys and
// values where they lie.
#include "cpu/products/attention.h"

#include <algorithm>

#include "base/tensors.h"
#include "cpu/products/matrices.h"
#include "cpu/products/panel.h"
#include "cpu/tiles/arrange.h"
#include "cpu/tiles/machine.h"
#include "loops/builder.h"
#include "loops/transform.h"

namespace ingot::cpu {
namespace {

using loops::Reg;

constexpr int64_t kBlockScores = 1 << 14;

/// A thread's own arrays. In its programs, these are the first buffers, and the plan's follow.
enum Local : uint8_t {
  kOrigin,  // the block's head and first query
  kSums,    // of either product, and the probabilities between them
  kScores,  // the logits, and then the weights
  kQueries,
  kKeys,
  kValues,
  kPanelSums,
  kLocals
};

/// Writes the loop programs for a block of so many queries.
class BlockProgram {
 public:
  BlockProgram(const Attention& attention, int64_t rows, const Expr& columns)
      : attention_(attention), rows_(rows), row_(b.add_axis(rows)) {
    column_ = b.add_axis(columns);
    element_ = row_ * columns + column_;
  }

  Reg element(Local array) { return b.load({array}, element_); }

  loops::Program store(Reg value, Local array) {
    b.store({array}, element_, value);
    return b.finish();
  }

  /// Runs one of the attention's programs on `sum`, and gives the value that it stores, or would store.
  Reg run(loops::Program program, Reg sum, bool stores, std::vector<BufferId>& buffers) {
    const auto local = [&](loops::Operand operand) -> loops::Operand {
      if (std::ranges::count(buffers, operand.buffer) == 0) buffers.push_back(operand.buffer);
      return {static_cast<BufferId>(kLocals + (std::ranges::find(buffers, operand.buffer) - buffers.begin())),
              operand.storage};
    };
    const auto origin = [&](int k, const Expr& extent) { return b.bind(b.load({kOrigin, DType::I64}, k), extent); };
    const loops::IndexMap point = {
        {0, origin(0, attention_.heads())}, {1, origin(1, attention_.queries() - rows_ + 1) + row_}, {2, column_}};
    std::ranges::transform(program.operands, program.operands.begin(), local);
    Reg result = 0;
    b.paste(program, point, [&](const loops::Instruction& i) -> std::optional<Reg> {
      if (i.opcode == loops::Opcode::Accumulator) return sum;
      if (i.opcode != loops::Opcode::Store) return std::nullopt;
      if (stores) b.store(program.operands[i.operand], i.expr, i.args[0], i.data_check);
      return result = i.args[0];
    });
    return result;
  }

  loops::Builder b;

 private:
  const Attention& attention_;
  int64_t rows_;
  Expr row_, column_, element_;
};

struct BlockPrograms {
  TileProgram logits, weights, epilogue;
  bool has_weights = false;  // other than the probabilities themselves
};

/// The attention's programs have no Size symbols.
BlockPrograms block_programs(const Attention& a, int64_t rows, std::vector<BufferId>& buffers) {
  const auto tiled = [](const loops::Program& program) { return lower(arrange(program, {})); };
  BlockProgram logits(a, rows, a.keys()), weights(a, rows, a.keys()), last(a, rows, a.epilogue.axes[2].extent);
  last.run(a.epilogue, last.element(kSums), true, buffers);
  if (a.keys() == 0) return {.epilogue = tiled(last.b.finish())};
  const Reg logit = logits.run(a.logits, logits.element(kSums), false, buffers);
  const Reg probability = weights.element(kSums), weight = weights.run(a.weights, probability, false, buffers);
  const bool has_weights = weight != probability;
  return {tiled(logits.store(logit, kScores)), has_weights ? tiled(weights.store(weight, kScores)) : TileProgram(),
          tiled(last.b.finish()), has_weights};
}

class AttentionRoutine final : public Routine {
 public:
  AttentionRoutine(Attention attention, const Sizes& sizes, FaultFlag& fault_flag)
      : fault_flag_(fault_flag),
        heads_(attention.heads().evaluate(sizes)),
        q_(attention.q, heads_, sizes),
        k_(attention.k, heads_, sizes),
        v_(attention.v, heads_, sizes),
        most_rows_(std::clamp(kBlockScores / (v_.rows + 1), 4 * kPanelRows, 24 * kPanelRows)),
        rows_(std::min(round_up(ceil_div(q_.rows, ceil_div(q_.rows, most_rows_)), kPanelRows), q_.rows)),
        blocks_(ceil_div(q_.rows, rows_)),
        threads_(static_cast<int>(std::min<int64_t>(thread_count(), heads_ * blocks_))) {
    for (loops::Program* program : {&attention.logits, &attention.weights, &attention.epilogue}) {
      *program = loops::bind(*program, sizes);
    }
    programs_.push_back(block_programs(attention, rows_, buffers_));
    if (q_.rows % rows_ != 0) programs_.push_back(block_programs(attention, q_.rows % rows_, buffers_));
    lay_out();
  }

  size_t workspace_bytes() const override { return threads_ * worker_bytes_; }

  void run(std::span<void* const> addresses, std::byte* workspace) override {
    run_team(threads_, [&](const Worker& worker) {
      std::byte* memory = workspace + worker.index * worker_bytes_;
      const std::span table(reinterpret_cast<void**>(memory), kLocals + buffers_.size());
      for (size_t k = 0; k < table.size(); ++k)
        table[k] = k < kLocals ? memory + offsets_[k] : addresses[buffers_[k - kLocals]];
      const int64_t begin = worker.begin(heads_ * blocks_);
      for (int64_t item = begin; item < worker.end(heads_ * blocks_); ++item) {
        const int64_t head = item / blocks_;
        if (!is_in_place_ && (item == begin || item % blocks_ == 0)) {
          k_.pack(static_cast<float*>(table[kKeys]), k_.of(head, addresses), k_.rows, kernel_.width());
          v_.pack(static_cast<float*>(table[kValues]), v_.of(head, addresses), v_.rows, kernel_.width());
        }
        run_block(addresses, head, item % blocks_ * rows_, table, memory + offsets_[kLocals]);
      }
    });
  }

 private:
  void lay_out() {
    size_t machine_bytes = 0;
    for (const BlockPrograms& block : programs_) {
      for (const TileProgram* part : {&block.logits, &block.weights, &block.epilogue})
        machine_bytes = std::max(machine_bytes, Machine::memory_bytes(*part));
    }
    const int64_t width = kernel_.width(), keys = v_.rows;
    const std::array<int64_t, kLocals> floats = {4,
                                                 rows_ * std::max(keys, v_.columns),
                                                 rows_ * keys,
                                                 rows_ * q_.columns,
                                                 k_.rows * round_up(keys, width),
                                                 keys * round_up(v_.columns, width),
                                                 rows_ * width};
    offsets_[0] = round_up((kLocals + std::ssize(buffers_)) * int64_t{sizeof(void*)}, 64);
    for (size_t k = 0; k < kLocals; ++k) offsets_[k + 1] = offsets_[k] + round_up(floats[k] * 4, 64);
    worker_bytes_ = offsets_[kLocals] + machine_bytes;
  }

  /// The left operand is dense, and so are the sums.
  void multiply(std::span<void* const> table, Local left, int64_t rows, Local packed, const Matrices& right,
                const float* matrix) const {
    auto *sums = static_cast<float*>(table[kSums]), *part = static_cast<float*>(table[kPanelSums]);
    if (right.rows == 0) std::fill_n(sums, rows * right.columns, 0.0F);
    for (int64_t first = 0; first < right.columns && right.rows > 0; first += kernel_.width()) {
      float* const panel = static_cast<float*>(table[packed]) + first * right.rows;
      const PanelProduct product{part, static_cast<const float*>(table[left]), panel, rows, right.rows, right.rows};
      if (!is_in_place_ || !right.multiply_in_place(kernel_, product, matrix, first)) {
        if (is_in_place_) right.pack(panel, matrix, right.rows, kernel_.width(), first);
        kernel_.multiply(product);
      }
      kernel_.finish({sums + first}, right.columns, part, rows, std::min(kernel_.width(), right.columns - first));
    }
  }

  void run_block(std::span<void* const> addresses, int64_t head, int64_t first, std::span<void* const> table,
                 std::byte* memory) const {
    const int64_t rows = std::min(rows_, q_.rows - first);
    const BlockPrograms& programs = rows == rows_ ? programs_.front() : programs_.back();
    const auto run = [&](const TileProgram& program) {
      Machine(program, table, memory, &fault_flag_).run(0, block_count(program.walks));
    };
    std::ranges::copy(std::array{head, first}, static_cast<int64_t*>(table[kOrigin]));
    q_.pack(static_cast<float*>(table[kQueries]), q_.of(head, addresses) + first * q_.row_stride, rows, q_.columns);
    multiply(table, kQueries, rows, kKeys, k_, k_.of(head, addresses));
    if (v_.rows > 0) {
      run(programs.logits);
      softmax_rows(static_cast<float*>(table[programs.has_weights ? kSums : kScores]),
                   static_cast<const float*>(table[kScores]), rows, v_.rows);
      if (programs.has_weights) run(programs.weights);
    }
    multiply(table, kScores, rows, kValues, v_, v_.of(head, addresses));
    run(programs.epilogue);
  }

  const PanelKernel kernel_ = panel_kernel();
  FaultFlag& fault_flag_;
  const int64_t heads_;
  const Matrices q_, k_, v_;
  const int64_t most_rows_, rows_, blocks_;  // of one head's queries
  const int threads_;
  const bool is_in_place_ = q_.rows <= kMostUnpackedRows;
  std::vector<BlockPrograms> programs_;  // for a whole block, and for a shorter last one
  std::vector<BufferId> buffers_;
  std::array<int64_t, kLocals + 1> offsets_{};  // after the table of addresses; the last is the Machine's
  size_t worker_bytes_ = 0;
};

}  // namespace

bool suits_blocks(const Attention& attention) { return attention.queries().range().hi > kMostUnpackedRows; }

std::unique_ptr<Routine> prepare_attention(const Attention& attention, const Sizes& sizes, FaultFlag& fault_flag) {
  if (std::ranges::min(evaluate(extents_of(attention.epilogue.axes), sizes)) <= 0) return nullptr;
  return std::make_unique<AttentionRoutine>(attention, sizes, fault_flag);
}

}  // namespace ingot::cpu
