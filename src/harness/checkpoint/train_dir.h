#pragma once

#include "harness/checkpoint/checkpoint.h"

namespace cnnbench {

// Whether a path has the name of a checkpoint, or leads to one.
bool is_checkpoint_file(const std::string& path);

// Whether the folder, or the one file, has checkpoints of `part` and none of `whole`. Release
// d1e4553 ran only the first output of an ONNX file, and so left such checkpoints.
bool has_trained_only(const std::string& folder, const Graph& part, const Graph& whole);

// The folder of --train_dir, or for inference one checkpoint's file. It changes no file that
// another model, optimiser or program wrote.
class TrainDir {
 public:
  // `model` must outlive this. For training, it makes the folder and locks it, or refuses. `kept`
  // is --max_ckpts_to_keep, if that was given.
  TrainDir(std::string folder, const Model& model, Training training,
           std::optional<int64_t> kept = {});

  // Returns the newest checkpoint that suits the training and is undamaged.
  std::optional<Checkpoint> load_newest();
  // Says why load_newest passed files over, or is empty.
  const std::string& passed_over() const { return passed_over_; }

  // Says that several optimisers have trained the model here, or is empty.
  const std::string& rival_trainings() const { return rival_trainings_; }
  // Whether a damaged checkpoint may be newer than the one that load_newest returned.
  bool has_lost_newest() const { return has_lost_newest_; }

  // Says what the new checkpoints are made with. This sets their first weights and how many are
  // kept.
  void set_provenance(Provenance provenance);
  // Call load_newest first.
  void save(const Plan& plan, Checkpoint checkpoint);

  const std::string& folder() const { return folder_; }
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  std::string mismatch(const CheckpointFile& file) const;
  bool has_own_name(const std::string& path, int64_t step) const;

  std::string folder_;
  const Model& model_;
  Training training_;
  std::shared_ptr<void> lock_;
  Provenance provenance_;
  bool has_lost_newest_ = false;
  std::multimap<int64_t, std::string>
      own_;  // the files of this training that may be removed, by step
  std::string passed_over_;
  std::string rival_trainings_;
  std::vector<std::string> warnings_;
};

}  // namespace cnnbench
