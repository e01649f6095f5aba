#pragma once

#include "backend/cuda/engines/engine.h"

// TensorFlow's padding can be larger below and to the right of an image than above and to the left.
// cuDNN withdraws its best dgrad engines for such padding, and offers them for the same convolution
// of an input that includes the difference. An engine for that form writes the larger gradient into
// its workspace, and one more launch crops it.
namespace cnnbench::cuda {

// Returns that form of a plain dgrad, or nothing if its padding is even.
std::optional<ConvProblem> with_padded_input(const ConvProblem& problem);

// Turns a candidate or an engine for with_padded_input(problem) into one for `problem`.
Candidate cropped(const ConvProblem& problem, Candidate candidate);
Engine cropped(const ConvProblem& problem, Engine engine);

// The name of such an engine ends in this setting.
constexpr const char* kPaddedInput = "padded input)";

}  // namespace cnnbench::cuda
