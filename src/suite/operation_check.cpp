#include "suite/operation_check.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "backend/reference/convolution.h"
#include "backend/reference/evaluator.h"
#include "backend/storage.h"

namespace cnnbench {
namespace {

constexpr int64_t kSamples = 4096;
constexpr int64_t kMostFlopsInFull = 20'000'000;

template <class T>
std::vector<T> picked(const std::vector<T>& values, const std::vector<int64_t>& elements) {
  std::vector<T> picks;
  picks.reserve(elements.size());
  for (const int64_t i : elements) {
    picks.push_back(values[i]);
  }
  return picks;
}

// A tensor is held in fp32 where the device has it, and in fp64 only while a step needs it.
class OperationCheck {
 public:
  OperationCheck(const Plan& plan, Executable& executable, Group group)
      : plan_(plan), executable_(executable), group_(group), reference_(plan) {
    std::set<TensorId> made;
    for (int i = group.first; i < group.end; ++i) {
      for (const TensorId id : inputs(plan.steps[i].action)) {
        if (!made.contains(id)) {
          fetch(id);
        }
        last_reader_[id] = i;
      }
      std::ranges::copy(outputs(plan.steps[i].action), std::inserter(made, made.end()));
    }
  }

  std::vector<TensorCheck> compare() {
    for (int i = group_.first; i < group_.end; ++i) {
      const Action& action = plan_.steps[i].action;
      if (std::holds_alternative<step::Update>(action)) {
        compare_update(i);
      } else {
        compare_step(i);
      }
      for (const auto& ids : {inputs(action), outputs(action)}) {
        std::ranges::for_each(ids, [&](TensorId id) { forget_after(i, id); });
      }
    }
    return checks_;
  }

 private:
  // An input that an earlier fusion did not store is computed again from what that one read.
  void fetch(TensorId id) {
    if (device_.contains(id)) {
      return;
    }
    if (executable_.stores(id)) {
      device_[id] = executable_.read(id);
      return;
    }
    const auto producer = std::ranges::find_if(plan_.steps, [&](const Step& step) {
      return std::ranges::count(outputs(step.action), id) > 0;
    });
    std::ranges::for_each(inputs(producer->action), [&](TensorId input) { fetch(input); });
    evaluate(producer->action);
  }

  void compare_step(int step) {
    const Action& action = plan_.steps[step].action;
    evaluate(action);
    const double carried = std::exchange(carried_scale_, 0);
    for (const TensorId id : outputs(action)) {
      const double scale = std::max(carried, least_scale(action, id));
      if (executable_.stores(id)) {
        compare_output(step, id, scale);
      } else {
        carried_scale_ =
            std::max(scale, root_mean_square(elements_.empty() ? reference_[id] : samples_));
      }
    }
  }

  void evaluate(const Action& action) {
    if (const auto* convolution = std::get_if<step::Convolution>(&action)) {
      round_weights(*convolution);
      if (flops(plan_, action) > kMostFlopsInFull) {
        sample(*convolution);
        return;
      }
    }
    for (const TensorId id : inputs(action)) {
      if (reference_[id].empty()) {
        reference_[id].assign(device_.at(id).begin(), device_.at(id).end());
      }
    }
    reference_.run(action);
    if (!elements_.empty()) {
      samples_ = picked(reference_[outputs(action)[0]], elements_);
    }
  }

  // The device multiplies by its 16-bit copy of the master weights.
  void round_weights(const step::Convolution& convolution) {
    const DataType type = stored_type(plan_.training.precision);
    if (type != DataType::kFloat && convolution.pass != Pass::kWeightGradient) {
      for (float& weight : device_.at(convolution.w)) {
        weight = round_to(type, weight);
      }
    }
  }

