#include "commands/commands.h"
#include "commands/shared/output.h"
#include "device/choose_device.h"

namespace cnnbench::commands {
namespace {

// Returns the device that a run would use, or null, and a sentence that explains the choice.
std::pair<Json, std::string> default_device(const nvidia::GpuMachine& machine,
                                            const CpuSurvey& cpu) {
  if (!machine.shows_a_gpu() && !cpu.problem.empty()) {
    return {Json(), "A run fails, since no NVIDIA GPU was found and the CPU is not usable."};
  }
  if (!machine.shows_a_gpu()) {
    return {"cpu",
            "A run takes the CPU, since no NVIDIA GPU was found; 'cnnbench doctor' says more."};
  }
  try {
    reach_gpu(machine, 0, [](const std::string&) {});
    return {"gpu:0", "A run takes gpu:0; --device picks another."};
  } catch (const Error& error) {
    return {Json(), fmt::format("A run fails without --device=cpu: {}.", error.what())};
  }
}

int run_devices_command(const NamedPath& json) {
  const Output output(json);
  const nvidia::GpuMachine machine = nvidia::survey_gpus();
  const CpuSurvey cpu = survey_cpu();
  const auto [device, sentence] = default_device(machine, cpu);
  output.deliver(report::devices_printout(cpu.device, cpu.problem, machine, device, sentence));
  return 0;
}

}  // namespace

Command devices_command() {
  const auto json = std::make_shared<NamedPath>();
  return {"devices",
          "Lists the CPU and every NVIDIA GPU, usable or not, and says which a run takes.",
          group("Output", {json_flag(*json)}), [json] { return run_devices_command(*json); }};
}

}  // namespace cnnbench::commands
