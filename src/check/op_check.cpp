#include "check/op_check.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "backend/reference/convolution.h"
#include "backend/reference/evaluator.h"
#include "backend/storage.h"
#include "graph/exact_activations.h"

namespace cnnbench {
namespace {

constexpr int64_t kSamples = 4096;
constexpr int64_t kMaxFlopsInFull = 20'000'000;

template <class T>
std::vector<T> picked(const std::vector<T>& values, const std::vector<int64_t>& elements) {
  std::vector<T> picks;
  picks.reserve(elements.size());
  for (const int64_t i : elements) {
    picks.push_back(values[i]);
  }
  return picks;
}

struct Kink {
  TensorId tensor;
  size_t element;
  double other_side;
};

// Checks one fused op. To save host memory, a tensor is held in fp32 as read from the device, and
// in fp64 only while an op needs it.
class FusedOpCheck {
 public:
  FusedOpCheck(const Plan& plan, Executable& executable, Group group)
      : plan_(plan), executable_(executable), group_(group), reference_(plan) {
    std::set<TensorId> made;
    for (int i = group.first; i < group.end; ++i) {
      for (const TensorId id : inputs(plan.ops[i].kind)) {
        if (!made.contains(id)) {
          fetch(id);
        }
        last_reader_[id] = i;
      }
      std::ranges::copy(outputs(plan.ops[i].kind), std::inserter(made, made.end()));
    }
  }

  // A device that computes an activation's input again does so in fp32. Where that input lies on a
  // jump of the slope, either side is right. This returns such elements, each with a value on the
  // other side of its jump.
  std::vector<Kink> kinks() {
    constexpr double kRounding = 1e-6;
    std::vector<Kink> found;
    for (int i = group_.first; i < group_.end; ++i) {
      const auto* s = std::get_if<op::ActivateGradient>(&plan_.ops[i].kind);
      if (s == nullptr || !s->needs_input() || executable_.stores(s->x)) {
        continue;
      }
      const reference::Values& x = reference_[s->x];
      for (size_t element = 0; element < x.size(); ++element) {
        const double slope = exact_slope(s->rule, x[element]);
        for (const double other : {x[element] * (1 - kRounding), x[element] * (1 + kRounding)}) {
          if (std::abs(exact_slope(s->rule, other) - slope) > 1e3 * kRounding) {
            found.push_back({s->x, element, other});
          }
        }
      }
    }
    return found;
  }

  void cross(const Kink& kink) { reference_[kink.tensor][kink.element] = kink.other_side; }

  std::vector<TensorCheck> compare() {
    for (int i = group_.first; i < group_.end; ++i) {
      const OpKind& kind = plan_.ops[i].kind;
      if (std::holds_alternative<op::Update>(kind)) {
        compare_update(i);
      } else {
        compare_op(i);
      }
      for (const auto& ids : {inputs(kind), outputs(kind)}) {
        std::ranges::for_each(ids, [&](TensorId id) { forget_after(i, id); });
      }
    }
    return checks_;
  }

 private:
  // An input that an earlier fused op did not store is computed again from that op's inputs.
  void fetch(TensorId id) {
    if (device_.contains(id)) {
      return;
    }
    if (executable_.stores(id)) {
      device_[id] = executable_.read(id);
      return;
    }
    const auto producer = std::ranges::find_if(
        plan_.ops, [&](const Op& op) { return std::ranges::count(outputs(op.kind), id) > 0; });
    std::ranges::for_each(inputs(producer->kind), [&](TensorId input) { fetch(input); });
    evaluate(producer->kind);
  }

  void compare_op(int op) {
    const OpKind& kind = plan_.ops[op].kind;
    evaluate(kind);
    const double carried = std::exchange(carried_scale_, 0) * gain_of(kind);
    for (const TensorId id : outputs(kind)) {
      const double scale = std::max(carried, min_scale(kind, id));
      if (executable_.stores(id)) {
        compare_output(op, id, scale);
      } else {
        carried_scale_ =
            std::max(scale, root_mean_square(elements_.empty() ? reference_[id] : samples_));
      }
    }
  }

  // A batch norm scales the rounding errors of its input along with the values.
  double gain_of(const OpKind& kind) {
    const auto* norm = std::get_if<op::Normalize>(&kind);
    const auto size_or_one = [&](TensorId id) {
      return id != kNoTensor ? root_mean_square(reference_[id]) : 1;
    };
    return norm != nullptr
               ? size_or_one(norm->gamma) / std::sqrt(size_or_one(norm->variance) + norm->epsilon)
               : 1;
  }

