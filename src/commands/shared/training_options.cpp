#include "commands/shared/training_options.h"

#include <algorithm>

#include "text/words.h"

namespace cnnbench::commands {
namespace {

constexpr double kMaxRate = 1e6;
constexpr double kMaxEpochs = 1e6;
constexpr const char* kPiecewise = "piecewise_learning_rate_schedule";

bool replaces_schedule(const OptimizerSettings& options) {
  return options.init_learning_rate || !options.piecewise_learning_rate_schedule.empty();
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
    const double max = is_rate ? kMaxRate : kMaxEpochs;
    const double number = cli::number_in(pieces[i]).value_or(-1);
    if (!(number >= 0 && number <= max)) {
      refuse("--{} has {} where it needs {} from 0 to {:g}", kPiecewise, quote(pieces[i]),
             is_rate ? "a rate" : "an epoch", max);
    }
    (is_rate ? schedule.rates : schedule.boundary_epochs).push_back(number);
  }
  if (!std::ranges::is_sorted(schedule.boundary_epochs)) {
    refuse("the epochs of --{} count from the start and must rise: {}", kPiecewise, quote(text));
  }
  return schedule;
}

void require_one_kind_of_schedule(const OptimizerSettings& options) {
  const bool initial = options.init_learning_rate.has_value();
  const bool span = options.num_epochs_per_decay != 0;
  const bool factor = options.learning_rate_decay_factor != 0;
  const bool minimum = options.minimum_learning_rate != 0;
  if (!options.piecewise_learning_rate_schedule.empty() && (initial || span || factor || minimum)) {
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

Schedule own_schedule(const OptimizerSettings& options, const Model& model) {
  Schedule schedule = model.learning_rate;
  if (options.resnet_base_lr != 0 && takes_resnet_base_lr(model)) {
    for (double& rate : schedule.rates) {
      rate = rate / model.learning_rate.rates[0] * options.resnet_base_lr;
    }
  }
  return schedule;
}

Schedule read_schedule(const OptimizerSettings& options, const Model& model) {
  require_one_kind_of_schedule(options);
  if (!replaces_schedule(options)) {
    return own_schedule(options, model);
  }
  Schedule schedule = options.init_learning_rate
                          ? Schedule{.rates = {*options.init_learning_rate}}
                          : piecewise_schedule(options.piecewise_learning_rate_schedule);
  schedule.warmup_epochs = options.num_learning_rate_warmup_epochs;
  if (options.num_epochs_per_decay != 0) {
    schedule.decay_epochs = options.num_epochs_per_decay;
    schedule.decay_factor = options.learning_rate_decay_factor;
    schedule.minimum = options.minimum_learning_rate;
  }
  return schedule;
}

}  // namespace

Flags training_flags(Training& training) {
  OptimizerSettings& options = training.optimizer.settings;
  Flag rate = number_flag("init_learning_rate", options.init_learning_rate, 0, kMaxRate,
                          "default: the model's own schedule");
  rate.aliases = {"learning_rate"};
  return group(
      "Training",
      {choice_flag("optimizer", training.optimizer.method,
                   {kOptimizerNames.begin(), kOptimizerNames.end()}, "default sgd"),
       rate,
       number_flag("weight_decay", options.weight_decay, 0, 1e3, "default 4e-5"),
       number_flag("tf_random_seed", training.seed, 0, 0x1p53,
                   "seeds weights, data and dropout; default 1234"),
       rare(number_flag("num_epochs_per_decay", options.num_epochs_per_decay, 0, kMaxEpochs,
                        "epochs between cuts of the rate")),
       rare(number_flag("learning_rate_decay_factor", options.learning_rate_decay_factor, 0, 1e3,
                        "what a cut multiplies it by")),
       rare(number_flag("minimum_learning_rate", options.minimum_learning_rate, 0, kMaxRate,
                        "where the cuts end")),
       rare(may_be_empty(text_flag(kPiecewise, options.piecewise_learning_rate_schedule, "LIST",
                                   "'RATE;EPOCH;RATE...'"))),
       rare(number_flag("num_learning_rate_warmup_epochs", options.num_learning_rate_warmup_epochs,
                        0, kMaxEpochs, "epochs in which a given rate rises from 0")),
       rare(number_flag("resnet_base_lr", options.resnet_base_lr, 0, kMaxRate,
                        "a ResNet's rate at batch 256; default 0.128")),
       rare(number_flag("gradient_clip", options.gradient_clip, 0, 1e30,
                        "limit each gradient value to +/- X")),
       rare(number_flag("momentum", options.momentum, 0, 1, "Nesterov's; default 0.9")),
       rare(number_flag("rmsprop_decay", options.rmsprop_decay, 0, 1, "default 0.9")),
       rare(number_flag("rmsprop_momentum", options.rmsprop_momentum, 0, 1, "default 0.9")),
       rare(number_flag("rmsprop_epsilon", options.rmsprop_epsilon, 0, 1e6, "default 1")),
       rare(number_flag("adam_beta1", options.adam_beta1, 0, 1, "default 0.9")),
       rare(number_flag("adam_beta2", options.adam_beta2, 0, 1, "default 0.999")),
       rare(number_flag("adam_epsilon", options.adam_epsilon, 0, 1e6, "default 1e-8")),
       rare(number_flag("fp16_loss_scale", options.fp16_loss_scale, 0, 1e30, "default 128")),
       rare(boolean_flag("fp16_enable_auto_loss_scale", options.fp16_enable_auto_loss_scale,
                         "on overflow, skip and halve the scale")),
       rare(number_flag("fp16_inc_loss_scale_every_n", options.fp16_inc_loss_scale_every_n, 1, 1e9,
                        "good steps that double it; default 1000"))});
}

Training read_training(const Training& given, const Model& model) {
  Training training = given;
  OptimizerSettings& options = training.optimizer.settings;
  training.optimizer.schedule = read_schedule(options, model);
  training.input.epoch_images = model.epoch_images();
  training.batch_size = training.batch_size > 0 ? training.batch_size : model.default_batch_size;
  if (options.fp16_loss_scale == 0) {
    options.fp16_loss_scale = OptimizerSettings().fp16_loss_scale;
  }
  // The record shows only what takes part.
  if (!replaces_schedule(options)) {
    options.num_learning_rate_warmup_epochs = 0;
  }
  if (replaces_schedule(options) || !takes_resnet_base_lr(model)) {
    options.resnet_base_lr = 0;
  }
  if (options.adam_beta1 == 1 || options.adam_beta2 == 1) {
    refuse("--adam_beta{} must be below 1", options.adam_beta1 == 1 ? 1 : 2);
  }
  if (options.gradient_clip == 0) {
    refuse("--gradient_clip=0 would erase every gradient: leave it out for no clipping");
  }
  return training;
}

Words idle_training_flags(const OptimizerSettings& options, const Model& model,
                          Precision precision) {
  std::vector<std::string> notes;
  const bool replaced = replaces_schedule(options);
  if (options.num_learning_rate_warmup_epochs != 0 && !replaced) {
    notes.emplace_back(
        "--num_learning_rate_warmup_epochs has no effect on a model's own schedule.");
  }
  if (options.resnet_base_lr != 0 && (replaced || !takes_resnet_base_lr(model))) {
    notes.emplace_back(
        "--resnet_base_lr has no effect but on the own schedule of resnet50 to 152.");
  }
  if ((options.fp16_loss_scale != 0 || options.fp16_enable_auto_loss_scale) &&
      precision != Precision::kFp16) {
    notes.emplace_back("Loss scaling has no effect without --use_fp16.");
  }
  return notes;
}

}  // namespace cnnbench::commands
