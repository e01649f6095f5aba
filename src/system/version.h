#pragma once

namespace cnnbench::system {

// The release and, in a build from git, the commit: "0.1.0 (1a2b3c4)".
const char* version();

// Changes with every header that the program and its modules share.
const char* build_identity();

}  // namespace cnnbench::system
