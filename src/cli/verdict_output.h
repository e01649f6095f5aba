#pragma once

#include "backend/choose_device.h"
#include "cli/output.h"
#include "report/findings.h"

// What `doctor` and `validate` share.
namespace cnnbench::cli {

std::vector<Flag> examined_device_flags();
DeviceRequest read_examined_device(const Arguments& arguments);

FlagGroup verdict_output_flags();

class VerdictOutput {
 public:
  // Refuses paths that cannot be written, or that would replace each other or the model file.
  explicit VerdictOutput(const Arguments& arguments);

  void print(const std::string& text) const { output_.print(text); }

  // Returns the exit status.
  int deliver(const report::Findings& findings) const;

 private:
  Output output_;
  std::string junit_path_;
};

}  // namespace cnnbench::cli
