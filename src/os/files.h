#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <vector>

// Files and folders. A path is UTF-8 on every system. A `problem` is the system's reason for a
// failure, and is empty after a success.
namespace cnnbench::os {

// kOther is a device, a pipe or a socket.
enum class FileKind { kMissing, kFile, kFolder, kOther };

struct FileStatus {
  FileKind kind = FileKind::kMissing;
  std::string problem{};  // why the file is missing
};
// Follows links.
FileStatus file_status(const std::string& path);
bool exists(const std::string& path);

struct FolderEntry {
  std::string name;
  FileKind kind;  // after following a link
  bool is_link;
};
struct FolderListing {
  std::vector<FolderEntry> entries{};  // in no particular order
  std::string problem{};
};
FolderListing list_folder(const std::string& path);
// The names in a folder, sorted. There are none if it cannot be read.
std::vector<std::string> names_in(const std::string& folder);

// These return a problem. make_folders also makes the missing parents, and rename_file replaces
// a file at `to`.
std::string make_folders(const std::string& path);
std::string rename_file(const std::string& from, const std::string& to);
std::string remove_file(const std::string& path);

// Returns a text that is equal for two paths of one file, even if that file does not exist yet. It
// is empty for an empty path.
std::string file_identity(const std::string& path);

// Refuses a pipe or a device, whose opening or reading might wait for ever.
void require_no_pipe(const std::string& path);

// Returns the bytes that may still be written into a folder, or the largest number if that is not
// known.
uint64_t free_bytes(const std::string& folder);

// These open a file for reading bytes. After a failure they set errno, and return null or -1.
std::FILE* open_to_read(const std::string& path);
int descriptor_to_read(const std::string& path);

// Locks a file, which is made if need be, until the result is dropped or the process ends in any
// way. The result is null only if another process has the lock: a file system without locks stops
// nobody.
std::shared_ptr<void> lock_file(const std::string& path);

// These work on the text alone. folder_of gives "" for a bare name, and joined("", name) is `name`.
std::string joined(const std::string& folder, const std::string& name);
std::string folder_of(const std::string& path);
std::string name_of(const std::string& path);

// Returns the end of the file's name from its last dot, in lower case, or "" if it has no dot.
std::string extension_of(const std::string& path);

}  // namespace cnnbench::os
