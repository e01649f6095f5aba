#pragma once

#include "backend/cuda/engine.h"
#include "backend/cuda/tuning_cache.h"

namespace cnnbench::cuda {

// The autotuner picks an engine for each product by timing candidates on the card.
//
// 1. If the cache has a winner for this card and these libraries, that is taken. A compiled engine
//    is loaded from its saved plan.
// 2. Otherwise the libraries' leading candidates are built (candidates.h) and timed on random data
//    (engine_ranking.h), for as long as the budget allows (tuning_budget.h).
// 3. The fastest one whose result is right wins. A plain product is compared with an engine of
//    another family, and the fp64 reference settles any doubt. A fused product must be faster than
//    the plain winner followed by our own kernel, and agree with them.
//
// What goes wrong on the way and is worked around is added to `notes`.
std::unique_ptr<EngineChooser> make_autotuner(TuningCache& cache, const Lane& lane,
                                              cudaStream_t idle_stream,
                                              const PrepareOptions& options,
                                              std::vector<std::string>& notes);

// Takes the first engine that cuDNN's heuristics offer and cuDNN can plan, with no card at hand.
std::unique_ptr<EngineChooser> make_forecaster(const Card& card, const PrepareOptions& options,
                                               std::vector<std::string>& notes);

}  // namespace cnnbench::cuda
