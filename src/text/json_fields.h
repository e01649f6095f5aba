#pragma once

#include <optional>
#include <string>
#include <vector>

#include "text/json_text.h"

namespace cnnbench {

// Reads the members of one JSON object. Each refusal names the key and shows the value.
class JsonFields {
 public:
  explicit JsonFields(const Json& object);

  // Returns null if the key is absent.
  const Json* find(const std::string& key);
  const Json& at(const std::string& key);

  // With no `fallback` the key is required.
  int whole(const std::string& key, int least, int most, std::optional<int> fallback = {});
  double number(const std::string& key, double least, double most,
                std::optional<double> fallback = {});
  std::string text(const std::string& key, const std::optional<std::string>& fallback = {});
  bool truth(const std::string& key, bool fallback);

  // Refuses any key that was not asked for.
  void refuse_others() const;

 private:
  const Json& object_;
  std::vector<std::string> asked_;
};

int whole_value(const Json& value, const std::string& key, int least, int most);
double number_value(const Json& value, const std::string& key, double least, double most);
[[noreturn]] void refuse_value(const Json& value, const std::string& key,
                               const std::string& wanted);

}  // namespace cnnbench
