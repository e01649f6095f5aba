#pragma once

#include "onnx/importer.h"

namespace cnnbench::onnx {

struct ImageInput {
  std::string_view name;
  int64_t batch;
  View view;
};

// What one walk over a file's nodes has found. A node that fails gives no value, and so the nodes
// after it give none either.
struct Walk {
  Draft draft;
  std::vector<const Node*> nodes{};  // those that an output needs, in order
  std::map<std::string_view, Value> values{};
  // The name of the value that made each layer. Other values may be reshapes of it.
  std::map<LayerId, std::string_view> makers{};
  // Why a node cannot run. The text is empty if its operator is unknown.
  std::map<const Node*, std::string> problems{};
  std::vector<std::string> data_files{};

  template <class T>
  const T* get_if(std::string_view name) const {
    const auto found = values.find(name);
    return found != values.end() ? std::get_if<T>(&found->second) : nullptr;
  }
};

// Returns the operator's name, with its domain if that is not ONNX's own.
std::string operator_of(const Node& node);

// `folder` has the file's external data.
Walk walk_nodes(const File& file, size_t file_bytes, const std::string& folder,
                const ImageInput& input);

}  // namespace cnnbench::onnx
