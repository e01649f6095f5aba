#pragma once

#include "data/streamed/class_names.h"
#include "data/streamed/image_order.h"
#include "distributed/process_group.h"
#include "graph/model.h"
#include "harness/steps/safetensors.h"
#include "harness/steps/trained.h"

// A checkpoint holds all that a run needs to go on. docs/checkpoints.md defines the file.
namespace cnnbench {

constexpr int kCheckpointFormat = 2;

// What a training was made with. A checkpoint of format 1 does not say, so these are empty.
struct Provenance {
  std::string data{};  // "synthetic", or the kind of a DataFolder
  ClassNames class_names{};
  std::string normalisation_name{};
  std::optional<Normalisation> normalisation{};
  std::string first_weights{};    // see first_weights_of
  std::optional<int64_t> kept{};  // --max_ckpts_to_keep
};

// Returns a checksum of the weights that an imported model brings, or "random".
std::string first_weights_of(const Graph& graph);

struct Checkpoint {
  Weights tensors{};
  TrainingState state{};
  DataPlace place{};
  Provenance provenance{};
  std::string path{};  // of the file that it was read from
};

void write_checkpoint(const std::string& path, const Model& model, const Plan& plan,
                      const Checkpoint& checkpoint);

// The header of a checkpoint's file. Refusals give the cause alone.
class CheckpointFile {
 public:
  explicit CheckpointFile(const std::string& path);

  const std::string& path() const { return head_.path; }
  int64_t step() const { return head_.state.step; }
  const Provenance& provenance() const { return head_.provenance; }
  const Graph& graph() const { return model_.graph; }
  UpdateMethod optimizer() const { return optimizer_; }
  // Returns why this training cannot start from the file, or "". Inference takes any optimiser's.
  std::string mismatch(const Model& model, const Training& training) const;

  // The file must be of this graph. It refuses a wrong checksum.
  Checkpoint read(const Graph& graph) const;

 private:
  std::string text(const std::string& key) const;

  TextsByName metadata_;
  Checkpoint head_;  // it has no tensors
  Model model_;
  UpdateMethod optimizer_ = UpdateMethod::kSgd;
};

// Gives all ranks the checkpoint of rank 0, since other hosts may not see its folder.
void share_checkpoint(ProcessGroup& process_group, std::optional<Checkpoint>& checkpoint);

}  // namespace cnnbench
