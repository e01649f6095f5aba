#include "onnx/onnx_model.h"

#include <gmock/gmock.h>

#include <protozero/pbf_writer.hpp>

#include "graph/model_file.h"
#include "onnx/onnx_file.h"
#include "plan/lower.h"
#include "tests/support/mutations.h"
#include "text/words.h"

namespace cnnbench {
namespace {

using onnx::Sizes;
using protozero::pbf_writer;

class OnnxWriter {
 public:
  // `signature` is "Type output input...". The attributes are lists of whole numbers.
  void node(const std::string& signature, const std::map<std::string, Sizes>& attributes = {}) {
    const std::vector<std::string> words = split(signature, ' ');
    pbf_writer node(graph_, 1);
    for (size_t i = 0; i < words.size(); ++i) {
      node.add_string(i == 0 ? 4 : (i == 1 ? 2 : 1), words[i]);
    }
    for (const auto& [name, values] : attributes) {
      pbf_writer attribute(node, 5);
      attribute.add_string(1, name);
      attribute.add_packed_int64(8, values.begin(), values.end());
    }
  }

  void weights(const std::string& name, const Sizes& sizes, size_t count) {
    const std::vector values(count, 0.5F);
    pbf_writer tensor = start_tensor(name, sizes, 1);
    tensor.add_packed_float(9, values.begin(), values.end());
  }

  void list(const std::string& name, const Sizes& values) {
    pbf_writer tensor = start_tensor(name, {std::ssize(values)}, 7);
    tensor.add_packed_int64(7, values.begin(), values.end());
  }

  std::string finish(const Sizes& input) {
    pbf_writer(graph_, 12).add_string(1, "y");
    {
      pbf_writer port(graph_, 11);
      port.add_string(1, "x");
      pbf_writer type(port, 2);
      pbf_writer tensor(type, 1);
      pbf_writer shape(tensor, 2);
      for (const int64_t size : input) {
        pbf_writer(shape, 1).add_int64(1, size);
      }
    }
    std::string bytes;
    pbf_writer model(bytes);
    model.add_message(7, graph_bytes_);
    pbf_writer(model, 8).add_int64(2, 17);
    return bytes;
  }

 private:
  pbf_writer start_tensor(const std::string& name, const Sizes& sizes, int type) {
    pbf_writer tensor(graph_, 5);
    tensor.add_packed_int64(1, sizes.begin(), sizes.end());
    tensor.add_int32(2, type);
    tensor.add_string(8, name);
    return tensor;
  }

  std::string graph_bytes_;
  pbf_writer graph_{graph_bytes_};
};

std::string model_with_many_operators() {
  OnnxWriter file;
  file.weights("w", {4, 1, 2, 1}, 8);
  file.weights("v", {4}, 4);
  file.weights("m", {4, 4}, 16);
  file.weights("h", {}, 1);
  file.list("0", {0});
  file.list("1", {1});
  file.list("3", {3});
  file.list("p", {0, 0, 1, 0, 0, 0, 0, 1});
  file.list("r", {2, 2, 6, 6});
  file.node("Pad a x p");
  file.node("Conv b a w v", {{"pads", {1, 0, 0, 0}}, {"strides", {1, 1}}});
  file.node("BatchNormalization c b v v v v");
  file.node("Sigmoid d c");
  file.node("Mul e c d");
  file.node("Shape s e");
  file.node("Gather n s 0");
  file.node("Concat t n r", {{"axis", {0}}});
  file.node("Reshape f e t");
  file.node("Transpose g f", {{"perm", {0, 2, 1, 3, 4}}});
  file.node("Reshape i g s");
  file.node("AveragePool j i", {{"kernel_shape", {2, 2}}, {"ceil_mode", {1}}});
  file.node("ReduceMean k j", {{"axes", {2, 3}}});
  file.node("Mul l k j");
  file.node("Transpose o l", {{"perm", {0, 2, 3, 1}}});
  file.node("LayerNormalization q o v v");
  file.node("MatMul u q m");
  file.node("Add A u v");
  file.node("Div B A h");
  file.node("Slice C B 1 3 3");
  file.node("Concat D C C", {{"axis", {3}}});
  file.node("ReduceMax E D", {{"axes", {1, 2}}});
  file.node("Squeeze F E");
  file.node("Gemm G F m v");
  file.node("Softmax y G");
  return file.finish({2, 1, 5, 5});
}

std::string upscaler_with_a_tail() {
  OnnxWriter file;
  file.weights("w", {2, 8, 2, 3}, 96);
  file.weights("v", {8, 1, 1}, 8);
  file.weights("g", {2}, 2);
  file.list("p", {0, 0, 1, 0, 0, 0, 0, 1});
  file.list("groups", {0, 2, -1});
  file.list("size", {2, 2, 7, 9});
  file.node("Pad a x p");
  file.node("ConvTranspose b a w", {{"strides", {2, 2}}, {"output_padding", {1, 0}}});
  file.node("Shape s b");
  file.node("Reshape c b groups");
  file.node("InstanceNormalization d c g g");
  file.node("Reshape e d s");
  file.node("PRelu f e v");
  file.node("DepthToSpace h f", {{"blocksize", {2}}});
  file.node("Resize i h   size");  // two inputs are absent
  file.node("GlobalAveragePool j i");
  file.node("Add k i j");
  file.node("Reshape l k groups");
  file.node("Concat m l l", {{"axis", {2}}});
  file.node("Softmax y m");
  return file.finish({2, 2, 15, 15});
}

std::string types_of(const std::string& bytes) {
  const Model model = parse_onnx(bytes, "m.onnx", {});
  std::vector<std::string> types;
  std::ranges::transform(model.graph.layers(), std::back_inserter(types),
                         [](const Layer& layer) { return type_name(layer.kind); });
  return join(types, " ");
}

TEST(OnnxReader, TurnsPatternsOfNodesIntoSingleLayers) {
  EXPECT_EQ(
      types_of(model_with_many_operators()),
      "input pad conv batch_norm silu channel_shuffle avg_pool global_avg_pool mul layer_norm "
      "conv scale slice_channels concat max_pool dense");
}

// Whatever is accepted must be a model that the rest of the program can rely on.
void expect_whole_model(const std::string& bytes) {
  const Model model = parse_onnx(bytes, "m.onnx", {});
  EXPECT_NO_THROW(parse_model(model_json(model)));
  for (const Tensor& tensor : lower(model.graph, {}).tensors) {
    if (tensor.role == Role::kParameter) {
      ASSERT_TRUE(tensor.initial.values) << tensor.name;
      EXPECT_EQ(tensor.initial.values->size(), tensor.dims.size()) << tensor.name;
    }
  }
}

TEST(OnnxReader, RefusesMutationsOrGivesAWholeModel) {
  support::fuzz(model_with_many_operators(), expect_whole_model);
}

TEST(OnnxReader, RefusesMutationsOfAnUpscalerOrGivesAWholeModel) {
  EXPECT_EQ(types_of(upscaler_with_a_tail()),
            "input pad conv_transpose group_norm prelu depth_to_space resize global_avg_pool "
            "resize add");
  support::fuzz(upscaler_with_a_tail(), expect_whole_model);
}

}  // namespace
}  // namespace cnnbench
