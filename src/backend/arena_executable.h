#pragma once

#include "backend/backend.h"
#include "backend/memory_map.h"

namespace cnnbench {

// This is the part of an executable that needs only a memory map: it reads and writes tensors, and
// checks the guard bytes.
class ArenaExecutable : public Executable {
 public:
  const Choices& choices() const override { return choices_; }
  bool stores(TensorId tensor) const override { return static_cast<bool>(map_.find(tensor)); }
  double resolution(TensorId tensor) const override;
  std::vector<float> read(TensorId tensor) override;
  void write(TensorId tensor, std::span<const float> values) override;
  std::vector<std::string> overruns() override;

 protected:
  ArenaExecutable(const Plan& plan, MemoryMap map, Reuse reuse);

  void adopt(void* memory) { arena_.base = static_cast<std::byte*>(memory); }
  // Zeroes the persistent buffers. With guards, it fills the rest with NaN.
  void clear_arena();

  // Call this before any op runs. It does nothing unless a parameter has been written since.
  void prepare_weights();

  // The program that is described with addresses must ask for the buffers that were placed.
  void require_same_buffers(const MemoryMap& bound) const;

  // Fills all buffers that do not last between steps with NaN.
  void poison_transients();

  // Both functions return when the device has finished with the bytes.
  virtual void store_bytes(std::byte* address, size_t bytes,
                           const std::function<void(std::byte*)>& produce) = 0;
  virtual void load_bytes(const std::byte* address, size_t bytes,
                          const std::function<void(const std::byte*)>& consume) = 0;
  // May return before the device is done.
  virtual void fill_bytes(std::byte* address, size_t bytes, uint8_t value) = 0;

  // The stored gradients are the true ones multiplied by this factor.
  virtual double gradient_scale() const { return 1; }

  const Plan& plan() const { return plan_; }
  const MemoryMap& map() const { return map_; }
  const Arena& arena() const { return arena_; }
  Reuse reuse() const { return reuse_; }
  Choices& edit_choices() { return choices_; }

 private:
  double scale_of(TensorId tensor) const;

  const Plan& plan_;
  MemoryMap map_;
  Reuse reuse_;
  Arena arena_;
  Choices choices_;
  bool weights_are_prepared_ = false;
};

}  // namespace cnnbench
