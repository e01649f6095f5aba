#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cnnbench {

// cuDNN needs these properties of a card to plan for it when the card is not present.
struct Card {
  std::string key;
  std::string name;
  int compute_capability;
  int sm_count;
  int64_t memory_mebibytes;  // as CUDA reports it
  int l2_bytes;
  int shared_bytes_opt_in;
  int shared_bytes_reserved;
  int threads_per_sm;
  int blocks_per_sm;
  int clock_khz;
  int memory_clock_khz;
  int memory_bus_bits;
};

const std::vector<Card>& known_cards();

}  // namespace cnnbench
