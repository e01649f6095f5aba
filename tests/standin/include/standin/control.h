// What a test can set and observe in the host stand-in for the CUDA runtime, cuBLASLt and cuDNN.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace standin {

struct Card {
  std::string name = "Stand-in GPU";
  int compute_capability = 90;  // 10 * major + minor
  int sm_count = 4;
  std::size_t memory_bytes = std::size_t{1} << 30;
  int index = 0;  // among its machine's GPUs; the process sees no other
  int resident_blocks_per_sm = 2;
  int max_cluster_blocks = 8;  // from compute capability 9.0
  double block_us = 0.1;       // what each block adds to a launch; below zero, small blocks win
  // Above zero, the card is reset if the work between two queries of the host takes longer.
  double watchdog_us = 0;
};

// Which of cuDNN's engines give wrong numbers. No two are wrong in the same way.
enum class WrongEngines { kNone, kFastest, kAllButFastest, kAll, kFastestInOneValue };

// An ordinal is the value that its counter reaches with the call that fails; 0 means never.
struct Faults {
  std::int64_t failed_allocation = 0;
  std::int64_t device_lost_at_graph_launch = 0;
  std::int64_t hang_at_graph_launch = 0;
  bool no_convolution_engine = false;
  bool capture_fails = false;
  bool barriers_clear_dynamic_shared_memory = false;
  WrongEngines wrong_engines = WrongEngines::kNone;
  std::int64_t slow_engine = -1;  // the index of an engine that takes a hundred times too long
  // In a graph, a side stream does not wait for the work before its fork.
  bool side_stream_races = false;
  std::int64_t device_lost_at_cudnn_execution = 0;
  // Above zero, a neighbour takes the card for `lost_us` each time that our work has had it this
  // long.
  double slice_us = 0;
  double lost_us = 0;
};

// Ways in which healthy libraries differ from the plainest ones.
struct Quirks {
  bool statistics_vary = false;         // as sums in no fixed order do
  int naive_engine_place = -1;          // from 0 on, where the heuristics list engine 0
  bool fastest_is_compiled = false;     // it takes two seconds to build
  std::optional<double> narrow_sums{};  // the fastest engine has them, with this relative error
  double engine_time_factor = 1;
  bool fastest_leads = false;           // the heuristics list it first
  double loading_us = 0;                // what the first execution of any engine costs the host
  bool uneven_padding_is_slow = false;  // a convolution then has only its slowest engines
};

// Launches and executions count host calls, captured ones included, but not their replays.
struct Counters {
  std::int64_t allocations = 0;  // device and pinned, failed ones included
  std::int64_t kernel_launches = 0;
  std::int64_t graph_launches = 0;
  std::int64_t cudnn_executions = 0;
  std::int64_t cublas_executions = 0;
  std::int64_t cluster_launches = 0;
  std::int64_t cooperative_launches = 0;
  std::int64_t compilations = 0;
  double longest_batch_us = 0;  // of work between two queries, as WDDM may submit it at once
  std::map<std::int64_t, std::int64_t> engine_runs;  // by cuDNN's index, with replays
};

// Drops all queued work, memory, handles, faults, counts and violations.
void reset(const Card& card = {}, std::uint64_t shuffle_seed = 1);

Faults& faults();
Quirks& quirks();

// The made-up clock, which the card's work and the host's waits advance.
double elapsed_seconds();
Counters counters();

// How many objects of each kind ("device memory", "stream", ...) exist; empty if none leaked.
std::map<std::string, int> live_objects();

// Each broken rule of NVIDIA's as "call: rule". Injected faults and declined requests are not here.
std::vector<std::string> violations();

}  // namespace standin
