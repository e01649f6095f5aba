#include "data/streamed/shard.h"

#include <array>
#include <bit>
#include <cstring>

#include "data/streamed/crc32c.h"
#include "data/streamed/image_source.h"
#include "error/error.h"
#include "text/words.h"

namespace cnnbench {
namespace {

constexpr size_t kChecksumBytes = 4;
constexpr size_t kRecordHeaderBytes = 8 + kChecksumBytes;

// TensorFlow masks a checksum, because a checksum of data that holds checksums is weak.
bool ends_with_its_checksum(std::string_view bytes) {
  const size_t size = bytes.size() - kChecksumBytes;
  uint32_t stored = 0;
  std::memcpy(&stored, &bytes[size], kChecksumBytes);
  return stored == std::rotr(crc32c(bytes.substr(0, size)), 15) + 0xA282EAD8;
}

}  // namespace

Shard::Shard(const std::string& path) : file_(path) {
  if (file_.size() == 0) {
    refuse("{} is empty: copy the file again, or remove it", quote(path));
  }
  for (uint64_t offset = 0; offset < file_.size(); offsets_.push_back(offset)) {
    std::array<char, kRecordHeaderBytes> header{};
    const bool is_whole = file_.read(offset, header) == header.size();
    if (is_whole && !ends_with_its_checksum({header.data(), header.size()})) {
      const bool is_gzip = offset == 0 && header[0] == '\x1f' && header[1] == '\x8b';
      refuse("{} has a bad checksum in its header: the file is {}", name(count()),
             is_gzip ? "gzipped, so unpack it" : "damaged, or is no TFRecord file");
    }
    uint64_t length = 0;
    std::memcpy(&length, header.data(), sizeof length);
    if (is_whole && length > kMaxEncodedBytes) {
      refuse("{} is larger than the limit of {}", name(count()), binary_size(kMaxEncodedBytes));
    }
    offset += kRecordHeaderBytes + length + kChecksumBytes;
    if (!is_whole || offset > file_.size()) {
      refuse("{} is cut short: copy the file again", name(count()));
    }
    if (offsets_.size() > kMaxShardRecords) {
      refuse("{} has more than the limit of {} records", quote(path),
             with_commas(kMaxShardRecords));
    }
  }
}

std::string Shard::name(int64_t record) const {
  return fmt::format("record {} of '{}'", record + 1, printable(file_.path()));
}

void Shard::read(int64_t record, std::string& bytes) const {
  const uint64_t first = offsets_[record] + kRecordHeaderBytes;
  bytes.resize(offsets_[record + 1] - first);
  if (file_.read(first, bytes) < bytes.size()) {
    refuse("{} is cut short: the file has changed during the run", name(record));
  }
  if (!ends_with_its_checksum(bytes)) {
    refuse("{} has a bad checksum: the file is damaged", name(record));
  }
  bytes.resize(bytes.size() - kChecksumBytes);
}

}  // namespace cnnbench
