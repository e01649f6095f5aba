#include "data/streamed/data_folder.h"

#include <algorithm>

#include "error/error.h"
#include "os/files.h"
#include "text/words.h"

namespace cnnbench {
namespace {

constexpr size_t kMaxShards = 100'000;

// DALI's indexes and unfinished downloads lie beside the shards, with an extension of their own.
std::vector<std::string> shards_in(const std::string& folder, const std::string& prefix) {
  std::vector<std::string> paths;
  for (const std::string& name : os::names_in(folder)) {
    const std::string extension = os::extension_of(name);
    if (name.starts_with(prefix + "-") && name.find("-of-") != std::string::npos &&
        (extension.empty() || extension.starts_with(".tfrec"))) {
      paths.push_back(os::joined(folder, name));
    }
  }
  if (paths.size() > kMaxShards) {
    refuse("{} has more than the limit of {} shards", quote(folder), with_commas(kMaxShards));
  }
  return paths;
}

const char* foreign_contents(const std::string& folder) {
  const std::string names = lower_case(join(os::names_in(folder), "/"));
  const auto mentions = [&](const char* part) { return names.find(part) != std::string::npos; };
  if (mentions(".tar") || mentions(".zip") || mentions(".gz")) {
    return "an archive, to be unpacked first";
  }
  if (mentions("tfrecord") || mentions("-of-0")) {
    return "TFRecord files with other names";
  }
  return mentions("data_batch_") ? "CIFAR-10's Matlab version" : "no data set";
}

}  // namespace

DataFolder::DataFolder(const std::string& folder)
    : path_(folder), resident_(read_data_set(folder)) {
  if (resident_) {
    return;
  }
  const std::array<std::vector<std::string>, 2> names = {{{"train"}, {"validation", "val"}}};
  for (size_t split = 0; split < parts_.size(); ++split) {
    Part& part = parts_[split];
    part.shards = shards_in(folder, names[split][0]);
    for (const std::string& name : names[split]) {
      const std::string inner = os::joined(folder, name);
      if (part.shards.empty() && part.folder.empty() &&
          os::file_status(inner).kind == os::FileKind::kFolder) {
        part.shards = shards_in(inner, names[split][0]);
        part.folder = part.shards.empty() ? inner : "";
      }
    }
  }
  if (files().empty() && parts_[0].folder.empty() && parts_[1].folder.empty()) {
    refuse(
        "{} holds {}. --data_dir reads TFRecord shards (train-*-of-* and validation-*-of-*), "
        "folders of images (train/CLASS/* and val/CLASS/*), CIFAR-10 (data_batch_1 and five more) "
        "and MNIST's format (train-images-idx3-ubyte and three more)",
        quote(folder), foreign_contents(folder));
  }
}

std::vector<std::string> DataFolder::files() const {
  std::vector<std::string> all = resident_ ? resident_->files : parts_[0].shards;
  all.insert(all.end(), parts_[1].shards.begin(), parts_[1].shards.end());
  return all;
}

ImageSourcePointer DataFolder::open(Split split, int64_t classes) const {
  const bool trains = split == Split::kTraining;
  if (resident_) {
    return resident_source(trains ? resident_->train : resident_->test);
  }
  const Part& part = parts_[trains ? 0 : 1];
  if (!part.shards.empty()) {
    return shard_source(part.shards, split, classes);
  }
  if (part.folder.empty()) {
    refuse("{} has no {}", quote(path_),
           trains ? "training images, as train-*-of-* or train/CLASS/*; it serves only --eval"
                  : "validation images, as validation-*-of-* or val/CLASS/*");
  }
  return folder_source(part.folder, parts_[0].folder.empty() ? part.folder : parts_[0].folder,
                       classes);
}

}  // namespace cnnbench
