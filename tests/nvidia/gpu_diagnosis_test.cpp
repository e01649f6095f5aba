#include "nvidia/gpu_diagnosis.h"

#include <gmock/gmock.h>

#include <functional>

#include "nvidia/gpu_properties.h"

namespace cnnbench::nvidia {
namespace {

GpuMachine working_p40() {
  const std::string address = "0000:3b:00.0";
  return {.system = {.hardware_sign = "a card",
                     .cards = {{address, 0x1b38, "Tesla P40", "nvidia"}},
                     .kernel_release = "550.54.15",
                     .control_file = os::ControlFile::kOpens},
          .driver = {.file = "/lib/libcuda.so.550.54.15",
                     .cuda_version = 12040,
                     .gpus = {{"Tesla P40", 61, 0, address}}},
          .nvml = {.gpus = {{.name = "Tesla P40", .address = address}}}};
}

void cuda_gives(GpuMachine& machine, int status) {
  machine.driver.start_status = status;
  machine.driver.gpus.clear();
}

void remove_libraries(GpuMachine& machine) {
  machine.driver = {.load_problem = "libcuda.so.1: cannot open shared object file"};
  machine.nvml = {.problem = "not found"};
}

void remove_driver(GpuMachine& machine) {
  remove_libraries(machine);
  machine.system.kernel_release = "";
  machine.system.control_file = os::ControlFile::kMissing;
  machine.system.cards[0].driver = "";
}

void move_to_wsl(GpuMachine& machine) {
  machine.system.in_wsl = true;
  machine.system.cards.clear();
  machine.system.kernel_release = "";
  machine.system.control_file = os::ControlFile::kMissing;
  machine.driver.file = "/usr/lib/wsl/lib/libcuda.so.1.1";
}

struct BrokenMachine {
  Link link;
  std::string phrase;
  std::function<void(GpuMachine&)> spoil;
};

TEST(Diagnosis, NamesTheFirstBrokenLinkAndItsFix) {
  using M = GpuMachine&;
  // clang-format off
  const std::vector<BrokenMachine> machines = {
    {Link::kCard, "no NVIDIA card", [](M m) { m = {}; }},
    {Link::kCard, "start it with --gpus all", [](M m) { m = {.system = {.in_container = true, .in_wsl = true}}; }},
    {Link::kCard, "is lost", [](M m) { cuda_gives(m, 100); m.nvml = {.broken_gpus = {"GPU 0 is lost"}}; }},
    {Link::kCard, "in Windows, not in Linux", [](M m) { m = {.system = {.in_wsl = true}}; }},
    {Link::kCard, "GT 610", [](M m) { remove_driver(m); m.system.cards[0].device_id = 0x104a; }},
    {Link::kCard, "3.7, and cuDNN 9 needs", [](M m) { m.driver.gpus[0].compute_capability = 37; }},
    {Link::kCard, "MMIO", [](M m) { remove_driver(m); m.system.cards[0].lacks_memory_window = true; }},
    {Link::kKernelDriver, "install a driver from 525 to 580", remove_driver},
    {Link::kKernelDriver, "570 or later", [](M m) { remove_driver(m); m.system.cards[0].device_id = 0x2b85; }},
    {Link::kKernelDriver, "blacklist", [](M m) { remove_driver(m); m.system.cards[0].driver = "nouveau"; }},
    {Link::kKernelDriver, "vfio-pci", [](M m) { remove_driver(m); m.system.cards[0].driver = "vfio-pci"; }},
    {Link::kKernelDriver, "the host has a driver and this container has no access to it: start it with --gpus all",
     [](M m) { remove_driver(m); m.system.kernel_release = "550.54.15"; m.system.in_container = true; }},
    {Link::kKernelDriver, "daemon-reload", [](M m) { cuda_gives(m, 100); m.system.control_file = os::ControlFile::kBlocked; }},
    {Link::kKernelDriver, "group", [](M m) { cuda_gives(m, 100); m.system.control_file = os::ControlFile::kNoPermission; }},
    {Link::kDriverLibrary, "libcuda.so.1: cannot open", remove_libraries},
    {Link::kDriverLibrary, "NVIDIA_DRIVER_CAPABILITIES", [](M m) { m.driver = {}; m.system.in_container = true; }},
    {Link::kDriverLibrary, "stub", [](M m) { cuda_gives(m, 34); }},
    {Link::kDriverLibrary, "reboot", [](M m) { cuda_gives(m, 803); }},
    {Link::kDriverLibrary, "(535.1.2) and the library (/lib/libcuda.so.550.54.15)",
     [](M m) { cuda_gives(m, 999); m.system.kernel_release = "535.1.2"; }},
    {Link::kDriverLibrary, "reboot", [](M m) { cuda_gives(m, 100); m.nvml = {"mismatch", 18}; }},
    {Link::kDriverLibrary, "cuda-compat", [](M m) { cuda_gives(m, 804); }},
    {Link::kDriverLibrary, "fabricmanager", [](M m) { cuda_gives(m, 802); }},
    {Link::kDriverLibrary, "nvidia_uvm", [](M m) { cuda_gives(m, 999); }},
    {Link::kDriverLibrary, "supports CUDA 11.4", [](M m) { m.driver.cuda_version = 11040; }},
    {Link::kDriverLibrary, "needs 12.8", [](M m) { m.driver.gpus[0].compute_capability = 120; }},
    {Link::kDriverLibrary, "hides the one from Windows",
     [](M m) { move_to_wsl(m); cuda_gives(m, 100); m.driver.file = "/lib/libcuda.so.550.54.15"; }},
    {Link::kGpu, "CUDA_VISIBLE_DEVICES=''", [](M m) { cuda_gives(m, 100); m.visible_devices = ""; }},
    {Link::kGpu, "MIG is on", [](M m) { cuda_gives(m, 100); m.nvml.gpus[0].is_mig = true; }},
    {Link::kGpu, "'open' kernel module",
     [](M m) { cuda_gives(m, 100); m.nvml = {}; m.system.has_open_kernel_module = true; }},
    {Link::kGpu, "dmesg", [](M m) { cuda_gives(m, 100); m.nvml = {}; }},
    {Link::kGpu, "prohibited", [](M m) { m.nvml.gpus[0].compute_mode = ComputeMode::kProhibited; }}};
  // clang-format on
  for (const auto& [link, phrase, spoil] : machines) {
    GpuMachine machine = working_p40();
    spoil(machine);
    const BrokenLink broken = diagnose(machine, 0).value_or(BrokenLink{Link::kContext, "works"});
    EXPECT_EQ(broken.link, link) << phrase;
    EXPECT_THAT(broken.cause_and_fix, testing::HasSubstr(phrase));
  }
}

TEST(Diagnosis, GivesWindowsItsOwnCausesAndFixes) {
  using M = GpuMachine&;
  const auto code = [](int number) {
    return [number](M m) {
      cuda_gives(m, 100);
      m.nvml.gpus.clear();
      m.system.cards[0].problem_code = number;
    };
  };
  // clang-format off
  const std::vector<BrokenMachine> machines = {
    {Link::kCard, "Device Manager has no NVIDIA card", [](M m) { m = {.system = {.on_windows = true}}; }},
    {Link::kCard, "code 12 (the card was not given enough resources): enlarge", code(12)},
    {Link::kCard, "code 22 (the card is disabled)", code(22)},
    {Link::kKernelDriver, "code 28 (the card has no driver): install NVIDIA's driver from 527.41 to", code(28)},
    {Link::kKernelDriver, "code 43 (the driver has stopped the card)", code(43)},
    {Link::kKernelDriver, "code 57 (the card does not work)", code(57)},
    {Link::kKernelDriver, "'basicdisplay', which has no CUDA", [&](M m) { code(0)(m); m.system.cards[0].driver = "basicdisplay"; }},
    {Link::kDriverLibrary, "(nvcuda.dll is missing): install", [](M m) { m.driver = {.load_problem = "nvcuda.dll is missing"}; }},
    {Link::kDriverLibrary, "restart Windows", [](M m) { cuda_gives(m, 803); }},
    {Link::kDriverLibrary, "(999). Device Manager", [](M m) { cuda_gives(m, 999); }},
    {Link::kDriverLibrary, "install driver 527.41 to 580", [](M m) { m.driver.cuda_version = 11080; }},
    {Link::kGpu, "under nvlddmkm", [](M m) { cuda_gives(m, 100); }}};
  // clang-format on
  for (const auto& [link, phrase, spoil] : machines) {
    GpuMachine machine = working_p40();
    machine.system = {true, "a card", {{"0000:3b:00.0", 0x1b38, "Tesla P40", kWindowsDriver}}};
    machine.driver.file = "nvcuda.dll";
    spoil(machine);
    const BrokenLink broken = diagnose(machine, 0).value_or(BrokenLink{Link::kContext, "works"});
    EXPECT_EQ(broken.link, link) << phrase;
    EXPECT_THAT(broken.cause_and_fix, testing::HasSubstr(phrase));
    for (const char* of_linux : {"sudo", "dmesg", "/dev", "modprobe", "kernel module"}) {
      EXPECT_THAT(broken.cause_and_fix, testing::Not(testing::HasSubstr(of_linux)));
    }
  }
}

TEST(Diagnosis, PassesWorkingMachinesThatLookOdd) {
  using M = GpuMachine&;
  const std::vector<std::function<void(M)>> oddities = {
      [](M) {},
      move_to_wsl,
      [](M m) { m.system.cards.clear(); },
      [](M m) { m.nvml = {.problem = "not found"}; },
      [](M m) { m.driver.file = "/usr/local/cuda/compat/libcuda.so.580.65.06"; },
      [](M m) { m.nvml.gpus[0].compute_mode = ComputeMode::kExclusive; },
      [](M m) {
        m.system.cards.insert(m.system.cards.begin(),
                              {"0000:01:00.0", 0x104a, "GT 610", "nouveau"});
      }};
  for (const auto& make_odd : oddities) {
    GpuMachine machine = working_p40();
    make_odd(machine);
    EXPECT_EQ(diagnose(machine, 0).value_or(BrokenLink{}).cause_and_fix, "");
  }
}

// Against the rates that NVIDIA publishes for these cards.
TEST(PeakRates, FollowFromACardsProperties) {
  const std::vector<std::pair<DriverGpu, PeakRates>> cards = {
      {{"Tesla P40", 61, 0, "", "", 30, 1531000, 3615000, 384}, {11.76, 0, 0, 0.346}},
      {{"Tesla P100", 60, 0, "", "", 56, 1303000, 715000, 4096}, {9.3, 0, 0, 0.732}},
      {{"Tesla T4", 75, 0, "", "", 40, 1590000, 5001000, 256}, {8.1, 0, 65, 0.320}},
      {{"A100", 80, 0, "", "", 108, 1410000, 1215000, 5120}, {19.5, 156, 312, 1.555}},
      {{"GeForce RTX 3090", 86, 0, "", "", 82, 1695000, 9751000, 384}, {35.6, 35.6, 71, 0.936}},
      {{"L4", 89, 0, "", "", 58, 2040000, 6251000, 192}, {30.3, 60, 121, 0.300}}};
  for (const auto& [card, tera] : cards) {
    for (const auto rate : {&PeakRates::fp32_flops_per_sec, &PeakRates::tf32_flops_per_sec,
                            &PeakRates::tensor_flops_per_sec, &PeakRates::memory_bytes_per_sec}) {
      EXPECT_NEAR(peak_rates(card).*rate / 1e12, tera.*rate, 0.01 * tera.*rate) << card.name;
    }
  }
}

// AlexNet's default batch has 77 MB of bytes, and the pipeline keeps several such batches pinned.
TEST(Spill, OurOwnPinnedBatchesAreNoSpill) {
  constexpr uint64_t kMiB = 1 << 20;
  const os::VideoMemory memory{3000 * kMiB, 4000 * kMiB, 400 * kMiB};
  EXPECT_EQ(spilled_bytes(memory, 300 * kMiB), 0);
  EXPECT_EQ(spilled_bytes(memory, 100 * kMiB), 300 * kMiB);
  EXPECT_EQ(spilled_bytes({4500 * kMiB, 4000 * kMiB, 300 * kMiB}, 300 * kMiB), 500 * kMiB);
}

}  // namespace
}  // namespace cnnbench::nvidia
