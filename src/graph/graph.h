#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/layer.h"

namespace cnnbench {

constexpr size_t kMaxLayers = 10000;
constexpr int64_t kMaxTensorValues = (int64_t{1} << 31) - 1;
constexpr size_t kMaxOutputs = 256;
constexpr LayerId kInputLayer = 0;
// The largest number of filters, units or classes, and the largest side of a kernel or stride.
constexpr int kMaxCount = 1 << 24;
constexpr int kMaxWindow = 4096;

using TensorValues = std::shared_ptr<const std::vector<float>>;

struct GraphOutput {
  LayerId layer;
  std::string name;  // in a step dump: the layer's own, or that of its value in an ONNX file
};

// Layers in execution order, with unique names and known shapes. The first layer is the input.
class Graph {
 public:
  explicit Graph(Shape input = {});

  // With no `inputs` the layer reads the one before it. A refusal names the layer.
  LayerId add(const std::string& name, const LayerKind& kind, std::vector<LayerId> inputs = {});

  // Ends the graph. It refuses an unused layer, and a graph with nothing to train.
  void set_outputs(std::vector<GraphOutput> outputs);
  // The same for a classifier whose last layer must give one value for each class.
  void end_with_classes(int64_t classes);

  const std::vector<Layer>& layers() const { return layers_; }
  const Layer& operator[](LayerId id) const { return layers_[id]; }
  LayerId last() const { return static_cast<LayerId>(layers_.size()) - 1; }
  // Until they are set, the last layer is the only output.
  std::vector<GraphOutput> outputs() const;
  // A graph is a classifier if every output is flat, with the same number of values above one. Any
  // other graph has zero classes.
  int64_t classes() const;
  bool is_classifier() const { return classes() > 0; }
  std::optional<LayerId> find(const std::string& name) const;

  // An imported model brings the first values of its tensors, such as "conv1.weight". They are in
  // the layouts of a step dump. The values of any other tensor are null.
  void set_values(const std::string& tensor, TensorValues values);
  TensorValues values_of(const std::string& tensor) const;
  const std::map<std::string, TensorValues>& all_values() const { return values_; }
  bool has_values() const { return !values_.empty(); }

  // Returns the same network for images of this size. It refuses if a weight's shape would change.
  Graph with_image_size(Extent size) const;
  // Returns the layers up to the first output, if those are a classifier by themselves.
  std::optional<Graph> first_classifier() const;

  int64_t parameters() const;
  // The multiply-adds of the convolutions and dense layers in the forward pass of one image.
  int64_t forward_macs() const;

  // Returns 16 hexadecimal digits that stand for the layers, their settings and their connections,
  // but not for their names or weights. Files store it, so a graph's hash must never change.
  std::string hash() const;

  // The values and the outputs' names are not compared.
  bool operator==(const Graph& other) const {
    return layers_ == other.layers_ && output_layers() == other.output_layers();
  }

 private:
  std::vector<LayerId> output_layers() const;

  std::vector<Layer> layers_;
  std::vector<GraphOutput> outputs_;
  std::map<std::string, LayerId> ids_;
  std::map<std::string, TensorValues> values_;
};

// Refuses a name that is empty, is too long or has control characters, which would break a table.
void require_plain_name(const std::string& name);

}  // namespace cnnbench
