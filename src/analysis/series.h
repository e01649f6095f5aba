#pragma once

#include <string>
#include <vector>

#include "record/facets.h"

// Groups runs by configuration, and makes the labels that tables show for them.
namespace cnnbench::analysis {

using record::Record;

// The runs of one configuration: the same work, precision, device and host. Never empty.
struct Series {
  std::vector<Record> finished;    // oldest first
  std::vector<Record> unfinished;  // failed or cut short
  size_t older_runs = 0;           // those that newest_runs has left out

  const Record& example() const { return finished.empty() ? unfinished.back() : finished.back(); }
};

// The result is ordered by model, batch size, device and precision.
std::vector<Series> group_runs(std::vector<Record> runs);

// Lists what makes two runs' speeds incomparable, such as "batch size 8 against 64". A setting that
// either run does not state is assumed to be equal.
std::vector<std::string> work_differences(const Record& a, const Record& b);

std::vector<double> speeds_of(const std::vector<Record>& runs);

// The medians of a GPU's figures, over the runs that have them.
struct Efficiency {
  std::optional<double> watts{};
  std::optional<double> images_per_joule{};
  std::optional<double> temperature_c{};
  std::optional<double> peak_share{};
};

Efficiency typical_efficiency(const std::vector<Record>& runs);

// Says what the runs' logs left open, and warns of repeats that may not be repeats.
std::vector<std::string> remarks_on(const Series& series);

// Returns a label like "resnet50", plus the data set, mode and optimizer if they are unusual.
std::string model_label(const record::Config& config);
// Returns "64" or "64 (max)".
std::string batch_label(const record::Config& config);
// Returns a label like "resnet50, batch 64".
std::string work_label(const record::Config& config);
// Returns a label like "Tesla P40" or "AMD EPYC, 2 threads". It is equal for devices of one kind,
// whatever their number and place.
std::string card_label(const Record& run);

// Returns a label like "Tesla P40", "Tesla P40 (gpu:1)", "2 x Tesla P40" or "AMD EPYC, 2 threads".
std::string device_label(const Record& run);
// Returns a label with the device and the precision.
std::string setup_label(const Record& run);

// Whether the run failed for a batch that does not fit, or a precision that the device lacks. That
// is a finding and not a fault.
bool is_beyond_device(const Record& run);

// Says why an unfinished run has no result.
std::string unfinished_reason(const Record& run);

}  // namespace cnnbench::analysis
