#pragma once

#include <functional>
#include <vector>

#include "graph/model.h"

namespace cnnbench::zoo {

// A model whose graph is built only when it is asked for.
struct Entry {
  std::string name;
  std::string data_name;
  int default_batch_size;
  Schedule learning_rate;
  std::function<Graph()> graph;

  Model build() const { return {name, data_name, default_batch_size, learning_rate, graph()}; }
};

// Each function is in its own file of this folder, and appends one family of models to the zoo.
void add_cifar_resnets(std::vector<Entry>& zoo);
void add_densenets(std::vector<Entry>& zoo);
void add_early_nets(std::vector<Entry>& zoo);
void add_inceptions(std::vector<Entry>& zoo);
void add_mobilenet(std::vector<Entry>& zoo);
void add_official_resnets(std::vector<Entry>& zoo);
void add_perceptrons(std::vector<Entry>& zoo);
void add_resnets(std::vector<Entry>& zoo);
void add_convnext(std::vector<Entry>& zoo);
void add_efficientnets(std::vector<Entry>& zoo);
void add_nasnets(std::vector<Entry>& zoo);
void add_resnexts(std::vector<Entry>& zoo);
void add_ssd(std::vector<Entry>& zoo);
void add_unet(std::vector<Entry>& zoo);
void add_vggs(std::vector<Entry>& zoo);

}  // namespace cnnbench::zoo
