#include "backend/cuda/nccl/gradient_reducer.h"

namespace cnnbench::cuda {
namespace {

void add_pieces(const Slice& slice, const Storage& storage, void* tensor,
                std::vector<gpu::BucketPiece>& pieces) {
  constexpr int64_t kMaxValues = gpu::BucketPiece::kMaxValues;
  const auto narrowed = [](int64_t value) { return static_cast<unsigned>(value); };
  for (int64_t done = 0; done < slice.count; done += kMaxValues) {
    pieces.push_back({tensor, storage.type != DataType::kFloat, storage.c_block > 1,
                      narrowed(storage.dims.pixels()), narrowed(storage.dims.c),
                      narrowed(storage.padded.c), narrowed(slice.first + done),
                      narrowed(std::min(kMaxValues, slice.count - done)),
                      narrowed(slice.offset + done)});
  }
}

bool writes_gradients(const Plan& plan, Group group) {
  for (int step = group.first; step < group.end; ++step) {
    if (feeds_buckets(plan, step)) {
      return true;
    }
  }
  return false;
}

}  // namespace

GradientReducer::GradientReducer(const Communicator& communicator, Program& program,
                                 const Arena& arena, const CapturedGraph& alone)
    : communicator_(communicator),
      local_step_(alone),
      buckets_(
          plan_buckets(program.plan, [&](TensorId id) { return program.plan.dims(id).size(); })) {
  upload_pieces(program, arena);
  add_launches(program);
  capture();
}

int GradientReducer::agree_on(int steps_in_flight) const {
  for (const std::string& count :
       communicator_.process_group().all_gather(std::to_string(steps_in_flight))) {
    steps_in_flight = std::min(steps_in_flight, std::stoi(count));
  }
  return steps_in_flight;
}

void GradientReducer::upload_pieces(const Program& program, const Arena& arena) {
  std::vector<gpu::BucketPiece> pieces;
  for (const Bucket& bucket : buckets_) {
    const size_t before = pieces.size();
    for (const Slice& slice : bucket.slices) {
      add_pieces(slice, program.map.storage(slice.tensor), arena.at(program.map.find(slice.tensor)),
                 pieces);
    }
    copies_.push_back({element_of(stored_type(program.plan.training.precision)), nullptr,
                       static_cast<int>(pieces.size() - before), communicator_.bucket(),
                       1.0F / communicator_.process_group().size()});
  }
  const size_t bytes = pieces.size() * sizeof(gpu::BucketPiece);
  pieces_ = allocate(bytes, "the buckets' table");
  upload(pieces_.get(), pieces.data(), bytes, communicator_.stream());
  const auto* next = static_cast<const gpu::BucketPiece*>(pieces_.get());
  for (gpu::BucketCopy& copy : copies_) {
    copy.pieces = std::exchange(next, next + copy.piece_count);
  }
}

void GradientReducer::add_launches(Program& program) {
  const auto while_queueing = [this](auto work) -> Launch {
    return [this, work](const LaunchSettings&, const StreamContext& context) {
      if (is_queueing_) {
        work(context.stream());
      }
    };
  };
  size_t bucket = 0;
  for (size_t i = 0; i < program.work.size(); ++i) {
    const Group group = program.map.fused_ops()[i].group;
    std::vector<Launch>& launches = program.work[i].launches;
    if (writes_gradients(program.plan, group)) {
      launches.push_back(while_queueing([this](cudaStream_t on) { note_gradients_on(on); }));
    }
    for (; bucket < buckets_.size() && buckets_[bucket].last_op < group.end; ++bucket) {
      launches.push_back(while_queueing([this, bucket](cudaStream_t) { average(bucket); }));
    }
  }
  std::vector<Launch>& update = program.work.back().launches;
  update.insert(update.begin(),
                while_queueing([this](cudaStream_t on) { hold_until_averaged(on); }));
}

// NCCL requires that an all-reduce is captured in a graph on every rank or on none.
void GradientReducer::capture() {
  const auto enqueue = [this](bool captured) {
    unawaited_.clear();
    is_queueing_ = true;
    try {
      local_step_.enqueue(captured);
    } catch (const Error&) {
      is_queueing_ = false;
      throw;
    }
    is_queueing_ = false;
  };
  ProcessGroup& process_group = communicator_.process_group();
  process_group.barrier();
  enqueue(false);
  wait_for(local_step_.stream());
  distributed_step_.emplace(local_step_.stream(), enqueue);
  for (const std::string& reason : process_group.all_gather(distributed_step_->why_no_graph())) {
    if (!reason.empty()) {
      distributed_step_->give_up_graph(reason);
    }
  }
}

void GradientReducer::note_gradients_on(cudaStream_t stream) {
  Event& written = written_[stream];
  if (!written) {
    written = make_event(Timing::kOff);
  }
  record(written, stream);
  unawaited_.insert(stream);
}

void GradientReducer::average(size_t bucket) {
  // These kernels size their grids by their data, and not by the count of SMs.
  const gpu::Queue queue{communicator_.stream(), 1};
  for (cudaStream_t stream : std::exchange(unawaited_, {})) {
    check(cudaStreamWaitEvent(queue.stream, written_[stream].get(), 0), "ordering two streams");
  }
  check(gpu::fill_bucket(copies_[bucket], queue), "launching a kernel");
  communicator_.sum(communicator_.bucket(), buckets_[bucket].count);
  check(gpu::empty_bucket(copies_[bucket], queue), "launching a kernel");
}

void GradientReducer::hold_until_averaged(cudaStream_t stream) {
  record(averaged_, communicator_.stream());
  check(cudaStreamWaitEvent(stream, averaged_.get(), 0), "ordering two streams");
}

}  // namespace cnnbench::cuda
