#pragma once

#include "backend/cuda/autotune/tuning_cache.h"
#include "backend/cuda/engines/engine.h"

namespace cnnbench::cuda {

// The autotuner picks an engine for each convolution problem by timing candidates on the card.
//
// 1. If the cache has a winner for this card and these libraries, that engine is used. An engine
//    that was compiled at run time is loaded from its saved plan.
// 2. Otherwise a search finds the fastest engine whose result is right (engine_search.h). Each
//    search gets a share of the time (tuning_budget.h), and the plain problems come first.
// 3. The time that is then left goes to the searches that were cut short.
//
// The autotuner also picks the variant of each batch norm (batch_norm_tuner.h). Failures that it
// works around are added to the notes and faults of `report`.
std::unique_ptr<EngineChooser> make_autotuner(TuningCache& cache, const StreamContext& context,
                                              cudaStream_t idle_stream,
                                              const PrepareOptions& options, Choices& report);

// This chooser needs no card and no driver. It takes cuDNN's first choice that fits.
std::unique_ptr<EngineChooser> make_heuristic_chooser(const Card& card,
                                                      const PrepareOptions& options);

}  // namespace cnnbench::cuda
