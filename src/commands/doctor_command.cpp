#include "commands/commands.h"
#include "commands/shared/device_options.h"
#include "commands/shared/verdict_output.h"
#include "validate/doctor.h"

namespace cnnbench::commands {
namespace {

struct DoctorOptions {
  DeviceOptions device;
  VerdictOutputOptions outputs;
};

int run_doctor_command(const DoctorOptions& options) {
  VerdictOutput output(options.outputs);
  return output.deliver(run_doctor(examined_device(options.device)));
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
