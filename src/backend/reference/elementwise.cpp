#include <algorithm>
#include <cmath>

#include "backend/kernel_settings.h"
#include "backend/reference/convolution.h"
#include "backend/reference/evaluator.h"
#include "data/image_set.h"
#include "graph/exact_activations.h"
#include "kernels/random.h"
#include "kernels/shuffle.h"

namespace cnnbench::reference {
namespace {

// The element of a gate that belongs to element i of an image tensor.
size_t gate_element(const Dims& dims, size_t i) {
  return i / (dims.pixels() * dims.c) * dims.c + i % dims.c;
}

template <class Value>
void set_each(Values& values, const Value& value) {
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = value(i);
  }
}

// The ops that take only a few lines. A new one needs nothing but its function here.
struct Elementwise {
  Evaluator& values;
  const Plan& plan;

  Values& fresh(TensorId id) { return values.fresh(id); }

  void evaluate(const op::Activate& s) {
    set_each(fresh(s.y), [&](size_t i) { return exact_value(s.rule, values[s.x][i]); });
  }

  void evaluate(const op::ActivateGradient& s) {
    set_each(fresh(s.dx), [&](size_t i) {
      return values[s.dy][i] * exact_slope(s.rule, values[s.source()][i]);
    });
  }

  void evaluate(const op::Add& s) {
    set_each(fresh(s.y), [&](size_t i) { return values[s.a][i] + values[s.b][i]; });
  }

  void evaluate(const op::Multiply& s) {
    set_each(fresh(s.y), [&](size_t i) { return values[s.a][i] * values[s.b][i]; });
  }

  void evaluate(const op::Gate& s) {
    set_each(fresh(s.y), [&](size_t i) {
      return values[s.x][i] * values[s.gate][gate_element(plan.dims(s.y), i)] * s.factor;
    });
  }

  void evaluate(const op::GateGradient& s) {
    Values& dgate = fresh(s.dgate);
    for (size_t i = 0; i < values[s.x].size(); ++i) {
      dgate[gate_element(plan.dims(s.x), i)] += values[s.dy][i] * values[s.x][i];
    }
  }

  void evaluate(const op::DrawPaths& s) {
    set_each(fresh(s.mask), [&](size_t i) {
      const uint64_t image = s.first_image + i / plan.dims(s.mask).c;
      return kernels::dropout_keeps(s.key, values.step_number, image, static_cast<float>(s.rate))
                 ? 1
                 : 0;
    });
  }

  void evaluate(const op::Shuffle& s) {
    const size_t channels = plan.dims(s.x).c;
    set_each(fresh(s.y), [&](size_t i) {
      const size_t c = i % channels;
      return values[s.x][i - c + c % s.groups * (channels / s.groups) + c / s.groups];
    });
  }

  void evaluate(const op::Pad& s) {
    const Dims& in = plan.dims(s.x);
    set_each(fresh(s.y), [&](int64_t i) {
      const Dims at = position(i, plan.dims(s.y));
      const int64_t h = at.h - s.top;
      const int64_t w = at.w - s.left;
      const bool is_inside = h >= 0 && h < in.h && w >= 0 && w < in.w;
      return is_inside ? values[s.x][((at.n * in.h + h) * in.w + w) * in.c + at.c] : 0;
    });
  }

  void evaluate(const op::Resample& s) {
    const Dims& in = plan.dims(s.x);
    const auto taps_of = [](const AxisMap& map, int64_t at) {
      return std::span(map.taps).subspan(map.starts[at], map.starts[at + 1] - map.starts[at]);
    };
    set_each(fresh(s.y), [&](int64_t i) {
      const Dims at = position(i, plan.dims(s.y));
      double sum = 0;
      for (const kernels::Tap& row : taps_of(s.map->rows, at.h)) {
        for (const kernels::Tap& column : taps_of(s.map->columns, at.w)) {
          const int64_t pixel = (at.n * in.h + row.source) * in.w + column.source;
          sum += values[s.x][pixel * in.c + at.c] * row.weight * column.weight;
        }
      }
      return sum;
    });
  }

  void evaluate(const op::MoveBlocks& s) {
    const bool to_space = plan.dims(s.y).pixels() > plan.dims(s.x).pixels();
    const Dims& deep = plan.dims(to_space ? s.x : s.y);
    const Dims& wide = plan.dims(to_space ? s.y : s.x);
    const int64_t height = wide.h / deep.h;
    const int64_t width = wide.w / deep.w;
    Values& y = fresh(s.y);
    for (int64_t i = 0; i < wide.size(); ++i) {
      const Dims at = position(i, wide);
      const int64_t place = at.h % height * width + at.w % width;
      const int64_t c =
          s.order == BlockOrder::kDcr ? place * wide.c + at.c : at.c * height * width + place;
      const int64_t j = ((at.n * deep.h + at.h / height) * deep.w + at.w / width) * deep.c + c;
      y[to_space ? i : j] = values[s.x][to_space ? j : i];
    }
  }

