#include "data/streamed/crc32c.h"

#include <nmmintrin.h>

#include <array>
#include <cstring>

namespace cnnbench {
namespace {

constexpr std::array<uint32_t, 256> kCrcOfByte = [] {
  constexpr uint32_t kReversedPolynomial = 0x82F63B78;
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < table.size(); ++byte) {
    table[byte] = byte;
    for (int bit = 0; bit < 8; ++bit) {
      table[byte] = table[byte] >> 1 ^ (table[byte] % 2) * kReversedPolynomial;
    }
  }
  return table;
}();

[[gnu::target("sse4.2")]] uint32_t crc32c_by_instruction(std::string_view bytes, uint32_t earlier) {
  uint64_t crc = ~earlier;
  for (uint64_t word = 0; bytes.size() >= sizeof word; bytes.remove_prefix(sizeof word)) {
    std::memcpy(&word, bytes.data(), sizeof word);
    crc = _mm_crc32_u64(crc, word);
  }
  return crc32c_by_table(bytes, ~static_cast<uint32_t>(crc));
}

}  // namespace

uint32_t crc32c_by_table(std::string_view bytes, uint32_t earlier) {
  uint32_t crc = ~earlier;
  for (const unsigned char byte : bytes) {
    crc = crc >> 8 ^ kCrcOfByte[(crc ^ byte) % 256];
  }
  return ~crc;
}

uint32_t crc32c(std::string_view bytes, uint32_t earlier) {
  return __builtin_cpu_supports("sse4.2") ? crc32c_by_instruction(bytes, earlier)
                                          : crc32c_by_table(bytes, earlier);
}

}  // namespace cnnbench
