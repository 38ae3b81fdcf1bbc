// Tasks: the fused groups of a graph, as back ends get them.
#pragma once

#include "graph/phases.h"
#include "plan/plan.h"

namespace ingot {

/// A strided tensor in a buffer. Strides and the start count elements.
struct View {
  BufferId buffer = 0;
  DType storage = DType::F32;
  Shape shape;
  std::vector<Expr> strides;
  Expr start = 0;             // past 0 only for the operands of a batched product, or as Backend::reads_parts allows
  bool is_quantized = false;  // the storage type has 8 bits, and arithmetic on it is in fp32 all the same

  template <class Archive>
  void serialize(Archive& archive) {
    archive(buffer, storage, shape, strides, start, is_quantized);
  }
};

/// Makes weights of stored values: (value - zero) * scale, rounded to `rounding`. Each `block` has one scale and zero.
struct Scaling {
  View scales;
  std::optional<View> zeros;
  Dims block;
  DType rounding = DType::F32;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(scales, zeros, block, rounding);
  }
};

/// Weights as a model stores them. The views are dense and in one layout. Those of I4 or U4 have two in a byte.
struct StoredWeights {
  View values;
  std::optional<Scaling> scaling = {};

  template <class Archive>
  void serialize(Archive& archive) {
    archive(values, scaling);
  }
};

std::vector<BufferId> buffers_of(const StoredWeights& weights);

struct LoopTask {
  /// Says that the program does no more than reduce windows of `x` into `y`, so that a back end can use a pooling
  /// routine or join it to the task before.
  struct Pool {
    op::Window window;
    View x, y;
  };

  /// The parts of a norm that a back end has folded into the products around it.
  enum class Norm : uint8_t { None, Moments, Terms };

  loops::Program program;
  std::optional<Pool> pool;
  Norm norm = Norm::None;
};

// The two operands of a product have one storage type, except that quantized U8 values meet I8 weights.

/// `x` is channels-last, and dense unless the back end `reads_parts`. The weights are dense and row-major in op::Conv's
/// order. The epilogue is one loop nest without axes; its outer axes are exactly [N, spatial..., O], with ids from 0.
struct ConvTask {
  op::Conv conv;
  View x, weights;
  loops::Program epilogue;
};

/// Of a convolution's input: the elements from one pixel to the next.
inline Expr pixel_stride(const View& x) { return x.strides.size() > 2 ? x.strides.back() : x.strides[0]; }
/// Whether that input is the whole of its buffer.
inline bool is_whole(const View& x) { return x.start == 0 && pixel_stride(x) == x.shape[1]; }

/// Shapes are as for op::Matmul. In each operand one of the last two axes has stride 1; batch
/// strides are free, and may be 0. With a shared `b`, the batch axes are merged into M, so both have rank 2.
/// The epilogue is one loop nest without axes; its outer axes are exactly [batch..., M, N], with ids from 0.
struct MatmulTask {
  View a, b;
  loops::Program epilogue;
  /// Set by a back end that dequantizes in its loads. `b` then holds the values of StoredWeights, of any type.
  std::optional<Scaling> scaling = {};
};

/// A primitive that has a kernel of its own. The views are dense and row-major.
struct StandaloneTask {
  std::variant<op::Scatter, op::Scan, op::Sort, op::NonZero, op::Nms, op::Recurrent> op;
  std::vector<View> operands;
  View result;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(op, operands, result);
  }
};

/// An op::Custom. The views are dense and row-major, and every result has one, even if nothing reads it.
struct PluginTask {
  PluginCall call;
  std::vector<View> operands, results;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(call, operands, results);
  }
};

struct Task {
  /// A ReadBack gets a step without kernels.
  std::variant<LoopTask, ConvTask, MatmulTask, StandaloneTask, PluginTask, ReadBack> work;
  Origins origins;
  Phase phase;  // one step covers only tasks of one phase
};

/// Whether it is a loop, convolution or matrix product task.
bool has_program(const Task& task);
/// A loop task's program, or the epilogue. The other tasks have an empty one.
const loops::Program& program_of(const Task& task);

/// The first operand of a convolution or matrix product, and null for another task.
const View* left_operand(const Task& task);

/// The buffers that a task reads and writes, each once.
std::vector<BufferId> reads(const Task& task);
std::vector<BufferId> writes(const Task& task);

Origins origins_of(std::span<const Task> tasks);

/// A step with the task's origins, reads, writes and operation count, and a summary such as "conv 3x3/2 64->128".
PlanStep begin_step(const Task& task);

/// The same work as a plain loop program, its epilogue included: the fallback for any type and any shape.
loops::Program to_loops(const ConvTask& task);
loops::Program to_loops(const MatmulTask& task);

}  // namespace ingot
