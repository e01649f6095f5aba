#include <fmt/core.h>

#include <array>

#include "kernels/random.h"
#include "models/torchvision.h"
#include "tests/support/cases.h"

namespace cnnbench::support {
namespace {

using zoo::kResNetNorm;
using zoo::Net;
using zoo::square;

// Every draw is a statement of its own or in braces, so that compilers agree on their order.
class RandomNetwork {
 public:
  explicit RandomNetwork(uint64_t seed) : seed_(seed), net_({side(), side(), channels()}) {}

  Case build() {
    if (is_narrow()) {
      net_.add(layer::Conv{
          channels(), {{between(1, 5), between(1, 5)}, {between(2, 4), between(2, 4)}, kSame}});
    }
    for (int layers = between(3, 8); layers > 0; --layers) {
      add_block();
      if (seed_ % 2 == 1 && between(0, 2) > 0) {
        add_modern_block();
      }
      if (seed_ >= kFirstPixelSeed && !is_narrow()) {
        add_pixel_block();
      }
    }
    if (between(0, 2) == 0) {
      net_.add(layer::GlobalAvgPool{});
    }
    if (between(0, 2) == 0) {
      net_.add(layer::Dense{channels(), between(0, 1) == 0});
    }
    Case c{fmt::format("random_{}", seed_), end(), training_at(batch_)};
    c.training.seed = seed_;
    c.training.optimizer.method = static_cast<UpdateMethod>(between(0, 3));
    c.training.forward_only = between(0, 7) == 0;
    return c;
  }

 private:
  int between(int least, int most) {
    return least + static_cast<int>(kernels::random_bits(seed_, draws_++) % (most - least + 1));
  }

  bool is_narrow() const { return seed_ >= kFirstNarrowSeed; }
  int side() { return is_narrow() ? between(1, 3) : between(3, 12); }
  int channels() { return std::array{2, 3, 4, 5, 6, 8, 12, 16, 17, 24, 33}[between(0, 10)]; }
  Shape shape() const { return net_.shape(); }

  Window window() {
    const Extent kernel{between(1, std::min<int>(4, shape().height)),
                        between(1, std::min<int>(4, shape().width))};
    const Extent stride{between(1, shape().height > 4 ? 3 : 1),
                        between(1, shape().width > 4 ? 2 : 1)};
    const Margins margins{between(0, kernel.height - 1), between(0, kernel.height - 1),
                          between(0, kernel.width - 1), between(0, kernel.width - 1)};
    return {kernel, stride, between(0, 2) == 0 ? kSame : margins};
  }

  void add_convolution() {
    int groups = between(0, 1) == 0 ? 1 : between(1, net_.channels());
    while (net_.channels() % groups != 0) {
      ++groups;
    }
    net_.add(layer::Conv{groups == 1 ? channels() : groups * between(1, 2), window(), groups,
                         between(0, 1) == 0});
  }

  // Of a handful of values, a batch norm only magnifies the rounding.
  void add_norm() {
    if (batch_ * shape().height * shape().width >= 16) {
      net_.add(between(0, 1) == 0 ? kResNetNorm : kUnscaled);
    }
  }

  void add_activation() { net_.add(layer::Activate{static_cast<Activation>(between(1, 3))}); }

  void add_fork(const LayerKind& join) {
    const LayerId fork = net_.top();
    net_.add(layer::Conv{net_.channels(), square(between(1, 3)), 1, between(0, 1) == 0});
    add_norm();
    net_.add(join,
             between(0, 1) == 0 ? std::vector{net_.top(), fork} : std::vector{fork, net_.top()});
  }

  void add_block() {
    const int choice = between(0, 10);
    if (choice < 3 || net_.channels() > 40) {
      add_convolution();
    } else if (choice == 3) {
      add_norm();
    } else if (choice < 6) {
      net_.add(layer::Pool{static_cast<Pooling>(between(0, 1)), window()});
    } else if (choice < 8) {
      add_fork(choice == 6 ? LayerKind(layer::Add{}) : layer::Concat{});
    } else if (choice == 8) {
      net_.add(layer::PadChannels{between(0, 3), between(1, 3)});
    } else {
      net_.add(choice == 9 ? LayerKind(layer::Dropout{0.25}) : kLrn);
    }
    if (between(0, 2) == 0) {
      add_activation();
    }
  }

