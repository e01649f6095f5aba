#include "data/streamed/folder_source.h"

#include <algorithm>
#include <map>
#include <set>

#include "error/error.h"
#include "os/files.h"
#include "os/input_file.h"
#include "text/words.h"

namespace cnnbench {
namespace {

constexpr int kMaxFolderDepth = 4;
constexpr size_t kMaxImageFiles = 20'000'000;

enum class ImageKind { kNone, kRead, kUnread };

bool starts_as_image(const std::string& path) {
  std::string start(4, '\0');
  if (os::file_status(path).kind == os::FileKind::kFile) {
    os::InputFile(path).read(0, start);
  }
  return start == "\x89PNG" || start.starts_with("\xFF\xD8\xFF");
}

// Only a file with no extension is opened, since ImageNet has over a million.
ImageKind image_kind(const std::string& folder, const std::string& name) {
  static const std::set<std::string> kRead = {".jpg", ".jpeg", ".jpe", ".jfif", ".png"};
  static const std::set<std::string> kUnread = {".avif", ".bmp", ".gif", ".heic", ".heif",
                                                ".jp2",  ".jxl", ".pbm", ".pgm",  ".pnm",
                                                ".ppm",  ".tga", ".tif", ".tiff", ".webp"};
  const std::string extension = os::extension_of(name);
  return kRead.contains(extension) ||
                 (extension.empty() && starts_as_image(os::joined(folder, name)))
             ? ImageKind::kRead
             : (kUnread.contains(extension) ? ImageKind::kUnread : ImageKind::kNone);
}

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

// What lies among the images and is not read.
struct Unread {
  static constexpr size_t kMaxNamed = 5;
  int64_t images = 0;
  int64_t folders = 0;
  std::vector<std::string> names;

  void add(const std::string& path, os::FileKind kind) {
    ++(kind == os::FileKind::kFolder ? folders : images);
    if (names.size() < kMaxNamed) {
      names.push_back(quote(path));
    }
  }
};

// The files' names are packed into one text, since ImageNet has over a million of them.
class ImageFiles : public ImageGroup {
 public:
  void add(const std::string& folder, int32_t label, Unread& unread, int depth = 1) {
    const auto own = static_cast<uint32_t>(folders_.size());
    folders_.push_back({folder, label});
    for (const auto& [name, kind, is_link] : visible_entries(folder)) {
      const ImageKind image = image_kind(folder, name);
      if (kind == os::FileKind::kFolder && depth < kMaxFolderDepth && !is_link) {
        add(os::joined(folder, name), label, unread, depth + 1);
      } else if (kind == os::FileKind::kFolder || image == ImageKind::kUnread ||
                 (image == ImageKind::kRead && kind == os::FileKind::kOther)) {
        unread.add(os::joined(folder, name), kind);
      } else if (image == ImageKind::kRead) {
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

bool holds_images(const std::string& folder, int depth) {
  return std::ranges::any_of(visible_entries(folder), [&](const os::FolderEntry& entry) {
    return entry.kind == os::FileKind::kFolder
               ? depth < kMaxFolderDepth && holds_images(os::joined(folder, entry.name), depth + 1)
               : image_kind(folder, entry.name) != ImageKind::kNone;
  });
}

bool is_image_file(const std::string& path) {
  return starts_as_image(path) || (os::exists(path) && image_kind("", path) != ImageKind::kNone);
}

ClassNames classes_in(const std::string& folder) {
  ClassNames names;
  for (const os::FolderEntry& entry : visible_entries(folder)) {
    if (entry.kind == os::FileKind::kFolder && holds_images(os::joined(folder, entry.name))) {
      names.push_back(entry.name);
    }
  }
  return names;
}

OpenedSplit unlabelled_source(const std::string& folder) {
  auto files = std::make_shared<ImageFiles>();
  Unread unread;
  files->add(folder, 0, unread);
  if (files->count() == 0) {
    refuse("{} holds no .jpg, .jpeg or .png files", quote(folder));
  }
  return {source_of_one_group(std::move(files)), unread.images,
          unread.names.empty() ? ""
                               : fmt::format("{} files and folders in {} are not read, such as {}.",
                                             with_commas(unread.images + unread.folders),
                                             quote(folder), join(unread.names, ", "))};
}

OpenedSplit folder_source(const std::string& folder, const ClassNames& classes, Split split) {
  std::map<std::string, int32_t> labels;
  for (size_t label = 0; label < classes.size(); ++label) {
    labels[classes[label]] = static_cast<int32_t>(label);
  }
  auto files = std::make_shared<ImageFiles>();
  Unread unread;
  const ClassNames own = classes_in(folder);
  for (const std::string& name : own) {
    if (!labels.contains(printable(name))) {
      refuse("{} has the class {}, and the model's classes do not.{}", quote(folder), quote(name),
             own.size() == 1 ? kSortingAdvice : suggestion(name, classes));
    }
    files->add(os::joined(folder, name), labels[printable(name)], unread);
  }
  for (const auto& [name, kind, is_link] : visible_entries(folder)) {
    if (kind != os::FileKind::kFolder && image_kind(folder, name) != ImageKind::kNone) {
      unread.add(os::joined(folder, name), kind);
    } else if (kind == os::FileKind::kMissing) {
      unread.add(os::joined(folder, name), os::FileKind::kFolder);
    }
  }
  if (files->count() == 0) {
    refuse("the folders in {} hold no .jpg, .jpeg or .png files.{}", quote(folder),
           own.empty() ? kSortingAdvice : "");
  }
  const int64_t all = files->count() + unread.images;
  const std::string note = fmt::format(
      "{} of the {} images{} in {} are not read, such as {}. Only JPEG and PNG files in the "
      "classes' folders are, down to {} folders deep and not through links to folders.",
      with_commas(unread.images), with_commas(all),
      unread.folders > 0 ? fmt::format(" and {} of the folders", unread.folders) : "",
      quote(folder), join(unread.names, ", "), kMaxFolderDepth);
  if (split == Split::kValidation &&
      (unread.folders > 0 || unread.images > kMaxUnreadShare * all)) {
    refuse("an accuracy would be of part of the data: {}", note);
  }
  OpenedSplit opened{source_of_one_group(std::move(files)), unread.images,
                     unread.names.empty() ? "" : note};
  if (const size_t named = labels.size() - labels.count("");
      split == Split::kValidation && own.size() < named) {
    opened.note += fmt::format("{}The validation images are of {} of the {} classes.",
                               opened.note.empty() ? "" : " ", own.size(), named);
  }
  return opened;
}

}  // namespace cnnbench
