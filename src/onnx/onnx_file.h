#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The parts of an ONNX file that describe a network. All views point into the file's bytes.
namespace cnnbench::onnx {

constexpr size_t kMaxFileBytes = size_t{2} << 30;  // protobuf's own limit
constexpr size_t kMaxNodes = 100'000;              // and as many weights, inputs and outputs
constexpr size_t kMaxListItems = 1024;             // in a node's inputs or one of its attributes
constexpr size_t kMaxRank = 8;

using Sizes = std::vector<int64_t>;

// A tensor whose values are not decoded yet.
struct StoredTensor {
  std::string_view name{};
  Sizes sizes{};
  int type = 0;
  std::string_view message{};  // the whole of its TensorProto
  std::optional<std::string_view> raw{};
  std::map<std::string_view, std::string_view> external{};  // location, offset and length
};

struct Attribute {
  std::vector<double> numbers{};  // one number is a list of one
  std::string_view text{};
  std::optional<StoredTensor> tensor{};
};

struct Node {
  std::string_view type{};
  std::string_view domain{};
  std::string_view name{};
  std::vector<std::string_view> inputs{};  // an empty name is an absent input
  std::vector<std::string_view> outputs{};
  std::map<std::string_view, Attribute> attributes{};

  double number(std::string_view attribute, double fallback) const;
  Sizes integers(std::string_view attribute, const Sizes& fallback = {}) const;
  int64_t integer(std::string_view attribute, int64_t fallback) const;
  std::string_view text(std::string_view attribute, std::string_view fallback) const;
};

struct Port {
  std::string_view name{};
  Sizes sizes{};  // zero where a size is left open
  int64_t element_type = 0;
};

struct File {
  std::string_view producer{};
  int64_t opset = 0;
  std::vector<Node> nodes{};
  std::vector<StoredTensor> initializers{};
  std::vector<Port> inputs{};
  std::vector<Port> outputs{};
};

// Subgraphs are passed over, so nothing nests.
File parse_file(std::string_view bytes);

// Returns the values of a tensor that keeps them as lists of numbers, and not as raw bytes.
std::vector<double> listed_values(const StoredTensor& tensor, size_t limit);

// Rounds towards zero, and limits the result so that sums of a few such numbers cannot overflow.
int64_t to_integer(double number);

}  // namespace cnnbench::onnx
