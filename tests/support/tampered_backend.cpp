#include "tests/support/tampered_backend.h"

namespace cnnbench::support {
namespace {

class TamperedExecutable : public Executable {
 public:
  TamperedExecutable(const Plan& plan, std::unique_ptr<Executable> inner, Tamper tamper)
      : plan_(plan), inner_(std::move(inner)), tamper_(std::move(tamper)) {}

  const Choices& choices() const override { return inner_->choices(); }
  void bind() override { inner_->bind(); }
  void tune_schedule(const Progress& progress) override { inner_->tune_schedule(progress); }
  bool stores(TensorId id) const override { return inner_->stores(id); }
  std::vector<float> read(TensorId id) override { return inner_->read(id); }
  void write(TensorId id, std::span<const float> values) override { inner_->write(id, values); }
  double resolution(TensorId id) const override { return inner_->resolution(id); }
  StepResult collect() override { return inner_->collect(); }
  std::vector<double> time_fused_ops() override { return inner_->time_fused_ops(); }
  std::vector<std::string> overruns() override { return inner_->overruns(); }

  void submit() override {
    for (size_t i = 0; i < choices().fused_ops.size(); ++i) {
      run_fused_op(i);
    }
  }

  void run_fused_op(size_t index) override {
    inner_->run_fused_op(index);
    const Group group = choices().fused_ops[index].group;
    for (int i = group.first; i < group.end; ++i) {
      for (const TensorId id : outputs(plan_.ops[i].kind)) {
        if (stores(id)) {
          std::vector<float> values = read(id);
          tamper_(plan_, plan_.ops[i], id, values);
          write(id, values);
        }
      }
    }
  }

 private:
  const Plan& plan_;
  std::unique_ptr<Executable> inner_;
  Tamper tamper_;
};

class TamperedBackend : public Backend {
 public:
  TamperedBackend(Backend& inner, Tamper tamper) : inner_(inner), tamper_(std::move(tamper)) {}

  const DeviceInfo& device() const override { return inner_.device(); }
  Precision default_precision() const override { return inner_.default_precision(); }
  void require(Precision precision) const override { inner_.require(precision); }

  size_t min_memory(const Plan& plan, const PrepareOptions& options) const override {
    return inner_.min_memory(plan, options);
  }

  std::unique_ptr<Executable> prepare(const Plan& plan, const PrepareOptions& options) override {
    return std::make_unique<TamperedExecutable>(plan, inner_.prepare(plan, options), tamper_);
  }

 private:
  Backend& inner_;
  Tamper tamper_;
};

}  // namespace

std::unique_ptr<Backend> tampered(Backend& inner, Tamper tamper) {
  return std::make_unique<TamperedBackend>(inner, std::move(tamper));
}

}  // namespace cnnbench::support
