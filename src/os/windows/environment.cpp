#include "os/environment.h"

#include "os/windows/win32.h"

// This header needs windows.h before it.
#include <shellapi.h>

#include <algorithm>

#include "os/files.h"

namespace cnnbench::os {
namespace {

// Windows PowerShell passes the folder 'C:\my runs\' as "C:\my runs\", in which the backslash would
// make the closing quote a part of the word. Such a backslash is doubled. An escaped quote that
// pairs with an earlier one in the word is left alone.
std::wstring with_folders_closed(const std::wstring& line) {
  std::wstring mended;
  bool in_quotes = false;
  bool has_open_pair = false;
  size_t backslashes = 0;
  for (size_t i = 0; i < line.size(); ++i) {
    if (line[i] == L'"') {
      const bool ends_word = i + 1 == line.size() || line[i + 1] == L' ';
      if (backslashes == 1 && in_quotes && ends_word && !has_open_pair) {
        mended += L'\\';
        ++backslashes;
      }
      in_quotes = in_quotes != (backslashes % 2 == 0);
      has_open_pair = backslashes % 2 == 1 && !has_open_pair;
    }
    backslashes = line[i] == L'\\' ? backslashes + 1 : 0;
    mended += line[i];
  }
  return mended;
}

// Windows' shells leave a pattern such as runs\*.json to the program. A word that matches no file
// stays as it is.
std::vector<std::string> expanded(const std::string& word) {
  std::vector<std::string> paths;
  WIN32_FIND_DATAW found{};
  const bool is_pattern =
      !word.starts_with('-') && name_of(word).find_first_of("*?") != std::string::npos;
  HANDLE search =
      is_pattern ? FindFirstFileW(native_path(word).c_str(), &found) : INVALID_HANDLE_VALUE;
  if (search != INVALID_HANDLE_VALUE) {
    do {
      if (found.cFileName[0] != L'.') {
        paths.push_back(folder_of(word) + narrow(found.cFileName));
      }
    } while (FindNextFileW(search, &found) != 0);
    FindClose(search);
  }
  std::ranges::sort(paths);
  return paths.empty() ? std::vector{word} : paths;
}

}  // namespace

// `argv` is in the system's code page, which lacks most scripts.
std::vector<std::string> program_arguments(int /*argc*/, char** /*argv*/) {
  // A crash or a damaged DLL would otherwise open a dialog, and an unattended job would wait on it.
  SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
  // A desktop goes to sleep when nobody touches it, however busy it is.
  SetThreadExecutionState(ES_CONTINUOUS | ES_SYSTEM_REQUIRED);
  int count = 0;
  wchar_t** words = CommandLineToArgvW(with_folders_closed(GetCommandLineW()).c_str(), &count);
  std::vector<std::string> arguments;
  for (int i = 1; i < count; ++i) {
    std::ranges::move(expanded(narrow(words[i])), std::back_inserter(arguments));
  }
  LocalFree(static_cast<void*>(words));
  return arguments;
}

std::optional<std::string> find_environment(const char* name) {
  const std::wstring key = widen(name);
  const DWORD size = GetEnvironmentVariableW(key.c_str(), nullptr, 0);
  if (size == 0) {
    return std::nullopt;
  }
  std::wstring value(size, L'\0');
  value.resize(GetEnvironmentVariableW(key.c_str(), value.data(), size));
  return narrow(value);
}

void default_environment(const char* name, const char* value) {
  if (!find_environment(name)) {
    SetEnvironmentVariableW(widen(name).c_str(), widen(value).c_str());
  }
}

}  // namespace cnnbench::os
