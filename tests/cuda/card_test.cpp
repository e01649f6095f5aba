#include "device/choose_device.h"
#include "nvidia/driver.h"
#include "os/gpu_facts.h"
#include "tests/cuda/ways.h"

namespace cnnbench {
namespace {

// A card that is there and does not work fails these tests. Only its absence skips them.
class RealCard : public testing::TestWithParam<support::Case> {
 protected:
  void SetUp() override {
    if (nvidia::ask_driver().gpus.empty() && os::gpu_facts().hardware_sign.empty()) {
      GTEST_SKIP() << "This machine has no NVIDIA GPU.";
    }
  }

  static void expect_right_in_every_way(const support::Case& c) {
    // Never destroyed, since the CUDA runtime may end before a static does.
    static Backend* const card = choose_device(parse_device("gpu")).backend.release();
    for (const support::Way& way : support::all_ways()) {
      const bool needs_ampere =
          way.precision == Precision::kTf32 || way.precision == Precision::kBf16;
      if (!needs_ampere || card->device().compute_capability >= 80) {
        support::expect_right(*card, c, way);
      }
    }
  }
};

TEST_P(RealCard, AgreesWithTheReference) {
  expect_right_in_every_way(GetParam());
}

INSTANTIATE_TEST_SUITE_P(, RealCard, testing::ValuesIn(support::cases()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace cnnbench
