#pragma once

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "tests/support/agreement.h"

namespace cnnbench::support {

// One way for a GPU to run a case.
struct Way {
  Precision precision;
  LayoutRequest layout;
  bool fuse = true;
};

// Every precision in both layouts, and then the unfused plan in each.
inline std::vector<Way> all_ways() {
  std::vector<Way> ways;
  for (const Precision precision :
       {Precision::kFp32, Precision::kFp16, Precision::kTf32, Precision::kBf16}) {
    ways.push_back({precision, LayoutRequest::kNhwc});
    ways.push_back({precision, LayoutRequest::kNchw});
  }
  ways.push_back({Precision::kFp16, LayoutRequest::kNhwc, false});
  ways.push_back({Precision::kFp32, LayoutRequest::kNchw, false});
  return ways;
}

inline void expect_right(Backend& backend, const Case& c, const Way& way) {
  SCOPED_TRACE(fmt::format("{} in {}, {}{}", c.name, to_string(way.precision),
                           way.layout == LayoutRequest::kNhwc ? "NHWC" : "NCHW",
                           way.fuse ? "" : ", unfused"));
  const PrepareOptions options{.fuse = way.fuse, .layout = way.layout};
  expect_check_passes(backend, c, way.precision, options);
  expect_training_agrees(backend, c, way.precision, options);
}

}  // namespace cnnbench::support