  void sample(const step::Convolution& convolution) {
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

  // The size that a sum of unrelated terms would have.
  double least_scale(const Action& action, TensorId output) {
    const auto size_of = [&](TensorId id) {
      return device_.contains(id) ? root_mean_square(device_[id])
                                  : root_mean_square(reference_[id]);
    };
    const auto sum_of_rows = [&](TensorId id) {
      return size_of(id) * std::sqrt(plan_.dims(id).rows());
    };
    return std::visit(
        Match{[&](const step::Convolution&) {
                const double terms = 0.5 * flops(plan_, action) / plan_.dims(output).size();
                return size_of(inputs(action)[0]) * size_of(inputs(action)[1]) * std::sqrt(terms);
              },
              [&](const step::BiasGradient& s) { return sum_of_rows(s.dy); },
              [&](const step::Statistics& s) {
                const double deviation = std::sqrt(size_of(s.variance));
                const double scale = output == s.mean || output == s.running_mean
                                         ? deviation
                                         : deviation * deviation;
                return output == s.mean || output == s.variance ? scale : (1 - s.decay) * scale;
              },
              [&](const step::NormalizeGradient& s) {
                return output == s.dx ? size_of(s.dy) / std::sqrt(size_of(s.variance) + s.epsilon)
                                      : sum_of_rows(s.dy);
              },
              [&](const step::Loss& s) { return output == s.dlogits ? 0.0 : 1.0; },
              [](const auto&) { return 0.0; }},
        action);
  }

  // Only products see TF32, and the update is fp32 at every precision.
  Precision precision_of(int step) const {
    const Precision precision = plan_.training.precision;
    const bool multiplies =
        std::holds_alternative<step::Convolution>(plan_.steps[group_.first].action);
    const bool exact =
        plan_.steps[step].phase == Phase::kUpdate || (precision == Precision::kTf32 && !multiplies);
    return exact ? Precision::kFp32 : precision;
  }

  // Later steps of the group go on from the device's values, so that one fault has one name.
  void compare_output(int step, TensorId id, double least_scale) {
    std::vector<float> actual = executable_.read(id);
    const double resolution = executable_.resolution(id);
    Deviation deviation{NAN, NAN};
    if (elements_.empty()) {
      deviation = measure({reference_[id], actual, device_[id], resolution}, least_scale);
    } else if (std::isfinite(root_mean_square(actual))) {
      deviation = measure({samples_, picked(actual, elements_), {}, resolution}, least_scale);
    }
    checks_.push_back({id, step, deviation, tolerance(precision_of(step))});
    reference_[id] = reference::Values();
    device_[id] = std::move(actual);
    elements_.clear();
  }

  // Every value is compared, in parts that stay in the cache: a parameter can take gigabytes.
  void compare_update(int step) {
    constexpr size_t kPartValues = 8192;
    const Action& action = plan_.steps[step].action;
    const std::vector<TensorId> sources = inputs(action);
    for (const TensorId id : outputs(action)) {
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
          reference_.run(action);
          (meter.*
           pass)({reference_[id], part(actual), part(device_[id]), executable_.resolution(id)});
        }
      }
      checks_.push_back({id, step, meter.deviation(), tolerance(precision_of(step))});
    }
  }

  void forget_after(int step, TensorId id) {
    if (last_reader_[id] <= step) {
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
  // While a sampled product has not been stored, only these elements of what follows are right.
  std::vector<int64_t> elements_;
  reference::Values samples_;
  // The scale of a value inside the fusion, whose rounding the next stored tensor inherits.
  double carried_scale_ = 0;
  std::vector<TensorCheck> checks_;
};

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
  // The longest chain holds four images as the device had them, and three of a step in fp64.
  return std::max((4 * image + parameter) * sizeof(float) + 3 * image * sizeof(double),
                  (all_updated + parameter) * sizeof(float));
}

std::vector<TensorCheck> check_operation(const Plan& plan, Executable& executable, size_t index) {
  OperationCheck check(plan, executable, executable.choices().operations[index].group);
  executable.run_operation(index);
  return check.compare();
}

}  // namespace cnnbench
