#pragma once

#include <new>
#include <system_error>

#include "error/error.h"

namespace cnnbench {

// The exception that is being handled, as an Error. Call it only in a handler of std::exception.
// An exception from a library counts as a failure of the device.
inline Error current_error(const std::string& memory_advice = ": use a smaller --batch_size") {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {Status::kOutOfMemory, "the host is out of memory" + memory_advice};
  } catch (const std::system_error& error) {
    const bool lacks_threads = error.code() == std::errc::resource_unavailable_try_again;
    return lacks_threads
               ? Error(Status::kOutOfMemory,
                       "a thread cannot start, for lack of memory or a limit on processes")
               : Error(Status::kDevice, error.what());
  } catch (const std::exception& library_error) {
    return {Status::kDevice, library_error.what()};
  }
}

}  // namespace cnnbench
