#include <algorithm>

#include "data/streamed/image_source.h"
#include "error/error.h"
#include "os/files.h"
#include "os/input_file.h"
#include "text/words.h"

namespace cnnbench {
namespace {

constexpr int kMaxFolderDepth = 4;
constexpr size_t kMaxImageFiles = 20'000'000;
constexpr int64_t kClassesWithBackground = 1001;

// Hidden files and folders, such as .DS_Store, are left out.
std::vector<os::FolderEntry> visible_entries(const std::string& folder) {
  os::FolderListing listing = os::list_folder(folder);
  if (!listing.problem.empty()) {
    refuse("cannot read the folder {}: {}", quote(folder), listing.problem);
  }
  std::erase_if(listing.entries, [](const auto& entry) { return entry.name.starts_with('.'); });
  std::ranges::sort(listing.entries, {}, &os::FolderEntry::name);
  return std::move(listing.entries);
}

std::vector<std::string> class_names(const std::string& folder) {
  std::vector<std::string> names;
  for (const os::FolderEntry& entry : visible_entries(folder)) {
    if (entry.kind == os::FileKind::kFolder) {
      names.push_back(entry.name);
    }
  }
  if (names.empty()) {
    refuse("{} has no folders in it: put each image into a folder that is named for its class",
           quote(folder));
  }
  return names;
}

// The files' names are packed into one text, since ImageNet has over a million of them.
class ImageFiles : public ImageGroup {
 public:
  void add(const std::string& folder, int32_t label, int depth = 1) {
    const auto own = static_cast<uint32_t>(folders_.size());
    folders_.push_back({folder, label});
    for (const auto& [name, kind, is_link] : visible_entries(folder)) {
      const std::string extension = os::extension_of(name);
      if (kind == os::FileKind::kFolder && depth < kMaxFolderDepth && !is_link) {
        add(os::joined(folder, name), label, depth + 1);
      } else if (kind != os::FileKind::kFolder && kind != os::FileKind::kOther &&
                 (extension == ".jpg" || extension == ".jpeg" || extension == ".png")) {
        if (files_.size() == kMaxImageFiles) {
          refuse("{} takes the images past the limit of {} files", quote(folder),
                 with_commas(kMaxImageFiles));
        }
        files_.push_back({names_.size(), own});
        names_.append(name.c_str(), name.size() + 1);
      }
    }
  }

  int64_t count() const override { return std::ssize(files_); }
  std::string name(int64_t index) const override { return "'" + printable(path(index)) + "'"; }

  void read(int64_t index, Sample& sample) const override {
    const os::InputFile file(path(index));
    if (file.size() > kMaxEncodedBytes) {
      refuse("{} is larger than the limit of {}", name(index), binary_size(kMaxEncodedBytes));
    }
    sample.bytes.resize(file.size());
    sample.image_bytes = file.read(0, sample.bytes);
    sample.label = folders_[files_[index].folder].label;
  }

 private:
  struct Folder {
    std::string path;
    int32_t label;
  };
  struct File {
    size_t name;  // an offset in names_
    uint32_t folder;
  };

  std::string path(int64_t index) const {
    return os::joined(folders_[files_[index].folder].path, &names_[files_[index].name]);
  }

  std::vector<Folder> folders_;
  std::vector<File> files_;
  std::string names_;
};

}  // namespace

ImageSourcePointer folder_source(const std::string& folder, const std::string& class_folder,
                                 int64_t classes) {
  const std::vector<std::string> known = class_names(class_folder);
  const bool has_background = classes == kClassesWithBackground || classes == std::ssize(known) + 1;
  const int64_t first_label = has_background ? 1 : 0;
  if (first_label + std::ssize(known) > classes) {
    refuse("{} has {} classes, and the model has {}", quote(class_folder), known.size(),
           classes - first_label);
  }
  auto files = std::make_shared<ImageFiles>();
  for (const std::string& name : class_names(folder)) {
    const auto found = std::ranges::lower_bound(known, name);
    if (found == known.end() || *found != name) {
      refuse("{} has the class {}, and {} does not", quote(folder), quote(name),
             quote(class_folder));
    }
    files->add(os::joined(folder, name),
               static_cast<int32_t>(first_label + (found - known.begin())));
  }
  if (files->count() == 0) {
    refuse("the folders in {} hold no .jpg, .jpeg or .png files", quote(folder));
  }
  return source_of_one_group(std::move(files));
}

}  // namespace cnnbench
