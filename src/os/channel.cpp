#include "os/channel.h"

#include <utility>

namespace cnnbench::os {

Channel::Channel(Channel&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}

void Channel::send(const std::string& message) const {
  if (const size_t bytes = message.size(); send_all(&bytes, sizeof bytes)) {
    send_all(message.data(), bytes);
  }
}

std::optional<std::string> Channel::receive() const {
  size_t bytes = 0;
  if (!receive_all(&bytes, sizeof bytes)) {
    return std::nullopt;
  }
  std::string message(bytes, '\0');
  return receive_all(message.data(), bytes) ? std::optional(std::move(message)) : std::nullopt;
}

}  // namespace cnnbench::os
