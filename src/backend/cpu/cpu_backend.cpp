#include "backend/cpu/cpu_backend.h"

#include <dnnl.h>
#include <omp.h>
#include <pmmintrin.h>

#include <cstring>

#include "backend/arena_executable.h"
#include "backend/cpu/gradient_reducer.h"
#include "backend/cpu/program.h"
#include "backend/kernel_settings.h"
#include "error/error.h"
#include "os/host.h"
#include "os/scheduling.h"
#include "os/stopwatch.h"

namespace cnnbench {
namespace {

// In oneDNN's numbering an instruction set has all the bits of those that it includes.
bool has(dnnl_cpu_isa_t isa) {
  return (dnnl_get_effective_cpu_isa() & isa) == isa;
}

struct VectorUnit {
  const char* name;
  kernels::cpu::Kernels (*kernels)();
};

VectorUnit vector_unit() {
  if (has(dnnl_cpu_isa_avx512_core)) {
    return {"AVX-512", kernels::cpu::avx512_kernels};
  }
  if (has(dnnl_cpu_isa_avx2) && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2")) {
    return {"AVX2", kernels::cpu::avx2_kernels};
  }
  return {"SSE2", kernels::cpu::sse2_kernels};
}

kernels::cpu::Kernels kernels_in(Precision precision) {
  if (precision != Precision::kBf16) {
    return vector_unit().kernels();
  }
  return has(dnnl_cpu_isa_avx512_core_bf16) ? kernels::cpu::avx512_bf16_kernels()
                                            : kernels::cpu::portable_bf16_kernels();
}

// Under OMP_PROC_BIND the main thread is pinned to one CPU before `main`, and only OpenMP still
// knows the others.
std::vector<int> openmp_cpus() {
  std::vector<int> cpus;
  for (int place = 0; place < omp_get_num_places(); ++place) {
    const size_t first = cpus.size();
    cpus.resize(first + omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, cpus.data() + first);
  }
  return cpus;
}

// The same batch repeats, so gradients shrink to denormals, which slow a CPU many times over.
void start_threads(int threads) {
  omp_set_dynamic(0);
  omp_set_num_threads(threads);
#pragma omp parallel
  {
    _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
    _MM_SET_DENORMALS_ZERO_MODE(_MM_DENORMALS_ZERO_ON);
  }
}

class CpuExecutable : public ArenaExecutable {
 public:
  CpuExecutable(cpu::Program program, const PrepareOptions& options, int threads,
                ProcessGroup* process_group)
      : ArenaExecutable(program.plan, std::move(program.map), options.reuse),
        kernels_(program.kernels),
        fuses_(options.fuse),
        threads_(threads),
        process_group_(process_group) {
    const bool narrow = plan().training.precision == Precision::kBf16;
    edit_choices().layout = fmt::format("NCHW{}c", program.kernels.lanes);
    edit_choices().arithmetic = narrow ? "bf16 with fp32 sums and master weights" : "fp32";
  }

  void bind() override {
    fused_op_seconds_.resize(choices().fused_ops.size());
    start_threads(threads_);
    // oneDNN may load a whole vector at the end of a tensor.
    memory_ = os::allocate_pages(choices().memory_bytes + kArenaAlignment);
    adopt(memory_.get());
    clear_arena();
    state_.number = plan().training.start.step;
    if (plan().training.reads_host_batches()) {
      placeholder_ = placeholder_batch(plan());
      state_.batch = placeholder_.data();
    }
    cpu::Program bound = cpu::describe_program(plan(), kernels_, fuses_, &arena());
    require_same_buffers(bound.map);
    launches_ = std::move(bound.launches);
  }

  void feed(const uint8_t* batch) override { state_.batch = batch; }

  void tune_schedule(const Progress& progress) override {
    if (!map().prepared_weights().empty()) {
      progress("Preparing the weights");
    }
    prepare_weights();
  }

  // The host is the device. Its two copies turn the bytes into the input, which is the first op,
  // and the outputs into plain arrays.
  void submit() override {
    prepare_weights();
    timed_ = {time_each(fused_op_seconds_, [&](size_t i) { run_fused_op(i); })};
    timed_.exchange_seconds = reducer_ ? reducer_->discount(fused_op_seconds_) : 0;
    if (plan().training.latency) {
      const Stopwatch stopwatch;
      for (const PlanOutput& output : plan().outputs) {
        read(output.tensor);
      }
      timed_.copy_in_seconds = fused_op_seconds_[0];
      timed_.copy_out_seconds = stopwatch.seconds();
      timed_.seconds += timed_.copy_out_seconds;
    }
  }

  void start_exchange() override {
    reducer_.emplace(*process_group_, plan(), map(), arena(), choices().layout);
  }
  void stop_exchange() override { reducer_.reset(); }

