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

// Returns the settings that the layer's type and shape do not show. A layer with any must be
// listed.
std::string settings_of(const LayerKind& kind, const Shape& input) {
  const auto text = [](const auto&... values) { return (fmt::format(" {}", values) + ...); };
  return std::visit(
      Match{[&](const layer::Conv& s) {
    return text(window_text(s.window, input), s.groups, s.bias); },
            [&](const layer::Dense& s) {
    return text(s.bias); },
            [&](const layer::BatchNorm& s) {
    return text(s.epsilon, s.decay, s.scale); },
            [&](const layer::Activate& s) {
    return text(s.alpha); },
            [&](const layer::Pool& s) {
    return text(window_text(s.window, input)); },
            [&](const layer::PadChannels& s) {
    return text(s.before); },
            [&](const layer::Dropout& s) {
    return text(s.rate); },
            [&](const layer::Lrn& s) {
    return text(s.radius, s.bias, s.alpha, s.beta); },
            [&](const layer::LayerNorm& s) {
    return text(s.epsilon); },
            [&](const layer::Scale& s) {
    return text(s.trained); },
            [&](const layer::Bias& s) {
    return text(s.trained); },
            [&](const layer::DropPath& s) {
    return text(s.rate); },
            [&](const layer::SliceChannels& s) {
    return text(s.first); },
            [&](const layer::ChannelShuffle& s) {
    return text(s.groups); },
            [&](const layer::Pad& s) {
    return text(s.margins.top, s.margins.left); },
            []<class Kind>(const Kind&) requires std::is_empty_v<Kind> { return std::string();
}
}  // namespace
,
      kind);
}  // namespace cnnbench

}  // namespace

std::string Graph::hash() const {
  std::string text;
  for (const auto& [name, kind, inputs, output] : layers_) {
    text += fmt::format("{} {} {} {} of {}{}\n", type_name(kind), output.height, output.width,
                        output.channels, fmt::join(inputs, " "),
                        settings_of(kind, layers_[inputs.empty() ? 0 : inputs[0]].output));
  }
  return hash_of(text);
}

}  // namespace cnnbench
