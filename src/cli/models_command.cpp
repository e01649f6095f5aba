#include <fmt/core.h>

#include "cli/command.h"
#include "cli/output.h"
#include "graph/model_file.h"
#include "models/zoo.h"
#include "text/json_text.h"
#include "text/table.h"
#include "text/words.h"

namespace cnnbench::cli {
namespace {

void list_models(const Output& output, const std::string& data_name) {
  Table table{"lllrrr", {{"Model", "Data", "Input", "Batch", "Parameters", "Forward MACs"}}};
  Json list = Json::array();
  for (const Model& model : zoo::all_models()) {
    if (!data_name.empty() && model.data_name != data_name) {
      continue;
    }
    const Graph& graph = model.graph;
    table.rows.push_back({model.name, model.data_name, to_string(graph[kInputLayer].output),
                          std::to_string(model.default_batch_size), with_commas(graph.parameters()),
                          with_commas(graph.forward_macs())});
    list.push_back({{"name", model.name},
                    {"data_name", model.data_name},
                    {"parameters", graph.parameters()},
                    {"forward_macs", graph.forward_macs()},
                    {"default_batch_size", model.default_batch_size}});
  }
  output.print(aligned_text(table));
  output.write_json(json_text(list));
}

int run_models_command(const Arguments& arguments) {
  const Output output(arguments);
  const std::string data_name = arguments.text("data_name").value_or("");
  if (!arguments.has("export")) {
    list_models(output, data_name);
    return 0;
  }
  const std::string json = model_json(zoo::find_model(*arguments.text("export"), data_name));
  arguments.has("json") ? output.write_json(json) : output.print(json);
  return 0;
}

}  // namespace

Command models_command() {
  return {
      "models",
      "Lists the zoo, or prints one model as JSON.",
      {{"Flags",
        {text_flag("export", "NAME", "print this model as a model file"),
         choice_flag("data_name", {"imagenet", "cifar10", "mnist"}, "only models for this data"),
         json_flag()}}},
      run_models_command};
}

}  // namespace cnnbench::cli
