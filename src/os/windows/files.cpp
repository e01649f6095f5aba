#include "os/files.h"

#include <fcntl.h>
#include <io.h>

#include "os/windows/win32.h"

// std::filesystem is not used, because MinGW's knows neither network shares nor long paths.
namespace cnnbench::os {
namespace {

// Opens a file or folder only to ask about it. Links are followed.
Handle open_to_ask(const std::wstring& path) {
  return owned(CreateFileW(path.c_str(), 0, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                           nullptr, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr));
}

// Windows turns names such as NUL and CON into device paths.
bool is_device(const std::wstring& path) {
  return path.starts_with(LR"(\\.\)");
}

FileKind kind_of(DWORD attributes) {
  return (attributes & FILE_ATTRIBUTE_DIRECTORY) != 0 ? FileKind::kFolder : FileKind::kFile;
}

std::string without_last_separator(const std::string& path) {
  return path.substr(0, path.find_last_not_of("\\/") + 1);
}

// Resolves the links and short names in the part of an absolute path that exists.
std::wstring final_path(const std::wstring& path) {
  const Handle file = is_device(path) ? nullptr : open_to_ask(path);
  std::wstring found = text_from([&](wchar_t* text, DWORD size) {
    return file ? GetFinalPathNameByHandleW(file.get(), text, size, 0) : 0;
  });
  if (!found.empty()) {
    return found.substr(0, found.find_last_not_of(L'\\') + 1);
  }
  const size_t last = path.find_last_of(L'\\', path.size() - 2);
  return last == std::wstring::npos || last < 2 || is_device(path)
             ? path
             : final_path(path.substr(0, last + 1)) +
                   path.substr(last, path.find_last_not_of(L'\\') + 1 - last);
}

}  // namespace

FileStatus file_status(const std::string& path) {
  const std::wstring native = native_path(path);
  if (is_device(native)) {
    return {FileKind::kOther};
  }
  const Handle file = open_to_ask(native);
  BY_HANDLE_FILE_INFORMATION information{};
  if (!file || GetFileInformationByHandle(file.get(), &information) == 0) {
    return {FileKind::kMissing, error_text()};
  }
  return {kind_of(information.dwFileAttributes)};
}

FolderListing list_folder(const std::string& path) {
  if (const FileStatus status = file_status(path); status.kind != FileKind::kFolder) {
    return {.problem = status.problem.empty() ? "Not a directory" : status.problem};
  }
  WIN32_FIND_DATAW found{};
  HANDLE search = FindFirstFileW(native_path(joined(path, "*")).c_str(), &found);
  if (search == INVALID_HANDLE_VALUE) {
    // An empty drive has not even the entries . and ..
    return {.problem = GetLastError() == ERROR_FILE_NOT_FOUND ? "" : error_text()};
  }
  FolderListing listing;
  do {
    const std::string name = narrow(found.cFileName);
    // OneDrive's folders are reparse points too, but they stand for no other name.
    const bool is_link = (found.dwFileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0 &&
                         IsReparseTagNameSurrogate(found.dwReserved0) != 0;
    if (name != "." && name != "..") {
      listing.entries.push_back(
          {name, is_link ? file_status(joined(path, name)).kind : kind_of(found.dwFileAttributes),
           is_link});
    }
  } while (FindNextFileW(search, &found) != 0);
  listing.problem = GetLastError() == ERROR_NO_MORE_FILES ? "" : error_text();
  FindClose(search);
  return listing;
}

std::string make_folders(const std::string& path) {
  const std::string parent = folder_of(without_last_separator(path));
  if (!parent.empty() && !exists(parent)) {
    make_folders(parent);
  }
  if (CreateDirectoryW(native_path(path).c_str(), nullptr) != 0) {
    return "";
  }
  const std::string problem = error_text();
  return file_status(path).kind == FileKind::kFolder ? "" : problem;
}

// A virus scanner or the search indexer opens a new file for a moment, and it cannot be renamed
// meanwhile.
std::string rename_file(const std::string& from, const std::string& to) {
  constexpr int kTries = 40;
  constexpr DWORD kPauseMilliseconds = 50;
  for (int tries = 1; MoveFileExW(native_path(from).c_str(), native_path(to).c_str(),
                                  MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH) == 0;
       ++tries) {
    const DWORD error = GetLastError();
    if (tries == kTries || (error != ERROR_SHARING_VIOLATION && error != ERROR_ACCESS_DENIED)) {
      return error_text(error);
    }
    Sleep(kPauseMilliseconds);
  }
  return "";
}

std::string remove_file(const std::string& path) {
  return DeleteFileW(native_path(path).c_str()) != 0 ? "" : error_text();
}

// File IDs would not do, because the shared folders of virtual machines often have none.
std::string file_identity(const std::string& path) {
  std::wstring identity = path.empty() ? std::wstring() : final_path(native_path(path));
  CharUpperBuffW(identity.data(), identity.size());
  return narrow(identity);
}

std::shared_ptr<void> lock_file(const std::string& path) {
  HANDLE file = CreateFileW(native_path(path).c_str(), GENERIC_WRITE, FILE_SHARE_READ, nullptr,
                            OPEN_ALWAYS, 0, nullptr);
  const bool is_held = file == INVALID_HANDLE_VALUE && GetLastError() == ERROR_SHARING_VIOLATION;
  return is_held ? nullptr : std::make_shared<Handle>(owned(file));
}

uint64_t free_bytes(const std::string& folder) {
  ULARGE_INTEGER available{};
  return GetDiskFreeSpaceExW(native_path(folder).c_str(), &available, nullptr, nullptr) != 0
             ? available.QuadPart
             : UINT64_MAX;
}

// Windows refuses to open a folder, with the misleading EACCES.
int descriptor_to_read(const std::string& path) {
  if (file_status(path).kind == FileKind::kFolder) {
    errno = EISDIR;
    return -1;
  }
  return _wopen(native_path(path).c_str(), _O_RDONLY | _O_BINARY | _O_NOINHERIT);
}

std::FILE* open_to_read(const std::string& path) {
  const int descriptor = descriptor_to_read(path);
  return descriptor < 0 ? nullptr : _fdopen(descriptor, "rb");
}

}  // namespace cnnbench::os
