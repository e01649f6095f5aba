#include <fmt/format.h>

#include "graph/graph.h"
#include "text/words.h"

namespace cnnbench {
namespace {

std::string window_text(const Window& window, const Shape& input) {
  const auto [top, bottom, left, right] = margins(window, input);
  return fmt::format("{} {} {} {} {} {} {} {} {} {}", window.kernel.height, window.kernel.width,
                     window.stride.height, window.stride.width, window.dilation.height,
                     window.dilation.width, top, bottom, left, right);
}

template <class... Values>
std::string spaced(const Values&... values) {
  return (fmt::format(" {}", values) + ...);
}

std::string resize_text(const layer::Resize& s) {
  return spaced(static_cast<int>(s.mode), static_cast<int>(s.coordinates),
                static_cast<int>(s.rounding), s.has_size() ? "" : spaced(s.scale[0], s.scale[1]));
}

// Returns the settings that the layer's type and shape do not show. A layer with any must be
// listed.
std::string settings_of(const LayerKind& kind, const Shape& input, const Shape& output) {
  using namespace layer;
  return std::visit(
      Match{[&](const Conv& s) { return spaced(window_text(s.window, input), s.groups, s.bias); },
            [&](const ConvTranspose& s) {
              return spaced(window_text(s.window, output), s.groups, s.bias);
            },
            [](const Dense& s) { return spaced(s.bias); },
            [](const BatchNorm& s) { return spaced(s.epsilon, s.decay, s.scale); },
            [](const Activate& s) { return spaced(s.alpha); },
            [&](const Pool& s) { return spaced(window_text(s.window, input)); },
            [](const PadChannels& s) { return spaced(s.before); },
            [](const Dropout& s) { return spaced(s.rate); },
            [](const Lrn& s) { return spaced(s.radius, s.bias, s.alpha, s.beta); },
            [](const LayerNorm& s) { return spaced(s.epsilon); },
            [](const Scale& s) { return spaced(s.trained); },
            [](const Bias& s) { return spaced(s.trained); },
            [](const DropPath& s) { return spaced(s.rate); },
            [](const SliceChannels& s) { return spaced(s.first); },
            [](const ChannelShuffle& s) { return spaced(s.groups); },
            [](const Pad& s) {
              return spaced(s.margins.top, s.margins.left) +
                     (s.mode == PadMode::kZeros ? "" : spaced(static_cast<int>(s.mode)));
            },
            [](const Resize& s) { return resize_text(s); },
            [](const DepthToSpace& s) { return spaced(static_cast<int>(s.mode)); },
            [](const SpaceToDepth& s) { return spaced(static_cast<int>(s.mode)); },
            [](const GroupNorm& s) { return spaced(s.groups, s.epsilon, s.affine); },
            [](const Prelu& s) { return spaced(s.shared); },
            [](const auto& s) {
              static_assert(std::is_empty_v<std::decay_t<decltype(s)>>);
              return std::string();
            }},
      kind);
}

}  // namespace

std::string Graph::hash() const {
  std::string text;
  for (const auto& [name, kind, inputs, output] : layers_) {
    text += fmt::format("{} {} {} {} of {}{}\n", type_name(kind), output.height, output.width,
                        output.channels, fmt::join(inputs, " "),
                        settings_of(kind, layers_[inputs.empty() ? 0 : inputs[0]].output, output));
  }
  if (const std::vector<LayerId> ids = output_layers(); ids.size() > 1) {
    text += fmt::format("outputs {}\n", fmt::join(ids, " "));
  }
  return hash_of(text);
}

}  // namespace cnnbench
