#include "data/resident/pickle.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "error/error.h"
#include "text/words.h"

namespace cnnbench {
namespace {

using PickledKind = Pickled::Kind;

int64_t little_endian(std::string_view bytes) {
  int64_t value = 0;
  std::memcpy(&value, bytes.data(), std::min(bytes.size(), sizeof value));
  return value;
}

// The names in the comments are those of Python's pickletools.
class Unpickler {
 public:
  Unpickler(std::string_view bytes, std::deque<Pickled>& values) : rest_(bytes), values_(values) {}

  const Pickled* run() {
    if (!rest_.starts_with('\x80')) {
      refuse("it is {}", rest_.empty() ? "empty" : "no pickle of protocol 2 or later");
    }
    for (char opcode = take(1)[0]; opcode != '.'; opcode = take(1)[0]) {
      if (++opcodes_ > 4 * kMaxPickledValues || values_.size() > kMaxPickledValues) {
        refuse("it has more than the limit of {} values", with_commas(kMaxPickledValues));
      }
      if (!push_plain(opcode) && !combine(opcode) && !remember(opcode)) {
        refuse("it has the opcode {:#04x}, which plain data does not need",
               static_cast<uint8_t>(opcode));
      }
    }
    return top();
  }

 private:
  std::string_view take(uint64_t count) {
    if (count > rest_.size()) {
      refuse("it is truncated");
    }
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  int64_t take_number(size_t bytes) { return little_endian(take(bytes)); }

  std::string_view take_line() {
    const std::string_view line = take(rest_.find('\n'));
    take(1);
    return line;
  }

  bool push(Pickled value) {
    stack_.push_back(&values_.emplace_back(std::move(value)));
    return true;
  }

  Pickled* top() const {
    if (stack_.empty()) {
      refuse("it is damaged: an opcode lacks its operands");
    }
    return stack_.back();
  }

  std::vector<const Pickled*> pop(size_t count) {
    std::vector<const Pickled*> popped;
    for (; popped.size() < count; stack_.pop_back()) {
      popped.push_back(top());
    }
    std::ranges::reverse(popped);
    return popped;
  }

  std::vector<const Pickled*> pop_to_mark() {
    if (marks_.empty() || marks_.back() > stack_.size()) {
      refuse("it is damaged: an opcode lacks its mark");
    }
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return pop(count);
  }

  bool extend(const std::vector<const Pickled*>& items) {
    top()->items.insert(top()->items.end(), items.begin(), items.end());
    return true;
  }

  bool push_text(size_t length_bytes) {
    return push({.kind = PickledKind::kText, .text = take(take_number(length_bytes))});
  }

  bool push_plain(char opcode) {
    switch (opcode) {
      case 'N':  // NONE
        return push({});
      case 'G':  // BINFLOAT
        return push({.text = take(8).substr(0, 0)});
      case '\x88':  // NEWTRUE
      case '\x89':  // NEWFALSE
        return push({PickledKind::kInteger, opcode == '\x88' ? 1 : 0});
      case 'K':  // BININT1
      case 'M':  // BININT2
        return push({PickledKind::kInteger, take_number(opcode == 'K' ? 1 : 2)});
      case 'J':  // BININT
        return push({PickledKind::kInteger, static_cast<int32_t>(take_number(4))});
      case '\x8a': {  // LONG1
        const std::string_view digits = take(take_number(1));
        const bool fits = digits.size() <= 8 && (digits.empty() || (digits.back() & 0x80) == 0);
        return push({fits ? PickledKind::kInteger : PickledKind::kOther, little_endian(digits)});
      }
      case 'U':     // SHORT_BINSTRING
      case 'C':     // SHORT_BINBYTES
      case '\x8c':  // SHORT_BINUNICODE
        return push_text(1);
      case 'T':  // BINSTRING
      case 'B':  // BINBYTES
      case 'X':  // BINUNICODE
        return push_text(4);
      case '\x8d':  // BINUNICODE8
      case '\x8e':  // BINBYTES8
      case '\x96':  // BYTEARRAY8
        return push_text(8);
      case 'c':  // GLOBAL
        take_line();
        return push({.text = take_line()});
      default:
        return false;
    }
  }

  bool combine(char opcode) {
    switch (opcode) {
      case '(':  // MARK
        marks_.push_back(stack_.size());
        return true;
      case ']':  // EMPTY_LIST
      case ')':  // EMPTY_TUPLE
        return push({PickledKind::kSequence});
      case '}':  // EMPTY_DICT
        return push({PickledKind::kDictionary});
      case 't':  // TUPLE
        return push({.kind = PickledKind::kSequence, .items = pop_to_mark()});
      case '\x85':  // TUPLE1
      case '\x86':  // TUPLE2
      case '\x87':  // TUPLE3
        return push({.kind = PickledKind::kSequence, .items = pop(opcode - '\x84')});
      case 'a':  // APPEND
      case 'b':  // BUILD
        return extend(pop(1));
      case 's':  // SETITEM
        return extend(pop(2));
      case 'e':  // APPENDS
      case 'u':  // SETITEMS
        return extend(pop_to_mark());
      case '\x93':  // STACK_GLOBAL
        return push({.text = pop(2)[1]->text});
      case 'R':  // REDUCE
        return push({.kind = PickledKind::kCall, .items = pop(2)});
      default:
        return false;
    }
  }

  bool remember(char opcode) {
    switch (opcode) {
      case '\x80':  // PROTO
      case '\x95':  // FRAME
        take(opcode == '\x80' ? 1 : 8);
        return true;
      case 'q':  // BINPUT
      case 'r':  // LONG_BINPUT
        memo_[take_number(opcode == 'q' ? 1 : 4)] = top();
        return true;
      case '\x94':  // MEMOIZE
        memo_[std::ssize(memo_)] = top();
        return true;
      case 'h':    // BINGET
      case 'j': {  // LONG_BINGET
        const auto found = memo_.find(take_number(opcode == 'h' ? 1 : 4));
        if (found == memo_.end()) {
          refuse("it is damaged: it refers to a value that it does not have");
        }
        stack_.push_back(found->second);
        return true;
      }
      default:
        return false;
    }
  }

  std::string_view rest_;
  std::deque<Pickled>& values_;
  std::vector<Pickled*> stack_;
  std::vector<size_t> marks_;
  std::map<int64_t, Pickled*> memo_;
  size_t opcodes_ = 0;
};

// Protocol 2 has no bytes, so Python 3 writes a call that encodes a text as Latin-1.
std::string pickled_bytes(const Pickled& value) {
  if (value.called() != "encode") {
    return std::string(value.text);
  }
  const std::string_view utf8 = value.at(1).at(0).text;
  std::string bytes;
  for (size_t i = 0; i < utf8.size(); ++i) {
    const bool is_pair = (utf8[i] & 0x80) != 0 && i + 1 < utf8.size();
    bytes += is_pair ? static_cast<char>((utf8[i] & 3) << 6 | (utf8[i + 1] & 0x3F)) : utf8[i];
    i += is_pair ? 1 : 0;
  }
  return bytes;
}

size_t item_bytes_of(const Pickled& dtype) {
  const std::string_view name = dtype.at(1).at(0).text;
  if (name.size() != 2 || (name[0] != 'u' && name[0] != 'i') ||
      std::string_view("1248").find(name[1]) == std::string_view::npos ||
      dtype.at(2).at(1).text == ">") {
    refuse("it has an array of the type {}, and not of little-endian whole numbers", quote(name));
  }
  return name[1] - '0';
}

}  // namespace

const Pickled& Pickled::at(size_t index) const {
  if (index >= items.size()) {
    refuse("it has a value where a NumPy array should be");
  }
  return *items[index];
}

const Pickled* Pickled::find(std::string_view key) const {
  for (size_t i = 0; kind == Kind::kDictionary && i + 1 < items.size(); i += 2) {
    const Pickled& name = items[i]->called() == "encode" ? items[i]->at(1).at(0) : *items[i];
    if (name.text == key) {
      return items[i + 1];
    }
  }
  return nullptr;
}

Pickle::Pickle(std::string_view bytes) : top_(Unpickler(bytes, values_).run()) {}

PickledArray read_pickled_array(const Pickled& value) {
  const bool has_state = value.called() == "_reconstruct";
  const Pickled& parts = value.at(has_state ? 2 : 1);
  if (value.called() == "scalar") {
    const size_t item_bytes = item_bytes_of(parts.at(0));
    if (parts.at(1).text.size() > item_bytes ||
        (parts.at(1).called() == "encode" && parts.at(1).at(1).at(0).text.size() > 16)) {
      refuse("it has a NumPy number of the wrong size");
    }
    return {{}, item_bytes, pickled_bytes(parts.at(1))};
  }
  if (!has_state && value.called() != "_frombuffer") {
    refuse("it has a value where a NumPy array should be");
  }
  PickledArray array{
      {}, item_bytes_of(parts.at(has_state ? 2 : 1)), pickled_bytes(parts.at(has_state ? 4 : 0))};
  double size = static_cast<double>(array.item_bytes);
  for (const Pickled* extent : parts.at(has_state ? 1 : 2).items) {
    array.shape.push_back(extent->integer);
    size *= static_cast<double>(std::max<int64_t>(extent->integer, 0));
  }
  if (size != static_cast<double>(array.bytes.size())) {
    refuse("it has an array whose shape does not match its {} bytes", array.bytes.size());
  }
  if (array.shape.size() > 1 && (has_state ? parts.at(3).integer != 0 : parts.at(3).text != "C")) {
    refuse("it has an array that is not in C order: save numpy.ascontiguousarray of it");
  }
  return array;
}

std::vector<int64_t> read_pickled_integers(const Pickled& value) {
  std::vector<int64_t> integers;
  if (value.kind != PickledKind::kSequence) {
    const PickledArray array = read_pickled_array(value);
    for (size_t at = 0; at < array.bytes.size() && integers.size() < kMaxPickledValues;
         at += array.item_bytes) {
      integers.push_back(little_endian(std::string_view(array.bytes).substr(at, array.item_bytes)));
    }
    return integers;
  }
  for (const Pickled* item : value.items) {
    if (item->kind != PickledKind::kInteger && item->called() != "scalar") {
      refuse("it has a list with something else than whole numbers");
    }
    integers.push_back(item->kind == PickledKind::kInteger
                           ? item->integer
                           : little_endian(read_pickled_array(*item).bytes));
  }
  return integers;
}

}  // namespace cnnbench
