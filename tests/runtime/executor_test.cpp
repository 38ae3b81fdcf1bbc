#include "runtime/executor.h"

#include <gmock/gmock.h>

#include <thread>

#include "runtime/count_allocations.h"
#include "runtime/recording_device.h"

namespace ingot::runtime {
namespace {

using testing::AllOf;
using testing::Each;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr float kSpecialized = 100;

/// Its plans add kSpecialized, or else the input's first value.
struct AddingSpecializer : Specializer {
  AddingSpecializer(std::atomic<int>& counter, bool on_values) : calls(counter), by_value(on_values) {}

  Specialization specialize(const Request& request) override {
    ++calls;
    const int64_t length = request.shapes[0]->at(0);
    if (!by_value) return {adding_plan(length, length, length, kSpecialized), {}};
    const Tensor value = request.value(0);
    return {adding_plan(length, length, length, *value.data<float>()), {{0, value}}};
  }

  std::atomic<int>& calls;
  bool by_value;
};

Tensor floats(int64_t length, double value = 0) { return filled(DType::F32, {length}, value); }

/// What the chosen plan adds.
float added(Executor& executor, int64_t length) {
  return executor.run({{"x", floats(length)}}).at("y").data<float>()[length - 1];
}

class ExecutorTest : public testing::Test {
 protected:
  /// With no plans, any length is admitted.
  std::shared_ptr<PlanSet> make(const std::vector<Plan>& plans, bool by_value = false) {
    Compiled compiled{{{{"x", DType::F32}}, {{"y", DType::F32}}, {}}, plans};
    for (const Plan& plan : plans) compiled.signature.limits.push_back({{false, plan.min, plan.max}});
    if (plans.empty()) compiled.signature.limits = {{{false, {0}, {Range::kUnbounded}}}};
    return std::make_shared<PlanSet>(device, compiled, std::make_unique<AddingSpecializer>(specializations, by_value));
  }

  void TearDown() override {
    EXPECT_EQ(device->live_blocks, 0);
    EXPECT_EQ(device->live_launchers, 0);
  }

  DeviceTensors at(const std::string& name, int offset, int64_t length) {
    return {{name, {DType::F32, {length}, memory.data<float>() + offset}}};
  }

