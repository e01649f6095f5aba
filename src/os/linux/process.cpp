#include "os/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "error/error.h"
#include "os/host.h"
#include "os/stopwatch.h"
#include "os/terminal.h"

namespace cnnbench::os {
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

std::vector<char*> c_strings(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) {
    pointers[i] = words[i].data();
  }
  return pointers;
}

// The link is run, not its target, so that a rebuild cannot change the program midway. `prepare`
// runs in the child, and says whether it succeeded.
pid_t start_child(std::vector<std::string> words, std::vector<std::string> environment,
                  const std::function<bool()>& prepare) {
  constexpr const char* kOwnProgram = "/proc/self/exe";
  words.insert(words.begin(), executable_file());
  // Of two settings of a variable, the first counts.
  for (char** setting = environ; *setting != nullptr; ++setting) {
    environment.emplace_back(*setting);
  }
  const std::vector<char*> argv = c_strings(words);
  const std::vector<char*> envp = c_strings(environment);
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) {
    fail_to_start();
  }
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() == parent && prepare()) {
      execve(kOwnProgram, argv.data(), envp.data());
    }
    _exit(127);
  }
  return child;
}

// A child ignores SIGPIPE, as this process does.
int signal_for_child(int signal) {
  return signal == SIGPIPE ? SIGTERM : signal;
}

void await_end(pid_t child, ProcessResult& result) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  result.exit_status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  result.signal = WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "";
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

unsigned process_id() {
  return static_cast<unsigned>(getpid());
}

void pause_briefly() {
  usleep(100);
}

ProcessResult run_own_program(const std::vector<std::string>& arguments,
                              const std::function<void()>& waiting) {
  Pipe output;
  Pipe errors;
  const pid_t child = start_child(arguments, {}, [&] {
    return dup2(output.writer(), STDOUT_FILENO) >= 0 && dup2(errors.writer(), STDERR_FILENO) >= 0;
  });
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
      passed_on = kill(child, signal_for_child(interrupt_signal())) == 0;
    }
  }
  await_end(child, result);
  return result;
}

struct OwnProgram::Child {
  pid_t id;  // zero once it has been waited for
};

OwnProgram::OwnProgram(const std::vector<std::string>& arguments,
                       const std::vector<std::string>& environment, int descriptor)
    : child_(std::make_unique<Child>(Child{start_child(
          arguments, environment, [&] { return fcntl(descriptor, F_SETFD, 0) == 0; })})) {}

// A process that is stuck inside a driver survives SIGKILL, so the wait has a time limit.
OwnProgram::~OwnProgram() {
  constexpr double kMaxSeconds = 2;
  kill();
  const Stopwatch stopwatch;
  while (child_->id != 0 && waitpid(child_->id, nullptr, WNOHANG) == 0 &&
         stopwatch.seconds() < kMaxSeconds) {
    usleep(1000);
  }
}

void OwnProgram::interrupt(int signal) const {
  if (child_->id != 0) {
    ::kill(child_->id, signal_for_child(signal));
  }
}

void OwnProgram::kill() const {
  interrupt(SIGKILL);
}

ProcessResult OwnProgram::wait() {
  ProcessResult result;
  await_end(std::exchange(child_->id, 0), result);
  return result;
}

}  // namespace cnnbench::os
