#pragma once

#include <fmt/format.h>

#include <map>

#include "record/record.h"

// Tells machines apart. A machine is a --label, else a card's UUID, else a host. An `Item` is a
// record or any other thing with a `device` and an `environment`.
namespace cnnbench::analysis {

// Returns a text that is equal for the items of one machine. It is empty if the item names none.
std::string machine_key(const auto& item) {
  if (!item.environment.label.empty()) {
    return "label " + item.environment.label;
  }
  if (!item.device.uuid.empty()) {
    return "card " + item.device.uuid;
  }
  return item.environment.host.empty() ? "" : "host " + item.environment.host;
}

template <class Item>
struct OfMachine {
  std::string key;
  // The label or the host. Machines that share it are told apart by their cards.
  std::string name;
  std::vector<const Item*> runs;  // in the order in which they were given
};
using MachineRuns = OfMachine<record::Record>;

// The items that name no machine count as one, whose key is empty.
template <class Item>
std::vector<OfMachine<Item>> runs_by_machine(const std::vector<Item>& items) {
  std::map<std::string, std::vector<const Item*>> by_key;
  for (const Item& item : items) {
    by_key[machine_key(item)].push_back(&item);
  }
  std::vector<OfMachine<Item>> machines;
  for (auto& [key, own] : by_key) {
    const std::string& host = own.back()->environment.host;
    const std::string name = key.empty() ? "unnamed" : key.substr(key.find(' ') + 1);
    machines.push_back(
        {key, key.starts_with("card ") && !host.empty() ? host : name, std::move(own)});
  }
  for (const bool by_uuid : {false, true}) {
    std::map<std::string, int> counts;
    for (const OfMachine<Item>& machine : machines) {
      ++counts[machine.name];
    }
    for (auto& [key, name, runs] : machines) {
      if (const record::Device& card = runs.back()->device;
          counts[name] > 1 && key.starts_with("card ")) {
        name += by_uuid ? " " + card.uuid : fmt::format(" gpu:{}", card.index);
      }
    }
  }
  return machines;
}

}  // namespace cnnbench::analysis
