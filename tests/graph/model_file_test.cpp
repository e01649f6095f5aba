#include "graph/model_file.h"

#include <gtest/gtest.h>

#include "models/zoo.h"
#include "tests/support/cases.h"

namespace cnnbench {
namespace {

TEST(ModelFile, EveryModelReadsBackTheSame) {
  std::vector<Model> models = zoo::all_models();
  std::vector<support::Case> cases = support::cases();
  for (uint64_t seed = 0; seed < 100; ++seed) {
    cases.push_back(support::random_case(seed));
  }
  for (const support::Case& c : cases) {
    models.push_back({c.name + " \"é\" \\", "custom", 3, c.training.optimizer.schedule, c.graph});
  }
  for (const Model& model : models) {
    EXPECT_TRUE(parse_model(model_json(model)) == model) << model.name;
  }
}

TEST(ModelFile, AbsentKeysTakeTheDocumentedDefaults) {
  const Model model = parse_model(R"({"format": 1, "name": "m", "input": [8, 8, 3], "classes": 2,
    "layers": [{"name": "a", "type": "conv", "filters": 4, "kernel": 3},
               {"name": "b", "type": "batch_norm"},
               {"name": "c", "type": "max_pool", "kernel": 2},
               {"name": "d", "type": "lrn"},
               {"name": "e", "type": "dropout"},
               {"name": "f", "type": "dense", "units": 2}]})");
  Graph graph({8, 8, 3});
  graph.add("a", layer::Conv{4, {{3, 3}, {1, 1}, kSame}, 1, true});
  graph.add("b", layer::BatchNorm{1e-5, 0.9, true});
  graph.add("c", layer::Pool{Pooling::kMax, {{2, 2}, {1, 1}, kValid}});
  graph.add("d", layer::Lrn{5, 1, 1, 0.5});
  graph.add("e", layer::Dropout{0.5});
  graph.add("f", layer::Dense{2, true});
  EXPECT_TRUE(model == (Model{"m", "custom", 32, {.rates = {0.005}}, graph}));
}

TEST(ModelFile, SamePaddingPutsTheOddPixelBelowAndRight) {
  EXPECT_EQ(margins({{3, 3}, {2, 2}, kSame}, {112, 7, 1}), (Margins{0, 1, 1, 1}));
  EXPECT_EQ(margins({{1, 4}, {2, 1}, kSame}, {8, 8, 1}), (Margins{0, 0, 1, 2}));
}

}  // namespace
}  // namespace cnnbench
