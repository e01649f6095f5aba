#include "data/streamed/tf_example.h"

#include <protozero/pbf_reader.hpp>

#include <algorithm>
#include <array>

#include "error/error.h"

namespace cnnbench {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;

// These are the field numbers of a Feature.
enum class ListKind { kBytes = 1, kFloats = 2, kIntegers = 3 };

// Returns the last message or text that has this field number, or an empty one.
std::string_view field_of(std::string_view message, unsigned number) {
  std::string_view found = "";
  for (pbf_reader reader(message.data(), message.size());
       reader.next(number, pbf_wire_type::length_delimited);) {
    const protozero::data_view view = reader.get_view();
    found = {view.data(), view.size()};
  }
  return found;
}

std::string_view list_of(std::string_view feature, ListKind kind) {
  return field_of(feature, static_cast<unsigned>(kind));
}

// A list's values may be packed into one field, or have a field each.
template <class Value>
std::vector<Value> values_of(std::string_view list, pbf_wire_type plain_type, auto get_one,
                             auto get_packed) {
  std::vector<Value> values;
  const auto add = [&](Value value) {
    if (values.size() == kMaxBoxes) {
      refuse("has a list with more than the limit of {} values", kMaxBoxes);
    }
    values.push_back(value);
  };
  for (pbf_reader reader(list.data(), list.size()); reader.next(1);) {
    if (reader.wire_type() == plain_type) {
      add((reader.*get_one)());
    } else if (reader.wire_type() == pbf_wire_type::length_delimited) {
      for (const Value value : (reader.*get_packed)()) {
        add(value);
      }
    } else {
      reader.skip();
    }
  }
  return values;
}

// The edges are in the order of Box.
std::vector<Box> boxes_of(const std::array<std::vector<float>, 4>& edges) {
  if (std::ranges::count(edges, edges[0].size(), &std::vector<float>::size) != 4) {
    refuse("has boxes with unequal numbers of xmin, ymin, xmax and ymax");
  }
  std::vector<Box> boxes(edges[0].size());
  for (size_t i = 0; i < boxes.size(); ++i) {
    const auto edge = [&](int which) {
      return edges[which][i] > 0 ? std::min(edges[which][i], 1.0F) : 0;
    };
    boxes[i] = {edge(0), edge(1), edge(2), edge(3)};
  }
  return boxes;
}

TfExample read_features(std::string_view features) {
  constexpr std::array kEdgeNames = {"image/object/bbox/ymin", "image/object/bbox/xmin",
                                     "image/object/bbox/ymax", "image/object/bbox/xmax"};
  std::optional<std::string_view> image;
  std::vector<int64_t> labels;
  std::array<std::vector<float>, 4> edges;
  for (pbf_reader reader(features.data(), features.size());
       reader.next(1, pbf_wire_type::length_delimited);) {
    const protozero::data_view entry = reader.get_view();
    const std::string_view key = field_of({entry.data(), entry.size()}, 1);
    const std::string_view feature = field_of({entry.data(), entry.size()}, 2);
    if (key == "image/encoded") {
      image = field_of(list_of(feature, ListKind::kBytes), 1);
    } else if (key == "image/class/label") {
      labels = values_of<int64_t>(list_of(feature, ListKind::kIntegers), pbf_wire_type::varint,
                                  &pbf_reader::get_int64, &pbf_reader::get_packed_int64);
    } else if (const auto* edge = std::ranges::find(kEdgeNames, key); edge != kEdgeNames.end()) {
      edges[edge - kEdgeNames.begin()] =
          values_of<float>(list_of(feature, ListKind::kFloats), pbf_wire_type::fixed32,
                           &pbf_reader::get_float, &pbf_reader::get_packed_float);
    }
  }
  if (!image || labels.size() != 1) {
    refuse("lacks {}", image ? "the one whole number of 'image/class/label'" : "'image/encoded'");
  }
  return {*image, labels[0], boxes_of(edges)};
}

}  // namespace

TfExample parse_tf_example(std::string_view message) {
  try {
    return read_features(field_of(message, 1));
  } catch (const protozero::exception&) {
    refuse("is no tf.Example");
  }
}

}  // namespace cnnbench
