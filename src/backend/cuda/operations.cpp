#include <utility>

#include "backend/cuda/program.h"
#include "backend/kernel_settings.h"

namespace cnnbench::cuda {
namespace {

void add_gather(Program& program, TensorId y_id, std::span<const ChannelRange> ranges) {
  gpu::Gather gather{.out = program.layout.images(y_id),
                     .part_count = static_cast<int>(ranges.size())};
  std::vector<Operand> sources;
  for (const auto& [x, first, end, offset] : ranges) {
    const gpu::Images in = program.layout.images(x == kNoTensor ? y_id : x);
    gather.parts[sources.size()] = {in, nullptr, first, end, offset};
    sources.push_back(program.operand(x, 1.0 * (end - first) / in.padded_channels));
  }
  const double share = 1.0 * (ranges.back().end - ranges[0].first) / gather.out.padded_channels;
  program.add_kernel([=, y = program.operand(y_id, share)](const Arena& arena, gpu::Queue queue) {
    gpu::Gather bound = gather;
    bound.y = y.in(arena);
    for (size_t i = 0; i < sources.size(); ++i) {
      bound.parts[i].x = sources[i].in(arena);
    }
    return gpu::gather(bound, queue);
  });
}

void add_dropout(Program& program, const step::Dropout& s, Buffer control) {
  MemoryMap& map = program.map;
  program.add_kernel([=, images = program.layout.images(s.x), x = map.tensor(s.x),
                      mask = map.tensor(s.mask),
                      y = map.tensor(s.y)](const Arena& arena, gpu::Queue queue) {
    return gpu::dropout(
        {images, arena.at(x), arena.at(mask), arena.at(y), static_cast<float>(s.rate), s.key,
         arena.at<gpu::Control>(control), s.first_element},
        queue);
  });
}

void add_lrn(Program& program, cudaError_t (*kernel)(const gpu::Lrn&, gpu::Queue),
             const step::LrnGradient& s, Buffer pulls) {
  MemoryMap& map = program.map;
  program.add_kernel([=, images = program.layout.images(s.x), x = map.tensor(s.x),
                      dy = map.tensor(s.dy),
                      result = map.tensor(s.dx)](const Arena& arena, gpu::Queue queue) {
    return kernel({images, kernel_rule(s.rule), arena.at(x), arena.at(dy), arena.at<float>(pulls),
                   arena.at(result)},
                  queue);
  });
}

}  // namespace

std::function<gpu::Pool(const Arena&)> declare_pool(Program& program,
                                                    const step::PoolWindow& window, TensorId x_id,
                                                    TensorId y_id, TensorId forward_y) {
  return [window = kernel_window(window), in = program.layout.images(x_id),
          out = program.layout.images(y_id), x = program.operand(x_id), y = program.operand(y_id),
          argmax = program.map.argmax(window, forward_y)](const Arena& arena) {
    return gpu::Pool{window, in, out, x.in(arena), y.in(arena), arena.at<uint8_t>(argmax)};
  };
}

void describe(Program& program, const step::Pool* s) {
  program.add_kernel(
      [pool = declare_pool(program, s->window, s->x, s->y, s->y)](
          const Arena& arena, gpu::Queue queue) { return gpu::pool_forward(pool(arena), queue); });
}

void describe(Program& program, const PoolGradientChain& chain) {
  const step::PoolGradient& s = *chain.pool;
  const Operand dy =
      chain.activate != nullptr ? describe_pooled_slope(program, chain) : program.operand(s.dy);
  program.add_kernel([dy, window = kernel_window(s.window), in = program.layout.images(s.dx),
                      out = program.layout.images(s.dy), dx = program.operand(chain.result()),
                      addend = program.operand(chain.folded.addend),
                      argmax = program.map.argmax(s.window, s.y)](const Arena& arena,
                                                                  gpu::Queue queue) {
    return gpu::pool_backward(
        {window, in, out, dx.in(arena), dy.in(arena), arena.at<uint8_t>(argmax), addend.in(arena)},
        queue);
  });
}

// Only the ranges that do not already lie in their place are copied.
void describe(Program& program, const step::Gather* s) {
  program.map.tensor(s->y, 0);
  const Home home = program.map.home(s->y);
  std::vector<ChannelRange> run;
  for (const ChannelRange& range :
       channel_ranges(program.plan, *s, program.map.storage(s->y).padded.c)) {
    const Home source = program.map.home(range.x);
    const bool is_there = source.host == home.host && source.channel == home.channel + range.offset;
    if (!run.empty() && (is_there || run.size() == gpu::Gather::kMostParts)) {
      add_gather(program, s->y, std::exchange(run, {}));
    }
    if (!is_there) {
      run.push_back(range);
    }
  }
  if (!run.empty()) {
    add_gather(program, s->y, run);
  }
}

void describe(Program& program, const step::Dropout* s) {
  add_dropout(program, *s, program.control);
}

void describe(Program& program, const step::DropoutGradient* s) {
  add_dropout(program, {s->dy, s->mask, s->dx, s->rate, 0}, {});
}

void describe(Program& program, const step::Lrn* s) {
  add_lrn(program, gpu::lrn_forward, {s->rule, kNoTensor, s->x, s->y}, {});
}

void describe(Program& program, const step::LrnGradient* s) {
  const Buffer pulls =
      program.map.workspace(program.map.storage(s->x).as(DataType::kFloat).bytes());
  add_lrn(program, gpu::lrn_pulls, {s->rule, s->dy, s->x, kNoTensor}, pulls);
  add_lrn(program, gpu::lrn_backward, *s, pulls);
}

void describe(Program& program, const step::Loss* s) {
  MemoryMap& map = program.map;
  const gpu::Images images = program.layout.images(s->logits);
  program.add_kernel([=, logits = map.tensor(s->logits), labels = map.tensor(s->labels),
                      dlogits = map.tensor(s->dlogits), loss = map.tensor(s->loss),
                      accuracy = map.tensor(s->accuracy), control = program.control,
                      partials = map.workspace(gpu::loss_partial_bytes(images)),
                      tickets = program.tickets](const Arena& arena, gpu::Queue queue) {
    return gpu::loss(
        {images, arena.at(logits), arena.at<int32_t>(labels), arena.at(dlogits),
         arena.at<float>(loss), arena.at<float>(accuracy), arena.at<gpu::Control>(control)},
        {arena.at(partials), arena.at<unsigned>(tickets)}, queue);
  });
}

// The whole data set lies on the device, so a step never waits for the host.
void describe(Program& program, const step::LoadBatch* s) {
  MemoryMap& map = program.map;
  const ImageSet& set = *program.plan.training.images;
  const auto on_device = [&](const char* name, const std::vector<uint8_t>& bytes) {
    const Buffer buffer = map.fixture(name, bytes.size());
    program.initialisers.emplace_back([buffer, &bytes](const Arena& arena, const Lane& lane) {
      upload(arena.at(buffer), bytes.data(), bytes.size(), lane.stream());
    });
    return buffer;
  };
  const Buffer all_images = on_device("the data set's images", set.bytes);
  const Buffer all_labels = on_device("the data set's labels", set.labels);
  program.add_kernel([=, &training = program.plan.training,
                      images = program.layout.images(s->input), input = map.tensor(s->input),
                      labels = map.tensor(s->labels),
                      control = program.control](const Arena& arena, gpu::Queue queue) {
    return gpu::load_batch(
        {kernel_images(training, arena.at<uint8_t>(all_images), arena.at<uint8_t>(all_labels)),
         s->key, images, arena.at(input), arena.at<int32_t>(labels),
         arena.at<gpu::Control>(control)},
        queue);
  });
}

void describe(Program& program, const step::SquaredError* s) {
  MemoryMap& map = program.map;
  const gpu::Images images = program.layout.images(s->y);
  program.add_kernel([=, y = map.tensor(s->y), target = map.tensor(s->target),
                      dy = map.tensor(s->dy), loss = map.tensor(s->loss), control = program.control,
                      partials = map.workspace(gpu::loss_partial_bytes(images)),
                      tickets = program.tickets](const Arena& arena, gpu::Queue queue) {
    return gpu::squared_error({images, arena.at(y), arena.at(target), arena.at(dy),
                               arena.at<float>(loss), arena.at<gpu::Control>(control)},
                              {arena.at(partials), arena.at<unsigned>(tickets)}, queue);
  });
}

void describe(Program& program, const step::TiedGradient* s) {
  MemoryMap& map = program.map;
  program.add_kernel([element = element_of(map.storage(s->a).type),
                      count = static_cast<unsigned>(map.storage(s->dw).padded.size()),
                      a = map.tensor(s->a), b = map.tensor(s->b),
                      dw = map.tensor(s->dw)](const Arena& arena, gpu::Queue queue) {
    return gpu::wide_sum({element, count, arena.at(a), arena.at(b), arena.at<float>(dw)}, queue);
  });
}

}  // namespace cnnbench::cuda
