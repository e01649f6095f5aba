#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <string_view>

// Every program that has the CPU back end links this file. See os::limit_spinning.
namespace {

// libgomp reads its settings once, before `main`, and has no call to change them. So the program
// starts itself again with the setting, before any library has begun. 10,000 spins last about a
// fifth of a millisecond, which covers the gaps within a step. The default is 300,000.
//
// The C library has not started either, so this uses the stack alone. After a failure it goes on.
void restart_with_short_spins(int /*argc*/, char** argv, char** settings) {
  size_t count = 0;
  for (; settings[count] != nullptr; ++count) {
    const std::string_view setting = settings[count];
    if (setting.starts_with("GOMP_SPINCOUNT=") || setting.starts_with("OMP_WAIT_POLICY=")) {
      return;
    }
  }
  auto** longer = static_cast<char**>(__builtin_alloca((count + 2) * sizeof(char*)));
  std::copy_n(settings, count + 1, longer + 1);
  longer[0] = const_cast<char*>("GOMP_SPINCOUNT=10000");
  // Without a base, the user has started the dynamic loader by hand, with options that would be
  // lost.
  if (getauxval(AT_BASE) != 0) {
    execve(reinterpret_cast<const char*>(getauxval(AT_EXECFN)), argv, longer);
  }
}

[[gnu::used, gnu::section(".preinit_array")]] const auto kBeforeAllLibraries =
    &restart_with_short_spins;

}  // namespace
