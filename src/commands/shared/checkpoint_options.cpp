#include "commands/shared/checkpoint_options.h"

#include "commands/shared/file_rule.h"
#include "text/words.h"

namespace cnnbench::commands {

Flags checkpoint_flags(CheckpointOptions& options) {
  const auto any = [](const char* name, int64_t& target, const char* help) {
    return rare(number_flag(name, target, 0, 1e9, help));
  };
  return {may_be_empty(path_flag("train_dir", options.train_dir, "FOLDER",
                                 "resume from its newest checkpoint, and save there")),
          any("save_model_steps", options.saves.every_steps, "also save after so many timed steps"),
          any("save_model_secs", options.saves.every_seconds, "also save after so many seconds"),
          any("max_ckpts_to_keep", options.kept, "default 5; 0 keeps all")};
}

JobCheckpoints::JobCheckpoints(const CheckpointOptions& options, const Job& job, bool evaluates)
    : saves_checkpoints_(!options.train_dir.path.empty() && !job.training.forward_only),
      saves_(saves_checkpoints_ ? options.saves : SaveSchedule{}) {
  const std::string& folder = options.train_dir.path;
  if (evaluates && folder.empty() && !job.model.graph.has_values()) {
    refuse(
        "--eval needs weights: give the --train_dir of a training run, or an ONNX file as --model");
  }
  if (!folder.empty() && job.training.replica == 0) {
    train_dir_ = std::make_unique<TrainDir>(folder, job.model, job.training, options.kept);
    start_ = train_dir_->load_newest();
    if (start_) {
      require_kept({start_->path}, "the checkpoints of --train_dir");
    } else if (const std::string& cause = train_dir_->passed_over(); evaluates) {
      refuse("--eval finds no usable weights in {}: {}", quote(folder),
             cause.empty() ? "it has no checkpoint" : cause);
    }
  }
  if (!folder.empty() && job.process_group->size() > 1) {
    share_checkpoint(*job.process_group, start_);
  }
}

void JobCheckpoints::resume(BenchmarkSettings& settings) const {
  if (start_) {
    settings.checkpoint = &*start_;
    settings.training.start = settings.training.forward_only ? TrainingState{} : start_->state;
  }
}

SaveSchedule JobCheckpoints::saves() const {
  SaveSchedule saves = saves_;
  saves.train_dir = saves_checkpoints_ ? train_dir_.get() : nullptr;
  return saves;
}

std::string JobCheckpoints::note() const {
  return start_ ? fmt::format("Starting from the checkpoint of step {}, {}.", start_->state.step,
                              quote(start_->path))
                : "";
}

Words JobCheckpoints::warnings() const {
  Words warnings;
  for (const std::string& warning : train_dir_ ? train_dir_->warnings() : Words()) {
    warnings.push_back("warning: --train_dir: " + warning);
  }
  return warnings;
}

}  // namespace cnnbench::commands
