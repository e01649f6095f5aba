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

}  // namespace

Channel::Channel(int descriptor) : descriptor_(descriptor) {
  fcntl(descriptor, F_SETFD, FD_CLOEXEC);
}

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

bool Channel::send_all(const void* data, size_t bytes) const {
  return move_all(bytes, [&](size_t done) {
    return ::send(descriptor_, static_cast<const char*>(data) + done, bytes - done, MSG_NOSIGNAL);
  });
}

bool Channel::receive_all(void* data, size_t bytes) const {
  return move_all(bytes, [&](size_t done) {
    return recv(descriptor_, static_cast<char*>(data) + done, bytes - done, 0);
  });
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
