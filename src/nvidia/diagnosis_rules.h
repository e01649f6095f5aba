#pragma once

#include "nvidia/gpu_diagnosis.h"

// The causes and fixes that differ between systems. They judge facts alone, so the rules of both
// are compiled and tested everywhere.
namespace cnnbench::nvidia {

// PCI device numbers rise with the generation.
constexpr int kFirstMaxwellId = 0x1340;
constexpr int kFirstTuringId = 0x1e00;
constexpr int kFirstBlackwellId = 0x2900;

inline bool is_before(const PciCard& card, int first_id) {
  return card.device_id != 0 && card.device_id < first_id;
}

// Each `fault` is a cause with its fix, or is empty if that link works.
struct DiagnosisRules {
  const char* oldest_driver;  // for CUDA 12
  std::string (*absence)(const GpuMachine&);
  std::optional<BrokenLink> (*card_fault)(const PciCard&);
  std::string (*kernel_driver_fault)(const GpuMachine&);
  std::string (*library_fault)(const GpuMachine&);
  // Says where to learn more about a fault of no known cause.
  std::string (*where_to_look)(const GpuMachine&);
};
extern const DiagnosisRules kLinuxRules;
extern const DiagnosisRules kWindowsRules;

// These two faults exist only on Linux.
std::string stub_fault(const Driver& driver);
std::string open_module_fault(const GpuMachine& machine, const PciCard& card);

}  // namespace cnnbench::nvidia
