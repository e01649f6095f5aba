#include "cli/normalize.h"

#include <algorithm>
#include <deque>
#include <set>

#include "cli/pasted_text.h"
#include "error/error.h"
#include "os/environment.h"
#include "os/system.h"
#include "os/text_file.h"
#include "text/words.h"

namespace cnnbench::cli {
namespace {

using Syntax = Flag::Syntax;

constexpr size_t kMaxFlagFileBytes = size_t{64} << 10;
constexpr int kMaxFlagFileDepth = 8;
constexpr size_t kMaxFlagFiles = 64;

// A shell leaves the tilde of --flagfile=~/flags as it is, and Abseil expands it.
std::string with_home_folder(const std::string& path) {
  const std::string home = os::environment(os::kSystem.home_variable);
  return (path.starts_with("~/") || path.starts_with("~\\")) && !home.empty()
             ? home + path.substr(1)
             : path;
}

std::vector<Word> flag_file_words(const std::string& path, int depth) {
  std::string content = read_text_file(path, kMaxFlagFileBytes);
  for (size_t i = 0; i < content.size(); ++i) {
    content[i] = content[i] == '\r' && content[i + 1] != '\n' ? '\n' : content[i];
  }
  std::vector<Word> words;
  for (int number = 1; const std::string& line : split(content, '\n')) {
    const std::string place = fmt::format("{}, line {}: ", quote(path), number++);
    for (std::string& text : words_of_line(line)) {
      words.push_back({std::move(text), place, depth});
    }
  }
  return words;
}

class Normalizer {
 public:
  explicit Normalizer(const Flags& flags) : flags_(flags) {}

  NormalWords read(const Words& words, const auto& accept_other) {
    for (const std::string& text : words) {
      unread_.push_back({text});
    }
    std::vector<Word> others;
    while (!unread_.empty()) {
      const Word word = take();
      at_place_of(word, [&] {
        if (!is_flag(word.text) || !read_flag(word)) {
          others.push_back(word);
        }
      });
    }
    for (const Word& word : others) {
      if (!is_flag(word.text) || !may_be_unknown_.contains(flag_name(word.text))) {
        at_place_of(word, [&] { accept_other(word.text); });
        normal_.push_back(word);
      }
    }
    return {normal_, flag_files_};
  }

 private:
  static void at_place_of(const Word& word, const auto& work) {
    try {
      work();
    } catch (const Error& error) {
      fail(error.status(), "{}{}", word.place, error.what());
    }
  }

  Word take() {
    Word word = std::move(unread_.front());
    unread_.pop_front();
    return word;
  }

  // Returns false if the flag is unknown.
  bool read_flag(const Word& word) {
    const Flag* flag = find_flag(flags_, flag_name(word.text));
    if (flag == nullptr) {
      return read_negated_flag(word);
    }
    const size_t equals = word.text.find('=');
    const bool has_value = equals != std::string::npos;
    const std::string value = has_value ? word.text.substr(equals + 1) : value_after(*flag);
    if (value.empty() && !flag->may_be_empty && (has_value || flag->takes_value())) {
      refuse("--{} needs a value", flag->name);
    }
    if (flag->syntax == Syntax::kFlagFile) {
      flag->check(value);
      read_flag_file(value, word.depth + 1);
    } else {
      add({word.text, word.place, word.depth, !has_value}, *flag, value);
    }
    for (const std::string& name : flag->name == "undefok" ? split(value, ',') : Words()) {
      may_be_unknown_.insert({flag_name("--" + name), flag_name("--no" + name)});
    }
    return true;
  }

  // --noflag and --no_flag turn a boolean flag off.
  bool read_negated_flag(const Word& word) {
    const std::string name = flag_name(word.text);
    const size_t prefix = name.starts_with("no_") ? 3 : 2;
    const Flag* flag = name.starts_with("no") ? find_flag(flags_, name.substr(prefix)) : nullptr;
    if (flag == nullptr || flag->syntax != Syntax::kBoolean) {
      return false;
    }
    if (word.text.find('=') != std::string::npos) {
      refuse("--{} takes no value: write it alone, or --{}=true or false", name, flag->name);
    }
    add(word, *flag, "false");
    return true;
  }

  // Returns the value of a flag that was written without '='.
  std::string value_after(const Flag& flag) {
    const std::string next = unread_.empty() ? "--" : unread_.front().text;
    if (flag.syntax == Syntax::kBoolean && boolean_in(next).has_value()) {
      refuse("'--{0} {1}' would not set the flag: write --{0}={1}", flag.name, next);
    }
    if (!flag.takes_value()) {
      return flag.syntax == Syntax::kBoolean ? "true" : "";
    }
    if (next.starts_with("--")) {
      refuse("--{} needs a value", flag.name);
    }
    return take().text;
  }

  void read_flag_file(const std::string& path, int depth) {
    if (depth > kMaxFlagFileDepth) {
      refuse("flag files are nested more than {} deep. Does {} include itself?", kMaxFlagFileDepth,
             quote(path));
    }
    flag_files_.push_back(with_home_folder(path));
    if (flag_files_.size() > kMaxFlagFiles) {
      refuse("more than {} flag files are read", kMaxFlagFiles);
    }
    const std::vector<Word> words = flag_file_words(flag_files_.back(), depth);
    unread_.insert(unread_.begin(), words.begin(), words.end());
  }

  void add(const Word& origin, const Flag& flag, const std::string& value) {
    normal_.push_back({"--" + flag.name, origin.place, origin.depth, origin.stood_apart});
    normal_.push_back({value, origin.place});
  }

  const Flags& flags_;
  std::deque<Word> unread_;
  std::vector<Word> normal_;
  Words flag_files_;
  std::set<std::string> may_be_unknown_;
};

}  // namespace

bool is_flag(const std::string& word) {
  return word.size() > 1 && word[0] == '-';
}

std::string flag_name(const std::string& word) {
  std::string name = word.substr(0, word.find('=')).substr(word.starts_with("--") ? 2 : 1);
  std::ranges::replace(name, '-', '_');
  return name;
}

const Flag* find_flag(const Flags& flags, const std::string& name) {
  const auto found = std::ranges::find_if(flags, [&](const Flag& flag) {
    return flag.name == name || std::ranges::count(flag.aliases, name) > 0;
  });
  return found == flags.end() ? nullptr : &*found;
}

NormalWords normalize(const Words& words, const Flags& flags,
                      const std::function<void(const std::string&)>& accept_other) {
  return Normalizer(flags).read(words, accept_other);
}

}  // namespace cnnbench::cli
