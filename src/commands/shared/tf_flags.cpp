#include <algorithm>
#include <memory>
#include <variant>

#include "cli/normalize.h"
#include "commands/shared/flags.h"
#include "commands/shared/job.h"
#include "commands/shared/mpirun_line.h"
#include "commands/shared/output.h"
#include "distributed/mpi_process_group.h"
#include "text/words.h"

// The flags of tf_cnn_benchmarks that cnnbench does not implement. Each is ignored or refused.
namespace cnnbench::commands {
namespace {

// A flag that only the benchmark itself uses is ignored too, with that as its reason. A cluster's
// flags are refused too, with the command that replaces them.
enum class Treatment { kIgnored, kUnwritten, kBenchmarkOnly, kRefused, kCluster };

using TfValue = std::variant<bool, int64_t, double, std::string>;

struct TfFlag {
  std::string name;
  Treatment treatment;
  TfValue default_value;  // its type is also the flag's type
  std::string reason{};   // why the flag is refused
  TfValue value = default_value;
  Words given{};

  bool is_refused() const { return treatment >= Treatment::kRefused; }

  bool is_in_use() const {
    const auto* text = std::get_if<std::string>(&value);
    return (text != nullptr ? lower_case(*text) : value) != default_value;
  }
};

// The default values of most flags, one for each type.
const TfValue kBoolean = false;
const TfValue kInteger = int64_t{0};
const TfValue kNumber = 0.0;
const TfValue kText = "";

std::vector<TfFlag> tf_flags(const Command& command) {
  using enum Treatment;
  std::vector<TfFlag> flags;
  const auto add = [&](Treatment treatment, const TfValue& default_value, std::string_view names,
                       const char* reason = "") {
    for (const std::string& name : split(names, ' ')) {
      flags.push_back({name, treatment, default_value, reason});
    }
  };
  add(kIgnored, kBoolean,
      "allow_growth batchnorm_persistent cache_data collect_eval_results_async "
      "compact_gradient_transfer compute_lr_on_cpu "
      "datasets_sloppy_parallel_interleave datasets_use_prefetch "
      "distort_color_in_yiq enable_layout_optimizer enable_optimizations "
      "flush_stdout force_gpu_compatible freeze_when_forward_only fuse_decode_and_crop "
      "hierarchical_copy mkl ml_perf single_l2_loss_op sparse_to_dense_grads staged_vars "
      "sync_on_finish timestamped_allocator use_chrome_trace_format use_datasets use_nccl "
      "use_numa_affinity use_python32_barrier use_resource_vars use_tf_layers "
      "winograd_nonfused xla xla_compile");
  add(kIgnored, kInteger,
      "agg_small_grads_max_bytes agg_small_grads_max_group allreduce_merge_scope "
      "autotune_threshold batch_group_size "
      "datasets_parallel_interleave_cycle_length datasets_parallel_interleave_prefetch "
      "datasets_prefetch_buffer_size gpu_kt_max_bytes "
      "gpu_kt_max_interval gpu_kt_max_pending gradient_repacking kmp_blocktime kmp_settings "
      "multi_device_iterator_max_buffer_size "
      "num_inter_threads per_gpu_thread_count trt_max_workspace_size_bytes");
  // These are Abseil's own, and those of older releases.
  add(kIgnored, kBoolean,
      "alsologtostderr logtostderr ml_perf_compliance_logging use_multi_device_iterator");
  add(kIgnored, kText, "log_dir result_storage stderrthreshold verbosity");
  add(kIgnored, kText,
      "all_reduce_spec data_format eval_dir gpu_thread_mode "
      "horovod_device input_preprocessor kmp_affinity local_parameter_device "
      "network_topology resize_method rewriter_config server_protocol");
  add(kUnwritten, kInteger, "save_summaries_steps summary_verbosity");
  add(kUnwritten, kText, "graph_file partitioned_graph_file_prefix tfprof_file");

  const char* cluster =
      "it sets up a TensorFlow cluster. Start a run across machines with mpirun or srun and "
      "--variable_update=horovod";
  add(kCluster, kText, "job_name ps_hosts worker_hosts controller_host", cluster);
  add(kCluster, kInteger, "task_index", cluster);

  const char* synchronous = "every update is synchronous and uses the newest weights";
  add(kRefused, true, "cross_replica_sync", synchronous);
  add(kRefused, "strong", "variable_consistency", synchronous);

  add(kRefused, kText, "backbone_model_path", "TensorFlow's checkpoints cannot be loaded");
  add(kRefused, kText, "debugger",
      "it starts TensorFlow's debugger. 'cnnbench check' tests each layer");
  add(kRefused, kBoolean, "fp16_vars", "the weights that are updated are always kept in fp32");
  add(kRefused, kText, "trt_mode",
      "TensorRT is not used. --forward_only times inference without it");
  add(kRefused, kBoolean, "use_unified_memory", "a step must fit in the card's own memory");
  if (cli::find_flag(command.flags, "train_dir") != nullptr) {
    return flags;
  }

  // Only the benchmark itself implements the rest.
  StreamSettings stream;
  for (const Flag& flag : stream_flags(stream)) {
    add(kBenchmarkOnly,
        flag.takes_value() ? (flag.placeholder == "N" ? kInteger : kText) : kBoolean, flag.name);
  }
  add(kBenchmarkOnly, kInteger,
      "eval_batch_size eval_interval_secs max_ckpts_to_keep num_eval_batches save_model_secs "
      "save_model_steps");
  add(kBenchmarkOnly, kNumber, "num_eval_epochs");
  add(kBenchmarkOnly, kText, "benchmark_log_dir benchmark_test_id");
  add(command.name == "check" ? kRefused : kBenchmarkOnly, kText, "train_dir",
      "check reads no checkpoint, so its verdict would be about other weights");
  const char* evaluation = "only the benchmark itself evaluates";
  add(kRefused, kText, "eval_during_training_at_specified_epochs", evaluation);
  add(kRefused, kText, "eval_during_training_at_specified_steps", evaluation);
  add(kRefused, kNumber, "eval_during_training_every_n_epochs", evaluation);
  add(kRefused, kInteger, "eval_during_training_every_n_steps", evaluation);
  add(kRefused, kNumber, "stop_at_top_1_accuracy", evaluation);
  add(kRefused, kBoolean, "eval", evaluation);
  return flags;
}

Flag typed_flag(const std::string& name, bool& value) {
  return boolean_flag(name, value, "");
}

Flag typed_flag(const std::string& name, std::string& value) {
  return may_be_empty(text_flag(name, value, "", ""));
}

Flag typed_flag(const std::string& name, auto& number) {
  return number_flag(name, number, -0x1p53, 0x1p53, "");
}

// Only the benchmark runs under mpirun, so `honoured` is null for any other command.
std::string cluster_advice(const std::vector<TfFlag>& flags, const Words* honoured) {
  const auto& hosts =
      std::get<std::string>(std::ranges::find(flags, "worker_hosts", &TfFlag::name)->value);
  if (honoured == nullptr || hosts.empty()) {
    return "";
  }
  return ". Run this once, on one of the workers. It needs no parameter server:\n  " +
         mpirun_line(hosts, *honoured);
}

void name_ignored(std::string_view reason, Words names) {
  std::ranges::sort(names);
  if (!names.empty() && is_first_launched()) {
    print_message(fmt::format("ignoring {}: {}", reason, join(names, ", ")));
  }
}

void refuse_or_ignore(const std::vector<TfFlag>& flags, const Words* honoured) {
  Words of_tensorflow;
  Words of_benchmark;
  for (const TfFlag& flag : flags) {
    if (flag.is_refused() && flag.is_in_use()) {
      refuse("--{} is not supported with the value {}: {}{}", flag.name,
             quote(flag.given[0].substr(flag.given[0].find('=') + 1)), flag.reason,
             flag.treatment == Treatment::kCluster ? cluster_advice(flags, honoured) : "");
    }
    if (!flag.is_refused() && !flag.given.empty()) {
      const bool unwritten = flag.treatment == Treatment::kUnwritten && flag.is_in_use();
      Words& ignored = flag.treatment == Treatment::kBenchmarkOnly ? of_benchmark : of_tensorflow;
      ignored.push_back("--" + flag.name + (unwritten ? " (its file is not written)" : ""));
    }
  }
  name_ignored("what only concerns TensorFlow", of_tensorflow);
  name_ignored("what only the benchmark itself uses", of_benchmark);
}

}  // namespace

Command with_tf_flags(Command command) {
  const auto flags = std::make_shared<std::vector<TfFlag>>(tf_flags(command));
  for (TfFlag& flag : *flags) {
    const auto bind = [&](auto& value) { return typed_flag(flag.name, value); };
    command.hidden_flags.emplace_back(std::visit(bind, flag.value)).given_lists = {&flag.given};
  }
  const auto honoured = command.name.empty() ? std::make_shared<Words>() : nullptr;
  if (honoured) {
    command.flags = listed_in(*honoured, command.flags);
  }
  command.run = [flags, honoured, run = command.run] {
    refuse_or_ignore(*flags, honoured.get());
    return run();
  };
  return command;
}

}  // namespace cnnbench::commands
