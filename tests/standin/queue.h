// The device's work: tasks that run only when the host needs them, in any order that they allow.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

namespace standin {

struct Work {
  std::function<void()> run;  // empty for a marker that only orders other work
  double cost_us = 0;         // infinite for work that hangs
};

struct Task;
using TaskPtr = std::shared_ptr<Task>;

struct Task {
  Work work;
  std::vector<TaskPtr> needs;
  std::uint64_t branch = 0;  // tasks of one branch are favoured or starved together
  double end_us = 0;         // on the virtual clock
  bool done = false;
  bool polled = false;
};

// Null entries of `needs` are ignored, and a null task counts as done.
TaskPtr enqueue(Work work, std::vector<TaskPtr> needs, std::uint64_t branch);

// Fails with cudaErrorNotReady the first time that it is asked about an unfinished task.
void poll(const TaskPtr& task);

void require_no_hang(const TaskPtr& task);
void wait_for(const TaskPtr& task);
void wait_for_device();
void spend_host_time(double microseconds);
void reset_queue();

}  // namespace standin
