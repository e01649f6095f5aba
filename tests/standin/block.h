// Runs the threads of blocks, with their barriers and warp shuffles.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace standin {

std::vector<std::uint32_t> shuffled_indices(std::uint32_t count);

// Starts the blocks of these numbers in order. They may wait for each other, and for no other
// block. Takes the sizes from `running_thread`.
void run_blocks(const std::function<void()>& thread_body, const std::vector<std::uint32_t>& numbers,
                std::size_t shared_bytes);

}  // namespace standin
