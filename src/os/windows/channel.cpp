#include "os/channel.h"

#include "error/error.h"
#include "os/stopwatch.h"
#include "os/windows/win32.h"

// A channel is a named pipe, because only those carry both ways. A descriptor is a handle, of which
// Windows uses only 32 bits.
namespace cnnbench::os {

Channel::Channel(int descriptor) : descriptor_(descriptor) {
  SetHandleInformation(LongToHandle(descriptor), HANDLE_FLAG_INHERIT, 0);
}

Channel::~Channel() {
  if (descriptor_ >= 0) {
    CloseHandle(LongToHandle(descriptor_));
  }
}

// The pipe has one instance, so nothing else can connect once both ends are open.
std::pair<Channel, Channel> Channel::connected_pair() {
  constexpr DWORD kBufferBytes = 1 << 20;
  static int pairs = 0;
  const std::wstring name =
      widen(fmt::format(R"(\\.\pipe\cnnbench-{}-{})", GetCurrentProcessId(), pairs++));
  Handle first = owned(
      CreateNamedPipeW(name.c_str(), PIPE_ACCESS_DUPLEX | FILE_FLAG_FIRST_PIPE_INSTANCE,
                       PIPE_REJECT_REMOTE_CLIENTS, 1, kBufferBytes, kBufferBytes, 0, nullptr));
  Handle second = owned(first ? CreateFileW(name.c_str(), GENERIC_READ | GENERIC_WRITE, 0, nullptr,
                                            OPEN_EXISTING, 0, nullptr)
                              : nullptr);
  if (!second) {
    fail(Status::kFailed, "cannot connect two processes: {}", error_text());
  }
  return {Channel(HandleToLong(first.release())), Channel(HandleToLong(second.release()))};
}

bool Channel::send_all(const void* data, size_t bytes) const {
  DWORD count = 0;
  return bytes == 0 || WriteFile(LongToHandle(descriptor_), data, bytes, &count, nullptr) != 0;
}

bool Channel::receive_all(void* data, size_t bytes) const {
  DWORD count = 0;
  for (size_t done = 0; done < bytes; done += count) {
    if (ReadFile(LongToHandle(descriptor_), static_cast<char*>(data) + done, bytes - done, &count,
                 nullptr) == 0) {
      return false;
    }
  }
  return true;
}

// A pipe cannot be waited for without reading from it, so the pipes are asked in turn.
std::vector<size_t> ready_channels(const std::vector<const Channel*>& channels) {
  std::vector<size_t> ready;
  for (const Stopwatch stopwatch; stopwatch.seconds() < 0.1; Sleep(1)) {
    for (size_t i = 0; i < channels.size(); ++i) {
      DWORD bytes = 0;
      if (channels[i] != nullptr && (PeekNamedPipe(LongToHandle(channels[i]->descriptor()), nullptr,
                                                   0, nullptr, &bytes, nullptr) == 0 ||
                                     bytes > 0)) {
        ready.push_back(i);
      }
    }
    if (!ready.empty()) {
      break;
    }
  }
  return ready;
}

}  // namespace cnnbench::os
