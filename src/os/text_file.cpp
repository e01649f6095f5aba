#include "os/text_file.h"

#include <iconv.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "error/error.h"
#include "text/words.h"

namespace cnnbench {
namespace {

std::string read_bytes(const std::string& path, size_t limit_bytes) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rb"), std::fclose);
  std::string bytes;
  std::array<char, 65536> block{};
  while (file && bytes.size() <= limit_bytes) {
    const size_t count = std::fread(block.data(), 1, block.size(), file.get());
    if (count == 0) {
      break;
    }
    bytes.append(block.data(), count);
  }
  if (!file || std::ferror(file.get()) != 0) {
    refuse("cannot read {}: {}", quote(path), std::strerror(errno));
  }
  if (bytes.size() > limit_bytes) {
    refuse("{} is larger than the limit of {}", quote(path), binary_size(limit_bytes));
  }
  return bytes;
}

std::string from_utf16(std::string bytes, const std::string& path) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (converter == reinterpret_cast<iconv_t>(-1)) {
    refuse("{} is UTF-16, which this system cannot convert: save it as UTF-8", quote(path));
  }
  std::string text(bytes.size() * 2, '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left != 0) {
    refuse("{} is damaged UTF-16 at byte {}", quote(path), bytes.size() - in_left);
  }
  text.resize(text.size() - out_left);
  return text;
}

}  // namespace

std::string read_text_file(const std::string& path, size_t limit_bytes) {
  std::string bytes = read_bytes(path, limit_bytes);
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    return from_utf16(std::move(bytes), path);
  }
  if (bytes.find('\0') != std::string::npos) {
    refuse("{} is not text, or is UTF-16 with no byte order mark: save it as UTF-8", quote(path));
  }
  return bytes.starts_with("\xEF\xBB\xBF") ? bytes.substr(3) : bytes;
}

}  // namespace cnnbench
