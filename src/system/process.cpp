#include "system/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "error/error.h"
#include "system/terminal.h"

namespace cnnbench::system {
namespace {

[[noreturn]] void fail_to_start() {
  fail(Status::kFailed, "cannot start a process: {}", std::strerror(errno));
}

class Pipe {
 public:
  Pipe() {
    if (pipe2(ends_.data(), O_CLOEXEC) != 0) {
      fail_to_start();
    }
  }
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe() {
    close(ends_[0]);
    close_writer();
  }

  int reader() const { return ends_[0]; }
  int writer() const { return ends_[1]; }
  void close_writer() {
    if (ends_[1] >= 0) {
      close(ends_[1]);
      ends_[1] = -1;
    }
  }

 private:
  std::array<int, 2> ends_{};
};

// The link is run, not its target, so that a rebuild cannot change the program midway.
pid_t start_child(std::vector<std::string> words, const Pipe& output, const Pipe& errors) {
  constexpr const char* kOwnProgram = "/proc/self/exe";
  std::error_code no_proc;
  words.insert(words.begin(), std::filesystem::read_symlink(kOwnProgram, no_proc));
  std::vector<char*> argv(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) {
    argv[i] = words[i].data();
  }
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) {
    fail_to_start();
  }
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() == parent && dup2(output.writer(), STDOUT_FILENO) >= 0 &&
        dup2(errors.writer(), STDERR_FILENO) >= 0) {
      execv(kOwnProgram, argv.data());
    }
    _exit(127);
  }
  return child;
}

// At the end of the stream the descriptor is made negative, which `poll` passes over.
void read_some(pollfd& stream, std::string& text) {
  if (stream.revents == 0) {
    return;
  }
  std::array<char, 65536> block{};
  const ssize_t count = read(stream.fd, block.data(), block.size());
  if (count > 0) {
    text.append(block.data(), count);
  } else if (count == 0 || errno != EINTR) {
    stream.fd = -1;
  }
}

}  // namespace

ProcessResult run_own_program(const std::vector<std::string>& arguments,
                              const std::function<void()>& waiting) {
  Pipe output;
  Pipe errors;
  const pid_t child = start_child(arguments, output, errors);
  output.close_writer();
  errors.close_writer();
  ProcessResult result;
  std::array<pollfd, 2> streams = {{{output.reader(), POLLIN, 0}, {errors.reader(), POLLIN, 0}}};
  for (bool passed_on = false; streams[0].fd >= 0 || streams[1].fd >= 0; waiting()) {
    if (poll(streams.data(), streams.size(), 100) > 0) {
      read_some(streams[0], result.output);
      read_some(streams[1], result.errors);
    }
    if (interrupt_signal() != 0 && !passed_on) {
      passed_on = kill(child, interrupt_signal()) == 0;
    }
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  result.exit_status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  result.signal = WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "";
  return result;
}

}  // namespace cnnbench::system