  layer::Activate any_activation() {
    const std::vector<layer::Activate> all = all_activations();
    return all[between(0, static_cast<int>(all.size()) - 1)];
  }

  int divisor_of_channels() {
    int divisor = between(1, net_.channels());
    while (net_.channels() % divisor != 0) {
      ++divisor;
    }
    return divisor;
  }

  // A layer norm over a few channels only magnifies the rounding.
  void add_modern_block() {
    const LayerId input = net_.top();
    const int choice = between(0, 8);
    if (choice == 0) {
      zoo::squeeze_and_excite(net_, 3, any_activation(), {Activation::kSigmoid});
    } else if (choice == 1) {
      net_.add(layer::Mul{}, {input, net_.add(layer::Activate{Activation::kTanh})});
    } else if (choice == 2 && net_.channels() >= 8) {
      net_.add(layer::LayerNorm{0.01});
    } else if (choice <= 3) {
      net_.add(between(0, 2) > 0 ? LayerKind(layer::Scale{1.5, between(0, 2) > 0})
                                 : layer::Bias{0.1});
    } else if (choice == 4) {
      net_.add(
          layer::Conv{net_.channels(), {{2, 3}, {1, 1}, kSame, {between(1, 3), between(1, 2)}}});
      add_norm();
      zoo::add_shortcut(net_, input, 0.3);
    } else if (choice == 5) {
      const int first = between(0, net_.channels() / 2);
      net_.add(layer::SliceChannels{
          first, between((net_.channels() - first + 1) / 2, net_.channels() - first)});
    } else if (choice == 6) {
      net_.add(layer::ChannelShuffle{divisor_of_channels()});
    } else if (choice == 7) {
      const int crop = std::min(shape().height, shape().width) > 2 ? -1 : 0;
      net_.add(
          layer::Pad{{between(crop, 2), between(crop, 1), between(crop, 1), between(crop, 2)}});
    } else {
      add_norm();
    }
    if (choice == 8 || between(0, 1) == 0) {
      net_.add(any_activation());
    }
  }

  // A large image only shrinks.
  void add_pixel_block() {
    const bool may_grow = shape().height * shape().width < 60;
    const int choice = between(may_grow ? 0 : 3, 6);
    const auto order = static_cast<BlockOrder>(between(0, 1));
    if (choice == 0) {
      const Window window{{between(2, 4), between(1, 3)}, {between(1, 2), between(1, 3)}, kSame};
      net_.add(layer::ConvTranspose{channels(), window, 1, between(0, 1) == 0});
    } else if (choice == 1) {
      net_.conv(4 * between(1, 9), square(1));
      net_.add(layer::DepthToSpace{{2, between(1, 2)}, order});
    } else if (choice == 2) {
      const int most = static_cast<int>(std::min(shape().height, shape().width)) - 1;
      net_.add(layer::Pad{{between(0, most), 0, between(0, most), between(0, most)},
                          static_cast<PadMode>(between(1, 2))});
    } else if (choice == 3) {
      net_.add(layer::Resize{{between(2, 9), between(2, 9)},
                             {},
                             static_cast<Interpolation>(between(0, 1)),
                             static_cast<Coordinates>(between(0, 5)),
                             static_cast<Rounding>(between(0, 3))});
    } else if (choice == 4 && shape().height * shape().width >= 16) {
      net_.add(layer::GroupNorm{divisor_of_channels(), 0.01, between(0, 2) > 0});
    } else if (choice == 5 && shape().height % 2 == 0) {
      net_.add(layer::SpaceToDepth{{2, 1}, order});
    } else {
      net_.add(layer::Prelu{0.25, between(0, 1) == 0});
    }
    if (between(0, 2) == 0) {
      outputs_.push_back(net_.top());
    }
  }

  Graph end() {
    if (outputs_.empty()) {
      return net_.classify(between(2, 12));
    }
    outputs_.push_back(net_.conv(channels(), square(1)));
    return net_.end_with(outputs_);
  }

  std::vector<LayerId> outputs_;
  uint64_t seed_;
  uint64_t draws_ = 0;
  int batch_ = std::max(between(0, 5), 1);
  Net net_;
};

}  // namespace

Case random_case(uint64_t seed) {
  return RandomNetwork(seed).build();
}

}  // namespace cnnbench::support
