#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "nvidia/gpu_diagnosis.h"
#include "nvidia/gpu_under_load.h"
#include "nvidia/nvidia_api.h"
#include "os/system.h"
#include "text/words.h"
#include "validate/outcomes.h"
#include "validate/validation.h"

// Judges what the driver reports of a card's health. validation.h says how to add a check.
namespace cnnbench {
namespace {

using nvidia::EccErrors;
using nvidia::GpuReading;
using nvidia::ManagedGpu;
using report::Finding;

// A bank of memory has eight spare rows for uncorrectable errors, and NVIDIA replaces a card that
// has retired 60 pages.
constexpr uint64_t kMaxRemappedRows = 8;
constexpr uint64_t kTooManyRetiredPages = 60;
// Cards begin to protect themselves at 85 to 98 C.
constexpr double kTooHotCelsius = 95;
// A sound link replays a packet now and then.
constexpr double kMaxReplaysPerMinute = 8;

using Figures = std::initializer_list<std::pair<const char*, std::optional<double>>>;

Finding with_figures(Finding finding, Figures figures) {
  for (const auto& [key, value] : figures) {
    if (value) {
      finding.figures.emplace_back(key, *value);
    }
  }
  return finding;
}

Finding warned_if(const std::string& concern, const std::string& otherwise) {
  return concern.empty() ? passed(otherwise) : warned(concern);
}

std::string sensor_text(std::optional<double> value, const char* unit) {
  return value ? fmt::format("{:.0f} {}", *value, unit) : "unknown";
}

std::optional<double> count_of(const std::optional<EccErrors>& errors, uint64_t EccErrors::*kind) {
  return errors ? std::optional<double>((*errors).*kind) : std::nullopt;
}

// Returns a cause with its fix if the memory needs a repair or a reset, and otherwise "".
std::string memory_fault(const ManagedGpu& gpu) {
  const std::string reset =
      "reboot, or run " + os::as_administrator(fmt::format("nvidia-smi -i {} -r", gpu.index));
  if (gpu.remapping_failed) {
    return "the card has run out of spare memory rows: have it replaced";
  }
  if (gpu.sram_threshold_exceeded) {
    return "the card's SRAM has had more errors than NVIDIA allows: have it replaced";
  }
  if (const uint64_t rows = gpu.remapped_rows.value_or(EccErrors{}).uncorrected;
      rows > kMaxRemappedRows) {
    return fmt::format("{} rows were remapped for uncorrectable errors: have the card replaced",
                       rows);
  }
  if (const uint64_t pages = gpu.retired_pages.value_or(0); pages >= kTooManyRetiredPages) {
    return fmt::format("{} pages of memory were retired: have the card replaced", pages);
  }
  if (gpu.remapping_pending) {
    return "bad memory is waiting to be retired, which needs a reset: " + reset;
  }
  if (gpu.recovery != nvidia::Recovery::kNone) {
    return gpu.recovery == nvidia::Recovery::kReboot ? "the driver asks for a reboot"
                                                     : "the driver asks for a reset: " + reset;
  }
  if (const uint64_t errors = gpu.ecc_errors.value_or(EccErrors{}).uncorrected; errors > 0) {
    return fmt::format(
        "uncorrected memory errors since the last reset: {}. To retire the bad "
        "memory, {}",
        errors, reset);
  }
  return "";
}

// Returns a text like "Xid 13, 79 (the card fell off the bus)".
std::string xid_list(const std::vector<int>& xids) {
  std::vector<std::string> texts;
  for (const int xid : std::set(xids.begin(), xids.end())) {
    const std::string fault = nvidia::hardware_fault_of(xid);
    texts.push_back(std::to_string(xid) + (fault.empty() ? "" : " (" + fault + ")"));
  }
  return "Xid " + join(texts, ", ");
}

std::vector<int> of_hardware(std::vector<int> xids) {
  std::erase_if(xids, [](int xid) { return nvidia::hardware_fault_of(xid).empty(); });
  return xids;
}

class HealthJudge {
 public:
  HealthJudge(const ValidationFacts& facts, const Floors& floors)
      : facts_(facts),
        floors_(floors),
        before_(facts.gpu.nvml.value_or(ManagedGpu{})),
        after_(facts.gpu_after.value_or(before_)),
        load_{before_, facts.readings} {}

