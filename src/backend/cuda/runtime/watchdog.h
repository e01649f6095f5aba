#pragma once

#include "backend/cuda/runtime/captured_graph.h"

// A card that drives a display, and any card under WDDM, is reset when work cannot be preempted in
// time: within two seconds, on Windows. Cards from Pascal on can preempt any kernel. On an older
// card, all that the driver submits at once must stay well below the limit.
namespace cnnbench::cuda {

// Call it when a card is opened. CNNBENCH_WATCHDOG_SECONDS gives a limit other than the default.
void look_for_watchdog(int gpu_index, int compute_capability);

// Whether the card has a watchdog at all, as every card under WDDM does.
bool has_watchdog();

// A quarter of the watchdog's limit, or infinity where there is no such danger.
double safe_launch_seconds();

// WDDM collects launches and submits them as one. Under a watchdog, this submits what is collected.
void submit_collected(cudaStream_t stream);

// A graph is submitted as one, so work that takes too long for that is launched call by call.
void split_if_too_long(CapturedGraph& graph, double seconds);

}  // namespace cnnbench::cuda
