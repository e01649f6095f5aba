#include "harness/checkpoint/checkpoint.h"

#include <gtest/gtest.h>

#include "os/files.h"
#include "os/output_file.h"
#include "os/process.h"
#include "plan/lower.h"
#include "tests/support/mutations.h"

namespace cnnbench {
namespace {

TEST(CheckpointFile, AMutatedFileIsRefusedOrHasTheSameTensors) {
  Model model{.name = "m", .graph = Graph({2, 2, 1})};
  model.graph.add("norm", layer::BatchNorm{});
  model.graph.add("out", layer::Dense{.units = 2});
  const Plan plan = lower(model.graph, {.batch_size = 1, .optimizer = {UpdateMethod::kAdam}});
  Checkpoint saved{.state = {.step = 3, .images = 6}};
  for (const Tensor& tensor : plan.tensors) {
    if (tensor.is_learned()) {
      saved.tensors[tensor.name].assign(tensor.dims.size(), 0.5F);
    }
  }
  const std::string path =
      testing::TempDir() + "cnnbench-checkpoint-" + std::to_string(os::process_id());
  write_checkpoint(path, model, plan, saved);
  const os::InputFile file(path);
  std::string good(file.size(), '\0');
  file.read(0, good);
  const std::string mutated = path + "-mutated";
  support::fuzz(good, [&](const std::string& bytes) {
    os::write_file(mutated, bytes);
    const Checkpoint read = CheckpointFile(mutated).read(model.graph);
    EXPECT_EQ(read.tensors, saved.tensors);
    EXPECT_EQ(read.state.step, 3);
  });
  os::remove_file(path);
  os::remove_file(mutated);
}

}  // namespace
}  // namespace cnnbench
