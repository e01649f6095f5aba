#include "distributed/local_process_group.h"

#include <cstdio>
#include <cstdlib>

#include "os/channel.h"
#include "os/environment.h"
#include "os/process.h"
#include "os/terminal.h"
#include "text/words.h"

namespace cnnbench {
namespace {

// The launcher sets this variable to "rank,size,file descriptor".
constexpr const char* kRankVariable = "CNNBENCH_RANK";

// The first byte of a rank's message gives its kind. The second byte of an error is its exit
// status.
constexpr char kGather = 'g';
constexpr char kError = 'e';
constexpr char kGoodbye = 'f';

class LocalProcessGroup : public ProcessGroup {
 public:
  LocalProcessGroup(int rank, int size, int descriptor)
      : rank_(rank), size_(size), launcher_(descriptor) {}
  ~LocalProcessGroup() override { launcher_.send({kGoodbye}); }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  std::vector<std::string> all_gather(const std::string& mine) override {
    launcher_.send(kGather + mine);
    std::vector<std::string> all(size_);
    for (std::string& said : all) {
      std::optional<std::string> message = launcher_.receive();
      if (!message) {
        fail(Status::kDevice, "the process that started the ranks has gone");
      }
      said = std::move(*message);
    }
    return all;
  }

  void start_all_reduce(std::span<float> /*values*/) override {
    refuse("CPUs exchange gradients only under mpirun");
  }
  bool all_reduces_are_done() override { return true; }

  [[noreturn]] void abandon(const Error& error) override {
    std::fflush(nullptr);
    launcher_.send(std::string{kError, static_cast<char>(error.status())} + error.what());
    std::_Exit(static_cast<int>(error.status()));
  }

 private:
  int rank_;
  int size_;
  os::Channel launcher_;
};

class Launcher {
 public:
  Launcher(const std::vector<std::string>& arguments, const std::vector<RankStart>& starts) {
    for (const RankStart& start : starts) {
      auto [ours, theirs] = os::Channel::connected_pair();
      std::vector<std::string> environment = start.environment;
      environment.push_back(fmt::format("{}={},{},{}", kRankVariable, ranks_.size(), starts.size(),
                                        theirs.descriptor()));
      auto process = std::make_unique<os::OwnProgram>(arguments, environment, theirs.descriptor());
      ranks_.push_back({fmt::format("rank {} ({})", ranks_.size(), start.device), std::move(ours),
                        std::move(process)});
    }
  }

  int serve() {
    for (bool passed_on = false; !std::ranges::all_of(ranks_, &Rank::has_ended);) {
      std::vector<const os::Channel*> channels;
      std::ranges::transform(ranks_, std::back_inserter(channels), [](const Rank& rank) {
        return rank.has_ended ? nullptr : &rank.channel;
      });
      for (const size_t i : os::ready_channels(channels)) {
        listen_to(ranks_[i]);
      }
      if (os::interrupt_signal() != 0 && !std::exchange(passed_on, true)) {
        for (const Rank& rank : ranks_) {
          rank.process->interrupt(os::interrupt_signal());
        }
      }
    }
    return status_;
  }

  // All ranks are killed before any is waited for, since each takes a while to release its GPU.
  ~Launcher() {
    for (const Rank& rank : ranks_) {
      rank.process->kill();
    }
  }

 private:
  struct Rank {
    std::string name;
    os::Channel channel;
    std::unique_ptr<os::OwnProgram> process;
    std::optional<std::string> said{};
    bool said_goodbye = false;
    bool has_ended = false;
  };

  void listen_to(Rank& rank) {
    const std::optional<std::string> message = rank.channel.receive();
    if (!message) {
      reap(rank);
    } else if (message->front() == kError) {
      fail(static_cast<Status>(message->at(1)), "{}: {}", rank.name, message->substr(2));
    } else if (message->front() == kGoodbye) {
      rank.said_goodbye = true;
    } else {
      rank.said = message->substr(1);
      answer_if_all_sent();
    }
  }

  void answer_if_all_sent() {
    if (!std::ranges::all_of(ranks_, [](const Rank& rank) { return rank.said.has_value(); })) {
      return;
    }
    for (Rank& sender : ranks_) {
      const std::string said = std::exchange(sender.said, std::nullopt).value_or("");
      for (const Rank& receiver : ranks_) {
        receiver.channel.send(said);
      }
    }
  }

  void reap(Rank& rank) {
    const os::ProcessResult end = rank.process->wait();
    rank.has_ended = true;
    if (!rank.said_goodbye || !end.signal.empty()) {
      const int interrupt = os::interrupt_signal();
      fail(interrupt != 0 ? static_cast<Status>(128 + interrupt) : Status::kDevice,
           "{} {}, so the job is ended", rank.name,
           end.signal.empty() ? fmt::format("left with status {}", end.exit_status)
                              : "died of a signal (" + end.signal + ")");
    }
    status_ = std::max(status_, end.exit_status);
  }

  std::vector<Rank> ranks_;
  int status_ = 0;
};

}  // namespace

int run_local_process_group(const std::vector<std::string>& arguments,
                            const std::vector<RankStart>& ranks) {
  os::catch_interrupts();
  return Launcher(arguments, ranks).serve();
}

std::unique_ptr<ProcessGroup> join_local_process_group() {
  const std::vector<std::string> place = split(os::environment(kRankVariable), ',');
  if (place.size() != 3) {
    return nullptr;
  }
  return std::make_unique<LocalProcessGroup>(std::stoi(place[0]), std::stoi(place[1]),
                                             std::stoi(place[2]));
}

}  // namespace cnnbench
