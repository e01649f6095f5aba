#include "backend/cuda/field.h"

#include <utility>

namespace cnnbench::cuda {
namespace {

// An engine that is compiled at run time takes about a second in every run, so one is tried, and
// only for a product of this many multiplications, unless there is no other.
constexpr int64_t kLeastWorkToCompile = 50'000'000;

// It can take seconds on a large convolution, though it is often the best for a depthwise one.
constexpr const char* kNaiveFamily = "cuDNN 0";

}  // namespace

Field::Field(const Product& product, size_t workspace_limit, std::set<std::string> skipped)
    : product_(product),
      workspace_limit_(workspace_limit),
      skipped_(std::move(skipped)),
      may_compile_(product.terms() * product.result().size() >= kLeastWorkToCompile) {}

bool Field::admits(const Candidate& candidate) {
  const std::string family = family_of(candidate.name);
  if (skipped_.contains(family) || !seen_.insert(candidate.name).second ||
      (family == kNaiveFamily && product_.groups == 1 && has_witness())) {
    return false;
  }
  const bool is_needed = ways_.empty() && product_.epilogue == Epilogue::kNone;
  return !candidate.compiles || std::exchange(may_compile_, false) || is_needed;
}

void Field::take(const std::function<std::vector<Candidate>()>& list, int count) {
  try {
    for (const Candidate& candidate : list()) {
      const std::optional<Engine> engine =
          count > 0 && admits(candidate) ? candidate.build() : std::nullopt;
      if (engine && engine->workspace_bytes > workspace_limit_) {
        ++too_large_;
      } else if (engine) {
        ways_.push_back({*engine, true});
        families_.insert(family_of(engine->name));
        --count;
      }
    }
  } catch (const Error& error) {
    if (!can_go_on_after(error)) {
      throw;
    }
    last_failure_ = error.what();
  }
}

NoEngine Field::why_empty() const {
  return {product_, too_large_, last_failure_};
}

}  // namespace cnnbench::cuda
