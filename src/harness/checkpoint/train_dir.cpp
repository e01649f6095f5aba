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

bool are_finite(const Weights& tensors) {
  return std::ranges::all_of(tensors, [](const auto& tensor) {
    return std::ranges::all_of(tensor.second, [](float value) { return std::isfinite(value); });
  });
}

}  // namespace

TrainDir::TrainDir(std::string folder, const Model& model, Training training, int64_t kept)
    : folder_(std::move(folder)), model_(model), training_(std::move(training)), kept_(kept) {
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
}

// A checkpoint that the user has renamed is never removed.
bool TrainDir::has_own_name(const std::string& path, int64_t step) const {
  const std::string name = os::name_of(path);
  const std::string start =
      fmt::format("{}{}-{}-", kCheckpointPrefix, step, to_string(training_.optimizer.method));
  return name.starts_with(start) &&
         name.size() == start.size() + kHashDigits + kCheckpointSuffix.size();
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
  for (const std::string& name : os::names_in(folder_)) {
    const std::string path = os::joined(folder_, name);
    if (name == "checkpoint" || name.starts_with("model.ckpt")) {
      foreign = foreign.empty() ? "the checkpoints of TensorFlow cannot be read" : foreign;
    } else if (name.ends_with(kCheckpointSuffix) && !name.starts_with('.')) {
      try {
        const CheckpointFile file(path);
        if (const std::string mismatch = file.mismatch(model_, training_); !mismatch.empty()) {
          foreign = because(path, mismatch);
        } else {
          suitable.emplace(std::pair{file.optimizer() == training_.optimizer.method, file.step()},
                           path);
          optimizers.insert(to_string(file.optimizer()));
        }
      } catch (const Error& error) {
        (name.starts_with(kCheckpointPrefix) ? damaged : foreign) = because(path, error.what());
      }
    }
  }
  std::optional<Checkpoint> newest;
  for (const auto& [order, path] : suitable) {
    try {
      if (!newest) {
        newest = CheckpointFile(path).read(model_.graph);
      }
      if (has_own_name(path, order.second)) {
        own_.emplace(order.second, path);
      }
    } catch (const Error& error) {
      damaged = because(path, error.what());
    }
  }
  if (optimizers.size() > 1) {
    warnings_.push_back(fmt::format("{} holds trainings with {}; --optimizer chooses between them",
                                    quote(folder_),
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
void TrainDir::save(const Plan& plan, const Checkpoint& checkpoint) {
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
  while (kept_ > 0 && std::ssize(own_) > kept_) {
    os::remove_file(own_.extract(own_.begin()).mapped());
  }
}

}  // namespace cnnbench
