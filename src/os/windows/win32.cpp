#include "os/windows/win32.h"

#include <system_error>

namespace cnnbench::os {

std::wstring widen(std::string_view text) {
  std::wstring wide(text.size(), L'\0');
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), text.size(), wide.data(), wide.size()));
  return wide;
}

std::string narrow(std::wstring_view text) {
  std::string bytes(3 * text.size(), '\0');
  bytes.resize(WideCharToMultiByte(CP_UTF8, 0, text.data(), text.size(), bytes.data(), bytes.size(),
                                   nullptr, nullptr));
  return bytes;
}

// A path near MAX_PATH must be absolute and have a prefix, which also turns off all tidying of it.
std::wstring native_path(const std::string& path) {
  constexpr size_t kMaxPlainLetters = 240;
  std::wstring full = text_from([&](wchar_t* text, DWORD size) {
    return GetFullPathNameW(widen(path).c_str(), size, text, nullptr);
  });
  if (full.size() <= kMaxPlainLetters || full.starts_with(LR"(\\?\)")) {
    return full;
  }
  return full.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + full.substr(1) : LR"(\\?\)" + full;
}

std::string error_text(DWORD code) {
  const std::error_condition condition = std::system_category().default_error_condition(code);
  if (condition.category() == std::generic_category()) {
    return condition.message();
  }
  const std::wstring text = text_from([&](wchar_t* letters, DWORD size) {
    return FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, nullptr, code,
                          0, letters, size / 2, nullptr);
  });
  return narrow(text.substr(0, text.find_last_not_of(L". \r\n") + 1)) + " (error " +
         std::to_string(code) + ")";
}

}  // namespace cnnbench::os
