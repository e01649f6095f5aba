#include "os/channel.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "error/error.h"

namespace cnnbench::os {
namespace {

// Calls move(bytes done so far) until all bytes are done. Returns false if the other end has
// closed.
template <class Move>
bool move_all(size_t bytes, const Move& move) {
  for (size_t done = 0; done < bytes;) {
    const ssize_t count = move(done);
    if (count == 0 || (count < 0 && errno != EINTR)) {
      return false;
    }
    done += count < 0 ? 0 : count;
  }
  return true;
}

bool send_all(int descriptor, const void* data, size_t bytes) {
  return move_all(bytes, [&](size_t done) {
    return send(descriptor, static_cast<const char*>(data) + done, bytes - done, MSG_NOSIGNAL);
  });
}

bool receive_all(int descriptor, void* data, size_t bytes) {
  return move_all(bytes, [&](size_t done) {
    return recv(descriptor, static_cast<char*>(data) + done, bytes - done, 0);
  });
}

}  // namespace

Channel::Channel(int descriptor) : descriptor_(descriptor) {
  fcntl(descriptor, F_SETFD, FD_CLOEXEC);
}

Channel::Channel(Channel&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}

Channel::~Channel() {
  if (descriptor_ >= 0) {
    close(descriptor_);
  }
}

std::pair<Channel, Channel> Channel::connected_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0) {
    fail(Status::kFailed, "cannot connect two processes: {}", std::strerror(errno));
  }
  return {Channel(ends[0]), Channel(ends[1])};
}

void Channel::send(const std::string& message) const {
  if (const size_t bytes = message.size(); send_all(descriptor_, &bytes, sizeof bytes)) {
    send_all(descriptor_, message.data(), bytes);
  }
}

std::optional<std::string> Channel::receive() const {
  size_t bytes = 0;
  if (!receive_all(descriptor_, &bytes, sizeof bytes)) {
    return std::nullopt;
  }
  std::string message(bytes, '\0');
  return receive_all(descriptor_, message.data(), bytes) ? std::optional(std::move(message))
                                                         : std::nullopt;
}

std::vector<size_t> ready_channels(const std::vector<const Channel*>& channels) {
  std::vector<pollfd> watched(channels.size());
  for (size_t i = 0; i < channels.size(); ++i) {
    watched[i] = {channels[i] != nullptr ? channels[i]->descriptor() : -1, POLLIN, 0};
  }
  poll(watched.data(), watched.size(), 100);
  std::vector<size_t> ready;
  for (size_t i = 0; i < watched.size(); ++i) {
    if (watched[i].revents != 0) {
      ready.push_back(i);
    }
  }
  return ready;
}

}  // namespace cnnbench::os
