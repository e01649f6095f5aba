#include "state.h"

#include "allocation.h"
#include "queue.h"
#include "stream.h"

namespace standin {
namespace {

const char* current_call = "";

}  // namespace

State& state() {
  static State instance;
  return instance;
}

std::recursive_mutex& call_mutex() {
  static std::recursive_mutex instance;
  return instance;
}

// The SplitMix64 generator: unlike <random>'s distributions, the same with every standard library.
std::uint64_t scramble(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

std::uint64_t next_random() {
  return scramble(state().random_state += 0x9E3779B97F4A7C15);
}

Call::Call(const char* name) {
  current_call = name;
}

void record_violation(std::string_view rule) {
  state().violations.push_back(std::string(current_call).append(": ").append(rule));
}

void reset(const Card& card, std::uint64_t shuffle_seed) {
  const Call call(__func__);
  reset_queue();
  reset_streams();
  reset_memory();
  state() = {};
  state().card = card;
  state().random_state = shuffle_seed;
}

Faults& faults() {
  return state().faults;
}

Quirks& quirks() {
  return state().quirks;
}

Counters counters() {
  return state().counters;
}

std::map<std::string, int> live_objects() {
  std::map<std::string, int> counts = live_allocations();
  for (const auto& [handle, object] : state().objects) {
    ++counts[std::string(object.kind)];
  }
  return counts;
}

std::vector<std::string> violations() {
  return state().violations;
}

}  // namespace standin
