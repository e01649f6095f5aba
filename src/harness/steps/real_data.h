#pragma once

#include <string>

#include "data/streamed/image_source.h"
#include "plan/training.h"

namespace cnnbench {

// The data of a run. It is empty for synthetic data.
struct RealData {
  std::string folder{};
  std::string name{};
  ImageSourcePointer stream{};      // it feeds the timed steps if Input::stream is set
  ImageSourcePointer validation{};  // a resident one is also tested at the end of every run
  Normalisation normalisation{};
  StreamSettings settings{};
  std::string normalisation_name{};  // empty if it goes without saying
  int64_t unread_validation_images = 0;
  std::string kind{};  // see DataFolder::kind
};

}  // namespace cnnbench
