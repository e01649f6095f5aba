#pragma once

#include <windows.h>

#include <memory>
#include <string>
#include <string_view>

// What the calls to Windows share. They are all of the wide kind, because the narrow ones take
// UTF-8 only on systems newer than Server 2019.
namespace cnnbench::os {

std::wstring widen(std::string_view text);
std::string narrow(std::wstring_view text);

// Returns a path as Windows' calls take it, whatever its length.
std::wstring native_path(const std::string& path);

// Describes a Windows error, in the C library's words where it has any.
std::string error_text(DWORD code = GetLastError());

struct HandleCloser {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, HandleCloser>;

// Some calls fail with INVALID_HANDLE_VALUE, and others with null. Both give an empty Handle.
inline Handle owned(HANDLE handle) {
  return Handle(handle == INVALID_HANDLE_VALUE ? nullptr : handle);
}

// Collects the text of a call that takes a buffer and its length, and returns the length it used.
template <class Call>
std::wstring text_from(const Call& call) {
  constexpr DWORD kMaxLetters = 32768;  // Windows' limit for a path or a variable
  std::wstring text(kMaxLetters, L'\0');
  const DWORD length = call(text.data(), kMaxLetters);
  return text.substr(0, length < kMaxLetters ? length : 0);
}

// The event by which a parent passes an interrupt on to the process with this ID.
inline std::wstring interrupt_event_name(DWORD process) {
  return L"Local\\cnnbench-interrupt-" + std::to_wstring(process);
}

}  // namespace cnnbench::os
