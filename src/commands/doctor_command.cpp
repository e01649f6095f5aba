#include "commands/device_options.h"
#include "commands/output.h"
#include "validate/doctor.h"

namespace cnnbench::commands {
namespace {

struct DoctorOptions {
  DeviceOptions device;
  VerdictPaths outputs;
};

int run_doctor_command(const DoctorOptions& options) {
  require_verdict_paths(options.outputs);
  return deliver_verdict(run_doctor(examined_device(options.device)), options.outputs);
}

}  // namespace

Command doctor_command() {
  const auto options = std::make_shared<DoctorOptions>();
  return {"doctor", "Finds why the GPU does not work, and gives the fix.",
          group("Device", examined_device_flags(options->device)) +
              verdict_output_flags(options->outputs),
          [options] { return run_doctor_command(*options); }};
}

}  // namespace cnnbench::commands
