#pragma once

#include "cli/flags.h"

// Users of tf_cnn_benchmarks write flags by Abseil's rules, which CLI11 does not follow:
// -flag value, --noflag, hyphens for underscores, and --flagfile=FILE for the flags in a file.
namespace cnnbench::cli {

struct Word {
  std::string text;
  std::string place{};       // a message prefix like "'flags.txt', line 3: " for a flag file
  int depth = 0;             // how deeply that flag file is nested
  bool stood_apart = false;  // for a flag: its value came as the next word
};

struct NormalWords {
  std::vector<Word> words;
  Words flag_files;
};

// Rewrites each of `flags` as two words, "--name" and its value, and replaces each flag file by
// its contents. An unknown flag that --undefok names is dropped. Every other word is passed to
// `accept_other`, which may refuse it, and is kept.
NormalWords normalize(const Words& words, const Flags& flags,
                      const std::function<void(const std::string&)>& accept_other);

bool is_flag(const std::string& word);

// Returns "batch_size" for "--batch-size=8".
std::string flag_name(const std::string& word);

// Returns null if no flag has this name or alias.
const Flag* find_flag(const Flags& flags, const std::string& name);

}  // namespace cnnbench::cli
