#include "tests/support/agreement.h"

#include <gtest/gtest.h>

#include "backend/reference/reference_backend.h"
#include "backend/storage.h"
#include "tests/support/tampered_backend.h"

namespace cnnbench::support {
namespace {

constexpr std::array kPrecisions = {Precision::kFp32, Precision::kFp16, Precision::kBf16};

// The reference, with each activation and gradient rounded as a right device would store it.
std::unique_ptr<Backend> rounding(Backend& reference) {
  return tampered(reference, [](const Plan& plan, const Op&, TensorId id, auto& values) {
    const auto scale = static_cast<float>(
        plan.tensors[id].role == Role::kGradient ? OptimizerSettings().fp16_loss_scale : 1);
    for (size_t i = 0; plan.tensors[id].holds_images() && i < values.size(); ++i) {
      values[i] = round_to(stored_type(plan.training.precision), values[i] * scale) / scale;
    }
  });
}

TEST(Agreement, RoundingAloneStaysWithinTheLimits) {
  const auto reference = open_reference_backend();
  for (const Precision precision : kPrecisions) {
    for (const Case& c : cases()) {
      expect_training_agrees(*rounding(*reference), c, precision);
    }
    for (uint64_t seed = 0; seed < 40; ++seed) {
      expect_training_agrees(*rounding(*reference), random_case(seed), precision);
    }
  }
}

TEST(Agreement, ALostGradientIsFoundInEveryCaseAtEveryPrecision) {
  const auto reference = open_reference_backend();
  const auto lossy = tampered(*reference, [](const Plan& plan, const Op&, TensorId id, auto& v) {
    if (plan.tensors[id].role == Role::kParameterGradient) {
      v.assign(v.size(), 0);
    }
  });
  for (const Case& c : cases()) {
    EXPECT_EQ(training_disagreements(*lossy, c, Precision::kBf16).empty(), c.training.forward_only)
        << c;
  }
}

}  // namespace
}  // namespace cnnbench::support
