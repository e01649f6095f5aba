#include "cli/training_flags.h"

#include <algorithm>

#include "error/error.h"
#include "text/words.h"

namespace cnnbench::cli {
namespace {

constexpr double kMostRate = 1e6;
constexpr double kMostEpochs = 1e6;
constexpr const char* kPiecewise = "piecewise_learning_rate_schedule";

// tf_cnn_benchmarks takes zero for "not given".
bool is_set(const Arguments& arguments, const char* name) {
  return arguments.number(name).value_or(0) != 0;
}

bool replaces_schedule(const Arguments& arguments) {
  return arguments.has("init_learning_rate") || arguments.has(kPiecewise);
}

bool takes_resnet_base_lr(const Model& model) {
  return model.name.starts_with("resnet") && model.learning_rate.reference_batch_size > 0 &&
         model.learning_rate.rates[0] > 0;
}

Schedule piecewise_schedule(const std::string& text) {
  const std::vector<std::string> pieces = split(text, ';');
  if (pieces.size() % 2 == 0) {
    refuse("--{} must be RATE;EPOCH;RATE... and end with a rate, not {}", kPiecewise, quote(text));
  }
  Schedule schedule{.rates = {}};
  for (size_t i = 0; i < pieces.size(); ++i) {
    const bool is_rate = i % 2 == 0;
    const double most = is_rate ? kMostRate : kMostEpochs;
    const double number = number_in(pieces[i]).value_or(-1);
    if (!(number >= 0 && number <= most)) {
      refuse("--{} has {} where it needs {} from 0 to {:g}", kPiecewise, quote(pieces[i]),
             is_rate ? "a rate" : "an epoch", most);
    }
    (is_rate ? schedule.rates : schedule.boundary_epochs).push_back(number);
  }
  if (!std::ranges::is_sorted(schedule.boundary_epochs)) {
    refuse("the epochs of --{} count from the start and must rise: {}", kPiecewise, quote(text));
  }
  return schedule;
}

void require_one_kind_of_schedule(const Arguments& arguments) {
  const bool initial = arguments.has("init_learning_rate");
  const bool span = is_set(arguments, "num_epochs_per_decay");
  const bool factor = is_set(arguments, "learning_rate_decay_factor");
  const bool minimum = is_set(arguments, "minimum_learning_rate");
  if (arguments.has(kPiecewise) && (initial || span || factor || minimum)) {
    refuse(
        "--{} sets every rate, so it goes with none of --init_learning_rate, "
        "--num_epochs_per_decay, --learning_rate_decay_factor and --minimum_learning_rate",
        kPiecewise);
  }
  if ((span || factor || minimum) && !(initial && span && factor)) {
    refuse(
        "{} needs all of --init_learning_rate, --num_epochs_per_decay and "
        "--learning_rate_decay_factor",
        minimum ? "--minimum_learning_rate" : "a decaying rate");
  }
}

Schedule own_schedule(const Arguments& arguments, const Model& model) {
  Schedule schedule = model.learning_rate;
  if (is_set(arguments, "resnet_base_lr") && takes_resnet_base_lr(model)) {
    for (double& rate : schedule.rates) {
      rate = rate / model.learning_rate.rates[0] * *arguments.number("resnet_base_lr");
    }
  }
  return schedule;
}

Schedule read_schedule(const Arguments& arguments, const Model& model) {
  require_one_kind_of_schedule(arguments);
  if (!replaces_schedule(arguments)) {
    return own_schedule(arguments, model);
  }
  Schedule schedule = arguments.has(kPiecewise)
                          ? piecewise_schedule(*arguments.text(kPiecewise))
                          : Schedule{.rates = {*arguments.number("init_learning_rate")}};
  schedule.warmup_epochs = arguments.number("num_learning_rate_warmup_epochs").value_or(0);
  if (is_set(arguments, "num_epochs_per_decay")) {
    schedule.decay_epochs = *arguments.number("num_epochs_per_decay");
    schedule.decay_factor = *arguments.number("learning_rate_decay_factor");
    schedule.minimum = arguments.number("minimum_learning_rate").value_or(0);
  }
  return schedule;
}

void read_optimizer(const Arguments& arguments, Training& training) {
  training.optimizer =
      named<Optimizer>(kOptimizerNames, arguments.text("optimizer").value_or("sgd"));
  for (const auto& [name, setting] : {std::pair{"momentum", &training.momentum},
                                      {"rmsprop_decay", &training.rmsprop_decay},
                                      {"rmsprop_momentum", &training.rmsprop_momentum},
                                      {"rmsprop_epsilon", &training.rmsprop_epsilon},
                                      {"adam_beta1", &training.adam_beta1},
                                      {"adam_beta2", &training.adam_beta2},
                                      {"adam_epsilon", &training.adam_epsilon},
                                      {"weight_decay", &training.weight_decay},
                                      {"gradient_clip", &training.gradient_clip}}) {
    *setting = arguments.number(name).value_or(*setting);
  }
  if (training.adam_beta1 == 1 || training.adam_beta2 == 1) {
    refuse("--adam_beta{} must be below 1", training.adam_beta1 == 1 ? 1 : 2);
  }
  if (arguments.number("gradient_clip") == 0) {
    refuse("--gradient_clip=0 would erase every gradient: leave it out for no clipping");
  }
}

LossScale read_loss_scale(const Arguments& arguments) {
  LossScale scale{.automatic = arguments.is_on("fp16_enable_auto_loss_scale")};
  if (is_set(arguments, "fp16_loss_scale")) {
    scale.initial = *arguments.number("fp16_loss_scale");
  }
  scale.steps_to_double = static_cast<int>(
      arguments.integer("fp16_inc_loss_scale_every_n").value_or(scale.steps_to_double));
  return scale;
}

}  // namespace

FlagGroup training_flags() {
  return {
      "Training",
      {choice_flag("optimizer", {kOptimizerNames.begin(), kOptimizerNames.end()}, "default sgd"),
       number_flag("init_learning_rate", 0, kMostRate, "default: the model's own schedule"),
       number_flag("weight_decay", 0, 1e3, "default 4e-5"),
       integer_flag("tf_random_seed", 0, 0x1p53, "seeds weights, data and dropout; default 1234"),
       rare(number_flag("num_epochs_per_decay", 0, kMostEpochs, "epochs between cuts of the rate")),
       rare(number_flag("learning_rate_decay_factor", 0, 1e3, "what a cut multiplies it by")),
       rare(number_flag("minimum_learning_rate", 0, kMostRate, "where the cuts end")),
       rare(may_be_empty(text_flag(kPiecewise, "LIST", "'RATE;EPOCH;RATE...'"))),
       rare(number_flag("num_learning_rate_warmup_epochs", 0, kMostEpochs,
                        "epochs in which a given rate rises from 0")),
       rare(number_flag("resnet_base_lr", 0, kMostRate,
                        "a ResNet's rate at batch 256; default 0.128")),
       rare(number_flag("gradient_clip", 0, 1e30, "limit each gradient value to +/- X")),
       rare(number_flag("momentum", 0, 1, "Nesterov's; default 0.9")),
       rare(number_flag("rmsprop_decay", 0, 1, "default 0.9")),
       rare(number_flag("rmsprop_momentum", 0, 1, "default 0.9")),
       rare(number_flag("rmsprop_epsilon", 0, 1e6, "default 1")),
       rare(number_flag("adam_beta1", 0, 1, "default 0.9")),
       rare(number_flag("adam_beta2", 0, 1, "default 0.999")),
       rare(number_flag("adam_epsilon", 0, 1e6, "default 1e-8")),
       rare(number_flag("fp16_loss_scale", 0, 1e30, "default 128")),
       rare(boolean_flag("fp16_enable_auto_loss_scale", "on overflow, skip and halve the scale")),
       rare(integer_flag("fp16_inc_loss_scale_every_n", 1, 1e9,
                         "good steps that double it; default 1000"))}};
}

Training read_training(const Arguments& arguments, const Model& model) {
  Training training{.forward_only = arguments.is_on("forward_only"),
                    .learning_rate = read_schedule(arguments, model),
                    .epoch_images = model.epoch_images(),
                    .loss_scale = read_loss_scale(arguments)};
  const int64_t batch_size = arguments.integer("batch_size").value_or(0);
  training.batch_size = batch_size > 0 ? batch_size : model.default_batch_size;
  training.seed = arguments.integer("tf_random_seed").value_or(training.seed);
  read_optimizer(arguments, training);
  return training;
}

std::vector<std::string> idle_training_flags(const Arguments& arguments, const Model& model,
                                             const Training& training) {
  std::vector<std::string> notes;
  const bool replaced = replaces_schedule(arguments);
  if (is_set(arguments, "num_learning_rate_warmup_epochs") && !replaced) {
    notes.emplace_back(
        "--num_learning_rate_warmup_epochs has no effect on a model's own schedule.");
  }
  if (is_set(arguments, "resnet_base_lr") && (replaced || !takes_resnet_base_lr(model))) {
    notes.emplace_back(
        "--resnet_base_lr has no effect but on the own schedule of resnet50 to 152.");
  }
  if ((is_set(arguments, "fp16_loss_scale") || arguments.is_on("fp16_enable_auto_loss_scale")) &&
      training.precision != Precision::kFp16) {
    notes.emplace_back("Loss scaling has no effect without --use_fp16.");
  }
  return notes;
}

}  // namespace cnnbench::cli
