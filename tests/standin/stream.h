// Streams, events, capture and graphs: what turns calls into tasks with dependencies.
#pragma once

#include <cuda_runtime_api.h>

#include "queue.h"

namespace standin {

// Queues the work, or adds it to the stream's capture.
void submit(cudaStream_t handle, Work work);

// For a call that may wait for the stream, which spoils a capture of it.
TaskPtr last_task_outside_capture(cudaStream_t handle);

// For a call that is unsafe while any capture is open, unless that capture is relaxed.
void forbid_during_capture();

void reset_streams();

}  // namespace standin