  std::vector<Finding> findings() {
    const bool has_nvml = facts_.gpu.nvml.has_value();
    const bool was_read = !facts_.readings.empty();
    const Finding unread = unchecked(
        facts_.stop_reason(has_nvml ? "the burn-in did not run"
                                    : "NVML (" + os::nvml_library() + ") does not see this card"));
    add("heat", was_read ? judge_heat() : unread);
    add("power", was_read ? judge_power() : unread);
    add("clocks", was_read ? judge_clocks() : unread);
    add("pcie_link", was_read ? judge_link() : unread, floors_.pcie_width > 0);
    add("pcie_replays", has_nvml ? judge_replays() : unread);
    add("nvlink", has_nvml ? judge_nvlinks() : unread);
    add("neighbours", has_nvml ? judge_neighbours() : unread);
    add("ecc", has_nvml ? with_memory_figures(judge_ecc()) : unread, floors_.requires_ecc);
    add("licence", has_nvml ? judge_licence() : unread);
    add("xid", judge_xids());
    add("all_cards", facts_.machine ? judge_cards(*facts_.machine) : unread);
    if (!floors_.gpu_name.empty()) {
      add("expected_gpu", facts_.gpu.cuda ? judge_name() : unread, true);
    }
    return findings_;
  }

 private:
  void add(const char* name, Finding finding, bool is_required = false) {
    finding.name = name;
    if (is_required && finding.outcome == report::Outcome::kSkip) {
      finding.exit_status = Status::kFailed;
    }
    findings_.push_back(finding);
  }

  // This is the skip of a check that applies to the card and could not run.
  Finding unchecked(const std::string& reason) const {
    return skipped(reason, floors_.fails_on_warning ? Status::kFailed : Status::kSuccess);
  }

  Finding judge_heat() const {
    const std::optional<double> hottest = load_.highest(&GpuReading::temperature_c);
    std::string concern = load_.heat_concern();
    if (concern.empty() && hottest >= kTooHotCelsius) {
      concern =
          fmt::format("the card reached {}: check fans and airflow", sensor_text(hottest, "C"));
    }
    if (!load_.gives_reasons()) {
      return with_figures(concern.empty()
                              ? unchecked("the card does not say what limits its clocks")
                              : warned(concern),
                          {{"temperature_c", hottest}});
    }
    return with_figures(
        load_.is_overheated()
            ? failed(concern)
            : warned_if(concern, "no slowdown for heat; at most " + sensor_text(hottest, "C")),
        {{"temperature_c", hottest},
         {"slowed_share", load_.share_limited_by(nvidia::nvml::kThermal)}});
  }

  Finding judge_power() const {
    namespace nvml = nvidia::nvml;
    const std::optional<double> watts = load_.median(&GpuReading::power_watts);
    const std::string text = fmt::format(
        "{} under a limit of {}{}", sensor_text(watts, "W"),
        sensor_text(before_.power_limit_watts, "W"),
        load_.is_at_ordinary_power_cap() ? "; to reach the default limit is ordinary" : "");
    Finding finding = unchecked("the card does not say what limits its clocks");
    if (load_.gives_reasons()) {
      const std::string concern = load_.power_concern();
      finding = with_figures(
          load_.is_braked() || load_.is_held_by_a_false_power_reading()
              ? failed(concern.empty() ? "the hardware slowed the card most of the time" : concern)
              : warned_if(concern, text),
          {{"capped_share", load_.share_limited_by(nvml::kPowerCap)},
           {"slowed_share", load_.share_limited_by(nvml::kPowerBrake | nvml::kHardwareSlowdown)}});
    }
    return with_figures(finding, {{"watts", watts}, {"limit_watts", before_.power_limit_watts}});
  }

  Finding judge_clocks() const {
    const std::optional<double> sm = load_.median(&GpuReading::sm_clock_mhz);
    const std::optional<double> memory = load_.median(&GpuReading::memory_clock_mhz);
    if (!sm || !before_.max_sm_clock_mhz) {
      return unchecked("the card does not give its clocks");
    }
    const std::string text =
        fmt::format("SM {:.0f} of {:.0f} MHz, memory {} of {}", *sm, *before_.max_sm_clock_mhz,
                    sensor_text(memory, "MHz"), sensor_text(before_.max_memory_clock_mhz, "MHz"));
    return with_figures(warned_if(load_.clock_concern(), text),
                        {{"sm_clock_mhz", sm},
                         {"max_sm_clock_mhz", before_.max_sm_clock_mhz},
                         {"memory_clock_mhz", memory},
                         {"max_memory_clock_mhz", before_.max_memory_clock_mhz}});
  }

