#pragma once

#include <optional>
#include <string>
#include <vector>

namespace cnnbench::os {

// One end of a connection between two processes of a machine, which carries whole messages.
class Channel {
 public:
  // Takes the descriptor over, and keeps it from programs that this one starts.
  explicit Channel(int descriptor);
  Channel(Channel&& other) noexcept;
  Channel& operator=(Channel&&) = delete;
  ~Channel();

  static std::pair<Channel, Channel> connected_pair();

  int descriptor() const { return descriptor_; }

  // A message to an end that has closed is lost.
  void send(const std::string& message) const;
  // Waits for a message. Returns nothing once the other end has closed.
  std::optional<std::string> receive() const;

 private:
  // These return false if the other end has closed.
  bool send_all(const void* data, size_t bytes) const;
  bool receive_all(void* data, size_t bytes) const;

  int descriptor_;
};

// Returns the indices of the channels on which `receive` would not block. The list is empty after a
// signal or a timeout of 0.1 s. Null channels are skipped.
std::vector<size_t> ready_channels(const std::vector<const Channel*>& channels);

}  // namespace cnnbench::os
