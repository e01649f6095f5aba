#include "backend/reference/reference_backend.h"

#include <numeric>

#include "backend/reference/evaluator.h"
#include "error/error.h"
#include "os/host.h"
#include "os/stopwatch.h"

namespace cnnbench {
namespace {

size_t bytes_of(const Plan& plan, const std::vector<TensorId>& tensors) {
  size_t bytes = 0;
  for (const TensorId id : tensors) {
    bytes += plan.dims(id).size() * sizeof(double);
  }
  return bytes;
}

size_t bytes_of_all(const Plan& plan) {
  std::vector<TensorId> all(plan.tensors.size());
  std::iota(all.begin(), all.end(), 0);
  return bytes_of(plan, all);
}

class ReferenceExecutable : public Executable {
 public:
  explicit ReferenceExecutable(const Plan& plan)
      : plan_(plan), evaluator_(plan), choices_{"NHWC", "fp64", {}, bytes_of_all(plan)} {
    for (int i = 0; i < std::ssize(plan.ops); ++i) {
      const OpKind& action = plan.ops[i].kind;
      const size_t bytes = bytes_of(plan, inputs(action)) + bytes_of(plan, outputs(action));
      choices_.fused_ops.push_back({{i, i + 1}, "loops", 1, 0, bytes});
    }
  }

  const Choices& choices() const override { return choices_; }

  void bind() override {
    fused_op_seconds_.resize(choices().fused_ops.size());
    for (TensorId id = 0; id < plan_.tensor_count(); ++id) {
      evaluator_[id].resize(plan_.dims(id).size());
    }
    evaluator_.step_number = plan_.training.start.step;
    evaluator_.updates_done = plan_.training.start.step - plan_.training.start.skipped_steps;
  }

  void feed(const uint8_t* batch) override { evaluator_.streamed_batch = batch; }

  bool stores(TensorId) const override { return true; }

  std::vector<float> read(TensorId tensor) override {
    return {evaluator_[tensor].begin(), evaluator_[tensor].end()};
  }

  void write(TensorId tensor, std::span<const float> values) override {
    evaluator_[tensor].assign(values.begin(), values.end());
  }

  void submit() override {
    seconds_ = time_each(fused_op_seconds_, [&](size_t i) { run_fused_op(i); });
  }

  StepResult collect() override {
    const reference::Values& metrics = evaluator_[plan_.metrics];
    return {seconds_, evaluator_[plan_.loss][0], decay_loss_, {metrics[0], metrics[1]}};
  }

  std::vector<double> time_fused_ops() override {
    submit();
    return fused_op_seconds_;
  }

  std::span<const double> last_fused_op_seconds() const override { return fused_op_seconds_; }

  void run_fused_op(size_t index) override {
    const OpKind& action = plan_.ops[index].kind;
    decay_loss_ = index == 0 ? 0 : decay_loss_;
    if (const auto* update = std::get_if<op::Update>(&action); update && update->decays) {
      const reference::Values& w = evaluator_[update->parameter];
      const double squares = std::inner_product(w.begin(), w.end(), w.begin(), 0.0);
      decay_loss_ += plan_.training.optimizer.settings.weight_decay * squares / 2;
    }
    evaluator_.run(action);
    if (index + 1 == plan_.ops.size()) {
      ++evaluator_.updates_done;
      ++evaluator_.step_number;
    }
  }

  std::vector<std::string> overruns() override { return {}; }

 private:
  const Plan& plan_;
  reference::Evaluator evaluator_;
  Choices choices_;
  std::vector<double> fused_op_seconds_;
  double seconds_ = 0;
  double decay_loss_ = 0;
};

class ReferenceBackend : public Backend {
 public:
  const DeviceInfo& device() const override { return device_; }
  Precision default_precision() const override { return Precision::kFp64; }

  void require(Precision precision) const override {
    if (precision != Precision::kFp64) {
      refuse("the reference computes in fp64 alone, not in {}", to_string(precision));
    }
  }

  size_t min_memory(const Plan& plan, const PrepareOptions&) const override {
    return bytes_of_all(plan);
  }

  std::unique_ptr<Executable> prepare(const Plan& plan, const PrepareOptions&) override {
    return std::make_unique<ReferenceExecutable>(plan);
  }

 private:
  DeviceInfo device_{.kind = DeviceKind::kReference,
                     .name = "plain loops on " + os::cpu_name(),
                     .memory_bytes = os::host_memory().total_bytes,
                     .usable_bytes = os::host_memory().usable_bytes,
                     .threads = 1};
};

}  // namespace

std::unique_ptr<Backend> open_reference_backend() {
  return std::make_unique<ReferenceBackend>();
}

}  // namespace cnnbench
