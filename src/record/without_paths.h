#pragma once

#include "record/record.h"

// A path tells the names of users and projects, so what is made to be shared has only last names.
namespace cnnbench::record {

// Cuts each path in a message down to its last name. A path is quoted, or else is a word that
// starts at a root.
std::string without_paths(const std::string& message);

void remove_paths(Record& run);

}  // namespace cnnbench::record
