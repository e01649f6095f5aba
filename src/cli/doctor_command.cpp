#include "cli/command.h"
#include "cli/verdict_output.h"
#include "suite/doctor.h"

namespace cnnbench::cli {
namespace {

int examine(const Arguments& arguments) {
  const VerdictOutput output(arguments);
  return output.deliver(run_doctor(read_examined_device(arguments)));
}

}  // namespace

Command doctor_command() {
  return {"doctor",
          "Finds why the GPU does not work, and gives the fix.",
          {{"Device", examined_device_flags()}, verdict_output_flags()},
          examine};
}

}  // namespace cnnbench::cli
