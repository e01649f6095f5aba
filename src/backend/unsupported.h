#pragma once

#include "error/error.h"

namespace cnnbench {

// A device's libraries have no way to do some work, though the device itself is sound.
class Unsupported : public Error {
 public:
  using Error::Error;
};

}  // namespace cnnbench
