#pragma once

#include "backend/backend.h"
#include "graph/model.h"
#include "nvidia/gpu_machine.h"
#include "text/json_text.h"

// What `models`, `devices`, `check`, `plan` and `quick` print.
namespace cnnbench::report {

// One result in both of its forms.
struct Printout {
  std::string text;
  Json json;
};

// Returns a line for each note that is not empty.
std::string notes_text(const std::vector<std::string>& notes);

Printout models_printout(const std::vector<Model>& models);

// `default_device` is the one that a run takes, or null, and `summary` says so in a sentence.
// `cpu_problem` is empty unless the CPU back end does not load.
Printout devices_printout(const DeviceInfo& cpu, const std::string& cpu_problem,
                          const nvidia::GpuMachine& machine, const Json& default_device,
                          const std::string& summary);

// These make the text from the command's JSON and from the few facts that the JSON lacks.
Printout check_printout(const Json& check, const std::string& processor,
                        const std::string& arithmetic, int checked_tensors);
Printout plan_printout(const Json& plan, const std::string& processor,
                       const std::string& arithmetic);
Printout quick_printout(const Json& quick, const std::string& processor, const std::string& cpu);

}  // namespace cnnbench::report
