#include "cuda/codegen/attention_tiles.h"

#include "base/error.h"
#include "base/tensors.h"
#include "cuda/codegen/loop_kernel.h"
#include "loops/builder.h"

namespace ingot::cuda {
namespace {

int64_t part_floats(const Attention& attention) { return round_up(attention.v.shape.back().range().hi + 3, 4); }

Expr part_bytes(const Attention& attention, int64_t parts) {
  return attention.heads() * attention.queries() * parts * part_floats(attention) * 4;
}

// Adds `name(head, row)` and `name_stride()`.
void print_operand(const std::string& name, const View& view, const Attention& attention, KernelSource& source) {
  const size_t row_axis = view.shape.size() - 2;
  const Expr row = loops::Axis{1, view.shape[row_axis]}.index(), stride = view.strides[row_axis];
  source.add(fmt::format(
      "INLINE const Element* {0}(Index i0, Index i1) const {{ return static_cast<const Element*>({1}) + ({2}); }}\n"
      "INLINE Index {0}_stride() const {{ return {3}; }}\n",
      name, source.pointer(view.buffer),
      source.index(head_start(view, attention.logits.axes[0].index()) + row * stride), source.index(stride)));
}

// Rescales the parts to their common peak, and runs the epilogue.
loops::Program merge_parts(const Attention& attention, int64_t count, loops::Operand parts) {
  const int64_t columns = attention.v.shape.back().range().hi;
  loops::Builder b;
  const Expr head = b.add_axis(attention.heads()), query = b.add_axis(attention.queries()),
             column = b.add_axis(columns);
  const auto load = [&](const Expr& part, const Expr& place) {
    return b.load(parts, ((head * attention.queries() + query) * count + part) * part_floats(attention) + place);
  };
  const loops::Reg peak = b.reduce(Fn::Max, load(b.begin_loop({count})[0], columns));
  b.end_loop();
  const Expr part = b.begin_loop({count})[0];
  const loops::Reg factor = b.apply(Fn::Exp, {b.apply(Fn::Sub, {load(part, columns), peak})});
  const auto scaled_sum = [&](const Expr& place) {
    return b.reduce(Fn::Add, b.apply(Fn::Mul, {load(part, place), factor}));
  };
  const loops::Reg sum = scaled_sum(column), total = scaled_sum(columns + 1);
  const loops::Reg lost = b.reduce(Fn::Add, load(part, columns + 2));
  b.end_loop();
  const loops::Reg has_weight = b.apply(Fn::Less, {b.literal(DType::F32, 0.0), total});
  const loops::Reg result = b.apply(Fn::Select, {has_weight, b.apply(Fn::Div, {sum, total}), lost});
  b.paste(attention.epilogue, {{0, head}, {1, query}, {2, column}}, [&](const loops::Instruction& i) {
    return i.opcode == loops::Opcode::Accumulator ? std::optional(result) : std::nullopt;
  });
  return b.finish();
}

}  // namespace

int64_t tile_bytes(const Attention& attention, int64_t queries, int64_t keys, int64_t columns) {
  const auto item_bytes = static_cast<int64_t>(size_of(attention.q.storage));
  const int64_t key_pitch = round_up(attention.q.shape.back().range().hi * item_bytes, 32) + 16;
  return queries * key_pitch + keys * (key_pitch + columns * item_bytes + 16);
}

void print_tiles(const Attention& attention, int64_t keys, KernelSource& source, Launches& launches,
                 KernelBuilder& kernel_builder) {
  source.add(fmt::format("using Element = {};\n", storage_type(attention.q.storage)));
  const TokenRows rows = in_token_rows(attention, launches, kernel_builder);
  print_operand("q", rows.q, attention, source);
  print_operand("k", rows.k, attention, source);
  print_operand("v", rows.v, attention, source);
  const int run = std::max(lanes_along(attention.logits.axes[2], keys >= 32 ? 8 : 4).count, 2);
  print_softmax(attention, keys, run, source, launches, kernel_builder);
  source.constant("kDepth", attention.q.shape.back().range().hi);
  source.constant("kColumns", attention.v.shape.back().range().hi);
}

bool has_room_for_parts(const Attention& attention, int64_t parts, const KernelBuilder& kernel_builder) {
  constexpr int64_t kMostBytes = 64 << 20;
  return kernel_builder.schedule.most_expected(part_bytes(attention, parts)) <= kMostBytes;
}

Launches print_parts(const Attention& attention, int64_t parts, KernelSource& source, KernelBuilder& kernel_builder) {
  source.constant("kParts", parts);
  source.constant("kPartFloats", part_floats(attention));
  if (parts == 1) return {};
  const loops::Operand sums{kernel_builder.scratch(attention.q.buffer, "parts", part_bytes(attention, parts))};
  source.accessor("parts", sums.buffer);
  return loop_launches(merge_parts(attention, parts, sums), kernel_builder);
}

}  // namespace ingot::cuda
