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

using Parts = std::vector<std::string_view>;

// Returns each message or text that has this field number. A message that occurs in several parts
// is their merger.
Parts fields_of(const Parts& message, unsigned number) {
  Parts found;
  for (const std::string_view part : message) {
    for (pbf_reader reader(part.data(), part.size());
         reader.next(number, pbf_wire_type::length_delimited);) {
      if (found.size() == kMaxBoxes) {
        refuse("has more than the limit of {} features or values", kMaxBoxes);
      }
      const protozero::data_view view = reader.get_view();
      found.emplace_back(view.data(), view.size());
    }
  }
  return found;
}

std::string_view last_of(const Parts& texts) {
  return texts.empty() ? "" : texts.back();
}

Parts list_of(const Parts& feature, ListKind kind) {
  return fields_of(feature, static_cast<unsigned>(kind));
}

// A list's values may be packed into one field, or have a field each.
template <class Value>
std::vector<Value> values_of(const Parts& list, pbf_wire_type plain_type, auto get_one,
                             auto get_packed) {
  std::vector<Value> values;
  const auto add = [&](Value value) {
    if (values.size() == kMaxBoxes) {
      refuse("has a list with more than the limit of {} values", kMaxBoxes);
    }
    values.push_back(value);
  };
  for (const std::string_view part : list) {
    for (pbf_reader reader(part.data(), part.size()); reader.next(1);) {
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

TfExample read_features(const Parts& features) {
  constexpr std::array kEdgeNames = {"image/object/bbox/ymin", "image/object/bbox/xmin",
                                     "image/object/bbox/ymax", "image/object/bbox/xmax"};
  std::optional<std::string_view> image;
  std::vector<int64_t> labels;
  std::array<std::vector<float>, 4> edges;
  for (const std::string_view entry : fields_of(features, 1)) {
    const std::string_view key = last_of(fields_of({entry}, 1));
    const Parts feature = fields_of({entry}, 2);
    if (key == "image/encoded") {
      image = last_of(fields_of(list_of(feature, ListKind::kBytes), 1));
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
    return read_features(fields_of({message}, 1));
  } catch (const protozero::exception&) {
    refuse("is no tf.Example");
  }
}

}  // namespace cnnbench
