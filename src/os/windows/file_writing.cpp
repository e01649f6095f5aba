#include "os/file_writing.h"

#include <fcntl.h>
#include <io.h>
#include <sys/stat.h>

#include "os/files.h"
#include "os/windows/win32.h"

namespace cnnbench::os {
namespace {

std::FILE* open_to_write(const std::string& path, int flags) {
  const int descriptor = _wopen(native_path(path).c_str(),
                                _O_WRONLY | _O_BINARY | _O_NOINHERIT | flags, _S_IREAD | _S_IWRITE);
  return descriptor < 0 ? nullptr : _fdopen(descriptor, "wb");
}

Handle open_to_replace(const std::string& path) {
  return owned(CreateFileW(native_path(path).c_str(), FILE_WRITE_DATA | DELETE,
                           FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                           OPEN_EXISTING, 0, nullptr));
}

}  // namespace

bool is_stream(const std::string& path) {
  return file_status(path).kind == FileKind::kOther;
}

// A colon, as in a time of day, would put the data into a hidden stream of another file.
std::string why_not_writable(const std::string& path) {
  if (is_stream(path)) {
    return "";
  }
  if (name_of(narrow(native_path(path))).find_first_of("<>:\"|?*") != std::string::npos) {
    return "on Windows a file's name cannot hold any of < > : \" | ? *";
  }
  if (constexpr size_t kMaxNameLetters = 255; widen(name_of(path)).size() > kMaxNameLetters) {
    return "the name is too long";
  }
  if (!exists(path) || open_to_replace(path)) {
    return "";
  }
  return GetLastError() == ERROR_SHARING_VIOLATION ? "another program has it open" : error_text();
}

std::string link_target(const std::string& path) {
  const DWORD attributes = GetFileAttributesW(native_path(path).c_str());
  const bool is_link =
      attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0;
  const Handle file = is_link ? open_to_replace(path) : nullptr;
  const std::wstring target = text_from([&](wchar_t* text, DWORD size) {
    return file ? GetFinalPathNameByHandleW(file.get(), text, size, 0) : 0;
  });
  return target.empty() ? path : narrow(target);
}

std::FILE* open_stream(const std::string& path) {
  return open_to_write(path, 0);
}

// A new file inherits its folder's permissions.
std::FILE* create_like(const std::string& path, const std::string& /*original*/) {
  return open_to_write(path, _O_CREAT | _O_EXCL);
}

bool sync_to_disk(std::FILE* file) {
  return _commit(_fileno(file)) == 0;
}

}  // namespace cnnbench::os
