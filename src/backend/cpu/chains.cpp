#include "backend/cpu/program.h"
#include "backend/kernel_settings.h"

namespace cnnbench::cpu {

void describe(Program& program, const ForwardChain& chain) {
  MemoryMap& map = program.map;
  const ChannelTensors channel = channel_tensors(chain);
  const Buffer x = map.tensor(chain.x);
  const Buffer residual = map.tensor(chain.residual);
  const Buffer y = map.tensor(chain.y);
  const Buffer mean = map.tensor(channel.mean);
  const Buffer variance = map.tensor(channel.variance);
  const Buffer gamma = map.tensor(channel.gamma);
  const Buffer shift = map.tensor(channel.shift);
  const Buffer running_mean = map.tensor(channel.running_mean);
  const Buffer running_variance = map.tensor(channel.running_variance);
  program.add([=, images = program.images(chain.x),
               kernel = program.kernels.forward_chain](const Arena& arena) -> Launch {
    const kernels::cpu::ForwardChain arguments{
        .images = images,
        .x = arena.at(x),
        .residual = arena.at(residual),
        .y = arena.at(y),
        .function = kernel_function(chain.activate),
        .mean = arena.at<float>(mean),
        .variance = arena.at<float>(variance),
        .gamma = arena.at<float>(gamma),
        .shift = arena.at<float>(shift),
        .epsilon = channel.epsilon,
        .running_mean = arena.at<float>(running_mean),
        .running_variance = arena.at<float>(running_variance),
        .decay = chain.statistics != nullptr ? chain.statistics->decay : 0};
    return [=](StepState&) { kernel(arguments); };
  });
}

void describe(Program& program, const BackwardChain& chain) {
  MemoryMap& map = program.map;
  const step::NormalizeGradient norm = normalize_gradient(chain);
  const Buffer dy = map.tensor(chain.dy);
  const Buffer second_dy = map.tensor(chain.second_dy);
  const Buffer y = map.tensor(chain.activate != nullptr ? chain.activate->y : kNoTensor);
  const Buffer g = map.tensor(chain.g_is_read_later ? chain.g : kNoTensor);
  const Buffer dshift = map.tensor(norm.dbeta);
  const Buffer x = map.tensor(norm.x);
  const Buffer mean = map.tensor(norm.mean);
  const Buffer variance = map.tensor(norm.variance);
  const Buffer gamma = map.tensor(norm.gamma);
  const Buffer dgamma = map.tensor(norm.dgamma);
  const Buffer dx = map.tensor(norm.dx);
  program.add([=, images = program.images(chain.dy),
               kernel = program.kernels.backward_chain](const Arena& arena) -> Launch {
    const kernels::cpu::BackwardChain arguments{.images = images,
                                                .dy = arena.at(dy),
                                                .second_dy = arena.at(second_dy),
                                                .y = arena.at(y),
                                                .function = kernel_function(chain.activate),
                                                .g = arena.at(g),
                                                .dshift = arena.at<float>(dshift),
                                                .x = arena.at(x),
                                                .mean = arena.at<float>(mean),
                                                .variance = arena.at<float>(variance),
                                                .gamma = arena.at<float>(gamma),
                                                .epsilon = static_cast<float>(norm.epsilon),
                                                .dgamma = arena.at<float>(dgamma),
                                                .dx = arena.at(dx)};
    return [=](StepState&) { kernel(arguments); };
  });
}

}  // namespace cnnbench::cpu
