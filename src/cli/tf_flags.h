#pragma once

#include <string>

#include "cli/flags.h"

// The flags of tf_cnn_benchmarks that are read and not honoured.
namespace cnnbench::cli {

// Null for any other name.
const Flag* find_unhonoured_flag(const std::string& name);

// Refuses a flag that would change what is measured, unless it has its default value.
void refuse_unsupported_flags(const Arguments& arguments);

// One line that names the given flags that only tuned TensorFlow, or nothing.
std::string ignored_flags_line(const Arguments& arguments);

}  // namespace cnnbench::cli
