#include "queue.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <utility>

#include "allocation.h"
#include "state.h"

namespace standin {
namespace {

struct Queue {
  std::vector<TaskPtr> pending;
  double host_us = 0;   // the end of the last thing that the host waited for
  double used_us = 0;   // of the present time slice
  double batch_us = 0;  // the work since the host last asked about any

  // Unlinks the tasks first, or freeing a long chain would recurse once a task.
  void clear() {
    for (const TaskPtr& task : pending) {
      task->needs.clear();
    }
    pending.clear();
    host_us = batch_us = used_us = 0;
  }
  ~Queue() { clear(); }
};

Queue& queue() {
  static Queue instance;
  return instance;
}

// The unfinished tasks that a target depends on.
struct Schedule {
  std::vector<Task*> ready;
  std::unordered_map<Task*, std::size_t> unmet_needs;
  std::unordered_map<Task*, std::vector<Task*>> dependents;
};

Schedule schedule_for(Task* target) {
  Schedule schedule;
  for (std::vector<Task*> open = {target}; !open.empty();) {
    Task* task = open.back();
    open.pop_back();
    std::erase_if(task->needs, [](const TaskPtr& need) { return need->done; });
    if (!schedule.unmet_needs.emplace(task, task->needs.size()).second) {
      continue;
    }
    if (task->needs.empty()) {
      schedule.ready.push_back(task);
    }
    for (const TaskPtr& need : task->needs) {
      schedule.dependents[need.get()].push_back(task);
      open.push_back(need.get());
    }
  }
  return schedule;
}

// One salt in four interleaves at random. The others rank the branches, so that a low one runs only
// when nothing else can. A race shows best when each task runs as early as it can.
Task* take_next(std::vector<Task*>& ready, std::uint64_t salt) {
  const bool races = state().faults.side_stream_races;
  salt |= races ? 1 : 0;
  const auto rank = [&](const Task* task) {
    return races ? -task->end_us : static_cast<double>(scramble(task->branch ^ salt));
  };
  const auto next = salt % 4 == 0
                        ? ready.begin() + static_cast<std::ptrdiff_t>(next_random() % ready.size())
                        : std::max_element(ready.begin(), ready.end(),
                                           [&](Task* a, Task* b) { return rank(a) < rank(b); });
  Task* task = *next;
  ready.erase(next);
  return task;
}

// A fault on the device spoils the context for good.
void run(Task& task) {
  try {
    if (task.work.run && state().sticky_error == cudaSuccess) {
      task.work.run();
    }
  } catch (const Failure<cudaError_t>& failure) {
    state().sticky_error = failure.status;
  }
  task.done = true;
  task.work = {};
  task.needs.clear();
}

void run_up_to(Task* target) {
  const DeviceAccess access;
  Schedule schedule = schedule_for(target);
  const std::uint64_t salt = next_random();
  while (!schedule.ready.empty()) {
    Task* task = take_next(schedule.ready, salt);
    run(*task);
    for (Task* dependent : schedule.dependents[task]) {
      if (--schedule.unmet_needs[dependent] == 0) {
        schedule.ready.push_back(dependent);
      }
    }
  }
  std::erase_if(queue().pending, [](const TaskPtr& task) { return task->done; });
}

}  // namespace

TaskPtr enqueue(Work work, std::vector<TaskPtr> needs, std::uint64_t branch) {
  std::erase(needs, nullptr);
  double start_us = queue().host_us;
  for (const TaskPtr& need : needs) {
    start_us = std::max(start_us, need->end_us);
  }
  double end_us = start_us + work.cost_us;
  if (const Faults& faults = state().faults; faults.slice_us > 0) {
    queue().used_us += work.cost_us;
    end_us += faults.lost_us * std::floor(queue().used_us / faults.slice_us);
    queue().used_us = std::fmod(queue().used_us, faults.slice_us);
  }
  queue().batch_us += work.cost_us;
  double& longest_us = state().counters.longest_batch_us;
  longest_us = std::max(longest_us, queue().batch_us);
  if (const double limit = state().card.watchdog_us; limit > 0 && queue().batch_us > limit) {
    state().sticky_error = cudaErrorLaunchTimeout;
  }
  return queue().pending.emplace_back(
      std::make_shared<Task>(Task{std::move(work), std::move(needs), branch, end_us}));
}

void poll(const TaskPtr& task) {
  queue().batch_us = 0;
  if (task && !task->done) {
    decline_if(!std::exchange(task->polled, true) || std::isinf(task->end_us), cudaErrorNotReady);
    wait_for(task);
  }
}

void require_no_hang(const TaskPtr& task) {
  require(!task || !std::isinf(task->end_us), cudaErrorLaunchTimeout,
          "would block for ever behind hung work");
}

void wait_for(const TaskPtr& task) {
  require_no_hang(task);
  queue().batch_us = 0;
  if (task && !task->done) {
    run_up_to(task.get());
    queue().host_us = std::max(queue().host_us, task->end_us);
  }
}

void wait_for_device() {
  if (!queue().pending.empty()) {
    wait_for(enqueue({}, queue().pending, 0));
  }
}

void spend_host_time(double microseconds) {
  queue().host_us += microseconds;
}

double elapsed_seconds() {
  return queue().host_us / 1e6;
}

void reset_queue() {
  queue().clear();
}

}  // namespace standin
