#pragma once

#include "backend/cuda/autotune/tuning_cache.h"
#include "backend/cuda/engines/engine.h"

namespace cnnbench::cuda {

// The autotuner picks an engine for each convolution problem by timing candidates on the card.
//
// 1. If the cache has a winner for this card and these libraries, that engine is used. An engine
//    that was compiled at run time is loaded from its saved plan.
// 2. Otherwise the libraries' leading candidates are built (candidates.h) and timed on random data
//    (engine_ranking.h), for as long as the budget allows (tuning_budget.h).
// 3. The fastest engine whose result is right wins. For a plain problem, one without an epilogue,
//    the result is cross-checked with an engine of another family, and the fp64 reference settles
//    any doubt. An engine with a fused epilogue must be faster than the plain winner followed by
//    our own kernel, and must agree with their result.
//
// The autotuner also picks the variant of each batch norm (batch_norm_tuner.h). Failures that it
// works around are added to the notes and faults of `report`.
std::unique_ptr<EngineChooser> make_autotuner(TuningCache& cache, const StreamContext& context,
                                              cudaStream_t idle_stream,
                                              const PrepareOptions& options, Choices& report);

// This chooser needs no card. It takes the first engine that cuDNN's heuristics offer and cuDNN can
// plan.
std::unique_ptr<EngineChooser> make_heuristic_chooser(const Card& card,
                                                      const PrepareOptions& options,
                                                      std::vector<std::string>& notes);

}  // namespace cnnbench::cuda
