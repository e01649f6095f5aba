#pragma once

namespace cnnbench::os {

// The release and, in a build from git, the commit: "0.1.0 (1a2b3c4)".
const char* version();

// A text that changes whenever a header that the program and its modules share changes.
const char* build_identity();

}  // namespace cnnbench::os
