#pragma once

#include "backend/backend.h"
#include "tests/support/cases.h"

// What every back end must do with every case.
namespace cnnbench::support {

// Each operation agrees with the reference on the inputs that it really had.
void expect_check_passes(Backend& backend, const Case& c, Precision precision,
                         const PrepareOptions& options = {});

// Trains several steps as the benchmark does, and says where losses, parameters or running
// statistics part from the reference's. The tolerances allow for ReLUs that rounding flips, so this
// finds faults of wiring, lifetimes and state, and `check` those of arithmetic.
std::vector<std::string> training_disagreements(Backend& backend, const Case& c,
                                                Precision precision,
                                                const PrepareOptions& options = {});

void expect_training_agrees(Backend& backend, const Case& c, Precision precision,
                            const PrepareOptions& options = {});

// `check` on the stem of a ResNet whose gammas are positive, negative and zero. Where a gamma is
// negative, the largest output comes from the smallest input.
void expect_pooled_norm_takes_any_gamma(Backend& backend, Precision precision,
                                        LayoutRequest layout);

// Evaluation during training writes new parameters into an executable that has already run.
void expect_weights_are_prepared_again(Backend& backend);

}  // namespace cnnbench::support
