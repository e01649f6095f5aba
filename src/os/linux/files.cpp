#include "os/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

namespace cnnbench::os {
namespace {

namespace fs = std::filesystem;

FileKind kind_of(fs::file_status status) {
  if (!fs::exists(status)) {
    return FileKind::kMissing;
  }
  if (fs::is_directory(status)) {
    return FileKind::kFolder;
  }
  return fs::is_regular_file(status) ? FileKind::kFile : FileKind::kOther;
}

std::string problem_of(const std::error_code& error) {
  return error ? error.message() : "";
}

}  // namespace

FileStatus file_status(const std::string& path) {
  std::error_code error;
  const FileKind kind = kind_of(fs::status(path, error));
  return {kind, problem_of(error)};
}

FolderListing list_folder(const std::string& path) {
  FolderListing listing;
  std::error_code error;
  for (fs::directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code dangling;
    listing.entries.push_back(
        {entry->path().filename(), kind_of(entry->status(dangling)), entry->is_symlink(dangling)});
  }
  listing.problem = problem_of(error);
  return listing;
}

std::string make_folders(const std::string& path) {
  std::error_code error;
  fs::create_directories(path, error);
  return problem_of(error);
}

std::string rename_file(const std::string& from, const std::string& to) {
  std::error_code error;
  fs::rename(from, to, error);
  return problem_of(error);
}

std::string remove_file(const std::string& path) {
  std::error_code error;
  fs::remove(path, error);
  return problem_of(error);
}

// Two pipes or terminals are told apart by their names alone.
std::string file_identity(const std::string& path) {
  if (struct stat file = {}; stat(path.c_str(), &file) == 0 && S_ISREG(file.st_mode)) {
    return fmt::format("{}:{}", file.st_dev, file.st_ino);
  }
  std::error_code unreadable;
  return fs::weakly_canonical(fs::absolute(path, unreadable), unreadable);
}

std::shared_ptr<void> lock_file(const std::string& path) {
  const std::shared_ptr<int> file(new int(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)),
                                  [](const int* descriptor) {
                                    close(*descriptor);
                                    delete descriptor;
                                  });
  return flock(*file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK ? nullptr : file;
}

// Some file systems, such as those over object stores, give no size at all.
uint64_t free_bytes(const std::string& folder) {
  std::error_code unknown;
  const fs::space_info space = fs::space(folder, unknown);
  return space.capacity == 0 ? UINT64_MAX : space.available;
}

std::FILE* open_to_read(const std::string& path) {
  return std::fopen(path.c_str(), "rb");
}

int descriptor_to_read(const std::string& path) {
  return open(path.c_str(), O_RDONLY | O_CLOEXEC);
}

}  // namespace cnnbench::os
