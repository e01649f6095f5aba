#pragma once

#include <vector>

#include "graph/model.h"

namespace cnnbench::zoo {

// One function for each file of this folder. Each appends its family.
void add_perceptrons(std::vector<Model>& models);
void add_resnets(std::vector<Model>& models);
void add_vggs(std::vector<Model>& models);

}  // namespace cnnbench::zoo
