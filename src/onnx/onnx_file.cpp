#include "onnx/onnx_file.h"

#include <protozero/pbf_reader.hpp>

#include <algorithm>
#include <cmath>

#include "error/error.h"
#include "text/words.h"

// The field numbers in this file are those of onnx.proto.
namespace cnnbench::onnx {
namespace {

using protozero::pbf_reader;
using Wire = protozero::pbf_wire_type;

template <class T>
void append(std::vector<T>& list, T item, size_t limit, const char* what) {
  if (list.size() == limit) {
    refuse("it has more than the limit of {} {}", with_commas(static_cast<int64_t>(limit)), what);
  }
  list.push_back(std::move(item));
}

// One field of a message. A field of the wrong kind is refused.
class Field {
 public:
  explicit Field(std::string_view message) : reader_(message.data(), message.size()) {}

  bool next() {
    if (is_unread_) {
      reader_.skip();
    }
    return is_unread_ = reader_.next();
  }

  unsigned number() const { return reader_.tag(); }

  std::string_view bytes() {
    const protozero::data_view view = take(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }

  int64_t integer() { return take(Wire::varint).get_int64(); }

  // A list's values may be packed into one field, or have a field each.
  void for_each_integer(const auto& use) {
    for_each(Wire::varint, &pbf_reader::get_int64, &pbf_reader::get_packed_int64, use);
  }
  void for_each_float(const auto& use) {
    for_each(Wire::fixed32, &pbf_reader::get_float, &pbf_reader::get_packed_float, use);
  }
  void for_each_double(const auto& use) {
    for_each(Wire::fixed64, &pbf_reader::get_double, &pbf_reader::get_packed_double, use);
  }

 private:
  pbf_reader& take(Wire wire) {
    if (reader_.wire_type() != wire) {
      throw protozero::unknown_pbf_wire_type_exception();
    }
    is_unread_ = false;
    return reader_;
  }

  void for_each(Wire wire, auto get_one, auto get_packed, const auto& use) {
    if (reader_.wire_type() == wire) {
      use((take(wire).*get_one)());
      return;
    }
    for (const auto value : (take(Wire::length_delimited).*get_packed)()) {
      use(value);
    }
  }

  pbf_reader reader_;
  bool is_unread_ = false;
};

// Returns the last text or message that has this field number.
std::string_view part_of(std::string_view message, unsigned number) {
  std::string_view found = "";
  for (Field field(message); field.next();) {
    found = field.number() == number ? field.bytes() : found;
  }
  return found;
}

int64_t integer_of(std::string_view message, unsigned number) {
  int64_t found = 0;
  for (Field field(message); field.next();) {
    found = field.number() == number ? field.integer() : found;
  }
  return found;
}

StoredTensor parse_tensor(std::string_view message) {
  StoredTensor tensor{.message = message};
  for (Field field(message); field.next();) {
    if (field.number() == 1) {
      field.for_each_integer([&](int64_t size) { append(tensor.sizes, size, kMaxRank, "axes"); });
    } else if (field.number() == 2) {
      tensor.type = static_cast<int>(field.integer());
    } else if (field.number() == 8) {
      tensor.name = field.bytes();
    } else if (field.number() == 9) {
      tensor.raw = field.bytes();
    } else if (field.number() == 13 && tensor.external.size() < kMaxListItems) {
      const std::string_view entry = field.bytes();
      tensor.external[part_of(entry, 1)] = part_of(entry, 2);
    }
  }
  // A tool that loads external data into the file may leave its old place there. data_location
  // decides.
  if (integer_of(message, 14) != 1) {
    tensor.external.clear();
  }
  return tensor;
}

Attribute parse_attribute(std::string_view message) {
  Attribute attribute;
  const auto add = [&](auto number) {
    append(attribute.numbers, static_cast<double>(number), kMaxListItems, "values in an attribute");
  };
  for (Field field(message); field.next();) {
    if (field.number() == 2 || field.number() == 7) {
      field.for_each_float(add);
    } else if (field.number() == 3 || field.number() == 8) {
      field.for_each_integer(add);
    } else if (field.number() == 4) {
      attribute.text = field.bytes();
    } else if (field.number() == 5) {
      attribute.tensor = parse_tensor(field.bytes());
    }
  }
  return attribute;
}

Node parse_node(std::string_view message) {
  Node node{part_of(message, 4), part_of(message, 7), part_of(message, 3)};
  for (Field field(message); field.next();) {
    if (field.number() == 1 || field.number() == 2) {
      auto& names = field.number() == 1 ? node.inputs : node.outputs;
      append(names, field.bytes(), kMaxListItems, "inputs or outputs of one node");
    } else if (field.number() == 5 && node.attributes.size() < kMaxListItems) {
      const std::string_view attribute = field.bytes();
      node.attributes[part_of(attribute, 1)] = parse_attribute(attribute);
    }
  }
  if (node.name.empty() && !node.outputs.empty()) {
    node.name = node.outputs[0];
  }
  return node;
}

Port parse_port(std::string_view message) {
  Port port{.name = part_of(message, 1),
            .element_type = integer_of(part_of(part_of(message, 2), 1), 1)};
  for (Field field(part_of(part_of(part_of(message, 2), 1), 2)); field.next();) {
    append(port.sizes, std::max<int64_t>(integer_of(field.bytes(), 1), 0), kMaxRank, "axes");
  }
  return port;
}

void parse_graph(std::string_view message, File& file) {
  for (Field field(message); field.next();) {
    if (field.number() == 1) {
      append(file.nodes, parse_node(field.bytes()), kMaxNodes, "nodes");
    } else if (field.number() == 5) {
      append(file.initializers, parse_tensor(field.bytes()), kMaxNodes, "initializers");
    } else if (field.number() == 11 || field.number() == 12) {
      auto& ports = field.number() == 11 ? file.inputs : file.outputs;
      append(ports, parse_port(field.bytes()), kMaxNodes, "inputs or outputs");
    }
  }
}

}  // namespace

int64_t to_integer(double number) {
  return std::isnan(number) ? 0 : static_cast<int64_t>(std::clamp(number, -0x1p40, 0x1p40));
}

// A writer may leave out an attribute's value if it is zero.
double Node::number(std::string_view attribute, double fallback) const {
  const auto found = attributes.find(attribute);
  if (found == attributes.end()) {
    return fallback;
  }
  return found->second.numbers.empty() ? 0 : found->second.numbers[0];
}

int64_t Node::integer(std::string_view attribute, int64_t fallback) const {
  return to_integer(number(attribute, static_cast<double>(fallback)));
}

Sizes Node::integers(std::string_view attribute, const Sizes& fallback) const {
  const auto found = attributes.find(attribute);
  if (found == attributes.end()) {
    return fallback;
  }
  Sizes list(found->second.numbers.size());
  std::ranges::transform(found->second.numbers, list.begin(), to_integer);
  return list;
}

std::string_view Node::text(std::string_view attribute, std::string_view fallback) const {
  const auto found = attributes.find(attribute);
  return found == attributes.end() ? fallback : found->second.text;
}

std::vector<double> listed_values(const StoredTensor& tensor, size_t limit) {
  std::vector<double> values;
  const auto add = [&](auto value) {
    append(values, static_cast<double>(value), limit, "values for its shape");
  };
  try {
    for (Field field(tensor.message); field.next();) {
      if (field.number() == 4) {
        field.for_each_float(add);
      } else if (field.number() == 5 || field.number() == 7) {
        field.for_each_integer(add);
      } else if (field.number() == 10) {
        field.for_each_double(add);
      }
    }
  } catch (const protozero::exception&) {
    refuse("its values are damaged");
  }
  return values;
}

File parse_file(std::string_view bytes) {
  if (bytes.starts_with("version https://git-lfs")) {
    refuse("it is a pointer of Git LFS: run 'git lfs pull' to get the model");
  }
  File file;
  try {
    file.producer = part_of(bytes, 2);
    parse_graph(part_of(bytes, 7), file);
    for (Field field(bytes); field.next();) {
      if (field.number() == 8) {
        const std::string_view set = field.bytes();
        const std::string_view domain = part_of(set, 1);
        file.opset = domain.empty() || domain == "ai.onnx" ? integer_of(set, 2) : file.opset;
      }
    }
  } catch (const protozero::exception&) {
    refuse("it is no ONNX model, or it is cut short or damaged");
  }
  if (file.inputs.empty() || file.outputs.empty() || file.opset == 0) {
    refuse("it is no whole ONNX model: it lacks an input, an output or an opset");
  }
  return file;
}

}  // namespace cnnbench::onnx
