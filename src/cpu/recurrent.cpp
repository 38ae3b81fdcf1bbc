// A piece is one direction's panel of units, with all their gates. Each thread keeps its pieces, and so their weights
// in its cache, and the threads meet after each step. The sums do not depend on their number.
#include "cpu/recurrent.h"

#include <algorithm>

#include "base/tensors.h"
#include "cpu/products/panel.h"
#include "cpu/threads.h"
#include "cpu/tiles/elementwise.h"

namespace ingot::cpu {
namespace {

using Cell = op::Recurrent::Cell;

class RecurrentRoutine final : public Routine {
 public:
  RecurrentRoutine(const StandaloneTask& task, const Sizes& sizes)
      : task_(task),
        op_(std::get<op::Recurrent>(task.op)),
        steps_(task.operands[0].shape[0].evaluate(sizes)),
        batch_(task.result.shape[1].evaluate(sizes)),
        directions_(task.result.shape[2].evaluate(sizes)),
        hidden_(task.result.shape[3].evaluate(sizes)),
        panels_(ceil_div(hidden_, width_)) {
    constexpr int64_t kThreadWork = 1 << 15;  // multiply-adds in a step that pay for meeting; estimate
    const int64_t useful = batch_ * directions_ * op_.gates() * hidden_ * hidden_ / kThreadWork;
    threads_ = static_cast<int>(std::clamp<int64_t>(std::min(useful, directions_ * panels_), 1, thread_count()));
  }

  size_t workspace_bytes() const override {
    return (directions_ * panels_ * piece_floats() + 2 * state_floats()) * sizeof(float);
  }

  void run(std::span<void* const> addresses, std::byte* workspace) override {
    const int64_t pieces = directions_ * panels_;
    addresses_ = addresses;
    auto* const floats = reinterpret_cast<float*>(workspace);
    float* const outputs = floats + pieces * piece_floats();  // of the last step and of this one, in turn
    std::copy_n(in(3), state_floats(), outputs);
    run_team(threads_, [&](const Worker& worker) {
      const auto for_each_piece = [&](const auto& work) {
        for (int64_t k = worker.begin(pieces); k < worker.end(pieces); ++k) {
          const int64_t first = k % panels_ * width_;
          float* const weights = floats + k * piece_floats();
          float* const sums = weights + op_.gates() * hidden_ * width_;
          work(Piece{k / panels_, first, std::min(width_, hidden_ - first), weights, sums,
                     sums + op_.gates() * cells()});
        }
      };
      for_each_piece([&](const Piece& piece) { start(piece); });
      for (int64_t done = 0; done < steps_; ++done) {
        for_each_piece([&](const Piece& piece) {
          step(piece, done, outputs + done % 2 * state_floats(), outputs + (done + 1) % 2 * state_floats());
        });
        worker.barrier();
      }
      for_each_piece([&](const Piece& piece) { finish(piece, outputs + steps_ % 2 * state_floats()); });
    });
  }

 private:
  struct Piece {
    int64_t direction, first, units;
    float *weights, *sums, *memory;  // [gate][hidden][width], [gate][batch][width] and [batch][width]
  };

  int64_t cells() const { return batch_ * width_; }
  int64_t piece_floats() const { return op_.gates() * (hidden_ * width_ + cells()) + cells(); }
  int64_t state_floats() const { return batch_ * directions_ * hidden_; }
  int64_t place(const Piece& piece, int64_t row) const {
    return (row * directions_ + piece.direction) * hidden_ + piece.first;
  }
  const float* in(int k) const { return static_cast<const float*>(addresses_[task_.operands[k].buffer]); }
  float* out(int64_t time) const {
    return static_cast<float*>(addresses_[task_.result.buffer]) + time * state_floats();
  }

  /// Nothing once the row has ended.
  std::optional<int64_t> time_of(const Piece& piece, int64_t row, int64_t done) const {
    const int64_t length = std::min(static_cast<const int64_t*>(addresses_[task_.operands[4].buffer])[row], steps_);
    if (done >= length) return std::nullopt;
    return piece.direction < op_.forwards ? done : length - 1 - done;
  }

  void start(const Piece& piece) const {
    std::fill_n(piece.weights, piece_floats(), 0.0F);
    for (int64_t gate = 0; gate < op_.gates(); ++gate) {
      const float* from = in(1) + ((piece.direction * op_.gates() + gate) * hidden_ + piece.first) * hidden_;
      for (int64_t k = 0; k < hidden_; ++k) {
        float* const to = piece.weights + (gate * hidden_ + k) * width_;
        for (int64_t unit = 0; unit < piece.units; ++unit) to[unit] = from[unit * hidden_ + k];
      }
    }
    for (int64_t row = 0; row < batch_ && op_.cell == Cell::Lstm; ++row)
      std::copy_n(in(3) + state_floats() + place(piece, row), piece.units, piece.memory + row * width_);
  }

