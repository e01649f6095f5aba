#include <fmt/core.h>

#include <array>

#include "nvidia/gpu_diagnosis.h"
#include "nvidia/gpu_properties.h"
#include "record/record.h"
#include "report/printout.h"
#include "report/table_formats.h"
#include "text/words.h"

namespace cnnbench::report {
namespace {

using nvidia::Gpu;
using nvidia::GpuMachine;

// One device as text and as JSON. What is not known is left out of both.
struct Sheet {
  Json json = Json::object();
  Table table{"ll", {}};

  void add(const std::string& label, const std::string& text, const Json& members) {
    table.rows.push_back({"  " + label, text});
    json.update(members);
  }

  std::string text() const {
    const std::string device =
        json["device"].is_null() ? "" : json["device"].get<std::string>() + ": ";
    return printable(device + json["name"].get<std::string>()) + "\n" + terminal_text(table) + "\n";
  }
};

void add_sizes(size_t bytes, size_t free_bytes, Sheet& sheet) {
  sheet.add("Memory", fmt::format("{}, {} free", binary_size(bytes), binary_size(free_bytes)),
            {{"memory_bytes", bytes}, {"free_bytes", free_bytes}});
}

Sheet cpu_sheet(const DeviceInfo& cpu, const std::string& problem) {
  Sheet sheet{
      {{"device", "cpu"}, {"kind", "cpu"}, {"name", cpu.name}, {"usable", problem.empty()}}};
  if (!problem.empty()) {
    sheet.add("Not usable", problem, {{"problem", problem}});
    return sheet;
  }
  sheet.add("Threads", fmt::format("{}, with {}", cpu.threads, cpu.instruction_set),
            {{"threads", cpu.threads}, {"instruction_set", cpu.instruction_set}});
  add_sizes(cpu.memory_bytes, cpu.usable_bytes, sheet);
  return sheet;
}

void add_properties(const nvidia::DriverGpu& gpu, Sheet& sheet) {
  const std::string capability = nvidia::capability_text(gpu.compute_capability);
  sheet.add("Processor", fmt::format("compute capability {}, {} SMs", capability, gpu.sm_count),
            {{"compute_capability", capability}, {"multiprocessors", gpu.sm_count}});
  const auto sm_mhz = gpu.clock_khz / 1000;
  const auto memory_mhz = gpu.memory_clock_khz / 1000;
  sheet.add("Clocks", fmt::format("SM {} MHz, memory {} MHz", sm_mhz, memory_mhz),
            {{"sm_clock_mhz", sm_mhz}, {"memory_clock_mhz", memory_mhz}});
  const nvidia::PeakRates peaks = peak_rates(gpu);
  std::vector<std::string> texts;
  Json members = Json::object();
  const auto add_peak = [&](const std::string& name, double rate, bool is_flops) {
    if (rate > 0) {
      texts.push_back(is_flops ? fmt::format("{} {:.1f} TFLOP/s", name, rate / 1e12)
                               : fmt::format("{} {:.0f} GB/s", name, rate / 1e9));
      members["peak_" + name + (is_flops ? "_flops_per_sec" : "_bytes_per_sec")] = rate;
    }
  };
  add_peak("fp32", peaks.fp32_flops_per_sec, true);
  add_peak("tf32", peaks.tf32_flops_per_sec, true);
  add_peak("fp16", peaks.tensor_flops_per_sec, true);
  add_peak("memory", peaks.memory_bytes_per_sec, false);
  if (!texts.empty()) {
    sheet.add("Peak rates", join(texts, ", "), members);
  }
}

// NVML counts the whole card, of which a MIG instance has a part.
void add_memory(const Gpu& gpu, Sheet& sheet) {
  if (gpu.nvml && gpu.nvml->memory_bytes > 0 && !(gpu.nvml->is_mig && gpu.cuda)) {
    add_sizes(gpu.nvml->memory_bytes, gpu.nvml->free_bytes, sheet);
  } else if (gpu.cuda) {
    sheet.add("Memory", binary_size(gpu.cuda->memory_bytes),
              {{"memory_bytes", gpu.cuda->memory_bytes}});
  }
}

void add_link(const Gpu& gpu, Sheet& sheet) {
  const nvidia::PciCard card = gpu.pci.value_or(nvidia::PciCard{});
  const bool by_nvml = gpu.nvml && gpu.nvml->reading.link.width > 0;
  const nvidia::PcieLink now = by_nvml ? gpu.nvml->reading.link : card.link;
  const nvidia::PcieLink best = by_nvml ? gpu.nvml->best_link : card.best_link;
  if (now.width > 0) {
    sheet.add("PCIe link",
              fmt::format("{} now, of {}{}", nvidia::link_text(now), nvidia::link_text(best),
                          now.generation < best.generation ? " (an idle link slows down)" : ""),
              {{"pcie_generation", now.generation},
               {"pcie_width", now.width},
               {"best_pcie_generation", best.generation},
               {"best_pcie_width", best.width}});
  }
}

void add_state(const nvidia::ManagedGpu& gpu, Sheet& sheet) {
  constexpr std::array kVirtualizations = {"none", "passthrough", "vgpu"};
  constexpr std::array kComputeModes = {"default", "exclusive", "prohibited"};
  constexpr std::array kLicences = {"not needed", "held", "missing", "unknown"};
  const char* virtualization = kVirtualizations[static_cast<int>(gpu.virtualization)];
  const char* compute_mode = kComputeModes[static_cast<int>(gpu.compute_mode)];
  const char* licence = kLicences[static_cast<int>(gpu.licence)];
  const char* ecc = gpu.has_ecc_on ? (*gpu.has_ecc_on ? "on" : "off") : "none";
  sheet.add("nvidia-smi", fmt::format("GPU {}, {}", gpu.index, gpu.uuid),
            {{"nvidia_smi_index", gpu.index}, {"uuid", gpu.uuid}});
  sheet.add("ECC", ecc, {{"ecc", ecc}});
  const bool needs_licence = gpu.licence != nvidia::Licence::kNotNeeded;
  sheet.add("Modes",
            fmt::format("MIG {}, virtualization {}{}, compute mode {}", gpu.is_mig ? "on" : "off",
                        virtualization, needs_licence ? fmt::format(" (licence {})", licence) : "",
                        compute_mode),
            {{"mig", gpu.is_mig},
             {"virtualization", virtualization},
             {"licence", licence},
             {"compute_mode", compute_mode}});
  const std::string users = other_users(gpu);
  sheet.add("In use by", users.empty() ? "nothing that can be seen" : users,
            {{"in_use", !users.empty()}, {"process_ids", gpu.reading.process_ids}});
}

Sheet gpu_sheet(const GpuMachine& machine, const Gpu& gpu) {
  const std::string problem = why_unusable(machine, gpu);
  Sheet sheet{{{"device", gpu.cuda ? Json(fmt::format("gpu:{}", gpu.cuda->index)) : Json()},
               {"kind", "gpu"},
               {"name", gpu.name()},
               {"usable", problem.empty()}}};
  if (!problem.empty()) {
    sheet.add("Not usable", problem, {{"problem", problem}});
  }
  if (gpu.cuda) {
    add_properties(*gpu.cuda, sheet);
  }
  add_memory(gpu, sheet);
  if (!gpu.address().empty()) {
    sheet.add("PCI address", gpu.address(), {{"pci_address", gpu.address()}});
  }
  add_link(gpu, sheet);
  if ((gpu.cuda || gpu.nvml) && !machine.release().empty()) {
    const int cuda = machine.driver.cuda_version;
    const std::string limit =
        cuda == 0 ? "" : ", for CUDA up to " + nvidia::cuda_version_text(cuda);
    sheet.add("Driver", machine.release() + limit, {{"driver", machine.release()}});
  } else if (gpu.pci && !gpu.cuda) {
    const std::string driver = gpu.pci->driver.empty() ? "none" : gpu.pci->driver;
    sheet.add("Driver", driver, {{"driver", driver}});
  }
  if (const std::string model = gpu.driver_model(); !model.empty()) {
    sheet.add("Driver model", model, {{"driver_model", model}});
  }
  if (const int code = gpu.pci ? gpu.pci->problem_code : 0; code != 0) {
    sheet.add("Device Manager", fmt::format("problem code {}", code), {{"problem_code", code}});
  }
  if (gpu.nvml) {
    add_state(*gpu.nvml, sheet);
  } else if (gpu.cuda && !machine.nvml.problem.empty()) {
    sheet.add("No sensors", machine.nvml.problem, {{"nvml_problem", machine.nvml.problem}});
  }
  return sheet;
}

}  // namespace

Printout devices_printout(const DeviceInfo& cpu, const std::string& cpu_problem,
                          const GpuMachine& machine, const Json& default_device,
                          const std::string& summary) {
  const Sheet host = cpu_sheet(cpu, cpu_problem);
  std::string text = host.text();
  Json devices = Json::array({host.json});
  for (const Gpu& gpu : machine.gpus()) {
    const Sheet sheet = gpu_sheet(machine, gpu);
    text += sheet.text();
    devices.push_back(sheet.json);
  }
  return {text + printable(summary) + "\n",
          {{"format", record::kFormat},
           {"default_device", default_device},
           {"summary", summary},
           {"devices", devices}}};
}

}  // namespace cnnbench::report
