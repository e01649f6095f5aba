#include "record/facets.h"

#include <fmt/format.h>

#include <map>

#include <algorithm>
#include <set>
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
  const auto add = [&](const char* key, const auto& member, Presence = {},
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
        run.from_log && (*aspect == Aspect::kInput || *aspect == Aspect::kTraining);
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

void tell_models_apart(std::vector<Record>& runs) {
  std::map<std::string, std::vector<Record*>> by_name;
  for (Record& run : runs) {
    by_name[key_of(run, {Aspect::kWork, Aspect::kInput})].push_back(&run);
  }
  for (const auto& [name, namesakes] : by_name) {
    std::map<std::pair<int64_t, int64_t>, std::map<std::string, ModelFacts>> by_counts;
    std::set<std::vector<int64_t>> inputs;
    for (const Record* run : namesakes) {
      if (const ModelFacts& model = run->model; model.parameters > 0) {
        by_counts[{model.parameters, model.forward_macs}][model.hash] = model;
        inputs.insert(model.input);
      }
    }
    size_t graphs = 0;
    for (auto& [counts, by_hash] : by_counts) {
      if (by_hash.size() == 2) {
        by_hash.erase("");
      }
      graphs += by_hash.size();
    }
    for (Record* run : namesakes) {
      ModelFacts& model = run->model;
      if (const auto& by_hash = by_counts[{model.parameters, model.forward_macs}];
          by_hash.size() == 1) {
        model = by_hash.begin()->second;
      }
      if (graphs > 1 && !model.hash.empty()) {
        run->config.variant = inputs.size() == graphs
                                  ? fmt::format("of input {}", fmt::join(model.input, "x"))
                                  : "of graph " + model.hash.substr(0, 8);
      } else if (graphs > 1 && model.parameters > 0) {
        run->config.variant = fmt::format("of {} multiply-adds", with_commas(model.forward_macs));
      }
    }
  }
}

}  // namespace cnnbench::record
