#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "plan/fusion.h"
#include "plan/placement.h"
#include "plan/plan.h"

namespace cnnbench {

class ProcessGroup;

using NamedValues = std::vector<std::pair<std::string, std::string>>;

enum class DeviceKind { kGpu, kCpu, kReference };

inline const char* to_string(DeviceKind kind) {
  return std::array{"gpu", "cpu", "reference"}[static_cast<int>(kind)];
}

struct DeviceInfo {
  DeviceKind kind;
  std::string name;
  int index = 0;
  size_t memory_bytes = 0;
  size_t usable_bytes = 0;        // the memory that one executable may take
  int threads = 0;                // CPU only
  std::string instruction_set{};  // CPU only
  int compute_capability = 0;     // GPU only: 61 for 6.1
  int sm_count = 0;               // GPU only
  NamedValues libraries{};        // name and version

  bool is_gpu() const { return kind == DeviceKind::kGpu; }
};

// A fused op is a group of the plan's ops that the back end runs as one.
struct FusedOp {
  Group group;
  std::string engine;
  int launches = 0;  // our kernels and library calls
  size_t workspace_bytes = 0;
  size_t bytes = 0;  // the tensor bytes read and written, counted once per pass
};

// What a back end decided for a plan.
struct Choices {
  std::string layout;
  std::string arithmetic;  // the precision in words
  std::vector<FusedOp> fused_ops;
  size_t memory_bytes = 0;
  std::vector<std::string> notes;  // what went differently from usual, and what was done instead
  // Each fault says that one of our kernels or schedules gave a wrong result. Any fault fails
  // `check`.
  std::vector<std::string> faults;
};

struct StepResult {
  double seconds = 0;
  double loss = 0;        // the objective's
  double decay_loss = 0;  // weight_decay * sum(w^2) / 2, before the update
  Metrics metrics{};
  bool skipped = false;  // its gradients overflowed under automatic loss scaling
  // The part of `seconds` that went into exchanging gradients, where a device knows it.
  std::optional<double> exchange_seconds{};
  double input_wait_seconds = 0;  // the part of `seconds` in which the device waited for its batch
  int64_t images = 0;             // those of the batch that count; the harness sets this
  // With Training::latency, these are the parts of `seconds` that the two copies took.
  double copy_in_seconds = 0;
  double copy_out_seconds = 0;
};

// A long set-up calls this before each activity. It may throw to cancel the set-up.
using Progress = std::function<void(const std::string& activity)>;

// Runs whole training steps.
class StepRunner {
 public:
  // Starts a step. At most `steps_in_flight` may be started and not yet collected.
  virtual void submit() = 0;
  // Waits for the oldest step.
  virtual StepResult collect() = 0;
  virtual int steps_in_flight() const { return 1; }

  // With Input::stream, this gives the next step its batch, which must stay as it is until that
  // step is collected. A step that is not fed takes an earlier batch, or noise.
  virtual void feed(const uint8_t* /*batch*/) {}

  // Between these two calls, each step averages its gradients, loss and accuracy over the process
  // group that the back end has joined. All ranks call them together, with no step in flight.
  virtual void start_exchange() {}
  virtual void stop_exchange() {}

  // Keeps a GPU busy so that its clocks rise, and changes no later result.
  virtual void raise_clocks(double /*seconds*/) {}

 protected:
  ~StepRunner() = default;
};

// Reads and writes a plan's tensors. Values are in logical N, H, W, C order, with no loss scale.
class TensorStore {
 public:
  // A tensor inside a fused op may never be stored. With reuse on, only inputs, parameters, their
  // gradients, state, masks and outputs last to the end of a step.
  virtual bool stores(TensorId tensor) const = 0;
  virtual std::vector<float> read(TensorId tensor) = 0;
  virtual void write(TensorId tensor, std::span<const float> values) = 0;

  // The spacing of a tensor's values near zero. fp32 denormals may be flushed.
  virtual double resolution(TensorId /*tensor*/) const { return 0x1p-126; }
  // With guards, returns the names of the buffers whose guard bytes were overwritten.
  virtual std::vector<std::string> overruns() = 0;

 protected:
  ~TensorStore() = default;
};

// Runs and times single fused ops, by their positions in Choices::fused_ops.
class OpProfiler {
 public:
  // Takes one step and returns the seconds of each fused op.
  virtual std::vector<double> time_fused_ops() = 0;
  // Returns the seconds of each fused op in the step just collected. The list is empty unless the
  // device measures them at no cost.
  virtual std::span<const double> last_fused_op_seconds() const { return {}; }

  // Runs one fused op to its end. Running all of them in order is one step.
  virtual void run_fused_op(size_t index) = 0;
  // Runs the fused op that is next in order, outside any step, and returns its seconds. A GPU
  // starts it with a cold L2 cache. It may be repeated, but training is not right afterwards.
  virtual double time_alone(size_t index);

 protected:
  ~OpProfiler() = default;
};

// A plan made ready for one device. Only `choices` works before `bind`.
class Executable : public StepRunner, public TensorStore, public OpProfiler {
 public:
  virtual ~Executable() = default;

  virtual const Choices& choices() const = 0;
  // Allocates the memory. Persistent tensors are zero until they are written.
  virtual void bind() = 0;
  // Tries faster schedules for the whole step. Call it once the tensors have their initial values.
  // It changes no later result.
  virtual void tune_schedule(const Progress& /*progress*/) {}

  // Returns host memory from which `feed` is fastest. It lasts as long as the executable, and only
  // one block may be asked for.
  uint8_t* allocate_batches(size_t bytes) { return allocate_on_host(batch_bytes_ = bytes); }
  size_t batch_bytes() const { return batch_bytes_; }
  // Sets the members for an automatic loss scale. No step may be in flight.
  virtual void read_loss_scale(TrainingState& /*state*/) {}

 private:
  virtual uint8_t* allocate_on_host(size_t bytes);

  size_t batch_bytes_ = 0;
  std::vector<uint8_t> batches_;
};

enum class LayoutRequest { kFastest, kNhwc, kNchw };

struct PrepareOptions {
  bool fuse = true;
  // With guards, buffers also start as NaN.
  Reuse reuse = Reuse::kOn;
  LayoutRequest layout = LayoutRequest::kFastest;  // GPU only
  // Allows only engines that give the same bits in every run, though others may be faster.
  bool deterministic = false;
  // With reuse on, takes only the engines and fusions that would also fit with guards.
  bool fits_with_guards = false;
  Progress progress = [](const std::string&) {};
};

// min_memory returns this for a plan in which a tensor has more values than the device can index.
constexpr size_t kBeyondIndexing = SIZE_MAX;

class Backend {
 public:
  virtual ~Backend() = default;

  virtual const DeviceInfo& device() const = 0;
  virtual Precision default_precision() const = 0;
  // Refuses a precision that the device lacks.
  virtual void require(Precision precision) const = 0;

  // Connects the device to those of the other ranks. All ranks call this before any plan is sized.
  // Returns the libraries that it loaded. The process group must outlive the back end.
  virtual NamedValues join_process_group(ProcessGroup& process_group);

  // Returns the bytes that the plan needs with no optional workspace. It neither allocates nor
  // tunes.
  virtual size_t min_memory(const Plan& plan, const PrepareOptions& options) const = 0;

  // The back end and `plan` must outlive the result.
  virtual std::unique_ptr<Executable> prepare(const Plan& plan, const PrepareOptions& options) = 0;
};

}  // namespace cnnbench