  StepResult collect() override {
    const float* metrics = arena().at<float>(map().find(plan().metrics));
    StepResult result = timed_;
    result.loss = *arena().at<float>(map().find(plan().loss));
    result.decay_loss = state_.decay_loss;
    result.metrics = {metrics[0], metrics[1]};
    return result;
  }

  std::vector<double> time_fused_ops() override {
    submit();
    return fused_op_seconds_;
  }

  std::span<const double> last_fused_op_seconds() const override { return fused_op_seconds_; }

  void run_fused_op(size_t index) override {
    if (index == 0) {
      omp_set_num_threads(threads_);
      prepare_weights();
      state_.decay_loss = 0;
    }
    if (reducer_) {
      reducer_->before(index);
    }
    for (const cpu::Launch& launch : launches_[index]) {
      launch(state_);
    }
    state_.number += index + 1 == launches_.size() ? 1 : 0;
  }

 private:
  void store_bytes(std::byte* address, size_t,
                   const std::function<void(std::byte*)>& produce) override {
    produce(address);
  }

  void load_bytes(const std::byte* address, size_t,
                  const std::function<void(const std::byte*)>& consume) override {
    consume(address);
  }

  void fill_bytes(std::byte* address, size_t bytes, uint8_t value) override {
    std::memset(address, value, bytes);
  }

  kernels::cpu::Kernels kernels_;
  bool fuses_;
  int threads_;
  ProcessGroup* process_group_;
  std::optional<cpu::GradientReducer> reducer_;
  os::Pages memory_;
  std::vector<uint8_t> placeholder_;
  std::vector<std::vector<cpu::Launch>> launches_;
  cpu::StepState state_;
  std::vector<double> fused_op_seconds_;
  StepResult timed_;  // the times of the last step
};

class CpuBackend : public Backend {
 public:
  explicit CpuBackend(int threads) {
    const dnnl_version_t& version = *dnnl_version();
    const os::HostMemory memory = os::host_memory();
    device_ = {.kind = DeviceKind::kCpu,
               .name = os::cpu_name(),
               .memory_bytes = memory.total_bytes,
               .usable_bytes = memory.usable_bytes,
               .threads = std::min(threads > 0 ? threads : os::usable_cores(openmp_cpus()),
                                   omp_get_thread_limit()),
               .instruction_set = vector_unit().name,
               .libraries = {{"oneDNN", fmt::format("{}.{}.{}", version.major, version.minor,
                                                    version.patch)}}};
  }

  const DeviceInfo& device() const override { return device_; }
  Precision default_precision() const override { return Precision::kFp32; }

  void require(Precision precision) const override {
    const bool has_bf16 = has(dnnl_cpu_isa_avx512_core_bf16);
    if (precision != Precision::kFp32 && !(precision == Precision::kBf16 && has_bf16)) {
      refuse("{} is not available on this CPU ({}), which trains in {}", to_string(precision),
             device_.name,
             has_bf16 ? "fp32 or bf16"
                      : (precision == Precision::kBf16 ? "fp32 alone: bf16 needs AVX-512 BF16"
                                                       : "fp32 alone"));
    }
  }

  NamedValues join_process_group(ProcessGroup& process_group) override {
    process_group_ = &process_group;
    return {};
  }

  // Values pass through the host in logical order on their way in, one tensor at a time. Weights
  // that are prepared also pass through their stored order.
  size_t min_memory(const Plan& plan, const PrepareOptions& options) const override {
    int64_t staged = 0;
    for (const Tensor& tensor : plan.tensors) {
      staged = std::max(staged, tensor.persistent() ? tensor.dims.size() : 0);
    }
    const size_t arena = place(describe(plan, options).map.lifetimes(), options.reuse).arena_bytes;
    return arena + staged * sizeof(float) * (plan.training.forward_only ? 2 : 1) +
           (process_group_ != nullptr ? cpu::GradientReducer::bytes_for(plan) : 0);
  }

  std::unique_ptr<Executable> prepare(const Plan& plan, const PrepareOptions& options) override {
    return std::make_unique<CpuExecutable>(describe(plan, options), options, device_.threads,
                                           process_group_);
  }

 private:
  cpu::Program describe(const Plan& plan, const PrepareOptions& options) const {
    omp_set_num_threads(device_.threads);
    return cpu::describe_program(plan, kernels_in(plan.training.precision), options.fuse);
  }

  os::ThreadFailureGuard guard_;
  DeviceInfo device_;
  ProcessGroup* process_group_ = nullptr;
};

}  // namespace

std::unique_ptr<Backend> open_cpu_backend(int threads) {
  return std::make_unique<CpuBackend>(threads);
}

}  // namespace cnnbench
