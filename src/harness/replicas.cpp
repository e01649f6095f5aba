#include "harness/replicas.h"

#include <cmath>
#include <map>
#include <string_view>
#include <utility>

#include "os/host.h"
#include "record/facets.h"
#include "record/record_json.h"
#include "text/words.h"

namespace cnnbench {
namespace {

// All-gathers the ranks' records, without the lists that grow with the length of the run.
std::vector<record::Record> all_gather_records(ProcessGroup& process_group, record::Record mine) {
  mine.step_seconds.clear();
  mine.loss.clear();
  mine.warmup_loss.clear();
  mine.telemetry.clear();
  std::vector<record::Record> all;
  for (const std::string& text : process_group.all_gather(record::record_text(mine))) {
    all.push_back(record::parse_record(text));
  }
  return all;
}

void require_same_work(const std::vector<record::Record>& all) {
  using enum record::Aspect;
  for (size_t rank = 1; rank < all.size(); ++rank) {
    for (const auto& [key, name, here, there] : record::differences(
             all[0], all[rank],
             {kWork, kGraph, kInput, kBatch, kTraining, kLength, kArithmetic, kMethod, kBuild})) {
      refuse("all ranks must do the same work, and {} is {} on rank 0 and {} on rank {}", key, here,
             there, rank);
    }
  }
}

// A note that all ranks have appears once. Any other note is prefixed with its rank.
std::vector<std::string> merged_notes(const std::vector<record::Record>& all) {
  std::map<std::string, size_t> holders;
  for (const record::Record& run : all) {
    for (const std::string& note : run.notes) {
      ++holders[note];
    }
  }
  std::vector<std::string> notes;
  for (size_t rank = 0; rank < all.size(); ++rank) {
    for (const std::string& note : all[rank].notes) {
      if (holders[note] < all.size()) {
        notes.push_back(fmt::format("Rank {}: {}", rank, note));
      } else if (rank == 0) {
        notes.push_back(note);
      }
    }
  }
  return notes;
}

}  // namespace

void introduce_replicas(ProcessGroup& process_group, record::Record& record) {
  record.replicas = {{process_group.rank(), os::host_name(), record.device}};
  const std::vector<record::Record> all = all_gather_records(process_group, record);
  require_same_work(all);
  record.replicas.clear();
  for (const record::Record& run : all) {
    record.replicas.push_back(run.replicas.at(0));
  }
}

void require_equal_replicas(ProcessGroup& process_group, const Plan& plan, TensorStore& tensors) {
  std::vector<std::string> names;
  std::vector<std::string> hashes;
  for (TensorId id = 0; id < plan.tensor_count(); ++id) {
    if (plan.tensors[id].role == Role::kParameter) {
      const std::vector<float> values = tensors.read(id);
      names.push_back(plan.tensors[id].name);
      hashes.push_back(std::to_string(std::hash<std::string_view>()(
          {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)})));
    }
  }
  const std::vector<std::string> all = process_group.all_gather(join(hashes, " "));
  const std::vector<std::string> first = split(all[0], ' ');
  for (size_t rank = 1; rank < all.size(); ++rank) {
    if (const auto at = std::ranges::mismatch(first, split(all[rank], ' ')).in1;
        at != first.end()) {
      fail(Status::kFailed,
           "the replicas have drifted apart: {} differs between ranks 0 and {}, so there is no "
           "result. A device or a link computes wrongly; 'cnnbench validate' tests both",
           names.at(at - first.begin()), rank);
    }
  }
}

void merge_replicas(ProcessGroup& process_group, double own_images_per_sec,
                    record::Record& record) {
  record::Record mine = record;
  mine.replicas.clear();
  mine.images_per_sec = own_images_per_sec;
  const std::vector<record::Record> all = all_gather_records(process_group, std::move(mine));
  double sum = 0;
  double watts = 0;
  for (size_t rank = 0; rank < all.size(); ++rank) {
    sum += record.replicas[rank].images_per_sec = all[rank].images_per_sec;
    record.peak_memory_bytes = std::max(record.peak_memory_bytes, all[rank].peak_memory_bytes);
    record.temperature_c = std::max(record.temperature_c, all[rank].temperature_c);
    record.input_wait_seconds = std::max(record.input_wait_seconds, all[rank].input_wait_seconds);
    record.skipped_images +=
        std::cmp_equal(rank, process_group.rank()) ? 0 : all[rank].skipped_images;
    watts += all[rank].watts.value_or(NAN);
  }
  record.watts = watts > 0 ? std::optional(watts) : std::nullopt;
  record.notes = merged_notes(all);
  const record::Replica slowest =
      std::ranges::min(record.replicas, {}, &record::Replica::images_per_sec);
  if (slowest.images_per_sec > 0) {
    record.slowest_rank = slowest.rank;
  }
  if (!record.config.exchanges()) {
    record.images_per_sec = sum;
  } else if (slowest.images_per_sec > 0) {
    const double step_seconds = record.config.batch_size / record.images_per_sec;
    const double own_seconds = record.config.device_batch_size() / slowest.images_per_sec;
    // A GPU's own speed is measured with no input to wait for.
    const double input_seconds = record.device.is_gpu() ? record.input_wait_seconds.value_or(0) : 0;
    record.exposed_communication_seconds =
        std::max(step_seconds - own_seconds - input_seconds, 0.0);
  }
}

}  // namespace cnnbench
