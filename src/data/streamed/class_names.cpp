#include "data/streamed/class_names.h"

#include <set>

#include <algorithm>
#include "error/error.h"
#include "os/text_file.h"
#include "text/words.h"

namespace cnnbench {
namespace {

constexpr size_t kMaxClassNamesBytes = size_t{8} << 20;
constexpr int64_t kOutputsWithBackground = 1001;

bool names_all(const ClassNames& names, int64_t outputs) {
  return std::ssize(names) == outputs ||
         (outputs == kOutputsWithBackground && std::ssize(names) == outputs - 1);
}

}  // namespace

ClassNames read_class_names(const std::string& path, int64_t outputs) {
  std::string text = read_text_file(path, kMaxClassNamesBytes);
  // Windows ends a line with CR and LF, and old Macs with CR alone.
  if (text.find('\n') == std::string::npos) {
    std::ranges::replace(text, '\r', '\n');
  }
  text.erase(text.find_last_not_of(" \t\r\n") + 1);
  ClassNames names;
  std::set<std::string> seen;
  for (const std::string& line : split(text, '\n')) {
    const std::string& name =
        names.emplace_back(printable(trimmed(line.substr(0, line.find_last_not_of(" \t\r") + 1))));
    if (name.empty() || !seen.insert(name).second) {
      refuse("line {} of {} {}", names.size(), quote(path),
             name.empty() ? "is empty" : "repeats the class " + quote(name));
    }
  }
  if (!names_all(names, outputs)) {
    refuse(
        "{} names {} classes, and the model has {}: give one name a line, in the order of its "
        "outputs",
        quote(path), names.size(), outputs);
  }
  names.insert(names.begin(), outputs - names.size(), "");
  return names;
}

ClassNames number_classes(ClassNames found, const std::string& folder, int64_t outputs,
                          bool must_be_all) {
  if (found.empty()) {
    refuse("{} has no folders with images in it.{}", quote(folder), kSortingAdvice);
  }
  if (must_be_all && !names_all(found, outputs)) {
    refuse(
        "{} has {} classes, and the model has {}, so their labels are not known: give "
        "--class_names=FILE, with the folders' names in the order of the model's outputs.{}",
        quote(folder), found.size(), outputs, found.size() == 1 ? kSortingAdvice : "");
  }
  // Folders that are named for their labels, as 0 to 999, sort as text into another order.
  const auto is_number = [](const std::string& name) {
    return name.find_first_not_of("0123456789") == std::string::npos;
  };
  if (must_be_all && std::ranges::all_of(found, is_number) &&
      !std::ranges::is_sorted(found, {}, &std::string::size)) {
    refuse(
        "the folders in {} are numbered, and their order is not known: give --class_names=FILE, "
        "with their names in the order of the model's outputs",
        quote(folder));
  }
  const int64_t background =
      outputs == kOutputsWithBackground || outputs == std::ssize(found) + 1 ? 1 : 0;
  if (background + std::ssize(found) > outputs) {
    refuse("{} has {} classes, and the model has {}", quote(folder), found.size(),
           outputs - background);
  }
  std::ranges::transform(found, found.begin(), printable);
  found.insert(found.begin(), background, "");
  return found;
}

}  // namespace cnnbench