  std::shared_ptr<RecordingDevice> device = std::make_shared<RecordingDevice>();
  std::atomic<int> specializations = 0;
  Tensor memory = floats(512, 1);
};

TEST_F(ExecutorTest, ChoosesTheFittingProfileTunedNearest) {
  Executor executor(make({adding_plan(1, 2, 32, 1), adding_plan(4, 30, 64, 2)}));
  EXPECT_EQ(added(executor, 1), 1);
  EXPECT_EQ(added(executor, 5), 1);
  EXPECT_EQ(added(executor, 16), 2);
  EXPECT_EQ(added(executor, 64), 2);
  EXPECT_THAT([&] { added(executor, 65); },
              ThrowsMessage<Error>(AllOf(HasSubstr("from 1 to 32"), HasSubstr("from 4 to 64, found 65"))));
  EXPECT_EQ(specializations, 0);
}

TEST_F(ExecutorTest, PlacesEqualConstantsOnce) {
  const auto plans = make({adding_plan(1, 1, 2, 5), adding_plan(3, 3, 4, 5), adding_plan(5, 5, 6, 6)});
  EXPECT_EQ(device->placed, 2);
}

TEST_F(ExecutorTest, ASteadyEnqueueNeitherAllocatesNorWaits) {
  Executor executor(make({adding_plan(1, 4, 8, 2)}));
  const DeviceTensors small = at("x", 0, 4), small_out = at("y", 16, 4), large = at("x", 32, 8),
                      large_out = at("y", 48, 8);
  const auto both = [&] {
    executor.enqueue(small, small_out, 42);
    executor.enqueue(large, large_out, 42);
  };
  both();
  const int on_device = device->allocations;
  const size_t on_host = host_allocations();
  both();
  EXPECT_EQ(host_allocations(), on_host);
  EXPECT_EQ(device->allocations, on_device);
  EXPECT_EQ(device->prepared, 2);
  EXPECT_EQ(device->waits + device->copies, 0);
  EXPECT_EQ(device->last_stream, 42);
  EXPECT_EQ(memory.data<float>()[55], 3);
}

TEST_F(ExecutorTest, AnotherShapeOfTheProfileNeitherCompilesNorAllocates) {
  Executor executor(make({adding_plan(1, 4, 64, 2)}));
  const auto run_every_way = [&](int64_t length) {
    EXPECT_EQ(added(executor, length), 2);
    executor.run(at("x", 0, length), 0);
    executor.enqueue(at("x", 1, length), at("y", 129, length), 0);
  };
  run_every_way(1);
  const int allocations = device->allocations;
  for (const int64_t length : {64, 2, 33, 5}) run_every_way(length);
  EXPECT_EQ(device->allocations, allocations);
  EXPECT_EQ(specializations, 0);
}

TEST_F(ExecutorTest, StagesMisalignedAndOverlappingBuffers) {
  Executor executor(make({adding_plan(1, 4, 8, 2)}));
  executor.enqueue(at("x", 1, 4), at("y", 19, 4), 0);
  executor.enqueue(at("x", 32, 4), at("y", 32, 4), 0);
  EXPECT_THAT(std::vector(memory.data<float>() + 18, memory.data<float>() + 24),
              testing::ElementsAre(1, 3, 3, 3, 3, 1));
  EXPECT_THAT(std::vector(memory.data<float>() + 32, memory.data<float>() + 36), Each(3));
  EXPECT_EQ(device->copies, 3);
}

TEST_F(ExecutorTest, RunsOnHostMemoryDirectlyWhereTheDeviceCan) {
  device->host = true;
  Executor executor(make({adding_plan(1, 4, 8, 2)}));
  EXPECT_EQ(added(executor, 8), 2);
  EXPECT_EQ(device->transfers + device->copies, 0);
}

TEST_F(ExecutorTest, ReusesTheMemoryOfTransfersAndOfResultsThatAreGone) {
  Executor executor(make({adding_plan(1, 4, 8, 2)}));
  added(executor, 8);
  const DeviceTensors kept = executor.run(at("x", 0, 8), 0);
  const void* const second = executor.run(at("x", 0, 8), 0).at("y").data;
  const int allocations = device->allocations;
  added(executor, 7);
  EXPECT_NE(kept.at("y").data, second);
  EXPECT_EQ(executor.run(at("x", 0, 8), 0).at("y").data, second);
  EXPECT_EQ(device->allocations, allocations);
}

TEST_F(ExecutorTest, ResultsOutliveTheirContext) {
  const DeviceTensors results = Executor(make({adding_plan(1, 4, 8, 2)})).run(at("x", 0, 8), 0);
  EXPECT_EQ(static_cast<float*>(results.at("y").data)[7], 3);
}

TEST_F(ExecutorTest, BoundsItsCachesAndFreesNothingThatIsInFlight) {
  const auto plans = make({});
  {
    Executor executor(plans);
    for (int length = 0; length < 200; ++length) executor.enqueue(at("x", 0, length), at("y", 256, length), 0);
    EXPECT_EQ(device->live_launchers, BindingCache::kCapacity);
    EXPECT_EQ(plans->specialized().size(), PlanSet::kMaxSpecialized);
    EXPECT_EQ(added(executor, 199), kSpecialized);
    executor.enqueue(at("x", 0, 190), at("y", 256, 190), 0);
  }
  EXPECT_EQ(specializations, 200);
  EXPECT_EQ(device->freed_in_flight, 0);
}

TEST_F(ExecutorTest, AFailedGuardGoesToTheSpecializer) {
  Plan plan = adding_plan(1, 4, 8, 1);
  plan.guards = {{-(plan.inputs[0].shape[0] % 2), "the length is even"}};
  Executor executor(make({plan}));
  EXPECT_EQ(added(executor, 6), 1);
  EXPECT_EQ(added(executor, 5), kSpecialized);
  EXPECT_THROW(added(executor, 9), Error);
}

TEST_F(ExecutorTest, SpecializesOnValues) {
  Executor executor(make({}, true));
  for (const float value : {3.F, 4.F, 3.F}) {
    EXPECT_EQ(executor.run({{"x", floats(2, value)}}).at("y").data<float>()[0], 2 * value);
    memory.data<float>()[0] = memory.data<float>()[1] = value;
    executor.enqueue(at("x", 0, 2), at("y", 16, 2), 0);
    EXPECT_EQ(memory.data<float>()[16], 2 * value);
  }
  EXPECT_EQ(specializations, 2);
  EXPECT_THAT([&] { executor.output_shapes({{"x", {2}}}); }, ThrowsMessage<Error>(HasSubstr("values of input 'x'")));
}

TEST_F(ExecutorTest, ThreadsShareEachSpecialization) {
  const auto plans = make({});
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      Executor executor(plans);
      for (int length = 1; length <= 20; ++length) EXPECT_EQ(added(executor, length), kSpecialized);
    });
  }
  threads.clear();
  EXPECT_EQ(specializations, 20);
}

TEST_F(ExecutorTest, WorksAgainAfterAFailedAllocation) {
  Executor executor(make({adding_plan(1, 4, 8, 1), adding_plan(9, 9, 99, 2)}));
  EXPECT_EQ(added(executor, 4), 1);
  device->out_of_memory = true;
  EXPECT_THROW(executor.enqueue(at("x", 0, 99), at("y", 128, 99), 0), Error);
  device->out_of_memory = false;
  EXPECT_EQ(added(executor, 4), 1);
  EXPECT_EQ(added(executor, 99), 2);
}

TEST_F(ExecutorTest, SaysWhatWasExpectedAndFound) {
  Executor executor(make({adding_plan(1, 4, 8, 1)}));
  const auto refuses = [&](const DeviceTensors& inputs, const DeviceTensors& outputs, const std::string& message) {
    EXPECT_THAT([&] { executor.enqueue(inputs, outputs, 0); }, ThrowsMessage<Error>(HasSubstr(message)));
  };
  const DeviceTensors x = at("x", 0, 4), y = at("y", 16, 4);
  refuses({}, y, "input 'x' is missing: expected 'x', found none");
  refuses(at("z", 0, 4), y, "no input 'z': expected 'x', found 'z'");
  refuses({{"x", x.at("x")}, {"z", x.at("x")}}, y, "no input 'z'");
  refuses({{"x", {DType::F64, {4}, memory.data()}}}, y, "input 'x': expected float32, found float64");
  refuses({{"x", {DType::F32, {2, 2}, memory.data()}}}, y, "expected rank 1");
  refuses({{"x", {DType::F32, {4}, nullptr}}}, y, "found null");
  refuses(at("x", 0, 9), y, "expected a shape from 1 to 8, found 9");
  refuses(x, {}, "output 'y' is missing");
  refuses(x, at("y", 16, 5), "output 'y': expected a buffer of shape 4, found 5");
  refuses(x, {{"y", {DType::I32, {4}, memory.data()}}}, "output 'y': expected float32, found int32");
  EXPECT_EQ(device->prepared, 0);
}

}  // namespace
}  // namespace ingot::runtime
