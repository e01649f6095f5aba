#include "block.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <boost/context/detail/fcontext.hpp>
#include <deque>
#include <new>
#include <numeric>
#include <utility>

#include "sanitizer.h"
#include "standin/kernel.h"
#include "state.h"

namespace standin {
namespace {

// Boost's fiber class tells AddressSanitizer of a switch only in its ucontext build, which makes a
// system call each time. Its lowest layer is fast and leaves the telling to us.
namespace context = boost::context::detail;

constexpr std::size_t kStackBytes = std::size_t{256} << 10;  // a sanitizer's report needs room
constexpr std::size_t kGuardBytes = std::size_t{64} << 10;
constexpr std::uint32_t kWarpSize = 32;
constexpr std::uint32_t kUndefinedBits = 0xFFFFFFFF;

struct Fiber {
  context::fcontext_t resume_point = nullptr;
  const void* stack_bottom = nullptr;
  std::size_t stack_bytes = 0;
};

struct Thread {
  uint3 index{};
  Fiber* fiber = nullptr;  // null until it starts
  unsigned mask = 0;       // of the shuffle that it waits at
  std::uint32_t source_lane = 0;
  std::uint32_t sent = 0;
  std::uint32_t received = 0;
};

// One bit a lane.
struct Warp {
  unsigned live = 0;
  unsigned shuffling = 0;
};

struct Block {
  const std::function<void()>* body = nullptr;
  uint3 index{};
  std::vector<std::byte> shared_memory;
  std::vector<Thread> threads;
  std::vector<Warp> warps;
  // A stack, so a warp that passes a shuffle runs as far ahead of the others as it can.
  std::vector<std::uint32_t> ready;
  std::vector<std::uint32_t> at_barrier;
  std::vector<std::uint32_t> polling;
  int barrier_line = 0;
  bool votes = false;
  bool last_votes = false;
  bool barriers_differ = false;
  bool bad_shuffle = false;
  std::uint32_t current = 0;
};

Block block;
Fiber host;
std::deque<Fiber> fibers;
std::vector<Fiber*> idle_fibers;
Fiber* running_fiber = &host;

void shuffle_from(std::vector<std::uint32_t>& values, std::size_t first) {
  std::uint64_t random = next_random();
  for (std::size_t count = values.size() - first; count > 1; --count) {
    random = random * 6364136223846793005 + 1;
    std::swap(values[first + count - 1], values[first + (((random >> 32) * count) >> 32)]);
  }
}

void arrive(context::transfer_t transfer, void* fake_stack) {
  auto* previous = static_cast<Fiber*>(transfer.data);
  previous->resume_point = transfer.fctx;
  if (__sanitizer_finish_switch_fiber != nullptr) {
    __sanitizer_finish_switch_fiber(fake_stack, &previous->stack_bottom, &previous->stack_bytes);
  }
}

void switch_to(Fiber* next) {
  if (next == running_fiber) {
    return;
  }
  void* fake_stack = nullptr;
  if (__sanitizer_start_switch_fiber != nullptr) {
    __sanitizer_start_switch_fiber(&fake_stack, next->stack_bottom, next->stack_bytes);
  }
  const auto transfer =
      context::jump_fcontext(next->resume_point, std::exchange(running_fiber, next));
  arrive(transfer, fake_stack);
}

[[noreturn]] void run_threads(context::transfer_t transfer);

Fiber* take_idle_fiber() {
  if (!idle_fibers.empty()) {
    Fiber* fiber = idle_fibers.back();
    idle_fibers.pop_back();
    return fiber;
  }
  void* guard = mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (guard == MAP_FAILED || mprotect(guard, kGuardBytes, PROT_NONE) != 0) {  // NOLINT: a C cast
    throw std::bad_alloc();
  }
  char* bottom = static_cast<char*>(guard) + kGuardBytes;
  // Stacks that all end on a page boundary would compete for the same few cache sets.
  const std::size_t used = kStackBytes - fibers.size() % 64 * 576;
  return &fibers.emplace_back(
      Fiber{context::make_fcontext(bottom + used, used, run_threads), bottom, kStackBytes});
}

// Hands over to the next ready thread, or to the host when there is none.
void yield() {
  if (block.ready.empty()) {
    switch_to(&host);
    return;
  }
  block.current = block.ready.back();
  block.ready.pop_back();
  Thread& thread = block.threads[block.current];
  running_thread.thread = thread.index;
  if (thread.fiber == nullptr) {
    thread.fiber = take_idle_fiber();
  }
  switch_to(thread.fiber);
}

// A shuffle completes once every lane of its mask that has not exited waits at it. What is read
// from any other lane is undefined.
void complete_shuffle(std::uint32_t warp_index, unsigned mask) {
  Warp& warp = block.warps[warp_index];
  const unsigned lanes = mask & warp.live;
  if ((lanes & ~warp.shuffling) != 0) {
    return;
  }
  const std::uint32_t first = warp_index * kWarpSize;
  const std::size_t already_ready = block.ready.size();
  for (unsigned rest = lanes; rest != 0; rest &= rest - 1) {
    const std::uint32_t index = first + std::countr_zero(rest);
    Thread& thread = block.threads[index];
    const bool defined = ((lanes >> thread.source_lane) & 1) != 0;
    thread.received = defined ? block.threads[first + thread.source_lane].sent : kUndefinedBits;
    block.bad_shuffle |= thread.mask != mask;
    block.ready.push_back(index);
  }
  warp.shuffling &= ~lanes;
  shuffle_from(block.ready, already_ready);
}

void exit_thread() {
  const std::uint32_t warp_index = block.current / kWarpSize;
  Warp& warp = block.warps[warp_index];
  warp.live &= ~(1U << block.current % kWarpSize);
  for (unsigned rest = warp.shuffling; rest != 0; rest &= (rest - 1) & warp.shuffling) {
    complete_shuffle(warp_index,
                     block.threads[warp_index * kWarpSize + std::countr_zero(rest)].mask);
  }
}

// A fiber whose thread exits is the first to be reused, so threads that never wait run one after
// another on one stack with no switch.
void run_threads(context::transfer_t transfer) {
  arrive(transfer, nullptr);
  while (true) {
    (*block.body)();
    exit_thread();
    idle_fibers.push_back(running_fiber);
    yield();
  }
}

void start_block(const std::function<void()>& body, std::uint32_t number,
                 std::size_t shared_bytes) {
  const dim3 grid = running_thread.grid_size;
  block.index = {number % grid.x, number / grid.x % grid.y, number / grid.x / grid.y};
  block.shared_memory = std::vector(shared_bytes, std::byte{0xFF});
  block.polling.clear();
  block.votes = false;
  const dim3 size = running_thread.block_size;
  const std::uint32_t count = size.x * size.y * size.z;
  block.body = &body;
  block.barriers_differ = block.bad_shuffle = false;
  block.at_barrier.clear();
  block.threads.clear();
  for (unsigned z = 0; z < size.z; ++z) {
    for (unsigned y = 0; y < size.y; ++y) {
      for (unsigned x = 0; x < size.x; ++x) {
        block.threads.push_back({.index = {x, y, z}});
      }
    }
  }
  block.warps.assign(count / kWarpSize, {.live = ~0U});
  block.warps.push_back({.live = (1U << count % kWarpSize) - 1});
  block.ready = shuffled_indices(count);
}

void require_clean_end() {
  for (const Warp& warp : block.warps) {
    block.bad_shuffle |= warp.shuffling != 0;
  }
  require(!block.bad_shuffle, cudaErrorLaunchFailure,
          "a kernel's warp shuffle has a bad width, or a mask that does not match its lanes");
  if (!block.at_barrier.empty() || block.barriers_differ) {
    require(false, cudaErrorLaunchFailure,
            fmt::format("a block's threads diverge at the barrier of line {}", block.barrier_line));
  }
}

}  // namespace

std::vector<std::uint32_t> shuffled_indices(std::uint32_t count) {
  std::vector<std::uint32_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  shuffle_from(indices, 0);
  return indices;
}

bool wait_for_block(int line, bool vote) {
  block.votes |= vote;
  block.barriers_differ |= !block.at_barrier.empty() && line != block.barrier_line;
  block.barrier_line = line;
  block.at_barrier.push_back(block.current);
  if (block.at_barrier.size() == block.threads.size()) {
    std::swap(block.ready, block.at_barrier);
    shuffle_from(block.ready, 0);
    block.last_votes = std::exchange(block.votes, false);
    if (state().faults.barriers_clear_dynamic_shared_memory) {
      std::ranges::fill(block.shared_memory, std::byte{0});
    }
  }
  yield();
  return block.last_votes;
}

void wait_for_other_blocks() {
  block.polling.push_back(block.current);
  yield();
}

void* dynamic_shared_memory() {
  return block.shared_memory.data();
}

std::uint32_t exchange_in_warp(unsigned mask, std::uint32_t bits, int lane_xor, int width) {
  const std::uint32_t lane = block.current % kWarpSize;
  const std::uint32_t source = (lane ^ lane_xor) % kWarpSize;
  const auto group = static_cast<unsigned>(width);
  if (((mask >> lane) & 1) == 0 || !std::has_single_bit(group) || group > kWarpSize) {
    block.bad_shuffle = true;
    return kUndefinedBits;
  }
  Thread& thread = block.threads[block.current];
  thread.mask = mask;
  thread.sent = bits;
  thread.source_lane = source > (lane | (group - 1)) ? lane : source;  // never a later group
  block.warps[block.current / kWarpSize].shuffling |= 1U << lane;
  complete_shuffle(block.current / kWarpSize, mask);
  yield();
  return thread.received;
}

// The fibers of threads that wait for ever are never reused.
void run_blocks(const std::function<void()>& thread_body, const std::vector<std::uint32_t>& numbers,
                std::size_t shared_bytes) {
  // A block of a persistent grid waits once for each of its reductions before it ends.
  constexpr std::size_t kMaxRounds = 1000;
  std::deque<Block> waiting;
  std::size_t vain_turns = 0;
  for (auto next = numbers.begin(); next != numbers.end() || !waiting.empty();) {
    if (next != numbers.end()) {
      start_block(thread_body, *next++, shared_bytes);
    } else {
      block = std::move(waiting.front());
      waiting.pop_front();
      std::swap(block.ready, block.polling);
      require(++vain_turns <= kMaxRounds * numbers.size(), cudaErrorLaunchTimeout,
              "blocks wait for others that cannot start");
    }
    running_thread.block = block.index;
    yield();
    if (block.polling.empty()) {
      require_clean_end();
      vain_turns = 0;
    } else {
      waiting.push_back(std::exchange(block, {}));
    }
  }
}

}  // namespace standin