  void finish(const Piece& piece, const float* outputs) const {
    for (int64_t row = 0; row < batch_; ++row) {
      std::copy_n(outputs + place(piece, row), piece.units, out(steps_) + place(piece, row));
      if (op_.cell == Cell::Lstm)
        std::copy_n(piece.memory + row * width_, piece.units, out(steps_ + 1) + place(piece, row));
    }
  }

  void step(const Piece& piece, int64_t done, const float* before, float* after) const {
    const auto sums = [&](int64_t gate, int64_t row = 0) { return piece.sums + gate * cells() + row * width_; };
    const auto apply = [&](const Elementwise& fn, int gate, int gates = 1) {
      fn(sums(gate), {sums(gate)}, gates * cells());
    };
    // Calls `work(row, shares)` for the rows that have not ended.
    const auto for_each_row = [&](const auto& work) {
      for (int64_t row = 0; row < batch_; ++row) {
        if (const auto time = time_of(piece, row, done))
          work(row, in(0) + (*time * state_floats() + place(piece, row) - piece.first) * op_.gates() + piece.first);
      }
    };
    const int64_t units = piece.units;
    for (int64_t gate = 0; gate < op_.gates(); ++gate) {
      kernel_.multiply({sums(gate), before + piece.direction * hidden_, piece.weights + gate * hidden_ * width_, batch_,
                        hidden_, directions_ * hidden_});
      for_each_row([&](int64_t row, const float* shares) {
        const bool is_reset = op_.cell == Cell::Gru && gate == 2;
        const float* added = is_reset ? in(2) + piece.direction * hidden_ + piece.first : shares + gate * hidden_;
        std::transform(added, added + units, sums(gate, row), sums(gate, row), std::plus());
      });
    }

    // The outputs end in the place of the last gate.
    const int last = op_.gates() - 1;
    apply(sigmoid_, 0, last);
    if (op_.cell == Cell::Gru) {
      for_each_row([&](int64_t row, const float* shares) {
        float *const fresh = sums(2, row), *const reset = sums(1, row);
        for (int64_t i = 0; i < units; ++i) fresh[i] = shares[2 * hidden_ + i] + reset[i] * fresh[i];
      });
    }
    apply(tanh_, last);
    if (op_.cell == Cell::Gru) {
      for_each_row([&](int64_t row, const float*) {
        float *const fresh = sums(2, row), *const update = sums(0, row);
        const float* old = before + place(piece, row);
        for (int64_t i = 0; i < units; ++i) fresh[i] = (1 - update[i]) * fresh[i] + update[i] * old[i];
      });
    } else if (op_.cell == Cell::Lstm) {
      for_each_row([&](int64_t row, const float*) {
        float *const memory = piece.memory + row * width_, *const admit = sums(0, row), *const keep = sums(2, row);
        const float* fresh = sums(3, row);
        for (int64_t i = 0; i < units; ++i) memory[i] = keep[i] * memory[i] + admit[i] * fresh[i];
      });
      tanh_(sums(3), {piece.memory}, cells());
      std::transform(sums(1), sums(2), sums(3), sums(3), std::multiplies());
    }

    for (int64_t row = 0; row < batch_; ++row) {
      const std::optional<int64_t> time = time_of(piece, row, done);
      const int64_t at = place(piece, row);
      std::copy_n(time ? sums(last, row) : before + at, units, after + at);
      time ? std::copy_n(after + at, units, out(*time) + at) : std::fill_n(out(done) + at, units, 0.0F);
    }
  }

  const PanelKernel kernel_ = panel_kernel();
  const int64_t width_ = kernel_.width();
  const Elementwise sigmoid_ = Elementwise::function(Fn::Sigmoid, DType::F32);
  const Elementwise tanh_ = Elementwise::function(Fn::Tanh, DType::F32);
  const StandaloneTask task_;
  const op::Recurrent op_;
  const int64_t steps_, batch_, directions_, hidden_, panels_;
  int threads_ = 1;
  std::span<void* const> addresses_;  // of the current run
};

}  // namespace

std::unique_ptr<Routine> prepare_recurrent(const StandaloneTask& task, const Sizes& sizes) {
  return std::make_unique<RecurrentRoutine>(task, sizes);
}

}  // namespace ingot::cpu