  void evaluate(const OpKind& kind) {
    if (const auto* convolution = std::get_if<op::Convolution>(&kind)) {
      round_weights(*convolution);
      if (flops(plan_, kind) > kMaxFlopsInFull) {
        sample(*convolution);
        return;
      }
    }
    for (const TensorId id : inputs(kind)) {
      if (reference_[id].empty()) {
        reference_[id].assign(device_.at(id).begin(), device_.at(id).end());
      }
    }
    reference_.run(kind);
    if (!elements_.empty()) {
      samples_ = picked(reference_[outputs(kind)[0]], elements_);
    }
  }

  // The device multiplies by its 16-bit copy of the master weights. In inference it rounds them
  // after folding, and is held to the weights as they are.
  void round_weights(const op::Convolution& convolution) {
    const DataType type = stored_type(plan_.training.precision);
    if (type != DataType::kFloat && convolution.pass != Pass::kWgrad &&
        !plan_.training.forward_only) {
      for (float& weight : device_.at(convolution.w)) {
        weight = round_to(type, weight);
      }
    }
  }

  void sample(const op::Convolution& convolution) {
    const TensorId result = convolution.result();
    elements_ = reference::sample_elements(plan_.dims(result), plan_.training.seed + group_.first,
                                           kSamples);
    samples_ = reference::sample(
        plan_, convolution, [&](TensorId id) { return device_.at(id).data(); }, elements_);
    if (!executable_.stores(result)) {
      reference_[result].resize(plan_.dims(result).size());
      for (size_t i = 0; i < elements_.size(); ++i) {
        reference_[result][elements_[i]] = samples_[i];
      }
    }
  }

  // Returns the size that `output` would have as a sum of independent terms. Errors are measured
  // relative to at least this size.
  double min_scale(const OpKind& kind, TensorId output) {
    const auto size_of = [&](TensorId id) {
      return device_.contains(id) ? root_mean_square(device_[id])
                                  : root_mean_square(reference_[id]);
    };
    const auto sum_of_rows = [&](TensorId id) {
      return size_of(id) * std::sqrt(plan_.dims(id).rows());
    };
    return std::visit(
        Match{[&](const op::Convolution&) {
                const double terms = 0.5 * flops(plan_, kind) / plan_.dims(output).size();
                return size_of(inputs(kind)[0]) * size_of(inputs(kind)[1]) * std::sqrt(terms);
              },
              [&](const op::BiasGradient& s) { return sum_of_rows(s.dy); },
              [&](const op::Statistics& s) {
                const double deviation = std::sqrt(size_of(s.variance));
                const double scale = output == s.mean || output == s.running_mean
                                         ? deviation
                                         : deviation * deviation;
                return output == s.mean || output == s.variance ? scale : (1 - s.decay) * scale;
              },
              [&](const op::LayerNormGradient& s) {
                return output == s.dx
                           ? size_of(s.dy) / std::sqrt(size_of(s.x) * size_of(s.x) + s.epsilon)
                           : sum_of_rows(s.dy);
              },
              [&](const op::GroupNormGradient& s) {
                const double x = size_of(s.forward.x);
                return output == s.dx ? size_of(s.dy) / std::sqrt(x * x + s.forward.epsilon)
                                      : sum_of_rows(s.dy);
              },
              [&](const op::PreluGradient& s) {
                const double terms = 1.0 * plan_.dims(s.x).size() / plan_.dims(s.slope).c;
                return output == s.dx ? 0 : size_of(s.dy) * size_of(s.x) * std::sqrt(terms);
              },
              [&](const op::Pool& s) {
                const double taps = 1.0 * s.window.kernel.height * s.window.kernel.width;
                return s.window.pooling == Pooling::kAverage ? size_of(s.x) / std::sqrt(taps) : 0;
              },
              [&](const op::GateGradient& s) {
                return size_of(s.dy) * size_of(s.x) * std::sqrt(plan_.dims(s.x).pixels());
              },
              [&](const op::NormalizeGradient& s) {
                if (s.is_layer_scale()) {
                  return output == s.dx ? 0 : sum_of_rows(s.dy) * size_of(s.x);
                }
                return output == s.dx ? size_of(s.dy) / std::sqrt(size_of(s.variance) + s.epsilon)
                                      : sum_of_rows(s.dy);
              },
              [&](const op::Loss& s) { return output == s.dlogits ? 0.0 : 1.0; },
              [](const auto&) { return 0.0; }},
        kind);
  }

  // Only convolutions and GEMMs use TF32, and the update is fp32 at every precision.
  Precision precision_of(int op) const {
    const Precision precision = plan_.training.precision;
    const bool multiplies = std::holds_alternative<op::Convolution>(plan_.ops[group_.first].kind);
    const bool exact =
        plan_.ops[op].phase == Phase::kUpdate || (precision == Precision::kTf32 && !multiplies);
    return exact ? Precision::kFp32 : precision;
  }

