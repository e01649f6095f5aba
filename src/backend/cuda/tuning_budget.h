#pragma once

#include "backend/cuda/runtime.h"

namespace cnnbench::cuda {

// CNNBENCH_TUNING_SECONDS, or 45.
double tuning_seconds();

// Shares tuning_seconds() among the products of one plan. Time that one product leaves unused goes
// to those after it. Compiling engines at run time may take as long again.
//
// Time is read from events on an idle stream. They follow the wall clock, so the host's work counts
// as well as the card's.
class TuningBudget {
 public:
  explicit TuningBudget(cudaStream_t idle_stream);

  // `waiting` counts the products that still have to be tuned, this one included.
  void start_product(size_t waiting);
  // Ask these only before optional work, since a "no" marks the product as cut short. `share` is
  // the part of the product's time within which that work may start.
  bool allows(double share = 1);
  bool allows_compiling();
  bool was_cut_short() const { return was_cut_short_; }

  // The time of `compile` counts as compiling, and not against the product.
  void count_as_compiling(const std::function<void()>& compile);

 private:
  double searching_seconds() const;

  cudaStream_t idle_stream_;
  double total_seconds_ = tuning_seconds();
  Event start_ = make_event(Timing::kOn);
  Event now_ = make_event(Timing::kOn);
  double compiling_seconds_ = 0;
  double product_start_ = 0;
  double product_seconds_ = 0;
  bool was_cut_short_ = false;
};

}  // namespace cnnbench::cuda
