#include "harness/checkpoint/train_dir.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "os/files.h"
#include "os/output_file.h"
#include "text/words.h"

namespace cnnbench {
namespace {

constexpr std::string_view kCheckpointPrefix = "ckpt-";
constexpr std::string_view kCheckpointSuffix = ".safetensors";
constexpr size_t kHashDigits = 8;
constexpr int64_t kDefaultKept = 5;

bool are_finite(const Weights& tensors) {
  return std::ranges::all_of(tensors, [](const auto& tensor) {
    return std::ranges::all_of(tensor.second, [](float value) { return std::isfinite(value); });
  });
}

// Returns the paths of the folder's files, or the path itself if that is a file.
std::vector<std::string> paths_in(const std::string& folder) {
  if (os::file_status(folder).kind == os::FileKind::kFile) {
    return {folder};
  }
  std::vector<std::string> paths = os::names_in(folder);
  for (std::string& name : paths) {
    name = os::joined(folder, name);
  }
  return paths;
}

// A file that cannot be read is of no graph, and load_newest reports it.
bool is_checkpoint_of(const std::string& path, const Graph& graph) {
  try {
    return is_checkpoint_file(path) && CheckpointFile(path).graph() == graph;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

bool has_trained_only(const std::string& folder, const Graph& part, const Graph& whole) {
  const auto has = [&](const Graph& graph) {
    return std::ranges::any_of(
        paths_in(folder), [&](const std::string& path) { return is_checkpoint_of(path, graph); });
  };
  return part != whole && has(part) && !has(whole);
}

bool is_checkpoint_file(const std::string& path) {
  if (os::name_of(path).starts_with(kCheckpointPrefix) && path.ends_with(kCheckpointSuffix)) {
    return true;
  }
  try {
    return os::file_status(path).kind == os::FileKind::kFile &&
           SafetensorsFile(path).metadata().contains("cnnbench_checkpoint");
  } catch (const Error&) {
    return false;
  }
}

TrainDir::TrainDir(std::string folder, const Model& model, Training training,
                   std::optional<int64_t> kept)
    : folder_(std::move(folder)),
      model_(model),
      training_(std::move(training)),
      provenance_{.first_weights = first_weights_of(model.graph), .kept = kept} {
  if (training_.forward_only) {
    return;
  }
  if (const std::string problem = os::make_folders(folder_); !problem.empty()) {
    refuse("cannot make the folder {} of --train_dir: {}", quote(folder_), problem);
  }
  os::require_writable(os::joined(folder_, "ckpt-0.safetensors"));
  lock_ = os::lock_file(os::joined(folder_, ".cnnbench.lock"));
  if (!lock_) {
    refuse("another cnnbench is training in {}: wait for it, or use another --train_dir",
           quote(folder_));
  }
  // A run that was killed while it saved has left these.
  for (const std::string& name : os::names_in(folder_)) {
    if (name.starts_with(kCheckpointPrefix) && name.ends_with(".tmp") &&
        name.find(kCheckpointSuffix) != std::string::npos) {
      os::remove_file(os::joined(folder_, name));
    }
  }
  constexpr std::array kTensorsPerParameter = {1, 2, 3, 3};  // by UpdateMethod
  const uint64_t bytes = sizeof(float) * model.graph.parameters() *
                         kTensorsPerParameter.at(static_cast<size_t>(training_.optimizer.method));
  if (const uint64_t room = os::free_bytes(folder_); room < bytes) {
    refuse("a checkpoint takes {}, and the disk of {} has {} to spare", binary_size(bytes),
           quote(folder_), binary_size(room));
  }
}

void TrainDir::set_provenance(Provenance provenance) {
  provenance.first_weights = provenance_.first_weights;
  provenance.kept = provenance_.kept;
  provenance_ = std::move(provenance);
}

// A checkpoint that the user has renamed is never removed.
bool TrainDir::has_own_name(const std::string& path, int64_t step) const {
  const std::string name = os::name_of(path);
  const std::string start =
      fmt::format("{}{}-{}-", kCheckpointPrefix, step, to_string(training_.optimizer.method));
  return name.starts_with(start) &&
         name.size() == start.size() + kHashDigits + kCheckpointSuffix.size();
}

// A model file brings no weights, so it goes with any training of its graph.
std::string TrainDir::mismatch(const CheckpointFile& file) const {
  const std::string& first_weights = file.provenance().first_weights;
  const bool began_otherwise = model_.graph.has_values() && !first_weights.empty() &&
                               first_weights != provenance_.first_weights;
  const std::string cause = file.mismatch(model_, training_);
  return cause.empty() && began_otherwise
             ? "its training began from other weights than this model's"
             : cause;
}

std::optional<Checkpoint> TrainDir::load_newest() {
  const auto because = [](const std::string& path, const std::string& cause) {
    return fmt::format("{} cannot be used, since {}", quote(os::name_of(path)), cause);
  };
  std::string foreign;
  std::string damaged;
  std::set<std::string> optimizers;
  // Inference takes any optimiser's checkpoints, but prefers those of the one that was named.
  std::multimap<std::pair<bool, int64_t>, std::string, std::greater<>> suitable;
  std::map<std::string, std::string> prunable;  // each file's first weights
  double damaged_step = -1;
  const auto note_damage = [&](const std::string& path, const Error& error, double step) {
    if (step >= damaged_step) {
      damaged_step = step;
      damaged = because(path, error.what());
    }
  };
  for (const std::string& path : paths_in(folder_)) {
    const std::string name = os::name_of(path);
    if (name == "checkpoint" || name.starts_with("model.ckpt")) {
      foreign = foreign.empty() ? "the checkpoints of TensorFlow cannot be read" : foreign;
    } else if (path == folder_ || (name.ends_with(kCheckpointSuffix) && !name.starts_with('.'))) {
      try {
        const CheckpointFile file(path);
        if (const std::string cause = mismatch(file); !cause.empty()) {
          foreign = because(path, cause);
          continue;
        }
        suitable.emplace(std::pair{file.optimizer() == training_.optimizer.method, file.step()},
                         path);
        optimizers.insert(to_string(file.optimizer()));
        // A checkpoint of format 1 does not say whether it was meant to stay.
        if (has_own_name(path, file.step()) && (provenance_.kept || file.provenance().kept)) {
          prunable[path] = file.provenance().first_weights;
        }
      } catch (const Error& error) {
        if (name.starts_with(kCheckpointPrefix)) {
          note_damage(path, error,
                      leading_number(name.substr(kCheckpointPrefix.size())).value_or(INFINITY));
        } else {
          foreign = because(path, error.what());
        }
      }
    }
  }
  std::optional<Checkpoint> newest;
  for (const auto& [order, path] : suitable) {
    try {
      if (!newest) {
        newest = CheckpointFile(path).read(model_.graph);
      }
      if (const auto first = prunable.find(path);
          first != prunable.end() &&
          (first->second.empty() || first->second == newest->provenance.first_weights)) {
        own_.emplace(order.second, path);
      }
    } catch (const Error& error) {
      note_damage(path, error, INFINITY);
    }
  }
  if (newest) {
    has_lost_newest_ = damaged_step > static_cast<double>(newest->state.step);
    damaged = has_lost_newest_ ? damaged : "";
    provenance_.kept = provenance_.kept ? provenance_.kept : newest->provenance.kept;
    if (!model_.graph.has_values() && !newest->provenance.first_weights.empty()) {
      provenance_.first_weights = newest->provenance.first_weights;
    }
  }
  if (optimizers.size() > 1) {
    rival_trainings_ = warnings_.emplace_back(
        fmt::format("{} holds trainings with {}; --optimizer chooses between them", quote(folder_),
                    join({optimizers.begin(), optimizers.end()}, " and ")));
  }
  passed_over_ = damaged.empty() && !newest ? foreign : damaged;
  if (!passed_over_.empty()) {
    warnings_.push_back(
        fmt::format("in {}, {}; the run starts {}", quote(folder_), passed_over_,
                    newest ? fmt::format("from step {}", newest->state.step) : "afresh"));
  }
  return newest;
}

// Runs that cannot resume each other's checkpoints get different names, and so can share a folder.
// A file that could not be used keeps its name, so a new checkpoint of its step takes another.
void TrainDir::save(const Plan& plan, Checkpoint checkpoint) {
  const int64_t kept = provenance_.kept.value_or(kDefaultKept);
  checkpoint.provenance = provenance_;
  checkpoint.provenance.kept = kept;
  const int64_t step = checkpoint.state.step;
  if (!are_finite(checkpoint.tensors)) {
    fail(Status::kFailed,
         "the checkpoint of step {} is not saved, since the weights are not finite. Try a lower "
         "--init_learning_rate",
         step);
  }
  std::string path;
  for (std::string hash = model_.graph.hash(); path.empty() || os::exists(path);
       hash = hash_of(hash)) {
    path = os::joined(folder_, fmt::format("{}{}-{}-{}{}", kCheckpointPrefix, step,
                                           to_string(training_.optimizer.method),
                                           hash.substr(0, kHashDigits), kCheckpointSuffix));
  }
  write_checkpoint(path, model_, plan, checkpoint);
  own_.emplace(step, path);
  while (kept > 0 && std::ssize(own_) > kept) {
    os::remove_file(own_.extract(own_.begin()).mapped());
  }
}

}  // namespace cnnbench
