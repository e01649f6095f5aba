#include "commands/commands.h"
#include "commands/shared/file_rule.h"
#include "commands/shared/job.h"
#include "graph/model_file.h"
#include "models/zoo.h"

namespace cnnbench::commands {
namespace {

struct ModelsOptions {
  std::string exported;
  std::string data_name;
  ImageSize image_size;
  NamedPath json;
};

int run_models_command(const ModelsOptions& options) {
  const Output output(options.json);
  if (!options.exported.empty()) {
    const Model model = zoo::find_model(options.exported, options.data_name, options.image_size);
    require_kept(model.data_files, "the files of --export");
    for (const std::string& note : model_notes({.model = model})) {
      print_message("note: " + note);
    }
    const std::string json = model_json(model);
    options.json.path.empty() ? output.print(json) : output.write_json(json);
    return 0;
  }
  std::vector<Model> models = zoo::all_models();
  const std::string& data = options.data_name;
  std::erase_if(models,
                [&](const Model& model) { return !data.empty() && model.data_name != data; });
  output.deliver(report::models_printout(models));
  return 0;
}

}  // namespace

Command models_command() {
  const auto options = std::make_shared<ModelsOptions>();
  const Flags flags = {
      offering_models(
          text_flag("export", options->exported, "NAME", "print this model as a model file")),
      choice_flag("data_name", options->data_name,
                  {"imagenet", "cifar10", "mnist", "coco", "custom"}, "only models for this data"),
      image_size_flag(options->image_size), json_flag(options->json)};
  return {"models", "Lists the zoo, or prints one model as JSON.", group("Flags", flags),
          [options] { return run_models_command(*options); }};
}

}  // namespace cnnbench::commands
