#include "harness/train_dir.h"

#include <algorithm>
#include <cmath>

#include "data/streamed/crc32c.h"
#include "graph/model_file.h"
#include "os/files.h"
#include "os/output_file.h"
#include "text/words.h"

namespace cnnbench {
namespace {

constexpr std::string_view kCheckpointPrefix = "ckpt-";

bool are_finite(const Weights& tensors) {
  return std::ranges::all_of(tensors, [](const auto& tensor) {
    return std::ranges::all_of(tensor.second, [](float value) { return std::isfinite(value); });
  });
}

}  // namespace

TrainDir::TrainDir(std::string folder, const Model& model, Training training)
    : folder_(std::move(folder)), model_(model), training_(std::move(training)) {
  if (training_.forward_only) {
    return;
  }
  try {
    if (const std::string problem = os::make_folders(folder_); !problem.empty()) {
      refuse("cannot make the folder {}: {}", quote(folder_), problem);
    }
    os::require_writable(os::joined(folder_, "ckpt-0" + own_suffix()));
    lock_ = os::lock_file(os::joined(folder_, ".cnnbench.lock"));
    if (!lock_) {
      refuse("another cnnbench is training in {}", quote(folder_));
    }
  } catch (const Error& error) {
    warn(fmt::format("no checkpoint is saved: {}", error.what()));
    return;
  }
  // A run that was killed while it saved has left these.
  for (const std::string& name : os::names_in(folder_)) {
    if (name.starts_with(kCheckpointPrefix) && name.ends_with(".tmp") &&
        name.find(own_suffix()) != std::string::npos) {
      os::remove_file(os::joined(folder_, name));
    }
  }
}

// Runs that cannot resume each other's checkpoints get different names, and so can share a folder.
std::string TrainDir::own_suffix() const {
  return fmt::format("-{}-{:08x}.safetensors", to_string(training_.optimizer),
                     crc32c(model_json({.name = "graph", .graph = model_.graph})));
}

void TrainDir::warn(const std::string& warning) {
  if (std::ranges::count(warnings_, warning) == 0) {
    warnings_.push_back(warning);
  }
}

std::vector<std::string> TrainDir::files() const {
  std::vector<std::string> paths;
  for (const std::string& name : os::names_in(folder_)) {
    const std::string path = os::joined(folder_, name);
    if (name.ends_with(".safetensors") && !name.starts_with('.') &&
        os::file_status(path).kind == os::FileKind::kFile) {
      paths.push_back(path);
    }
  }
  return paths;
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
    if (name == "checkpoint" || name.starts_with("model.ckpt")) {
      foreign = "the checkpoints of TensorFlow cannot be read";
    }
  }
  for (const std::string& path : files()) {
    try {
      const CheckpointFile file(path);
      if (const std::string mismatch = file.mismatch(model_, training_); !mismatch.empty()) {
        foreign = because(path, mismatch);
        unusable_.insert(path);
      } else {
        suitable.emplace(std::pair{file.optimizer() == training_.optimizer, file.step()}, path);
        optimizers.insert(to_string(file.optimizer()));
      }
    } catch (const Error& error) {
      (path.ends_with(own_suffix()) ? damaged : foreign) = because(path, error.what());
      unusable_.insert(path);
    }
  }
  std::optional<Checkpoint> newest;
  for (auto file = suitable.begin(); file != suitable.end() && !newest; ++file) {
    try {
      newest = CheckpointFile(file->second).read(model_.graph);
    } catch (const Error& error) {
      damaged = because(file->second, error.what());
      unusable_.insert(file->second);
    }
  }
  if (optimizers.size() > 1) {
    warn(fmt::format("{} holds trainings with {}; --optimizer chooses between them", quote(folder_),
                     join({optimizers.begin(), optimizers.end()}, " and ")));
  }
  passed_over_ = damaged.empty() && !newest ? foreign : damaged;
  if (!passed_over_.empty()) {
    warn(fmt::format("in {}, {}; the run starts {}", quote(folder_), passed_over_,
                     newest ? fmt::format("from step {}", newest->state.step) : "afresh"));
  }
  return newest;
}

// A file that could not be used keeps its name, so a new checkpoint of its step takes another.
std::string TrainDir::path_of(int64_t step) const {
  std::string path;
  for (int copy = 0; copy == 0 || unusable_.contains(path); ++copy) {
    path = os::joined(folder_, fmt::format("{}{}{}{}", kCheckpointPrefix, step,
                                           copy > 0 ? fmt::format("-{}", copy) : "", own_suffix()));
  }
  return path;
}

// Only files under this training's own names are removed, and never one that could not be used.
void TrainDir::remove_older(int64_t step, int64_t kept) const {
  std::map<int64_t, std::string, std::greater<>> older;
  const std::string suffix = own_suffix();
  for (const std::string& path : files()) {
    try {
      if (const int64_t own = path.ends_with(suffix) ? CheckpointFile(path).step() : step;
          own < step && path == path_of(own)) {
        older[own] = path;
      }
    } catch (const Error&) {
      continue;
    }
  }
  for (const auto& [own, path] : older) {
    if (--kept <= 0) {
      os::remove_file(path);
    }
  }
}

bool TrainDir::save(const Plan& plan, const Checkpoint& checkpoint, int64_t kept) {
  const int64_t step = checkpoint.state.step;
  try {
    if (!are_finite(checkpoint.tensors)) {
      refuse("the weights are not finite");
    }
    write_checkpoint(path_of(step), model_, plan, checkpoint);
  } catch (const Error& error) {
    constexpr size_t kMaxWarnings = 5;
    warnings_.resize(std::min(warnings_.size(), kMaxWarnings));
    warn(fmt::format("the checkpoint of step {} is not saved: {}", step, error.what()));
    return false;
  }
  if (kept > 0) {
    remove_older(step, kept);
  }
  return true;
}

}  // namespace cnnbench
