#include "commands/shared/checkpoint_options.h"

#include "text/words.h"

namespace cnnbench::commands {

Flags checkpoint_flags(CheckpointOptions& options) {
  const auto any = [](const char* name, auto& target, const char* help) {
    return rare(number_flag(name, target, 0, 1e9, help));
  };
  return {may_be_empty(path_flag("train_dir", options.train_dir, "FOLDER",
                                 "resume from its newest checkpoint, and save there")),
          any("save_model_steps", options.saves.every_steps, "also save after so many timed steps"),
          any("save_model_secs", options.saves.every_seconds, "also save after so many seconds"),
          any("max_ckpts_to_keep", options.kept, "default: as before, or 5; 0 keeps all")};
}

JobCheckpoints::JobCheckpoints(const CheckpointOptions& options, Job& job,
                               ProcessGroup& process_group, bool evaluates)
    : saves_checkpoints_(!options.train_dir.path.empty() && !job.training.forward_only),
      saves_(saves_checkpoints_ ? options.saves : SaveSchedule{}) {
  const std::string& folder = options.train_dir.path;
  if (evaluates && folder.empty() && !job.model.graph.has_values()) {
    refuse(
        "--eval needs weights: give the --train_dir of a training run, or an ONNX file as --model");
  }
  if (folder.empty()) {
    if (!job.training.forward_only &&
        (options.saves.every_steps > 0 || options.saves.every_seconds > 0)) {
      refuse("--save_model_steps and --save_model_secs need a --train_dir to save into");
    }
    return;
  }
  const std::optional<Graph> first = job.model.graph.first_classifier();
  if (process_group.any(process_group.rank() == 0 && first &&
                        has_trained_only(folder, *first, job.model.graph))) {
    job.model.graph = first.value();
    job.model.notes.emplace_back(
        "The checkpoints in --train_dir were trained with the model's first output alone, so only "
        "that runs. With another --train_dir, all outputs do.");
  }
  if (process_group.rank() == 0) {
    train_dir_ = std::make_unique<TrainDir>(folder, job.model, job.training, options.kept);
    start_ = train_dir_->load_newest();
    const std::string& cause = train_dir_->passed_over();
    if (evaluates && (!start_ || train_dir_->has_lost_newest())) {
      refuse("--eval finds no usable weights in {}: {}{}", quote(folder),
             cause.empty() ? "it has no checkpoint" : cause,
             start_ ? ". To evaluate an older checkpoint, give its file as --train_dir" : "");
    }
    for (const std::string& warning : train_dir_->warnings()) {
      warnings_.push_back("warning: --train_dir: " + warning);
    }
    if (!start_ && job.training.forward_only) {
      note_ =
          fmt::format("There is no checkpoint to use in {}, so the weights are {}.", quote(folder),
                      job.model.graph.has_values() ? "those of the model's file" : "untrained");
    }
  }
  if (process_group.size() > 1) {
    share_checkpoint(process_group, start_);
  }
  if (start_) {
    note_ = fmt::format("Starting from the checkpoint of step {}, {}.", start_->state.step,
                        quote(start_->path));
    if (start_->provenance.data == "synthetic" && job.folder) {
      note_ += " It was trained on synthetic data.";
    }
  }
}

void JobCheckpoints::require_one_training() const {
  if (train_dir_ && !train_dir_->rival_trainings().empty()) {
    refuse("{}", train_dir_->rival_trainings());
  }
}

void JobCheckpoints::resume(Job& job) {
  if (start_ && !job.training.forward_only) {
    job.training.start = start_->state;
  }
  if (train_dir_) {
    train_dir_->set_provenance(job.provenance);
  }
}

SaveSchedule JobCheckpoints::saves() const {
  SaveSchedule saves = saves_;
  saves.train_dir = saves_checkpoints_ ? train_dir_.get() : nullptr;
  return saves;
}

}  // namespace cnnbench::commands
