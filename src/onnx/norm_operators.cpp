#include <algorithm>

#include "error/error.h"
#include "onnx/importer.h"

namespace cnnbench::onnx {
namespace {

Values batch_norm(const Call& call) {
  const Activations x =
      with_real_pixels(call.draft, with_real_features(call.draft, call.activations(0)));
  const int64_t channels = x.view.shape().channels;
  Draft::Entry entry{layer::BatchNorm{setting_of(call.node, "epsilon", 1e-5, 1e-12, 1),
                                      setting_of(call.node, "momentum", 0.9, 0, 1)},
                     {x.layer}};
  size_t input = 0;
  for (const char* role : {"gamma", "beta", "running_mean", "running_variance"}) {
    entry.tensors[role] = per_channel(call, call.constant(++input), channels);
  }
  return {call.add(entry, x.view.with_channels(axis_of(1, x.view.rank()), channels))};
}

Values layer_norm(const Call& call) {
  const Activations x = with_real_features(call.draft, call.activations(0));
  const int64_t channels = x.view.shape().channels;
  const Sizes sizes = call.sizes(0);
  const int first = axis_of(call.node.integer("axis", -1), sizes.size());
  if (x.view.channel_axis() < first || first == 0 ||
      count_of({sizes.begin() + first, sizes.end()}) != channels) {
    refuse("it must normalise over the channels alone");
  }
  const Constant beta = call.has(2) ? call.constant(2) : make_constant({}, {0});
  return {call.add({layer::LayerNorm{setting_of(call.node, "epsilon", 1e-5, 1e-12, 1)},
                    {x.layer},
                    {{"gamma", per_channel(call, call.constant(1), channels)},
                     {"beta", per_channel(call, beta, channels)}}},
                   x.view)};
}

Values lrn(const Call& call) {
  const int size = within(call.node.integer("size", 0), 1, 129, "size");
  if (size % 2 == 0) {
    refuse("its size must be odd");
  }
  return {call.add({layer::Lrn{size / 2, setting_of(call.node, "bias", 1, 1e-12, 1e6),
                               setting_of(call.node, "alpha", 1e-4, 0, 1e6) / size,
                               setting_of(call.node, "beta", 0.75, 0, 16)},
                    {call.images(0).layer}})};
}

// Returns a value for each channel, from one for each group.
Constant per_group_member(const Call& call, const Constant& vector, int groups, int64_t channels) {
  return strided(per_channel(call, vector, groups), {groups, channels / groups}, {1, 0}, 0,
                 call.budget);
}

// An exporter gives a norm without weights ones and zeros, under names of its own.
Values normalise_groups(const Call& call, const Activations& x, int groups) {
  const int64_t channels = x.view.shape().channels;
  const Constant& gamma = call.constant(1);
  const Constant& beta = call.constant(2);
  const bool affine = gamma.name.ends_with("weight") ||
                      std::ranges::count(*gamma.values, 1) < gamma.count() ||
                      std::ranges::count(*beta.values, 0) < beta.count();
  Draft::Entry entry{
      layer::GroupNorm{groups, setting_of(call.node, "epsilon", 1e-5, 1e-12, 1), affine},
      {x.layer}};
  for (const auto& [role, vector] : {std::pair{"gamma", &gamma}, {"beta", &beta}}) {
    if (affine) {
      entry.tensors[role] =
          vector->count() == channels ? *vector : per_group_member(call, *vector, groups, channels);
    }
  }
  return {call.add(entry, x.view)};
}

// PyTorch writes a group norm as this node, between two reshapes.
Values instance_norm(const Call& call) {
  const Activations& given = call.activations(0);
  const Activations x = given.view.starts_with_groups() ? given : call.images(0);
  return normalise_groups(call, x, static_cast<int>(call.sizes(0)[1]));
}

Values group_norm(const Call& call) {
  return normalise_groups(call, call.images(0),
                          within(call.node.integer("num_groups", 0), 1, kMaxCount, "groups"));
}

}  // namespace

Operators norm_operators() {
  return {{"BatchNormalization", batch_norm},
          {"LayerNormalization", layer_norm},
          {"InstanceNormalization", instance_norm},
          {"GroupNormalization", group_norm},
          {"LRN", lrn}};
}

}  // namespace cnnbench::onnx