  Finding judge_link() const {
    const std::vector<GpuReading> readings = facts_.link_readings();
    const GpuUnderLoad load{before_, readings};
    const nvidia::PcieLink link = load.link();
    if (link.width == 0) {
      return unchecked("the card does not give its link");
    }
    const std::string text = nvidia::link_text(link) + " under load, ";
    return with_figures(
        link.width < floors_.pcie_width
            ? failed(fmt::format("{}narrower than --min_pcie_width={}", text, floors_.pcie_width))
            : warned_if(load.link_concern(), text + "of " + nvidia::link_text(before_.best_link)),
        {{"generation", link.generation},
         {"width", link.width},
         {"best_generation", before_.best_link.generation},
         {"best_width", before_.best_link.width}});
  }

  Finding judge_replays() const {
    if (!before_.pcie_replays || !after_.pcie_replays) {
      return skipped("the card does not count its PCIe replays");
    }
    const double replays = std::max(*after_.pcie_replays - *before_.pcie_replays, 0.0);
    const double minutes = 1 + facts_.burn_in.value.value_or(BurnIn{}).seconds / 60;
    const std::string text =
        fmt::format("{:.0f} during the run, and {:.0f} before it", replays, *before_.pcie_replays);
    return with_figures(replays > kMaxReplaysPerMinute * minutes
                            ? warned(text + ": the link damages packets; reseat the card and riser")
                            : passed(text),
                        {{"new", replays}, {"earlier", before_.pcie_replays}});
  }

  // A card without its bridge has all links down, and so has one with MIG on.
  Finding judge_nvlinks() const {
    const int up = after_.nvlinks_up;
    const int all = up + after_.nvlinks_down;
    const std::string text = fmt::format("{} of {} NVLinks are up", up, all);
    const bool is_on_a_board = facts_.gpu.name().find("SXM") != std::string::npos ||
                               facts_.gpu.name().find("HBM3") != std::string::npos;
    Finding finding = passed(all == 0 ? "this card has none" : text);
    if (up < before_.nvlinks_up) {
      finding =
          failed(text + ", and more were before the run: have the card and its links checked");
    } else if (up == 12 && all == 18 && !is_on_a_board &&
               facts_.gpu.name().find("H100") != std::string::npos) {
      finding = passed(text + ", which is all that the bridges of this card carry");
    } else if (up > 0 && up < all) {
      finding = warned(text + ": reset the GPU, and check its bridges or the fabric manager");
    } else if (up < all) {
      finding = is_on_a_board && !before_.is_mig &&
                        before_.virtualization == nvidia::Virtualization::kNone
                    ? warned(text + ": reset the GPU, and check the fabric manager")
                    : skipped(text + ", as without a bridge, in a VM with one card, or with MIG");
    }
    return with_figures(finding, {{"up", up}, {"down", all - up}});
  }

  Finding judge_neighbours() const {
    const std::string concern = load_.neighbour_concern();
    if (before_.is_mig) {
      return skipped(
          "a MIG instance, judged by its own SMs; its users cannot be told from the card's");
    }
    if (concern.empty() && before_.virtualization == nvidia::Virtualization::kVirtualGpu) {
      return skipped("a vGPU cannot see the other VMs on its card");
    }
    return with_figures(
        warned_if(concern, "nothing else was seen using the card"),
        {{"processes", before_.reading.process_ids.size()}, {"used_bytes", before_.used_bytes}});
  }

  // Without persistence mode, the counts since the driver was loaded start afresh with each
  // program. The lifetime counts do not.
  std::optional<double> new_errors(uint64_t EccErrors::*kind) const {
    std::optional<double> most;
    for (const auto counts : {&ManagedGpu::ecc_errors, &ManagedGpu::lifetime_ecc_errors}) {
      const std::optional<double> earlier = count_of(before_.*counts, kind);
      const std::optional<double> later = count_of(after_.*counts, kind);
      if (earlier && later && facts_.gpu_after) {
        most = std::max(most.value_or(0), *later - *earlier);
      }
    }
    return most;
  }

  Finding with_memory_figures(const Finding& finding) const {
    return with_figures(
        finding,
        {{"new_corrected_errors", new_errors(&EccErrors::corrected)},
         {"new_uncorrected_errors", new_errors(&EccErrors::uncorrected)},
         {"lifetime_corrected_errors", count_of(after_.lifetime_ecc_errors, &EccErrors::corrected)},
         {"lifetime_uncorrected_errors",
          count_of(after_.lifetime_ecc_errors, &EccErrors::uncorrected)},
         {"rows_remapped_for_corrected", count_of(after_.remapped_rows, &EccErrors::corrected)},
         {"rows_remapped_for_uncorrected", count_of(after_.remapped_rows, &EccErrors::uncorrected)},
         {"retired_pages", after_.retired_pages}});
  }

