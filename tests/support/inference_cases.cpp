#include "tests/support/cases.h"

// In these cases a convolution takes over the layers after it, as it does only in inference.
namespace cnnbench::support {
namespace {

using zoo::Net;
using zoo::square;

Case inferring(std::string name, Net& net, int64_t batch_size) {
  Case c = finish("inference_" + std::move(name), net, batch_size);
  c.training.forward_only = true;
  return c;
}

// Adds activation(norm(convolution + bias) + input). The scale spreads the values past the bounds
// of a ReLU6.
void add_block(Net& net, const Window& window, int groups, Activation activation) {
  const LayerId shortcut = net.add(layer::Scale{.initial = 3});
  net.conv(net.channels(), window, groups);
  net.add(zoo::kResNetNorm);
  net.add(layer::Add{}, {shortcut, net.top()});
  net.add(layer::Activate{activation});
}

}  // namespace

void add_inference_cases(std::vector<Case>& all) {
  for (const Activation activation :
       {Activation::kRelu, Activation::kRelu6, Activation::kSilu, Activation::kSigmoid}) {
    Net net = stem(6, 5, 24);
    add_block(net, square(1), 1, activation);
    add_block(net, square(3), 24, activation);
    add_block(net, square(3), 2, activation);
    all.push_back(inferring(type_name(layer::Activate{activation}), net, 3));
  }

  // A value that another layer also reads ends the chain, and is not overwritten.
  Net net = stem(5, 4, 8);
  const LayerId first = net.top();
  net.bare_conv(8, square(1));
  const LayerId normal = net.add(kUnscaled);
  net.add(layer::Add{}, {normal, first});
  const LayerId rectified = net.relu();
  net.bare_conv(8, square(3));
  net.add(layer::Add{}, {net.top(), rectified});
  net.add(layer::Concat{}, {first, normal, net.top()});
  net.bare_conv(8, square(1, 2));
  net.add(layer::Scale{.initial = -2});
  net.add(layer::Add{}, {net.top(), net.top()});
  all.push_back(inferring("shared_values", net, 2));

  // The first output takes over a residual's memory, and must still last to the end of the step.
  Net heads({8, 8, 16});
  const LayerId residual = heads.conv(16, square(1));
  heads.from(kInputLayer).conv(16, square(1));
  const LayerId sum = heads.add(layer::Add{}, {heads.top(), residual});
  const LayerId second = heads.conv(16, square(1));
  all.push_back({"inference_outputs",
                 heads.end_with({sum, second, heads.from(sum).conv(16, square(1))}),
                 {.batch_size = 2, .forward_only = true}});

  Net served({5, 4, 2});
  served.conv_relu(8, square(3));
  all.push_back(inferring("latency", served, 3));
  all.back().training.latency = true;
}

}  // namespace cnnbench::support
