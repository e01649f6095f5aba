#include "os/text_file.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <locale>
#include <memory>

#include "error/error.h"
#include "os/files.h"
#include "text/words.h"

namespace cnnbench {
namespace {

bool is_utf16(const std::string& bytes) {
  return bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
}

std::string read_bytes(const std::string& path, size_t limit_bytes) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(os::open_to_read(path), std::fclose);
  std::string bytes;
  std::array<char, 65536> block{};
  while (file && bytes.size() <= limit_bytes) {
    const size_t count = std::fread(block.data(), 1, block.size(), file.get());
    if (count == 0) {
      break;
    }
    bytes.append(block.data(), count);
    if (!is_utf16(bytes) && std::string_view(block.data(), count).find('\0') != std::string::npos) {
      refuse("{} is not text, or is UTF-16 with no byte order mark: save it as UTF-8", quote(path));
    }
  }
  if (!file || std::ferror(file.get()) != 0) {
    refuse("cannot read {}: {}", quote(path), std::strerror(errno));
  }
  if (bytes.size() > limit_bytes) {
    refuse("{} is larger than the limit of {}", quote(path), binary_size(limit_bytes));
  }
  return bytes;
}

// The conversion stops before the first unit that is not whole or has lost its partner.
std::string from_utf16(const std::string& bytes, const std::string& path) {
  const size_t high = bytes[0] == '\xFF' ? 1 : 0;
  std::u16string units;
  for (size_t i = 2; i + 1 < bytes.size(); i += 2) {
    units += static_cast<char16_t>(uint8_t(bytes[i + high]) << 8 | uint8_t(bytes[i + 1 - high]));
  }
  std::u8string text(3 * units.size(), u8'\0');
  std::mbstate_t state{};
  const char16_t* read = units.data();
  char8_t* written = text.data();
  std::use_facet<std::codecvt<char16_t, char8_t, std::mbstate_t>>(std::locale::classic())
      .out(state, read, read + units.size(), read, written, written + text.size(), written);
  if (const size_t used = 2 + 2 * (read - units.data()); used != bytes.size()) {
    refuse("{} is damaged UTF-16 at byte {}", quote(path), used);
  }
  return {text.data(), written};
}

}  // namespace

std::string read_text_file(const std::string& path, size_t limit_bytes) {
  std::string bytes = read_bytes(path, limit_bytes);
  if (is_utf16(bytes)) {
    return from_utf16(bytes, path);
  }
  return bytes.starts_with("\xEF\xBB\xBF") ? bytes.substr(3) : bytes;
}

}  // namespace cnnbench