  Finding judge_ecc() const {
    const std::optional<double> uncorrected = new_errors(&EccErrors::uncorrected);
    if (uncorrected > 0) {
      return failed(fmt::format(
          "uncorrected memory errors during the run: {}. Have the card replaced", *uncorrected));
    }
    for (const ManagedGpu* gpu : {&after_, &before_}) {
      if (const std::string fault = memory_fault(*gpu); !fault.empty()) {
        return failed(fault);
      }
    }
    if (!before_.has_ecc_on.value_or(before_.ecc_errors.has_value())) {
      const std::string state = before_.has_ecc_on ? "ECC is off" : "the card has no ECC";
      return floors_.requires_ecc ? failed(state + ", and --require_ecc was given")
                                  : skipped(state);
    }
    if (!uncorrected) {
      return unchecked("the card does not give its ECC counts");
    }
    if (const double corrected = new_errors(&EccErrors::corrected).value_or(0); corrected > 0) {
      return warned(fmt::format(
          "corrected memory errors during the run: {}. Watch whether they grow", corrected));
    }
    const uint64_t earlier = std::max(after_.lifetime_ecc_errors.value_or(EccErrors{}).uncorrected,
                                      after_.remapped_rows.value_or(EccErrors{}).uncorrected);
    return earlier > 0 ? warned(fmt::format("uncorrected memory errors in the card's life: {}. "
                                            "None is new; watch whether they grow",
                                            earlier))
                       : passed("no new memory errors");
  }

  Finding judge_licence() const {
    for (const ManagedGpu* gpu : {&before_, &after_}) {
      if (const std::string concern = licence_concern(*gpu); !concern.empty()) {
        return failed(concern);
      }
    }
    if (before_.licence == nvidia::Licence::kUnknown) {
      return unchecked("the driver does not give this vGPU's licence: see 'nvidia-smi -q'");
    }
    return passed(before_.licence == nvidia::Licence::kHeld ? "the vGPU is licensed"
                                                            : "this card needs none");
  }

  // A reset may have cured an earlier fault. Most of the other Xids are a program's fault.
  Finding judge_xids() const {
    const auto& [since_boot, during] = facts_.xids;
    if (!during) {
      return skipped(facts_.stop_reason(
          fmt::format("they cannot be read here; {} has them", os::kSystem.gpu_log)));
    }
    const std::vector<int> earlier = of_hardware(since_boot.value_or(std::vector<int>()));
    Finding finding = passed(since_boot ? "none during the run, and no hardware fault in the log"
                                        : "none during the run; reading earlier ones needs root");
    if (!of_hardware(*during).empty()) {
      finding = failed(xid_list(*during) + " during the run: reset the GPU, and have it checked");
    } else if (!earlier.empty()) {
      finding = warned(xid_list(earlier) + " before the run: reset the GPU, unless that was done");
    } else if (!during->empty()) {
      finding = warned(xid_list(*during) + " during the run, which needs no reset by itself");
    }
    return with_figures(
        finding,
        {{"new", during->size()},
         {"earlier_faults", since_boot ? std::optional<double>(earlier.size()) : std::nullopt}});
  }

  // A container or a Slurm job sees all cards on the PCI bus, and is given only some of them.
  Finding judge_cards(const nvidia::GpuMachine& machine) const {
    if (!machine.nvml.broken_gpus.empty()) {
      return with_figures(failed(join(machine.nvml.broken_gpus, "; "), Status::kDevice),
                          {{"broken", machine.nvml.broken_gpus.size()}});
    }
    const bool has_nvml = machine.nvml.problem.empty();
    const bool sees_all = !machine.system.in_container && !machine.system.under_slurm &&
                          (has_nvml || !machine.visible_devices);
    for (const nvidia::Gpu& gpu : machine.gpus()) {
      if (sees_all && !gpu.cuda && !gpu.nvml) {
        return warned(fmt::format("{} at PCI address {} cannot be used: {}", gpu.name(),
                                  gpu.address(), why_unusable(machine, gpu)));
      }
    }
    return has_nvml ? with_figures(passed("no card is lost or unpowered"), {{"broken", 0}})
                    : unchecked("NVML (" + os::nvml_library() + ") does not see this card");
  }

  Finding judge_name() const {
    const std::string name = facts_.gpu.name();
    return lower_case(name).find(lower_case(floors_.gpu_name)) != std::string::npos
               ? passed(name)
               : failed(fmt::format("the card is {}, and --expect_gpu is {}", quote(name),
                                    quote(floors_.gpu_name)));
  }

  const ValidationFacts& facts_;
  const Floors& floors_;
  ManagedGpu before_;
  ManagedGpu after_;
  GpuUnderLoad load_;
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> judge_health(const ValidationFacts& facts, const Floors& floors) {
  return HealthJudge(facts, floors).findings();
}

}  // namespace cnnbench
