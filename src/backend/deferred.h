#pragma once

#include <functional>
#include <type_traits>

#include "backend/memory_map.h"

// A back end describes its kernels before the arena is allocated, so their arguments cannot hold
// addresses yet. `defer` takes the fields of an argument struct in order, with a Buffer for each
// pointer, and builds the struct once the arena is there.
namespace cnnbench {

template <class T>
using Deferred = std::function<T(const Arena&)>;

// An address that becomes whichever pointer type its field has.
struct AnyPointer {
  void* address;

  template <class T>
  operator T*() const {  // NOLINT: the conversion is its whole purpose
    return static_cast<T*>(address);
  }
};

// A Buffer becomes its address, and a deferred value is built. Any other value stays as it is.
template <class T>
auto resolve(const T& value, const Arena& arena) {
  if constexpr (std::is_same_v<T, Buffer>) {
    return AnyPointer{arena.at(value)};
  } else if constexpr (std::is_invocable_v<T, const Arena&>) {
    return value(arena);
  } else {
    return value;
  }
}

// A field that is an array takes one value for each of its elements.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-braces"
template <class T, class... Fields>
Deferred<T> defer(const Fields&... fields) {
  return [=](const Arena& arena) { return T{resolve(fields, arena)...}; };
}
#pragma GCC diagnostic pop

}  // namespace cnnbench
