#pragma once

#include "record/disjoint_sets.h"
#include "record/record.h"
#include "text/words.h"

namespace cnnbench::analysis {

// A record's row of layer times is named "a+b" where those layers ran fused, and two runs may fuse
// differently. This joins the rows of all runs into the smallest sets that every run has timed.
class FusedLayers {
 public:
  void add(const std::vector<record::Record>& runs) {
    for (const record::Record& run : runs) {
      for (const record::Layer& row : run.layers) {
        for (const std::string& name : split(row.name, '+')) {
          if (numbers_.emplace(name, names_.size()).second) {
            names_.push_back(name);
          }
          sets_.join(set_of(row), numbers_.at(name));
        }
      }
    }
  }

  size_t set_of(const record::Layer& row) const {
    return sets_.leader(numbers_.at(row.name.substr(0, row.name.find('+'))));
  }

  // Returns the name of each set, in the order of its first layer.
  std::map<size_t, std::string> names() const {
    std::map<size_t, std::string> joined;
    for (size_t i = 0; i < names_.size(); ++i) {
      std::string& name = joined[sets_.leader(i)];
      name += (name.empty() ? "" : "+") + names_[i];
    }
    return joined;
  }

 private:
  std::map<std::string, size_t> numbers_;
  std::vector<std::string> names_;
  DisjointSets sets_;
};

}  // namespace cnnbench::analysis
