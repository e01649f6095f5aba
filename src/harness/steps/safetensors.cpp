#include "harness/steps/safetensors.h"

#include <nlohmann/json.hpp>

#include <numeric>

#include "error/error.h"
#include "os/output_file.h"
#include "text/words.h"

namespace cnnbench {

void write_safetensors(const std::string& path, const TextsByName& metadata,
                       const std::vector<StoredTensor>& tensors) {
  nlohmann::json header = {{"__metadata__", metadata}};
  int64_t offset = 0;
  for (const StoredTensor& tensor : tensors) {
    const int64_t end = offset + std::reduce(tensor.sizes.begin(), tensor.sizes.end(), int64_t{4},
                                             std::multiplies());
    header[tensor.name] = {{"dtype", tensor.is_integer ? "I32" : "F32"},
                           {"shape", tensor.sizes},
                           {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');

  os::OutputFile file(path);
  file.append(bytes_of(std::vector<uint64_t>{text.size()}));
  file.append(text);
  for (const StoredTensor& tensor : tensors) {
    file.append(tensor.bytes());
  }
  file.commit();
}

SafetensorsFile::SafetensorsFile(const std::string& path) : file_(path) {
  uint64_t length = 0;
  file_.read(0, {reinterpret_cast<char*>(&length), sizeof length});
  if (length > kMaxSafetensorsHeaderBytes || sizeof length + length > file_.size()) {
    refuse("its header is cut short, or is past the limit of {}",
           binary_size(kMaxSafetensorsHeaderBytes));
  }
  std::string text(length, ' ');
  file_.read(sizeof length, text);
  const uint64_t start = sizeof length + length;
  try {
    const nlohmann::json header = nlohmann::json::parse(text);
    for (const auto& [name, entry] : header.items()) {
      if (name == "__metadata__") {
        metadata_ = entry.get<TextsByName>();
      } else if (entry.at("dtype") == "F32") {
        const auto [first, end] = entry.at("data_offsets").get<std::array<uint64_t, 2>>();
        if (first > end || end > file_.size() - start) {
          refuse("it is cut short in the tensor {}", quote(name));
        }
        floats_[name] = {start + first, start + end};
      }
    }
  } catch (const nlohmann::json::exception&) {
    refuse("its header is damaged");
  }
}

std::vector<float> SafetensorsFile::read(const std::string& name, int64_t count) const {
  const auto found = floats_.find(name);
  const size_t bytes = count * sizeof(float);
  if (found == floats_.end() || found->second.end - found->second.first != bytes) {
    refuse("it lacks the tensor {} of {} values", quote(name), with_commas(count));
  }
  std::vector<float> values(count);
  file_.read(found->second.first, {reinterpret_cast<char*>(values.data()), bytes});
  return values;
}

}  // namespace cnnbench
