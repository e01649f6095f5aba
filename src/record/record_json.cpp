#include "record/record_json.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "error/error.h"
#include "os/text_file.h"
#include "record/percentiles.h"
#include "record/record_keys.h"
#include "record/without_paths.h"
#include "text/json_fields.h"
#include "text/words.h"

namespace cnnbench::record {
namespace {

template <class T>
constexpr bool kIsOptional = requires(T value) {
  value.has_value();
};

template <class T>
constexpr bool kIsPlain = std::is_arithmetic_v<T> || std::is_same_v<T, std::string>;

template <class T>
constexpr bool kIsList = !kIsPlain<T> && requires(T value) {
  value.emplace_back();
};

template <class T>
Json written(T& value) {
  if constexpr (kIsPlain<T>) {
    return value;
  } else if constexpr (kIsOptional<T>) {
    return value ? written(*value) : Json();
  } else if constexpr (std::is_same_v<T, ImageSize>) {
    return value.height == value.width ? Json(value.width) : Json{value.height, value.width};
  } else if constexpr (std::is_same_v<T, NamedValues>) {
    return Json::object_t(value.begin(), value.end());
  } else if constexpr (kIsList<T>) {
    Json list = Json::array();
    for (auto& item : value) {
      list.push_back(written(item));
    }
    return list;
  } else {
    Json object = Json::object();
    list_keys(value, [&]<class M>(const char* key, M& member, Presence presence = {},
                                  const Meaning& = {}) {
      M unset{};
      if (Json json = written(member);
          presence == Presence::kIfSet ? json != written(unset) : presence != Presence::kIdle) {
        object[key] = std::move(json);
      }
    });
    return object;
  }
}

void require(bool holds, const Json& json, const std::string& path, const char* wanted) {
  if (!holds) {
    refuse_value(json, path, wanted);
  }
}

template <class T>
T read_plain(const Json& json, const std::string& path) {
  if constexpr (std::is_same_v<T, bool>) {
    require(json.is_boolean(), json, path, "true or false");
  } else if constexpr (std::is_integral_v<T>) {
    const double number = json.is_number() ? json.get<double>() : -1;
    require(number >= 0 && number == std::floor(number) &&
                number < static_cast<double>(std::numeric_limits<T>::max()),
            json, path, "a whole number, zero or more");
  } else if constexpr (std::is_floating_point_v<T>) {
    // JSON has no infinity or NaN, so a loss that was one is written as null.
    require(json.is_number() || json.is_null(), json, path, "a number");
    return json.is_null() ? NAN : json.get<T>();
  } else {
    require(json.is_string(), json, path, "text");
  }
  return json.get<T>();
}

template <class T>
void read_value(const Json& json, const std::string& path, T& value) {
  if constexpr (kIsPlain<T>) {
    value = read_plain<T>(json, path);
  } else if constexpr (kIsOptional<T>) {
    read_value(json, path, value.emplace());
  } else if constexpr (std::is_same_v<T, ImageSize>) {
    const bool is_pair = json.is_array() && json.size() == 2;
    value = {read_plain<int>(is_pair ? json[0] : json, path),
             read_plain<int>(is_pair ? json[1] : json, path)};
  } else if constexpr (std::is_same_v<T, NamedValues>) {
    require(json.is_object(), json, path, "an object");
    for (const auto& [name, text] : json.items()) {
      value.emplace_back(name, read_plain<std::string>(text, path));
    }
  } else if constexpr (kIsList<T>) {
    require(json.is_array(), json, path, "a list");
    for (const Json& item : json) {
      read_value(item, path, value.emplace_back());
    }
  } else {
    require(json.is_object(), json, path, "an object");
    list_keys(value,
              [&](const char* key, auto& member, Presence presence = {}, const Meaning& = {}) {
                const std::string inner = path.empty() ? key : path + "." + key;
                if (const auto found = json.find(key); found != json.end() && !found->is_null()) {
                  read_value(*found, inner, member);
                } else if (presence == Presence::kRequired) {
                  refuse("'{}' is missing", inner);
                }
              });
  }
}

// The bounds are far beyond any run's, and keep every sum and ratio of these figures finite.
void require_possible_figures(const Record& record) {
  const auto within = [](double value, const char* key, double least) {
    number_value(value, key, least, 1e15);
  };
  within(record.config.batch_size, "config.batch_size", record.failure ? 0 : 1);
  within(record.images_per_sec, "images_per_sec", record.complete ? 1e-15 : 0);
  for (const double seconds : record.step_seconds) {
    within(seconds, "step_seconds", 0);
  }
  for (const Replica& replica : record.replicas) {
    within(replica.images_per_sec, "replicas.images_per_sec", 0);
  }
  number_value(record.p50_ms.value_or(0), "p50_ms", 0, 1e18);
  number_value(record.p90_ms.value_or(0), "p90_ms", 0, 1e18);
  number_value(record.p99_ms.value_or(0), "p99_ms", 0, 1e18);
  within(record.copy_in_seconds.value_or(0), "copy_in_seconds", 0);
  within(record.copy_out_seconds.value_or(0), "copy_out_seconds", 0);
  within(record.watts.value_or(0), "watts", 0);
  within(record.images_per_joule.value_or(1), "images_per_joule", 1e-30);
  within(record.temperature_c.value_or(0), "temperature_c", 0);
  within(record.peak_share.value_or(0), "peak_share", 0);
  within(record.cpu_wait_share.value_or(0), "cpu_wait_share", 0);
  within(record.exposed_communication_seconds.value_or(0), "exposed_communication_seconds", 0);
  for (const Layer& layer : record.layers) {
    within(layer.forward_seconds, "layers.forward_seconds", 0);
    within(layer.backward_seconds, "layers.backward_seconds", 0);
  }
}

}  // namespace

void require_known_format(const Json& json) {
  if (!json.contains("format")) {
    refuse("not the record of a run: it lacks 'format'");
  }
  if (const int format = whole_value(json["format"], "format", 1, 1000); format > kFormat) {
    refuse("written in format {} by a newer cnnbench; this one reads format {}", format, kFormat);
  }
}

Json as_json(const Device& device) {
  Device copy = device;
  return written(copy);
}

Json as_json(const Environment& environment) {
  Environment copy = environment;
  return written(copy);
}

Json as_json(const Record& record) {
  Record copy = record;
  add_step_percentiles(copy);
  if (!copy.environment.label.empty()) {
    remove_paths(copy);
  }
  Json json = {{"format", kFormat}};
  json.update(written(copy));
  return json;
}

std::string record_text(const Record& record) {
  return json_text(as_json(record));
}

Config as_stored(Config config) {
  Config stored;
  read_value(written(config), "config", stored);
  return stored;
}

Device read_device(const Json& json) {
  Device device;
  read_value(json, "device", device);
  return device;
}

Record parse_record(const std::string& text) {
  return read_record(parse_json(text));
}

Record read_record(const Json& json) {
  require_known_format(json);
  if (!json.contains("images_per_sec")) {
    refuse("not the record of a run: it lacks 'images_per_sec'");
  }
  Record record;
  read_value(json, "", record);
  require_possible_figures(record);
  add_step_percentiles(record);
  // Released files say only in their message that the precision was refused.
  if (std::optional<Failure>& failure = record.failure;
      failure && !json["failure"].contains("lacks_precision")) {
    const std::string& precision = record.config.precision;
    failure->lacks_precision = failure->exit_status == static_cast<int>(Status::kBadInput) &&
                               !precision.empty() &&
                               failure->message.find(precision) != std::string::npos;
  }
  return record;
}

Record read_record_file(const std::string& path) {
  const std::string text = read_text_file(path, kMaxRecordBytes);
  try {
    return parse_record(text);
  } catch (const Error& error) {
    refuse("{}: {}", quote(path), error.what());
  }
}

}  // namespace cnnbench::record
