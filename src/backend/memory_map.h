#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "backend/storage.h"

namespace cnnbench {

// A Buffer is a handle to a piece of the arena. The default handle is absent, and its address is
// null.
struct Buffer {
  int index = -1;
  size_t offset = 0;  // in bytes; nonzero for an alias into another tensor
  explicit operator bool() const { return index >= 0; }
};

// A back end may keep these auxiliary buffers for a tensor.
enum class Auxiliary {
  kNarrowCopy,   // a parameter in the type of the activations
  kReluMask,     // where a ReLU's output lets the gradient through
  kArgmax,       // where each output of a max pool came from
  kSelected,     // the batch norm's input at each maximum of the max pool after it
  kGroupMeans,   // the means that a group norm took away
  kGroupScales,  // the inverse deviations by which it multiplied
};

// An alias says that a tensor lives in the memory of `host`, starting at this channel. A tensor
// with memory of its own is its own host.
struct Alias {
  TensorId host;
  int64_t channel = 0;
};

// The arena turns handles into addresses, once the buffers are placed and the memory is allocated.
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

// In inference, a convolution's weights are prepared once, as its kernel reads them. `arrange` gets
// the folded weights (see folding.h), and writes them to the host's memory in that form.
struct PreparedWeights {
  using Arrange = std::function<void(std::span<const float> folded, std::byte* prepared)>;

  ConvolutionChain chain;
  Arrange arrange;
  Storage bias_storage;
  Buffer weights, bias;
};

// All buffers of a step live in one allocation, the arena, and the memory map decides which of them
// may share bytes.
//
// A back end describes its fused ops in order, and requests every buffer that each one touches. A
// buffer's lifetime runs from its first request to its last, and `place` (plan/placement.h) lets
// buffers share memory if their lifetimes do not overlap. A request is also how a fused op gets its
// handle, so it cannot forget to declare a use. Persistent buffers, such as the weights, last for
// the whole run.
//
// No buffer has an address until all lifetimes are known, so a back end describes its program
// twice. The first time, the map has no arena and every address is null. The second time, the same
// requests return the real addresses. So a kernel's arguments are written once, as a plain struct.
//
// An alias is a different kind of sharing: a tensor is stored inside another one, its host, as an
// input of a concatenation is stored inside the output. A request for the alias returns the host's
// buffer with an offset, and extends the host's lifetime.
class MemoryMap {
 public:
  MemoryMap(const Plan& plan, std::vector<Storage> storages, const Arena* arena = nullptr);

  bool has_addresses() const { return arena_ != nullptr; }
  template <class T = void>
  T* at(Buffer buffer) const {
    return has_addresses() ? arena_->at<T>(buffer) : nullptr;
  }

  // The buffers that the new fused op requests stay in use for `overhang` more fused ops. Work on a
  // side stream needs that.
  void begin_fused_op(Group group, int overhang = 0);
  FusedOp& fused_op() { return fused_ops_.back(); }
  const std::vector<FusedOp>& fused_ops() const { return fused_ops_; }

  // Makes a tensor an alias of a range of another's channels, in NHWC or NCHW. Call it before the
  // tensor's first use.
  void set_alias(TensorId id, Alias alias) { aliases_[id] = alias; }
  // Follows nested aliases to the outermost host.
  Alias alias_of(TensorId id) const;

  // Each request for a tensor or an auxiliary buffer adds one pass over its bytes, or `share` of a
  // pass, to FusedOp::bytes.
  Buffer tensor(TensorId id, double share = 1);
  // These make that request and return the address. `floats` is for a tensor that is always fp32.
  const void* read(TensorId id, double share = 1) { return at(tensor(id, share)); }
  void* write(TensorId id, double share = 1) { return at(tensor(id, share)); }
  float* floats(TensorId id, double share = 1);
  int32_t* labels(TensorId id) { return at<int32_t>(tensor(id)); }
  Buffer auxiliary(TensorId id, Auxiliary kind, size_t bytes);
  // This buffer has one byte per value of a pool's output `y`. It is absent unless a max pool is
  // being trained.
  uint8_t* argmax(const op::PoolWindow& window, TensorId y);
  // This buffer has one value per output of a pool that is fused with a batch norm. It is absent in
  // inference.
  void* selected_inputs(TensorId y);
  Buffer workspace(size_t bytes);
  // A persistent buffer lasts for the whole run and starts as zeros.
  Buffer persistent_buffer(const std::string& name, size_t bytes);

  // Requests persistent buffers for a chain's prepared weights, of this size, and for its bias.
  const PreparedWeights& prepare(const ConvolutionChain& chain, size_t bytes,
                                 PreparedWeights::Arrange arrange, DataType bias_type);
  const std::vector<PreparedWeights>& prepared_weights() const { return prepared_; }

  // Makes a tensor last from one step to the next. Call it before the tensor's first use.
  void keep_between_steps(TensorId id);

  // These look-ups declare no use, so they extend no lifetime.
  Buffer find(TensorId id) const { return tensors_[id]; }
  Buffer find(TensorId id, Auxiliary kind) const;

  const Storage& storage(TensorId id) const { return storages_[id]; }
  const std::vector<Lifetime>& lifetimes() const { return lifetimes_; }
  const std::string& name(Buffer buffer) const { return names_[buffer.index]; }
  bool is_persistent(Buffer buffer) const;

 private:
  Buffer add(const std::string& name, size_t bytes, bool persistent);
  Buffer use(Buffer buffer, size_t bytes);

  const Plan* plan_;
  const Arena* arena_;
  std::vector<Storage> storages_;
  std::vector<Buffer> tensors_;
  std::map<TensorId, Alias> aliases_;
  std::map<std::pair<TensorId, Auxiliary>, Buffer> auxiliaries_;
  std::vector<Lifetime> lifetimes_;
  std::vector<std::string> names_;
  std::vector<FusedOp> fused_ops_;
  std::vector<PreparedWeights> prepared_;
  int held_until_ = 0;
};

}  // namespace cnnbench
