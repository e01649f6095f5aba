// Runs the threads of one block, with its barriers and warp shuffles.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace standin {

std::vector<std::uint32_t> shuffled_indices(std::uint32_t count);

// Takes the block's index and size from `running_thread`.
void run_block(const std::function<void()>& thread_body);

}  // namespace standin
