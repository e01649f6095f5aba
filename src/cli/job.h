#pragma once

#include "backend/choose_device.h"
#include "cli/flags.h"
#include "cli/training_flags.h"
#include "graph/model.h"

// The flags that the benchmark, `check` and `plan` share, and what they ask for.
namespace cnnbench::cli {

FlagGroup model_flags();
FlagGroup device_flags();

struct Job {
  Model model;
  Training training;
  ChosenDevice device;
  std::vector<std::string> idle_flags{};  // a sentence for each given flag that has no effect

  Backend& backend() const { return *device.backend; }
};

// Everything that can be refused without a device is refused before one is opened.
Job open_job(const Arguments& arguments);

}  // namespace cnnbench::cli
