#include <cstdio>
#include <new>

#include "cli/command_line.h"
#include "error/error.h"
#include "system/version.h"

namespace {

using cnnbench::Status;

int run(const std::vector<std::string>& words) {
  const cnnbench::cli::CommandLine line = cnnbench::cli::parse_command_line(words);
  if (line.help != cnnbench::cli::Help::kNone) {
    fmt::print("{}", help_text(*line.command, line.help));
  } else if (line.wants_version) {
    fmt::print("cnnbench {}\n", cnnbench::system::version());
  } else {
    if (!line.warning.empty()) {
      fmt::print(stderr, "cnnbench: {}\n", line.warning);
    }
    return line.command->run(line.arguments);
  }
  return 0;
}

int complain(Status status, const char* message) {
  std::fprintf(stderr, "cnnbench: %s\n", message);
  return static_cast<int>(status);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run({argv + 1, argv + argc});
  } catch (const cnnbench::Error& error) {
    return complain(error.status(), error.what());
  } catch (const std::bad_alloc&) {
    return complain(Status::kOutOfMemory, "the host is out of memory: use a smaller --batch_size");
  } catch (const std::exception& library_error) {
    return complain(Status::kDevice, library_error.what());
  }
}
