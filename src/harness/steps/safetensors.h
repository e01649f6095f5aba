#pragma once

#include <functional>
#include <map>
#include <vector>

#include "os/input_file.h"

// A safetensors file is the length of a JSON header, that header, and then the tensors' bytes.
namespace cnnbench {

constexpr size_t kMaxSafetensorsHeaderBytes = size_t{32} << 20;

using TextsByName = std::map<std::string, std::string>;

struct StoredTensor {
  std::string name;
  std::vector<int64_t> sizes;
  std::function<std::string()> bytes;  // it is called when the tensor's turn comes
  bool is_integer = false;             // the values are I32, and not F32
};

template <class T>
std::string_view bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

// The path holds either its old content or the whole new file, at every moment.
void write_safetensors(const std::string& path, const TextsByName& metadata,
                       const std::vector<StoredTensor>& tensors);

// Refusals give the cause alone, unless the file cannot be read.
class SafetensorsFile {
 public:
  // Reads only the header.
  explicit SafetensorsFile(const std::string& path);

  const TextsByName& metadata() const { return metadata_; }
  // Refuses unless the file has this F32 tensor with this many values.
  std::vector<float> read(const std::string& name, int64_t count) const;

 private:
  struct ByteRange {
    uint64_t first, end;
  };

  os::InputFile file_;
  TextsByName metadata_;
  std::map<std::string, ByteRange> floats_;
};

}  // namespace cnnbench
