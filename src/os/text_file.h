#pragma once

#include <cstddef>
#include <string>

namespace cnnbench {

// Returns a file's text as UTF-8. A byte order mark is dropped, and UTF-16 that has one is
// converted. Refuses a file that cannot be read or holds more than `limit_bytes`.
std::string read_text_file(const std::string& path, size_t limit_bytes);

}  // namespace cnnbench
