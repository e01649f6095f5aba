#include "micro/measure.h"
#include "plan/lower.h"
#include "tests/cuda/standin_fixture.h"

namespace cnnbench {
namespace {

class Micro : public support::OnStandin {
 protected:
  static micro::Workload twin_convolutions() {
    Graph graph({4, 4, 8});
    for (const std::string name : {"a", "b", "c"}) {
      graph.add(name, layer::Conv{.filters = 8, .window = {.kernel = {3, 3}}, .bias = false});
      graph.add(name + "_norm", layer::BatchNorm{});
    }
    graph.add("classes", layer::Dense{.units = 3});
    return {"twins", graph, {.batch_size = 2, .precision = Precision::kFp16}};
  }

  static void expect_every_case_timed() {
    std::vector<micro::Measurement> measurements;
    const micro::Settings settings{
        .iterations = 2,
        .limits =
            [] {
              return Roofline{1, 1};
            },
        .measured = [&](const micro::Measurement& each) { measurements.push_back(each); }};
    const size_t chosen = micro::measure(*cuda::open_backend(0), {twin_convolutions()}, settings);
    ASSERT_EQ(measurements.size(), 1);
    EXPECT_EQ(chosen, measurements[0].cases.size() + 1);
    const auto two_times = testing::ElementsAre(testing::Gt(0), testing::Gt(0));
    EXPECT_THAT(measurements[0].step_seconds, two_times);
    for (const micro::Case& c : measurements[0].cases) {
      EXPECT_THAT(c.seconds, two_times) << c.ops;
    }
  }
};

TEST_F(Micro, EveryCaseIsTimedWithinNvidiasRules) {
  expect_every_case_timed();
}

TEST_F(Micro, CasesAreTimedCallByCallWhereCaptureFails) {
  standin::faults().capture_fails = true;
  expect_every_case_timed();
}

TEST_F(Micro, AnOperationAloneIsCapturedOnceAndReplayed) {
  const auto backend = cuda::open_backend(0);
  const micro::Workload workload = twin_convolutions();
  const Plan plan = lower(workload.graph, workload.training);
  const auto executable = backend->prepare(plan, {});
  executable->bind();
  executable->time_alone(0);
  const standin::Counters before = standin::counters();
  executable->time_alone(0);
  EXPECT_EQ(standin::counters().graph_launches, before.graph_launches + 1);
  EXPECT_EQ(standin::counters().cudnn_executions, before.cudnn_executions);
  EXPECT_EQ(standin::counters().allocations, before.allocations);
}

}  // namespace
}  // namespace cnnbench
