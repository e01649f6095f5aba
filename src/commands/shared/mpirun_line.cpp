#include "commands/shared/mpirun_line.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "text/words.h"

namespace cnnbench::commands {
namespace {

std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("-_=.,:/+%").find(letter) != std::string_view::npos;
  };
  if (std::ranges::all_of(word, is_plain)) {
    return word;
  }
  return "'" + join(split(word, '\''), "'\\''") + "'";
}

// Returns a list like "a:8,b:8". A host with several workers is named once, with all their slots.
std::string host_slots(const Words& workers, int64_t gpus) {
  Words hosts;
  for (const std::string& worker : workers) {
    hosts.push_back(worker.substr(0, worker.rfind(':')));
  }
  Words slots;
  for (const std::string& host : hosts) {
    const std::string slot = fmt::format("{}:{}", host, gpus * std::ranges::count(hosts, host));
    if (std::ranges::count(slots, slot) == 0) {
      slots.push_back(slot);
    }
  }
  return join(slots, ",");
}

}  // namespace

std::string mpirun_line(const std::string& worker_hosts, const Words& given) {
  int64_t gpus = 1;
  Words flags;
  for (const std::string& word : given) {
    const size_t equals = word.find('=');
    const std::string name = word.substr(0, equals);
    if (name == "--num_gpus") {
      gpus = static_cast<int64_t>(cli::number_in(word.substr(equals + 1)).value_or(1));
    } else if (name != "--variable_update") {
      flags.push_back(shell_word(word));
    }
  }
  flags.emplace_back("--variable_update=horovod");
  const Words workers = cli::read_list("worker_hosts", worker_hosts);
  return fmt::format("mpirun -np {} -H {} --bind-to none cnnbench {}", gpus * std::ssize(workers),
                     shell_word(host_slots(workers, gpus)), join(flags, " "));
}

}  // namespace cnnbench::commands
