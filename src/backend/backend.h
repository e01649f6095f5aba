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

class Team;

using NamedValues = std::vector<std::pair<std::string, std::string>>;

struct DeviceInfo {
  std::string kind;  // "gpu", "cpu" or "reference"
  std::string name;
  int index = 0;
  size_t memory_bytes = 0;
  size_t usable_bytes = 0;        // what one executable may take
  int threads = 0;                // of a CPU
  std::string instruction_set{};  // of a CPU
  int compute_capability = 0;     // of a GPU: 61 for 6.1
  int multiprocessors = 0;        // of a GPU
  NamedValues libraries{};        // name and version
};

// One group of steps as the back end will run it.
struct Operation {
  Group group;
  std::string engine;
  int launches = 0;  // our kernels and library calls
  size_t workspace_bytes = 0;
  size_t bytes = 0;  // of the tensors that it reads and writes, once for each pass over them
};

// What a back end decided for a plan.
struct Choices {
  std::string layout;
  std::string arithmetic;  // the precision in words
  std::vector<Operation> operations;
  size_t memory_bytes = 0;
  std::vector<std::string> notes;  // what did not go the usual way, and what was done instead
};

struct StepResult {
  double seconds = 0;
  double loss = 0;        // the cross-entropy
  double decay_loss = 0;  // weight_decay * sum(w^2) / 2, before the update
  double top_1 = 0;
  double top_5 = 0;
  bool skipped = false;  // its gradients overflowed under automatic loss scaling
  // The part of `seconds` that went into exchanging gradients, where a device knows it.
  std::optional<double> exchange_seconds{};
};

// Told of each piece of a long set-up. It may throw to end it.
using Progress = std::function<void(const std::string& activity)>;

// A plan made ready for one device. Only `choices` works before `bind`.
class Executable {
 public:
  virtual ~Executable() = default;

  virtual const Choices& choices() const = 0;

  // Allocates the memory. Persistent tensors are zero until they are written.
  virtual void bind() = 0;
  // Tries faster ways to queue the whole step, once the tensors have their first values. It changes
  // no later result.
  virtual void tune_schedule(const Progress& /*progress*/) {}

  // Values are in logical N, H, W, C order, with no loss scale. A tensor inside a fusion may not
  // be stored, and with reuse on only inputs, parameters, their gradients, state and masks last to
  // the end of a step.
  virtual bool stores(TensorId tensor) const = 0;
  virtual std::vector<float> read(TensorId tensor) = 0;
  virtual void write(TensorId tensor, std::span<const float> values) = 0;

  // The spacing of a tensor's values near zero. fp32 denormals may be flushed.
  virtual double resolution(TensorId /*tensor*/) const { return 0x1p-126; }

  // Starts a step. At most `steps_in_flight` may be started and not yet collected.
  virtual void submit() = 0;
  // Waits for the oldest step.
  virtual StepResult collect() = 0;
  virtual int steps_in_flight() const { return 1; }

  // Between these two, a submitted step averages its gradients, loss and accuracy over the team
  // that the back end has joined. All ranks call them together, with no step in flight.
  virtual void start_exchange() {}
  virtual void stop_exchange() {}

  // Keeps a GPU busy so that its clocks rise, and changes no later result.
  virtual void raise_clocks(double /*seconds*/) {}

  // Takes one step and returns the seconds of each operation.
  virtual std::vector<double> time_operations() = 0;

  // Those seconds for the step just collected, where a device knows them at no cost, else empty.
  virtual std::span<const double> last_operation_seconds() const { return {}; }

  // Runs one operation to its end. Running all in order is one step.
  virtual void run_operation(size_t index) = 0;

  // Runs the operation that is next in order, apart from any step, and returns its seconds. A GPU
  // starts it with a cold L2 cache. It may be repeated, but training does not go on rightly after.
  virtual double time_alone(size_t index);

  // With guards, the buffers that something wrote past the end of.
  virtual std::vector<std::string> overruns() = 0;
};

enum class LayoutRequest { kFastest, kNhwc, kNchw };

struct PrepareOptions {
  bool fuse = true;
  // With guards, buffers also start as NaN.
  Reuse reuse = Reuse::kOn;
  LayoutRequest layout = LayoutRequest::kFastest;  // of a GPU
  // Only engines that give the same bits in every run, though others may be faster.
  bool deterministic = false;
  // With reuse on, takes only the engines and fusions that would also fit with guards.
  bool fits_with_guards = false;
  Progress progress = [](const std::string&) {};
};

// What least_memory says of a plan with a tensor of more values than the device can count.
constexpr size_t kBeyondIndexing = SIZE_MAX;

class Backend {
 public:
  virtual ~Backend() = default;

  virtual const DeviceInfo& device() const = 0;
  virtual Precision default_precision() const = 0;
  // Refuses a precision that the device lacks.
  virtual void require(Precision precision) const = 0;

  // Connects the device to those of the other ranks, which call this too, before any plan is sized.
  // Returns the libraries that it took. The team must outlive the back end.
  virtual NamedValues join_team(Team& team);

  // What the plan needs with no optional workspace. It neither allocates nor tunes.
  virtual size_t least_memory(const Plan& plan, const PrepareOptions& options) const = 0;

  // The back end and `plan` must outlive the result.
  virtual std::unique_ptr<Executable> prepare(const Plan& plan, const PrepareOptions& options) = 0;
};

}  // namespace cnnbench
