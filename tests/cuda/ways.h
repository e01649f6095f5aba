#pragma once

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "os/environment.h"
#include "tests/support/agreement.h"

namespace cnnbench::support {

// Adds to CNNBENCH_WITHOUT while it lives.
class Without {
 public:
  explicit Without(const std::string& names) { setenv(kName, (before_ + "," + names).c_str(), 1); }
  Without(const Without&) = delete;
  Without& operator=(const Without&) = delete;
  ~Without() { setenv(kName, before_.c_str(), 1); }

 private:
  static constexpr const char* kName = "CNNBENCH_WITHOUT";
  std::string before_ = os::environment(kName);
};

// One way for a GPU to run a case.
struct Way {
  Precision precision;
  LayoutRequest layout;
  bool fuse = true;
  const char* without = "";
};

// Every precision in both layouts, the unfused plan in each, and the batch norms that one launch
// would mostly beat.
inline std::vector<Way> all_ways() {
  std::vector<Way> ways;
  for (const Precision precision :
       {Precision::kFp32, Precision::kFp16, Precision::kTf32, Precision::kBf16}) {
    ways.push_back({precision, LayoutRequest::kNhwc});
    ways.push_back({precision, LayoutRequest::kNchw});
  }
  ways.push_back({Precision::kFp16, LayoutRequest::kNhwc, false});
  ways.push_back({Precision::kFp32, LayoutRequest::kNchw, false});
  ways.push_back({Precision::kFp16, LayoutRequest::kNhwc, true, "one_launch"});
  return ways;
}

inline void expect_right(Backend& backend, const Case& c, const Way& way) {
  SCOPED_TRACE(fmt::format("{} in {}, {}{}, without '{}'", c.name, to_string(way.precision),
                           way.layout == LayoutRequest::kNhwc ? "NHWC" : "NCHW",
                           way.fuse ? "" : ", unfused", way.without));
  const Without without(way.without);
  const PrepareOptions options{.fuse = way.fuse, .layout = way.layout};
  expect_check_passes(backend, c, way.precision, options);
  expect_training_agrees(backend, c, way.precision, options);
}

}  // namespace cnnbench::support