  // Later ops of the fused op continue from the device's values, so a fault is reported only once.
  void compare_output(int op, TensorId id, double min_scale) {
    std::vector<float> actual = executable_.read(id);
    const double resolution = executable_.resolution(id);
    Deviation deviation{NAN, NAN};
    if (elements_.empty()) {
      deviation = measure({reference_[id], actual, device_[id], resolution}, min_scale);
    } else if (std::isfinite(root_mean_square(actual))) {
      deviation = measure({samples_, picked(actual, elements_), {}, resolution}, min_scale);
    }
    checks_.push_back({id, op, deviation, tolerance(precision_of(op))});
    reference_[id] = reference::Values();
    device_[id] = std::move(actual);
    elements_.clear();
  }

  // Every value is compared, in parts that stay in the cache: a parameter can take gigabytes.
  void compare_update(int op) {
    constexpr size_t kPartValues = 8192;
    const OpKind& kind = plan_.ops[op].kind;
    const std::vector<TensorId> sources = inputs(kind);
    for (const TensorId id : outputs(kind)) {
      const std::vector<float> actual = executable_.read(id);
      DeviationMeter meter;
      for (const auto pass : {&DeviationMeter::weigh, &DeviationMeter::compare}) {
        for (size_t first = 0; first < actual.size(); first += kPartValues) {
          const auto part = [&](std::span<const float> whole) {
            return whole.subspan(first, std::min(kPartValues, whole.size() - first));
          };
          for (const TensorId source : sources) {
            const std::span<const float> values = part(device_[source]);
            reference_[source].assign(values.begin(), values.end());
          }
          reference_.run(kind);
          (meter.*
           pass)({reference_[id], part(actual), part(device_[id]), executable_.resolution(id)});
        }
      }
      checks_.push_back({id, op, meter.deviation(), tolerance(precision_of(op))});
    }
  }

  void forget_after(int op, TensorId id) {
    if (last_reader_[id] <= op) {
      reference_[id] = reference::Values();
      device_.erase(id);
    }
  }

  const Plan& plan_;
  Executable& executable_;
  Group group_;
  reference::Evaluator reference_;
  std::map<TensorId, std::vector<float>> device_;
  std::map<TensorId, int> last_reader_;
  // The elements that were sampled from a large convolution. Until the device stores a result, only
  // these elements of the following tensors are valid in the reference.
  std::vector<int64_t> elements_;
  reference::Values samples_;
  // The scale of a value inside the fused op, whose rounding the next stored tensor inherits.
  double carried_scale_ = 0;
  std::vector<TensorCheck> checks_;
};

double total_error(const std::vector<TensorCheck>& checks) {
  double total = 0;
  for (const TensorCheck& check : checks) {
    total += check.deviation.typical;
  }
  return total;
}

// Crosses each kink on whose other side the device's results lie.
std::vector<TensorCheck> compare_across(const std::vector<Kink>& kinks, FusedOpCheck& check) {
  std::vector<TensorCheck> best = FusedOpCheck(check).compare();
  for (const Kink& kink : kinks) {
    if (std::ranges::all_of(best, [](const TensorCheck& one) { return one.share() <= 1; })) {
      break;
    }
    FusedOpCheck trial = check;
    trial.cross(kink);
    if (std::vector<TensorCheck> checks = trial.compare();
        total_error(checks) < total_error(best)) {
      best = std::move(checks);
      check.cross(kink);
    }
  }
  return best;
}

}  // namespace

size_t checking_bytes(const Plan& plan) {
  int64_t image = 0;
  int64_t parameter = 0;
  int64_t all_updated = 0;
  for (const Tensor& tensor : plan.tensors) {
    int64_t& largest = tensor.holds_images() ? image : parameter;
    largest = std::max(largest, tensor.dims.size());
    const bool updated = tensor.role == Role::kParameter || tensor.parameter != kNoTensor;
    all_updated += updated ? tensor.dims.size() : 0;
  }
  // The longest fused op holds four activation tensors in fp32, and three of one op in fp64.
  return std::max((4 * image + parameter) * sizeof(float) + 3 * image * sizeof(double),
                  (all_updated + parameter) * sizeof(float));
}

std::vector<TensorCheck> check_fused_op(const Plan& plan, Executable& executable, size_t index) {
  FusedOpCheck check(plan, executable, executable.choices().fused_ops[index].group);
  executable.run_fused_op(index);
  const std::vector<Kink> kinks = check.kinks();
  return kinks.empty() ? check.compare() : compare_across(kinks, check);
}

}  // namespace cnnbench
