#include "backend/cuda/tuning_cache.h"

#include <filesystem>

#include "error/error.h"
#include "system/host.h"
#include "system/kernel_files.h"
#include "system/output_file.h"
#include "text/text_file.h"
#include "text/words.h"

// The file's lines are its identity, then "key, engine, seconds" with tabs between, then a hash of
// all that. An engine from the file is not checked again, so a file that has changed is not used.
namespace cnnbench::cuda {
namespace {

constexpr size_t kMostCacheBytes = size_t{16} << 20;

// FNV-1a.
std::string hash_of(const std::string& text) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const unsigned char letter : text) {
    hash = (hash ^ letter) * 0x100000001B3;
  }
  return fmt::format("{:016x}", hash);
}

std::string identity_of(const DeviceInfo& device) {
  std::string text = fmt::format("cnnbench engines 1, {}, {} multiprocessors", device.name,
                                 device.multiprocessors);
  for (const auto& [library, version] : device.libraries) {
    text += fmt::format(", {} {}", library, version);
  }
  return text;
}

}  // namespace

TuningCache::TuningCache(const DeviceInfo& device, std::vector<std::string>& notes)
    : identity_(identity_of(device)), notes_(notes) {
  if (const std::string folder = system::cache_folder(); !folder.empty()) {
    path_ = fmt::format("{}/engines-{}.tsv", folder, hash_of(identity_));
  }
  if (std::error_code absent; !std::filesystem::exists(path_, absent)) {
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
  std::string text = read_text_file(path_, kMostCacheBytes);
  std::erase(text, '\r');
  std::vector<std::string> lines = split(text, '\n');
  std::erase(lines, "");
  const std::string hash = lines.empty() ? "" : lines.back();
  lines.resize(lines.empty() ? 0 : lines.size() - 1);
  if (lines.empty() || lines[0] != identity_ || hash != hash_of(join(lines, "\n"))) {
    refuse("{} is damaged or from another card", path_);
  }
  for (const std::string& line : lines) {
    if (const std::vector<std::string> fields = split(line, '\t'); fields.size() == 3) {
      entries_[fields[0]] = {fields[1], system::leading_number(fields[2]).value_or(0)};
    }
  }
}

void TuningCache::save() {
  std::string text = identity_;
  for (const auto& [key, entry] : entries_) {
    text += fmt::format("\n{}\t{}\t{:.9f}", key, entry.engine, entry.seconds);
  }
  std::error_code reported_by_the_write;
  std::filesystem::create_directories(system::cache_folder(), reported_by_the_write);
  system::write_file(path_, text + "\n" + hash_of(text) + "\n");
}

const TuningCache::Entry* TuningCache::find(const std::string& key) const {
  const auto found = entries_.find(key);
  return found == entries_.end() ? nullptr : &found->second;
}

void TuningCache::enter(const std::string& key, const Entry& entry) {
  try {
    load();  // what another run has added meanwhile
  } catch (const Error&) {
    // There is no file yet, or a damaged one that is about to be replaced.
  }
  entries_[key] = entry;
  try {
    if (!path_.empty()) {
      save();
    }
  } catch (const Error& error) {
    path_.clear();
    notes_.push_back(
        fmt::format("The choice of engines is not kept for the next run: {}. "
                    "CNNBENCH_CACHE names another folder.",
                    error.what()));
  }
}

}  // namespace cnnbench::cuda
