#include "backend/cuda/autotune/tuning_cache.h"

#include "error/error.h"
#include "os/files.h"
#include "os/host.h"
#include "os/output_file.h"
#include "os/text_file.h"
#include "text/words.h"

// The first line of the main file identifies the card and the libraries. Each further line holds a
// key and its entry, separated by tabs. Each compiled plan has a file of its own. Every file ends
// in a hash of its text: an engine from the cache is not checked again, so a file that has changed
// must not be used.
namespace cnnbench::cuda {
namespace {

constexpr size_t kMaxCacheBytes = size_t{16} << 20;
constexpr size_t kMaxDisturbedRetries = 3;

std::string identity_of(const DeviceInfo& device) {
  std::string text =
      fmt::format("cnnbench engines 3, {}, {} multiprocessors", device.name, device.sm_count);
  for (const auto& [library, version] : device.libraries) {
    text += fmt::format(", {} {}", library, version);
  }
  return text;
}

// Returns a file's text without its last line, which must be the hash of that text.
std::string read_hashed(const std::string& path) {
  std::string text = read_text_file(path, kMaxCacheBytes);
  std::erase(text, '\r');
  text.erase(text.find_last_not_of('\n') + 1);
  const size_t end = text.rfind('\n');
  if (end == std::string::npos || text.substr(end + 1) != hash_of(text.substr(0, end))) {
    refuse("{} is damaged", path);
  }
  return text.substr(0, end);
}

}  // namespace

TuningCache::TuningCache(const DeviceInfo& device) : identity_(identity_of(device)) {
  if (const std::string folder = os::cache_folder(); !folder.empty()) {
    path_ = os::joined(folder, fmt::format("engines-{}.tsv", hash_of(identity_)));
  }
  if (!os::exists(path_)) {
    return;
  }
  try {
    load();
  } catch (const Error& error) {
    entries_.clear();
    notes_.push_back(
        fmt::format("Engines were timed again, as their cache was of no use: {}.", error.what()));
  }
}

void TuningCache::load() {
  const std::vector<std::string> lines = split(read_hashed(path_), '\n');
  if (lines.empty() || lines[0] != identity_) {
    refuse("{} is from another card", path_);
  }
  for (const std::string& line : lines) {
    if (const std::vector<std::string> fields = split(line, '\t'); fields.size() == 6) {
      const auto number = [&](int i) { return leading_number(fields[i]).value_or(0); };
      entries_.try_emplace(fields[0], Entry{fields[1], number(2), static_cast<size_t>(number(3)),
                                            number(4), number(5) != 0});
    }
  }
}

void TuningCache::save(const std::string& path, const std::string& text) {
  if (path_.empty()) {
    return;
  }
  try {
    os::make_folders(os::cache_folder());  // the write reports any failure
    os::write_file(path, text + "\n" + hash_of(text) + "\n");
  } catch (const Error& error) {
    path_.clear();
    notes_.push_back(
        fmt::format("The choice of engines is not kept for the next run: {}. "
                    "CNNBENCH_CACHE names another folder.",
                    error.what()));
  }
}

const TuningCache::Entry* TuningCache::find(const std::string& key) const {
  const auto found = entries_.find(key);
  if (found == entries_.end()) {
    return nullptr;
  }
  const bool is_due = found->second.was_disturbed && !own_disturbed_.contains(key) &&
                      own_disturbed_.size() < kMaxDisturbedRetries;
  return is_due ? nullptr : &found->second;
}

void TuningCache::enter(const std::string& key, const Entry& entry) {
  try {
    load();  // picks up entries that another run has added
  } catch (const Error&) {
    // There is no file yet, or a damaged one that is about to be replaced.
  }
  entries_[key] = entry;
  if (entry.was_disturbed) {
    own_disturbed_.insert(key);
  }
  std::string text = identity_;
  for (const auto& [name, e] : entries_) {
    text += fmt::format("\n{}\t{}\t{:.9f}\t{}\t{}\t{:d}", name, e.engine, e.seconds,
                        e.workspace_bytes, e.cut_short_at_seconds, e.was_disturbed);
  }
  save(path_, text);
}

std::string TuningCache::plan_path(const std::string& key) const {
  return fmt::format("{}/plan-{}.txt", os::cache_folder(), hash_of(identity_ + key));
}

std::string TuningCache::find_plan(const std::string& key) const {
  try {
    return path_.empty() ? "" : read_hashed(plan_path(key));
  } catch (const Error&) {
    return "";
  }
}

void TuningCache::enter_plan(const std::string& key, const std::string& serialized) {
  save(plan_path(key), serialized);
}

}  // namespace cnnbench::cuda
