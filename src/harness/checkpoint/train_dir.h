#pragma once

#include "harness/checkpoint/checkpoint.h"

namespace cnnbench {

// The folder of --train_dir. It changes no file that another model, optimiser or program wrote.
class TrainDir {
 public:
  // `model` must outlive this. For training, it makes the folder and locks it, or refuses. The
  // newest `kept` checkpoints stay, or all if that is zero.
  TrainDir(std::string folder, const Model& model, Training training, int64_t kept = 5);

  // Returns the newest checkpoint that suits the training and is undamaged.
  std::optional<Checkpoint> load_newest();
  // Says why load_newest passed files over, or is empty.
  const std::string& passed_over() const { return passed_over_; }

  // Call load_newest first.
  void save(const Plan& plan, const Checkpoint& checkpoint);

  const std::string& folder() const { return folder_; }
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  bool has_own_name(const std::string& path, int64_t step) const;

  std::string folder_;
  const Model& model_;
  Training training_;
  std::shared_ptr<void> lock_;
  int64_t kept_;
  std::multimap<int64_t, std::string>
      own_;  // the files of this training that may be removed, by step
  std::string passed_over_;
  std::vector<std::string> warnings_;
};

}  // namespace cnnbench
