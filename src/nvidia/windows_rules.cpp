#include <fmt/format.h>

#include <algorithm>

#include "nvidia/diagnosis_rules.h"
#include "nvidia/nvidia_api.h"

namespace cnnbench::nvidia {
namespace {
namespace on_windows {

constexpr const char* kOldestDriver = "527.41";

std::string suitable_driver(const PciCard& card) {
  if (is_before(card, kFirstTuringId)) {
    return fmt::format("NVIDIA's driver from {} to release 580, the last for this card",
                       kOldestDriver);
  }
  return fmt::format("NVIDIA's driver {} or later",
                     card.device_id >= kFirstBlackwellId ? "570" : kOldestDriver);
}

// One of Device Manager's problem codes. In a fix, {} stands for the driver that suits the card.
struct Problem {
  int code;
  Link link;
  const char* meaning;
  const char* fix;
};

constexpr const char* kReinstall = "install {} again, and restart";
constexpr auto kProblems = std::to_array<Problem>({
    {1, Link::kKernelDriver, "the card is not configured", "install {}"},
    {10, Link::kKernelDriver, "the card cannot start",
     "check its power cables and, in a VM, the 64-bit MMIO space; then install {} again"},
    {12, Link::kCard, "the card was not given enough resources",
     "enlarge the VM's 64-bit MMIO space, or turn on Above 4G Decoding in the firmware"},
    {14, Link::kKernelDriver, "the card needs a restart", "restart Windows"},
    {18, Link::kKernelDriver, "the driver must be installed again", kReinstall},
    {22, Link::kCard, "the card is disabled", "choose 'Enable device' there"},
    {28, Link::kKernelDriver, "the card has no driver", "install {}"},
    {29, Link::kCard, "the firmware has disabled the card", "enable its slot in the firmware"},
    {31, Link::kKernelDriver, "Windows cannot load the driver", kReinstall},
    {32, Link::kKernelDriver, "the driver's service is disabled", kReinstall},
    {39, Link::kKernelDriver, "the driver is damaged or missing", kReinstall},
    {43, Link::kKernelDriver, "the driver has stopped the card",
     "check its power cables and cooling, and in a VM that the whole card is passed through with "
     "enough 64-bit MMIO space. A vGPU needs its host's guest driver, and any other card {}"},
    {48, Link::kKernelDriver, "Windows blocks this driver", "install {}"},
    {52, Link::kKernelDriver, "the driver's signature cannot be verified", kReinstall},
});

std::optional<BrokenLink> card_fault(const PciCard& card) {
  if (card.problem_code != 0) {
    const auto known = std::ranges::find(kProblems, card.problem_code, &Problem::code);
    const Problem problem =
        known != kProblems.end()
            ? *known
            : Problem{0, Link::kKernelDriver, "the card does not work", kReinstall};
    return {
        {problem.link,
         fmt::format("Device Manager gives code {} ({}): {}", card.problem_code, problem.meaning,
                     fmt::format(fmt::runtime(problem.fix), suitable_driver(card)))}};
  }
  if (card.driver == kWindowsDriver) {
    return std::nullopt;
  }
  return {
      {Link::kKernelDriver,
       fmt::format("the card has {}: install {}",
                   card.driver.empty() ? "no driver"
                                       : "only the driver '" + card.driver + "', which has no CUDA",
                   suitable_driver(card))}};
}

std::string absence(const GpuMachine& /*machine*/) {
  return "Device Manager has no NVIDIA card. Attach one to the VM, or check the card's seat and "
         "power cables";
}

// The driver's state is part of each card's.
std::string kernel_driver_fault(const GpuMachine& /*machine*/) {
  return "";
}

std::string where_to_look(const GpuMachine& /*machine*/) {
  return "Device Manager, and Event Viewer's System log under nvlddmkm, may say why";
}

std::string library_fault(const GpuMachine& machine) {
  const Driver& driver = machine.driver;
  const std::string reinstall = fmt::format(
      kReinstall,
      suitable_driver(machine.system.cards.empty() ? PciCard{} : machine.system.cards[0]));
  if (driver.file.empty()) {
    return fmt::format("the driver's library does not load ({}): {}", driver.load_problem,
                       reinstall);
  }
  if (driver.start_status == cu::kDriverMismatch ||
      machine.nvml.start_status == nvml::kVersionMismatch) {
    return fmt::format(
        "the running driver and {} are of different releases, as after a driver update: restart "
        "Windows, and remove any copy of that DLL outside System32",
        driver.file);
  }
  if (driver.start_status == 0 || driver.start_status == cu::kNoDevice ||
      (driver.start_status == cu::kInvalidDevice && machine.visible_devices)) {
    return "";
  }
  return fmt::format("the driver does not start: cuInit gives {} ({}). {}; else {}",
                     driver.start_status_name, driver.start_status, where_to_look(machine),
                     reinstall);
}

}  // namespace on_windows
}  // namespace

const DiagnosisRules kWindowsRules = {on_windows::kOldestDriver, on_windows::absence,
                                      on_windows::card_fault,    on_windows::kernel_driver_fault,
                                      on_windows::library_fault, on_windows::where_to_look};

}  // namespace cnnbench::nvidia
