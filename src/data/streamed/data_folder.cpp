#include "data/streamed/data_folder.h"

#include <algorithm>
#include <set>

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

// Returns what is wrong if the shards are not one whole set, such as train-00000-of-00002 and
// train-00001-of-00002.
std::string gap_in(const std::vector<std::string>& shards) {
  std::set<std::string> totals;
  std::set<std::string> numbers;
  for (const std::string& path : shards) {
    std::string name = os::name_of(path);
    name.resize(name.size() - os::extension_of(name).size());
    const size_t middle = name.rfind("-of-");
    const std::string total = name.substr(middle + 4);
    totals.insert(total);
    if (total.find_first_not_of("0123456789") != std::string::npos || totals.size() > 1 ||
        !numbers.insert(name.substr(0, middle)).second) {
      return fmt::format("{} and {} are not of one set of shards", quote(shards[0]), quote(path));
    }
  }
  const double total = leading_number(*totals.begin()).value_or(0);
  return total == static_cast<double>(shards.size())
             ? ""
             : fmt::format("{} has {} of its {:g} shards", quote(os::folder_of(shards[0])),
                           shards.size(), total);
}

const char* foreign_contents(const std::string& folder) {
  const std::string names = lower_case(join(os::names_in(folder), "/"));
  const auto mentions = [&](const char* part) { return names.find(part) != std::string::npos; };
  if (mentions(".tar") || mentions(".zip") || mentions(".gz")) {
    return "an archive, to be unpacked first";
  }
  if (mentions(".parquet") || mentions(".arrow")) {
    return "Parquet or Arrow files, whose images must be written out first";
  }
  if (mentions("tfrecord") || mentions("-of-0")) {
    return "TFRecord files with other names";
  }
  return mentions("data_batch_") ? "CIFAR-10's Matlab version" : "no data set";
}

[[noreturn]] void refuse_contents(const std::string& folder) {
  refuse(
      "{} holds {}. --data_dir reads TFRecord shards (train-*-of-* and validation-*-of-*), "
      "folders of images (train/CLASS/* and val/CLASS/*), CIFAR-10 (data_batch_1 and five more) "
      "and MNIST's format (train-images-idx3-ubyte and three more)",
      quote(folder), foreign_contents(folder));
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
  if (!files().empty() || !class_folder().empty()) {
    return;
  }
  parts_[0].folder = parts_[1].folder = folder;
  if (!holds_images(folder)) {
    refuse_contents(folder);
  }
}

// Folders with classes of their own are splits under other names.
void DataFolder::require_classes() const {
  if (!is_one_split()) {
    return;
  }
  const ClassNames classes = classes_in(path_);
  if (classes.size() < 2 || classes_in(os::joined(path_, classes[0])).size() > 1) {
    refuse_contents(path_);
  }
}

std::vector<std::string> DataFolder::files() const {
  std::vector<std::string> all = resident_ ? resident_->files : parts_[0].shards;
  all.insert(all.end(), parts_[1].shards.begin(), parts_[1].shards.end());
  return all;
}

std::string DataFolder::kind() const {
  return resident_ ? resident_->name : (class_folder().empty() ? "tfrecords" : "folders");
}

OpenedSplit DataFolder::open(Split split, int64_t outputs, const ClassNames& names) const {
  const bool trains = split == Split::kTraining;
  if (resident_) {
    return {resident_source(trains ? resident_->train : resident_->test)};
  }
  const Part& part = parts_[trains ? 0 : 1];
  if (!part.shards.empty()) {
    const std::string gap = gap_in(part.shards);
    if (!trains && !gap.empty()) {
      refuse("an accuracy must count each image once, and {}", gap);
    }
    return {.source = shard_source(part.shards, split, outputs > 0 ? outputs : INT32_MAX),
            .note = gap.empty() ? "" : "In the training data, " + gap + "."};
  }
  if (part.folder.empty()) {
    refuse("{} has no {}", quote(path_),
           trains ? "training images, as train-*-of-* or train/CLASS/*; it serves only --eval"
                  : "validation images, as validation-*-of-* or val/CLASS/*");
  }
  return outputs > 0 ? folder_source(part.folder, names, split) : unlabelled_source(part.folder);
}

}  // namespace cnnbench
