#include "text/json_text.h"

#include <set>
#include <vector>

#include "error/error.h"
#include "text/words.h"

namespace cnnbench {
namespace {

constexpr size_t kMaxObjectKeys = 4096;

// A SAX pass that builds nothing, so that a file past the limits is refused in linear time.
class LimitCheck : public nlohmann::json_sax<Json> {
 public:
  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(number_integer_t) override { return true; }
  bool number_unsigned(number_unsigned_t) override { return true; }
  bool number_float(number_float_t, const string_t&) override { return true; }
  bool string(string_t&) override { return true; }
  bool binary(binary_t&) override { return true; }
  bool start_object(size_t) override { return open(); }
  bool start_array(size_t) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& name) override {
    if (!keys_.back().insert(name).second) {
      refuse("the key {} appears twice in one object", quote(name));
    }
    if (keys_.back().size() > kMaxObjectKeys) {
      refuse("an object has more than {} keys", kMaxObjectKeys);
    }
    return true;
  }

  bool parse_error(size_t, const std::string&, const Json::exception& error) override {
    const std::string message = error.what();
    const size_t start = message.find("] ") + 2;
    refuse("not valid JSON: {}", message.substr(start, 300));
  }

 private:
  bool open() {
    keys_.emplace_back();
    if (keys_.size() > kMaxJsonDepth) {
      refuse("nested more than {} deep", kMaxJsonDepth);
    }
    return true;
  }

  bool close() {
    keys_.pop_back();
    return true;
  }

  std::vector<std::set<std::string>> keys_;
};

// Letters beyond ASCII are escaped. Windows PowerShell reads a program's output in the console's
// code page, which would damage them and the quotes after them.
std::string one_line(const Json& value) {
  if (!value.is_structured()) {
    return value.dump(-1, ' ', true, Json::error_handler_t::replace);
  }
  std::vector<std::string> parts;
  for (const auto& [key, member] : value.items()) {
    parts.push_back((value.is_object() ? one_line(key) + ": " : "") + one_line(member));
  }
  return value.is_object() ? "{" + join(parts, ", ") + "}" : "[" + join(parts, ", ") + "]";
}

std::string listed(const Json& value, const std::string& indent) {
  if (!value.is_array() || value.empty() || !value.front().is_object()) {
    return one_line(value);
  }
  std::vector<std::string> lines;
  for (const Json& item : value) {
    lines.push_back(indent + "  " + one_line(item));
  }
  return "[\n" + join(lines, ",\n") + "\n" + indent + "]";
}

}  // namespace

Json parse_json(const std::string& text) {
  LimitCheck check;
  Json::sax_parse(text, &check);
  return Json::parse(text);
}

std::string json_text(const Json& value) {
  if (!value.is_object()) {
    return listed(value, "") + "\n";
  }
  std::vector<std::string> lines;
  for (const auto& [key, member] : value.items()) {
    lines.push_back("  " + one_line(key) + ": " + listed(member, "  "));
  }
  return "{\n" + join(lines, ",\n") + "\n}\n";
}

}  // namespace cnnbench
