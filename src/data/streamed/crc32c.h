#pragma once

#include <cstdint>
#include <string_view>

namespace cnnbench {

// Castagnoli's checksum. To go on with more bytes, pass the checksum so far as `earlier`.
uint32_t crc32c(std::string_view bytes, uint32_t earlier = 0);

// The same value without SSE 4.2, for a CPU that lacks it.
uint32_t crc32c_by_table(std::string_view bytes, uint32_t earlier = 0);

}  // namespace cnnbench
