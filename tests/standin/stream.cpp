#include "stream.h"

#include <limits>
#include <optional>
#include <set>
#include <utility>

#include "state.h"

namespace standin {
namespace {

constexpr cudaError_t kBadHandle = cudaErrorInvalidResourceHandle;

struct Event;
struct Stream;

// A node needs only nodes that come before it.
struct Node {
  Work work;
  std::set<std::size_t> needs;
  std::uint64_t branch = 0;
  std::optional<std::weak_ptr<Event>> external_event;
};

struct Capture {
  std::vector<Node> nodes;
  const Stream* origin = nullptr;
  bool relaxed = false;
  bool spoiled = false;
  bool ended = false;
};

// How far a stream has come, which is also what an event remembers.
struct Position {
  TaskPtr task;
  std::shared_ptr<Capture> capture;
  std::set<std::size_t> nodes;
};

struct Stream : Position {
  static constexpr std::string_view kKind = "stream";
  std::uint64_t branch = 0;
  bool blocking = false;
};

struct Event : Position {
  static constexpr std::string_view kKind = "event";
  bool timed = true;
};

struct Graph {
  static constexpr std::string_view kKind = "graph";
  std::vector<Node> nodes;
};

struct GraphExec {
  static constexpr std::string_view kKind = "executable graph";
  std::vector<Node> nodes;
  TaskPtr last_launch;
};

Stream legacy_stream;

std::vector<Stream*> created_streams() {
  std::vector<Stream*> streams;
  for (const auto& [handle, object] : state().objects) {
    if (object.kind == Stream::kKind) {
      streams.push_back(static_cast<Stream*>(object.value.get()));
    }
  }
  return streams;
}

void require_or_spoil(bool holds, const std::shared_ptr<Capture>& capture, cudaError_t status,
                      std::string_view rule) {
  if (!holds && capture) {
    capture->spoiled = true;
  }
  require(holds, status, rule);
}

// The null stream and the streams made without cudaStreamNonBlocking wait for each other.
Stream& stream_of(cudaStream_t handle) {
  if (handle != nullptr) {
    Stream& stream = *find<Stream>(handle, kBadHandle);
    if (stream.blocking && !stream.capture && legacy_stream.task && !legacy_stream.task->done) {
      stream.task = enqueue({}, {stream.task, legacy_stream.task}, stream.branch);
    }
    return stream;
  }
  for (const Stream* other : created_streams()) {
    if (other->blocking) {
      require_or_spoil(!other->capture, other->capture, cudaErrorStreamCaptureImplicit,
                       "the null stream would depend on a capturing stream");
      if (other->task && !other->task->done) {
        legacy_stream.task = enqueue({}, {legacy_stream.task, other->task}, 0);
      }
    }
  }
  return legacy_stream;
}

Node& add_node(Stream& stream, Work work) {
  decline_if(stream.capture->spoiled, cudaErrorStreamCaptureInvalidated);
  std::vector<Node>& nodes = stream.capture->nodes;
  nodes.push_back(
      {std::move(work), std::exchange(stream.nodes, {nodes.size()}), stream.branch, {}});
  return nodes.back();
}

void record(const std::shared_ptr<Event>& event, Stream& stream, unsigned flags) {
  if (flags == cudaEventRecordExternal) {
    require(stream.capture != nullptr, cudaErrorIllegalState, "an external record needs a capture");
    add_node(stream, {}).external_event = event;
    return;
  }
  require(flags == cudaEventRecordDefault, cudaErrorInvalidValue, "unknown flags");
  if (stream.capture) {
    decline_if(stream.capture->spoiled, cudaErrorStreamCaptureInvalidated);
  } else {
    stream.task = enqueue({}, {stream.task}, stream.branch);
  }
  static_cast<Position&>(*event) = stream;
}

void wait_for_event(Stream& stream, const Event& event) {
  if (!event.capture) {
    require_or_spoil(!stream.capture || !event.task, stream.capture,
                     cudaErrorStreamCaptureIsolation, "a capture waits for work outside it");
    if (event.task) {
      stream.task = enqueue({}, {stream.task, event.task}, stream.branch);
    }
    return;
  }
  require_or_spoil(!event.capture->ended, stream.capture, cudaErrorCapturedEvent,
                   "the event belongs to a capture that has ended");
  require_or_spoil(&stream != &legacy_stream, event.capture, cudaErrorStreamCaptureImplicit,
                   "the null stream cannot join a capture");
  require_or_spoil(!stream.capture || stream.capture == event.capture, stream.capture,
                   cudaErrorStreamCaptureMerge, "two captures would merge");
  decline_if(event.capture->spoiled, cudaErrorStreamCaptureInvalidated);
  stream.capture = event.capture;
  if (!state().faults.side_stream_races || &stream == event.capture->origin) {
    stream.nodes.insert(event.nodes.begin(), event.nodes.end());
  }
}

const Event& uncaptured_event(cudaEvent_t handle) {
  const Event& event = *find<Event>(handle, kBadHandle);
  require_or_spoil(!event.capture, event.capture, cudaErrorCapturedEvent,
                   "the event was last recorded in a capture, and not as external");
  return event;
}

// Whether every node leads to one of `last`.
bool all_joined(const std::vector<Node>& nodes, std::set<std::size_t> last) {
  for (const Node& node : nodes) {
    last.insert(node.needs.begin(), node.needs.end());
  }
  return last.size() == nodes.size();
}

// The streams leave the capture even if it fails.
std::vector<Node> end_capture(Stream& origin) {
  const std::shared_ptr<Capture> capture = origin.capture;
  require(capture != nullptr, cudaErrorIllegalState, "the stream is not capturing");
  require_or_spoil(capture->origin == &origin, capture, cudaErrorStreamCaptureUnmatched,
                   "the capture began in another stream");
  const bool joined = all_joined(capture->nodes, origin.nodes);
  capture->ended = true;
  for (Stream* stream : created_streams()) {
    if (stream->capture == capture) {
      stream->capture = nullptr;
      stream->nodes.clear();
    }
  }
  decline_if(capture->spoiled || state().faults.capture_fails, cudaErrorStreamCaptureInvalidated);
  require(joined, cudaErrorStreamCaptureUnjoined, "a forked stream was not joined");
  return std::move(capture->nodes);
}

Work injected_fault() {
  const std::int64_t ordinal = ++state().counters.graph_launches;
  if (ordinal == state().faults.device_lost_at_graph_launch) {
    state().sticky_error = cudaErrorLaunchFailure;
  }
  const bool hangs = ordinal == state().faults.hang_at_graph_launch;
  return {{}, hangs ? std::numeric_limits<double>::infinity() : 0};
}

// A launch follows the stream's work and the same graph's last launch, on whichever stream.
void launch(GraphExec& graph, Stream& stream) {
  const std::uint64_t salt = next_random();
  const TaskPtr start = enqueue(injected_fault(), {stream.task, graph.last_launch}, stream.branch);
  std::vector<TaskPtr> tasks;
  for (const Node& node : graph.nodes) {
    std::vector<TaskPtr> needs = {start};
    for (const std::size_t need : node.needs) {
      needs.push_back(tasks[need]);
    }
    tasks.push_back(enqueue(node.work, std::move(needs), node.branch ^ salt));
    if (node.external_event) {
      const std::shared_ptr<Event> event = node.external_event->lock();
      require(event != nullptr, kBadHandle, "the graph records a destroyed event");
      static_cast<Position&>(*event) = {tasks.back(), nullptr, {}};
    }
  }
  tasks.push_back(start);
  graph.last_launch = stream.task = enqueue({}, std::move(tasks), stream.branch);
}

}  // namespace

void submit(cudaStream_t handle, Work work) {
  decline_if_device_lost();
  Stream& stream = stream_of(handle);
  if (stream.capture) {
    add_node(stream, std::move(work));
  } else {
    stream.task = enqueue(std::move(work), {stream.task}, stream.branch);
  }
}

TaskPtr last_task_outside_capture(cudaStream_t handle) {
  const Stream& stream = stream_of(handle);
  require_or_spoil(!stream.capture, stream.capture, cudaErrorStreamCaptureUnsupported,
                   "not allowed on a capturing stream");
  return stream.task;
}

void forbid_during_capture() {
  for (const Stream* stream : created_streams()) {
    require_or_spoil(!stream->capture || stream->capture->relaxed, stream->capture,
                     cudaErrorStreamCaptureUnsupported, "not allowed during a capture");
  }
}

void reset_streams() {
  legacy_stream = {};
}

extern "C" {

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* handle, unsigned flags) {
  return runtime_call(__func__, [&] {
    auto& stream = create<Stream>(handle);
    stream.branch = next_random();
    stream.blocking = (flags & cudaStreamNonBlocking) == 0;
  });
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* handle, unsigned flags, int /*priority*/) {
  return cudaStreamCreateWithFlags(handle, flags);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return runtime_release(__func__, [&] { destroy<Stream>(stream, kBadHandle); });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    forbid_during_capture();
    poll(last_task_outside_capture(stream));
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    forbid_during_capture();
    wait_for(last_task_outside_capture(stream));
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return runtime_call(__func__, [&] {
    require(flags == cudaEventWaitDefault, cudaErrorInvalidValue, "the stand-in takes no flags");
    wait_for_event(stream_of(stream), *find<Event>(event, kBadHandle));
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode mode) {
  return runtime_call(__func__, [&] {
    require(handle != nullptr, cudaErrorStreamCaptureUnsupported, "cannot capture the null stream");
    Stream& stream = stream_of(handle);
    require(!stream.capture, cudaErrorIllegalState, "the stream is already capturing");
    stream.capture =
        std::make_shared<Capture>(Capture{{}, &stream, mode == cudaStreamCaptureModeRelaxed});
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return runtime_release(__func__, [&] {
    *status =
        stream_of(stream).capture ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return runtime_call(__func__, [&] {
    *graph = nullptr;
    std::vector<Node> nodes = end_capture(stream_of(stream));
    create<Graph>(graph).nodes = std::move(nodes);
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return runtime_call(__func__,
                      [&] { create<Event>(event).timed = (flags & cudaEventDisableTiming) == 0; });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return runtime_release(__func__, [&] { destroy<Event>(event, kBadHandle); });
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  return runtime_call(__func__,
                      [&] { record(find<Event>(event, kBadHandle), stream_of(stream), flags); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return cudaEventRecordWithFlags(event, stream, cudaEventRecordDefault);
}

cudaError_t cudaEventQuery(cudaEvent_t handle) {
  return runtime_call(__func__, [&] {
    const Event& event = uncaptured_event(handle);
    forbid_during_capture();
    poll(event.task);
  });
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
  return runtime_call(__func__, [&] {
    const Event& first = uncaptured_event(start);
    const Event& second = uncaptured_event(end);
    require(first.task && second.task && first.timed && second.timed, kBadHandle,
            "both events must be recorded, with timing on");
    decline_if(!first.task->done || !second.task->done, cudaErrorNotReady);
    *ms = static_cast<float>((second.task->end_us - first.task->end_us) / 1000);
  });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {  // NOLINT: NVIDIA's type
  return runtime_call(__func__, [&] {
    const auto source = find<Graph>(graph, cudaErrorInvalidValue);
    create<GraphExec>(executable).nodes = source->nodes;
  });
}

cudaError_t cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    find<GraphExec>(executable, cudaErrorInvalidValue);
    last_task_outside_capture(stream);
  });
}

// The launch at which the device is lost succeeds, as it is asynchronous; the next call fails.
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  bool launched = false;
  const cudaError_t status = runtime_call(__func__, [&] {
    last_task_outside_capture(stream);
    launch(*find<GraphExec>(executable, cudaErrorInvalidValue), stream_of(stream));
    launched = true;
  });
  return launched ? cudaSuccess : status;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return runtime_release(__func__, [&] { destroy<Graph>(graph, cudaErrorInvalidValue); });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return runtime_release(__func__, [&] { destroy<GraphExec>(executable, cudaErrorInvalidValue); });
}

}  // extern "C"
}  // namespace standin
