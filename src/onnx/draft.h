#pragma once

#include <span>

#include "onnx/constant.h"

namespace cnnbench::onnx {

// The layers that the nodes have asked for. Recognising a pattern such as x * sigmoid(x) adds one
// better layer, and the layers that it replaces are dropped at the end because nothing reads them.
class Draft {
 public:
  struct Entry {
    LayerKind kind;
    std::vector<LayerId> inputs{};
    std::map<std::string, Constant> tensors{};  // by role, such as "weight", in our layouts
    // If set, this only stands for a part of some pattern, and cannot run.
    bool is_placeholder = false;
    Shape output{};
    bool learns = false;
    bool can_run = true;  // whether no placeholder leads up to it
  };

  explicit Draft(const Shape& input) : entries_{{.kind = layer::Input{}, .output = input}} {}

  LayerId add(Entry entry);
  const Entry& operator[](LayerId id) const { return entries_[id]; }

  LayerId size() const { return static_cast<LayerId>(entries_.size()); }

  // Returns the layers that the outputs need, with their names and values. Those of the first
  // output come first, so that they are the same as in a file with no other.
  Graph finish(std::vector<GraphOutput> outputs) const;

 private:
  std::vector<int> count_readers(std::span<const GraphOutput> outputs) const;

  std::vector<Entry> entries_;
};

}  // namespace cnnbench::onnx
