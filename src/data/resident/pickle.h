#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

// Reads Python's pickles of protocols 2 to 5 as data. A call is recorded, and nothing is ever run.
namespace cnnbench {

constexpr size_t kMaxPickledValues = 1'000'000;

struct Pickled {
  enum class Kind { kOther, kInteger, kText, kSequence, kDictionary, kCall };

  Kind kind = Kind::kOther;
  int64_t integer = 0;
  std::string_view text{};  // the bytes of a text, or the bare name of a function or class
  // A dictionary's keys and values alternate. A call has its function, its arguments as a
  // sequence, and then any state that it was given.
  std::vector<const Pickled*> items{};

  // Refuses an item that is not there.
  const Pickled& at(size_t index) const;
  // Returns the name of the function, or "" if this is no call.
  std::string_view called() const { return kind == Kind::kCall ? items[0]->text : ""; }
  // Returns a dictionary's value, or null.
  const Pickled* find(std::string_view key) const;
};

class Pickle {
 public:
  // The bytes must outlive the pickle. A refusal gives the cause, and not the file's name.
  explicit Pickle(std::string_view bytes);

  const Pickled& top() const { return *top_; }

 private:
  std::deque<Pickled> values_;
  const Pickled* top_;
};

// A NumPy array of whole numbers, in C order.
struct PickledArray {
  std::vector<int64_t> shape;
  size_t item_bytes = 1;
  std::string bytes;
};

// Takes an array or a NumPy scalar, in any of the forms that NumPy writes.
PickledArray read_pickled_array(const Pickled& value);

// Takes a list or an array of whole numbers.
std::vector<int64_t> read_pickled_integers(const Pickled& value);

}  // namespace cnnbench
