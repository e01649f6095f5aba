#pragma once

#include <map>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "backend/storage.h"

namespace cnnbench {

// A piece of the arena. The default one is absent, and its address is null.
struct Buffer {
  int index = -1;
  size_t offset = 0;  // in bytes, for a tensor within another
  explicit operator bool() const { return index >= 0; }
};

// What a back end keeps beside a tensor.
enum class Companion {
  kNarrowCopy,  // a parameter in the type of the activations
  kGate,        // where a ReLU's output lets the gradient through
  kArgmax,      // where each output of a max pool came from
  kSelected,    // the input of the batch norm before a max pool, at each of those places
};

// Where a tensor lies: from this channel on, in the memory of `host`, which may be itself.
struct Home {
  TensorId host;
  int64_t channel = 0;
};

// Hands out buffers while a back end describes its operations in order, and learns their lifetimes
// from that. An operation cannot reach a buffer without asking, so it cannot forget to declare one.
class MemoryMap {
 public:
  MemoryMap(const Plan& plan, std::vector<Storage> storages);

  // Buffers that the new operation asks for stay in use for `overhang` operations after it.
  void begin_operation(Group group, int overhang = 0);
  Operation& operation() { return operations_.back(); }
  const std::vector<Operation>& operations() const { return operations_; }

  // Before a tensor's first use, gives it a range of another's channels in NHWC or NCHW.
  void lodge(TensorId id, Home home) { homes_[id] = home; }
  // Its host is the outermost one.
  Home home(TensorId id) const;

  // Each request for a tensor or companion counts as one pass over its bytes, or that share of
  // them.
  Buffer tensor(TensorId id, double share = 1);
  Buffer changed(TensorId id);  // read and written in place: two passes
  Buffer companion(TensorId id, Companion kind, size_t bytes);
  // A byte for each output `y` of a pool. Absent unless a max pool is being trained.
  Buffer argmax(const step::PoolWindow& window, TensorId y);
  // Likewise, a value for each output `y` of a pool that is fused with a batch norm.
  Buffer selected_inputs(TensorId y);
  Buffer workspace(size_t bytes);
  // Lasts for the whole run and starts as zeros.
  Buffer fixture(const std::string& name, size_t bytes);

  // Before its first use, makes a tensor last from one step to the next.
  void keep_between_steps(TensorId id);

  // These declare no use.
  Buffer find(TensorId id) const { return tensors_[id]; }
  Buffer find(TensorId id, Companion kind) const;

  const Storage& storage(TensorId id) const { return storages_[id]; }
  const std::vector<Lifetime>& lifetimes() const { return lifetimes_; }
  const std::string& name(Buffer buffer) const { return names_[buffer.index]; }
  bool is_persistent(Buffer buffer) const;

 private:
  Buffer add(const std::string& name, size_t bytes, bool persistent);
  Buffer use(Buffer buffer, size_t bytes);

  const Plan* plan_;
  std::vector<Storage> storages_;
  std::vector<Buffer> tensors_;
  std::map<TensorId, Home> homes_;
  std::map<std::pair<TensorId, Companion>, Buffer> companions_;
  std::vector<Lifetime> lifetimes_;
  std::vector<std::string> names_;
  std::vector<Operation> operations_;
  int held_until_ = 0;
};

// Addresses, once the buffers are placed and the memory is allocated.
struct Arena {
  std::byte* base = nullptr;
  Placement placement;

  template <class T = void>
  T* at(Buffer buffer) const {
    return buffer ? static_cast<T*>(
                        static_cast<void*>(base + placement.offsets[buffer.index] + buffer.offset))
                  : nullptr;
  }
};

}  // namespace cnnbench