  double slope_at(TensorId x, TensorId slope, size_t i) {
    return values[x][i] > 0 ? 1 : values[slope][i % values[slope].size()];
  }

  void evaluate(const op::Prelu& s) {
    set_each(fresh(s.y), [&](size_t i) { return values[s.x][i] * slope_at(s.x, s.slope, i); });
  }

  void evaluate(const op::PreluGradient& s) {
    Values& dslope = fresh(s.dslope);
    for (size_t i = 0; i < values[s.x].size(); ++i) {
      dslope[i % dslope.size()] += values[s.dy][i] * std::min(values[s.x][i], 0.0);
    }
    if (s.dx != kNoTensor) {
      set_each(fresh(s.dx), [&](size_t i) { return values[s.dy][i] * slope_at(s.x, s.slope, i); });
    }
  }

  void evaluate(const op::TiedGradient& s) { evaluate(op::Add{s.a, s.b, s.dw}); }

  void evaluate(const op::LoadBatch& s) {
    const Training& training = plan.training;
    const ImageSet* set = training.input.images.get();
    const auto [mean, deviation] = set != nullptr
                                       ? training.input.images_normalisation.value_or(
                                             Normalisation::alike(set->mean, set->deviation))
                                       : training.input.host_normalisation();
    const std::vector<uint8_t> noise = set == nullptr && values.streamed_batch == nullptr
                                           ? placeholder_batch(plan)
                                           : std::vector<uint8_t>();
    const uint8_t* batch = values.streamed_batch != nullptr ? values.streamed_batch : noise.data();
    const int64_t size = plan.dims(s.input).size() / training.batch_size;
    const int64_t channels = plan.dims(s.input).c;
    Values& input = fresh(s.input);
    Values& labels = fresh(s.labels);
    const int64_t lot =
        (values.step_number - training.start.step) * training.replicas + training.replica;
    for (int64_t n = 0; n < training.batch_size; ++n) {
      const uint8_t* bytes = nullptr;
      if (set != nullptr) {
        const int64_t image = kernels::drawn_image(
            s.key, training.start.images + lot * training.batch_size + n, set->count());
        labels[n] = set->labels[image];
        bytes = &set->bytes[image * size];
      } else {
        labels[n] = reinterpret_cast<const int32_t*>(batch)[n];
        bytes = batch + BatchLayout{training.batch_size, size}.first_image() + n * size;
      }
      for (int64_t i = 0; i < size; ++i) {
        const int64_t c = i % channels % 3;
        input[n * size + i] = (static_cast<double>(bytes[i]) - mean[c]) / deviation[c];
      }
    }
  }

  void evaluate(const op::Gather& s) {
    const Dims& out = plan.dims(s.y);
    Values& y = fresh(s.y);
    for (const auto& [x, offset] : s.parts) {
      const int64_t channels = plan.dims(x).c;
      for (int64_t i = 0; i < plan.dims(x).size(); ++i) {
        if (const int64_t c = i % channels + offset; c >= 0 && c < out.c) {
          y[i / channels * out.c + c] = values[x][i];
        }
      }
    }
  }

  void evaluate(const op::Dropout& s) {
    set_each(fresh(s.mask), [&](size_t i) {
      const auto rate = static_cast<float>(s.rate);
      return kernels::dropout_keeps(s.key, values.step_number, s.first_element + i, rate) ? 1 : 0;
    });
    set_each(fresh(s.y),
             [&](size_t i) { return values[s.x][i] * values[s.mask][i] / (1 - s.rate); });
  }

  void evaluate(const op::DropoutGradient& s) {
    set_each(fresh(s.dx),
             [&](size_t i) { return values[s.dy][i] * values[s.mask][i] / (1 - s.rate); });
  }
};

}  // namespace

void Evaluator::run(const OpKind& action) {
  Elementwise elementwise{*this, plan_};
  const auto run_op = [&](const auto& op) {
    if constexpr (requires { elementwise.evaluate(op); }) {
      elementwise.evaluate(op);
    } else {
      evaluate(op);
    }
  };
  std::visit(run_op, action);
}

}  // namespace cnnbench::reference
