#pragma once

#include "backend/cuda/engine.h"

namespace cnnbench::cuda {

// Times the libraries' leading candidates on the card, and takes the fastest whose result agrees
// with another engine's. What goes wrong on the way and is worked around is added to `notes`.
std::unique_ptr<EngineChooser> make_tuner(const DeviceInfo& device, const Lane& lane,
                                          const PrepareOptions& options,
                                          std::vector<std::string>& notes);

// Takes the first engine that cuDNN's heuristics offer and cuDNN can plan, with no card at hand.
std::unique_ptr<EngineChooser> make_forecaster(const Card& card, const PrepareOptions& options);

}  // namespace cnnbench::cuda
