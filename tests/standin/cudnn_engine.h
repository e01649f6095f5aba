// Which engines the card has for a graph, and how they differ.
#pragma once

#include <optional>
#include <vector>

#include "cudnn_problem.h"

namespace standin {

// The values are the engines' global indices.
enum class Engine : std::int64_t {
  kFallback,
  kPlain,
  kTiled,
  kWorkspace,
  kTensorCore,
  kNeverFinalises,
  kCount
};

// In the order of the heuristics, which is not that of speed.
std::vector<Engine> engines_for(const std::optional<Problem>& problem);

std::size_t workspace_bytes(Engine engine, const Problem& problem);
double cost_us(Engine engine, const Problem& problem);
bool is_fastest(Engine engine, const Problem& problem);
// Applies the faults and quirks that make an engine's result wrong.
void spoil(Engine engine, const Problem& problem, Values& values);

}  // namespace standin
