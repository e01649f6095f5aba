#pragma once

#include <string>

#include "data/streamed/image_source.h"
#include "plan/training.h"

namespace cnnbench {

// The flags that say how images are streamed.
struct StreamOptions {
  bool distorts = false;
  int64_t threads = 0;  // for decoding; zero or less gives each rank its share of the host
  bool caches = false;
  bool repeats_first_sample = false;
};

// The data of a run. It is empty for synthetic data.
struct RealData {
  std::string folder{};
  std::string name{};
  ImageSourcePointer stream{};      // it feeds the timed steps if Training::stream is set
  ImageSourcePointer validation{};  // a resident one is also tested at the end of every run
  Normalisation normalisation{};
  StreamOptions options{};
  std::string normalisation_name{};  // empty if it goes without saying
};

}  // namespace cnnbench
