#pragma once

#include <vector>

#include "os/input_file.h"

namespace cnnbench {

constexpr size_t kMaxShardRecords = 20'000'000;

// A TFRecord file. Each record is a 64-bit length, its checksum, the bytes, and their checksum.
class Shard {
 public:
  // Finds the records from their headers alone. It refuses a file that is cut or damaged.
  explicit Shard(const std::string& path);

  int64_t count() const { return std::ssize(offsets_) - 1; }
  uint64_t bytes() const { return file_.size(); }
  // Returns a text like "record 7 of 'train-00000-of-01024'".
  std::string name(int64_t record) const;

  // Replaces `bytes` with those of the record. It refuses a wrong checksum.
  void read(int64_t record, std::string& bytes) const;

 private:
  os::InputFile file_;
  std::vector<uint64_t> offsets_ = {0};  // of each record, and of the file's end
};

}  // namespace cnnbench
