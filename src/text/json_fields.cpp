#include "text/json_fields.h"

#include <algorithm>
#include <cmath>

#include "error/error.h"
#include "text/words.h"

namespace cnnbench {
namespace {

std::string shown(const Json& value) {
  constexpr size_t kLongest = 60;
  const std::string text = value.dump(-1, ' ', true);
  return text.size() > kLongest ? text.substr(0, kLongest) + "..." : text;
}

}  // namespace

void refuse_value(const Json& value, const std::string& key, const std::string& wanted) {
  refuse("'{}' must be {}, not {}", key, wanted, shown(value));
}

int whole_value(const Json& value, const std::string& key, int least, int most) {
  const double number = value.is_number() ? value.get<double>() : NAN;
  if (!(number >= least && number <= most && number == std::floor(number))) {
    refuse_value(value, key, fmt::format("a whole number from {} to {}", least, with_commas(most)));
  }
  return static_cast<int>(number);
}

double number_value(const Json& value, const std::string& key, double least, double most) {
  const double number = value.is_number() ? value.get<double>() : NAN;
  if (!(number >= least && number <= most)) {
    refuse_value(value, key, fmt::format("a number from {:g} to {:g}", least, most));
  }
  return number;
}

JsonFields::JsonFields(const Json& object) : object_(object) {
  if (!object.is_object()) {
    refuse("expected a JSON object, not {}", shown(object));
  }
}

const Json* JsonFields::find(const std::string& key) {
  asked_.push_back(key);
  const auto found = object_.find(key);
  return found == object_.end() ? nullptr : &*found;
}

const Json& JsonFields::at(const std::string& key) {
  if (const Json* value = find(key)) {
    return *value;
  }
  for (const auto& member : object_.items()) {
    const bool known = std::count(asked_.begin(), asked_.end(), member.key()) > 0;
    if (!known && !suggestion(member.key(), {key}).empty()) {
      refuse("'{}' is missing. Is {} meant to be it?", key, quote(member.key()));
    }
  }
  refuse("'{}' is missing", key);
}

int JsonFields::whole(const std::string& key, int least, int most, std::optional<int> fallback) {
  return fallback && find(key) == nullptr ? *fallback : whole_value(at(key), key, least, most);
}

double JsonFields::number(const std::string& key, double least, double most,
                          std::optional<double> fallback) {
  return fallback && find(key) == nullptr ? *fallback : number_value(at(key), key, least, most);
}

std::string JsonFields::text(const std::string& key, const std::optional<std::string>& fallback) {
  if (fallback && find(key) == nullptr) {
    return *fallback;
  }
  const Json& value = at(key);
  if (!value.is_string()) {
    refuse_value(value, key, "text");
  }
  return value.get<std::string>();
}

bool JsonFields::truth(const std::string& key, bool fallback) {
  const Json* value = find(key);
  if (value != nullptr && !value->is_boolean()) {
    refuse_value(*value, key, "true or false");
  }
  return value == nullptr ? fallback : value->get<bool>();
}

void JsonFields::refuse_others() const {
  for (const auto& member : object_.items()) {
    if (std::count(asked_.begin(), asked_.end(), member.key()) == 0) {
      refuse("unknown key {}.{}", quote(member.key()), suggestion(member.key(), asked_));
    }
  }
}

}  // namespace cnnbench
