#include "record/facets.h"

#include <fmt/format.h>

#include <map>

#include "record/record_keys.h"

namespace cnnbench::record {
namespace {

template <class T>
std::string facet_text(const T& value) {
  if constexpr (requires { value.has_value(); }) {
    return value ? facet_text(*value) : "not set";
  } else if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
    return fmt::to_string(value);
  } else {
    return "";
  }
}

}  // namespace

std::vector<Facet> facets(const Record& run, const Aspects& aspects) {
  std::multimap<std::pair<ptrdiff_t, int>, Facet> ordered;
  const auto add = [&](const char* key, const auto& member, Presence presence = {},
                       const Meaning& meaning = {}) {
    const auto aspect = std::ranges::find(aspects, meaning.aspect);
    if (aspect == aspects.end()) {
      return;
    }
    std::string text = meaning.text.value_or(facet_text(member));
    if (*aspect == Aspect::kTraining && text.empty()) {
      text = "not set";
    }
    const bool is_unstated =
        presence == Presence::kIdle ||
        (run.from_log && (*aspect == Aspect::kInput || *aspect == Aspect::kTraining));
    ordered.insert({{aspect - aspects.begin(), meaning.rank},
                    {key, meaning.name != nullptr ? meaning.name : key, is_unstated ? "" : text}});
  };
  // The lists take their members for writing, so they get copies.
  const auto walk = [&](auto part) { list_keys(part, add); };
  walk(run.config);
  walk(run.model);
  walk(run.device);
  walk(run.environment);
  std::vector<Facet> all;
  std::ranges::transform(ordered, std::back_inserter(all),
                         [](const auto& entry) { return entry.second; });
  return all;
}

// Numbers are padded, so that keys sort as the numbers do.
std::string key_of(const Record& run, const Aspects& aspects) {
  std::string key;
  for (const Facet& facet : facets(run, aspects)) {
    const bool is_number = facet.text.find_first_not_of("0123456789,") == std::string::npos;
    key += facet.text.empty() || facet.text == "false"
               ? "\n"
               : fmt::format("{:>{}}\n", facet.text, is_number ? 24 : 1);
  }
  return key;
}

std::vector<FacetDifference> differences(const Record& a, const Record& b, const Aspects& aspects) {
  const std::vector<Facet> first = facets(a, aspects);
  const std::vector<Facet> second = facets(b, aspects);
  std::vector<FacetDifference> found;
  for (size_t i = 0; i < first.size(); ++i) {
    if (first[i].text != second[i].text && !first[i].text.empty() && !second[i].text.empty()) {
      found.push_back({first[i].key, first[i].name, first[i].text, second[i].text});
    }
  }
  return found;
}

}  // namespace cnnbench::record
