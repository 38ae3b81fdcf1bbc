#include <gmock/gmock.h>

#include "ingot/error.h"
#include "loops/builder.h"
#include "loops/epilogue.h"
#include "loops/transform.h"

namespace ingot::loops {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

const Expr kBatch(Symbol{Symbol::Kind::Size, 0, {1, 32}});
constexpr Operand kIn{0, DType::F32}, kOut{1, DType::F16}, kBias{2, DType::F32}, kResidual{3, DType::F16};

/// out[n, h, c] = in[n, h, c] + bias[c]
Program add_bias() {
  Builder b;
  const Expr n = b.add_axis(kBatch), h = b.add_axis(5), c = b.add_axis(8);
  const Expr at = (n * 5 + h) * 8 + c;
  b.store(kOut, at, b.apply(Fn::Add, {b.load(kIn, at), b.load(kBias, c)}));
  return b.finish();
}

Program sum_rows(const Expr& length) {
  Builder b;
  const Expr row = b.add_axis(4), k = b.begin_loop({length})[0];
  const Reg sum = b.reduce(Fn::Add, b.apply(Fn::Mul, {b.load(kIn, row * length + k), b.load(kBias, row)}));
  b.end_loop();
  b.store(kOut, row, sum);
  return b.finish();
}

TEST(Builder, SharesEqualInstructionsAndDropsDeadOnes) {
  Builder b;
  const Expr i = b.add_axis(8);
  b.load(kBias, b.bind(b.index(i), 3));
  b.store(kOut, i, b.apply(Fn::Mul, {b.load(kIn, i), b.load(kIn, i, {i})}));
  EXPECT_EQ(to_string(b.finish()),
            "p0: float32\n"
            "p1: float16\n"
            "for i0 < 8\n"
            "  r0: float32 = p0[i0]\n"
            "  r1: float32 = mul(r0, r0)\n"
            "  p1[i0] = r1\n");
}

TEST(Builder, KeepsTheTwoZerosApart) {
  Builder b;
  EXPECT_NE(b.literal(DType::F32, 0.0), b.literal(DType::F32, -0.0));
}

TEST(Builder, MovesInvariantsInFrontOfALoop) {
  const Program program = sum_rows(kBatch);
  verify(program);
  ASSERT_EQ(program.nests.size(), 3);
  EXPECT_EQ(program.operands[program.code[0].operand], kBias);
}

TEST(Builder, LeavesLoadsInALoopThatMayBeEmpty) { EXPECT_EQ(sum_rows(kBatch - 1).nests.size(), 2); }

TEST(Verify, RejectsBrokenPrograms) {
  const auto expect_fault = [](const std::string& message, const std::function<void(Program&)>& damage) {
    Program program = sum_rows(7);
    damage(program);
    EXPECT_THAT([&] { verify(program); }, ThrowsMessage<Error>(HasSubstr(message)));
  };
  expect_fault("argument is out of scope", [](Program& p) { p.code.back().args = {1}; });
  expect_fault("index is out of scope", [](Program& p) { p.code.back().expr = p.nests[1].axes[0].index(); });
  expect_fault("share an id", [](Program& p) { p.nests[1].axes[0].id = 0; });
  expect_fault("wrong arguments", [](Program& p) { p.operands.back().storage = DType::I32; });
  expect_fault("tile the code", [](Program& p) { p.nests.pop_back(); });
}

TEST(Coalesce, MergesOnlyAxesThatEveryAddressWalksAsOne) {
  const Program program = coalesce(add_bias());
  ASSERT_EQ(program.axes.size(), 2);
  EXPECT_EQ(program.axes[0].extent, kBatch * 5);
  EXPECT_EQ(program.code[0].expr, program.axes[0].index() * 8 + program.axes[1].index());
}

TEST(Coalesce, KeepsALoopOfOnePoint) { EXPECT_EQ(coalesce(sum_rows(1)).nests[1].axes.size(), 1); }

TEST(Bind, NarrowsIndicesWithTheirExtents) {
  const Program program = loops::bind(add_bias(), {1});
  EXPECT_EQ(program.axes[0].extent, 1);
  EXPECT_EQ(program.code[0].expr.range(), (Range{0, 39}));
}

TEST(Regroup, DividesOnlyWhereAnAddressNeedsIt) {
  const Program program = regroup(add_bias(), {{0, 1, 2}});
  const Expr i = program.axes.at(0).index();
  EXPECT_EQ(program.axes[0].extent, kBatch * 40);
  EXPECT_EQ(program.code[0].expr, i);
  EXPECT_EQ(program.code[1].expr, i % 8);
}

class Epilogue : public ::testing::Test {
 protected:
  Reg plus(Reg x, Operand operand, const Expr& at) { return b.apply(Fn::Add, {b.load(operand, at), x}); }
  Reg at_least(Reg x, double bound) { return b.apply(Fn::Max, {x, b.literal(DType::F32, bound)}); }
  std::optional<SimpleEpilogue> match(Reg result, const Expr& at) {
    Builder copy = b;
    copy.store(kOut, at, result);
    program = copy.finish();
    return match_simple(program);
  }

  Builder b;
  Expr m = b.add_axis(kBatch), n = b.add_axis(8), dense = m * 8 + n;
  Reg sum = b.accumulator(DType::F32);
  Program program;
};

TEST_F(Epilogue, MatchesBiasResidualAndReluInEitherOrder) {
  const auto simple = match(at_least(plus(plus(sum, kResidual, dense), kBias, n), 0), dense);
  ASSERT_TRUE(simple);
  EXPECT_EQ(program.operands[simple->output], kOut);
  EXPECT_EQ(program.operands[simple->bias.value()], kBias);
  EXPECT_EQ(program.operands[simple->residual.value()], kResidual);
  EXPECT_TRUE(simple->relu);
}

TEST_F(Epilogue, MatchesABareStore) {
  const auto simple = match(sum, dense);
  ASSERT_TRUE(simple);
  EXPECT_FALSE(simple->bias || simple->residual || simple->relu);
}

TEST_F(Epilogue, RefusesAnythingElse) {
  EXPECT_FALSE(match(sum, n * kBatch + m));
  EXPECT_FALSE(match(at_least(sum, 1), dense));
  EXPECT_FALSE(match(plus(sum, kBias, m), dense));
  EXPECT_FALSE(match(plus(sum, kResidual, dense + 1), dense));
  EXPECT_FALSE(match(plus(at_least(sum, 0), kResidual, dense), dense));
  EXPECT_FALSE(match(b.apply(Fn::Add, {sum, sum}), dense));
}

TEST_F(Epilogue, CanLoadItsSums) {
  match(plus(sum, kBias, n), dense);
  const Program loaded = load_accumulator(program, kIn, Shape{16, 1});
  verify(loaded);
  EXPECT_EQ(loaded.code[0].opcode, Opcode::Load);
  EXPECT_EQ(loaded.operands[loaded.code[0].operand], kIn);
  EXPECT_EQ(loaded.code[0].expr, m * 16 + n);
}

}  // namespace
}  // namespace ingot::loops
