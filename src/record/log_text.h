#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "record/record.h"

// The words and figures that tf_cnn_benchmarks prints.
namespace cnnbench::record {

using Text = std::string_view;

constexpr const char* kDigits = "0123456789";

// Removes colour codes, and turns each run of tabs, spaces and no-break spaces into one space.
std::string plain_line(Text raw);

// Returns the text after `label`, if the label is at the start of a word.
std::optional<Text> after(Text line, Text label);
Text before(Text text, Text mark);

// Returns zero if the text does not start with a number that a run could print.
double figure_in(Text text);

// Returns the rank in Open MPI's "[1,3]<stdout>:", MPICH's "[3] " or Slurm's "3: ", or else zero.
int rank_of(Text line);

// Turns a name that the original prints, such as lenet5, into that of its --model.
std::string model_flag_of(Text printed);

// These read the value of the header's line of that name.
void read_dataset(Text value, Record& run);
void read_mode(Text value, Record& run);
void read_devices(Text value, Record& run);

// Returns the failure that a line reports. With `is_sure`, words that other output has too, such as
// "Error:", do not count.
std::optional<Failure> crash_in(Text line, bool is_sure);

// Returns what a command line of tf_cnn_benchmarks.py says of its run. The batch size is zero if
// the command leaves it to the model.
std::optional<Record> run_of_command(Text line);

}  // namespace cnnbench::record
