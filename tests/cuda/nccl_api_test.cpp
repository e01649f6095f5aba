#if __has_include(<nccl.h>)
#include "backend/cuda/nccl/nccl_api.h"

#include <nccl.h>

#include <type_traits>

// Our declarations against NCCL's own, which the compiler checks.
namespace cnnbench::cuda::nccl {
namespace {

template <class T>
struct AsOurs {
  using Type = std::conditional_t<std::is_enum_v<T> && sizeof(T) == sizeof(int), int, T>;  // NOLINT
};
template <>
struct AsOurs<ncclResult_t*> {
  using Type = int*;
};
template <>
struct AsOurs<ncclComm_t> {
  using Type = Comm;
};
template <>
struct AsOurs<ncclComm_t*> {
  using Type = Comm*;
};
template <>
struct AsOurs<ncclUniqueId> {
  using Type = UniqueId;
};
template <>
struct AsOurs<ncclUniqueId*> {
  using Type = UniqueId*;
};
template <class Result, class... Parameters>
struct AsOurs<Result (*)(Parameters...)> {
  using Type = typename AsOurs<Result>::Type (*)(typename AsOurs<Parameters>::Type...);
};

template <class Ours, class Theirs>
constexpr bool kMatches = std::is_same_v<Ours*, typename AsOurs<Theirs*>::Type>;

static_assert(kMatches<GetVersion, decltype(ncclGetVersion)>);
static_assert(kMatches<GetUniqueId, decltype(ncclGetUniqueId)>);
static_assert(kMatches<CommInitRank, decltype(ncclCommInitRank)>);
static_assert(kMatches<CommDestroy, decltype(ncclCommDestroy)>);
static_assert(kMatches<CommGetAsyncError, decltype(ncclCommGetAsyncError)>);
static_assert(kMatches<AllReduce, decltype(ncclAllReduce)>);
static_assert(kMatches<GetErrorString, decltype(ncclGetErrorString)>);
static_assert(kMatches<GetLastError, decltype(ncclGetLastError)>);
static_assert(sizeof(UniqueId) == sizeof(ncclUniqueId));
static_assert(kSuccess == ncclSuccess && kFloat32 == ncclFloat32 && kSum == ncclSum);
static_assert(kOldestVersion == NCCL_VERSION(2, 9, 0));

}  // namespace
}  // namespace cnnbench::cuda::nccl
#endif
