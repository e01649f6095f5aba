#pragma once

#include <set>

#include "backend/cuda/trial.h"

namespace cnnbench::cuda {

// The engines that are worth timing for one product.
class Field {
 public:
  // `skipped` holds families of engines.
  Field(const Product& product, size_t workspace_limit, std::set<std::string> skipped);

  // Builds up to `count` new engines from a library's list. A library that fails to answer has
  // none.
  void take(const std::function<std::vector<Candidate>()>& list, int count);

  const std::vector<Trial::Way>& ways() const { return ways_; }
  // Whether there are two different engines, so that one can confirm the other.
  bool has_witness() const { return families_.size() > 1; }
  NoEngine why_empty() const;

 private:
  bool admits(const Candidate& candidate);

  Product product_;
  size_t workspace_limit_;
  std::set<std::string> skipped_;
  std::set<std::string> seen_;
  std::set<std::string> families_;
  std::vector<Trial::Way> ways_;
  bool may_compile_;
  int too_large_ = 0;
  std::string last_failure_;
};

}  // namespace cnnbench::cuda
