#include "suite/operation_check.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "backend/reference/evaluator.h"
#include "backend/storage.h"
#include "kernels/random.h"

namespace cnnbench {
namespace {

constexpr int64_t kSamples = 4096;
constexpr int64_t kMostFlopsInFull = 20'000'000;

// Seeded elements. The first sixteen are the corners, and a quarter of the rest's coordinates are
// on an edge, which is where padding and partial tiles go wrong.
std::vector<int64_t> sample_elements(const Dims& dims, uint64_t key) {
  std::set<int64_t> elements;
  uint64_t counter = 0;
  for (int sample = 0; sample < kSamples; ++sample) {
    int64_t element = 0;
    int corner = sample;
    for (const int64_t size : {dims.n, dims.h, dims.w, dims.c}) {
      const uint64_t bits = kernels::random_bits(key, counter++);
      const uint64_t place = sample < 16 ? corner & 1 : bits % 8;
      const auto anywhere = static_cast<int64_t>((bits >> 3) % size);
      element = element * size + (place > 1 ? anywhere : (place == 0 ? 0 : size - 1));
      corner >>= 1;
    }
    elements.insert(element);
  }
  return {elements.begin(), elements.end()};
}

class OperationCheck {
 public:
  OperationCheck(const Plan& plan, Executable& executable, Group group)
      : plan_(plan), executable_(executable), group_(group), reference_(plan) {
    std::set<TensorId> made;
    for (int i = group.first; i < group.end; ++i) {
      for (const TensorId id : inputs(plan.steps[i].action)) {
        if (!made.contains(id) && !before_.contains(id)) {
          before_[id] = executable.read(id);
        }
      }
      std::ranges::copy(outputs(plan.steps[i].action), std::inserter(made, made.end()));
    }
  }

  std::vector<TensorCheck> compare() {
    std::vector<TensorCheck> checks;
    for (int i = group_.first; i < group_.end; ++i) {
      const Action& action = plan_.steps[i].action;
      evaluate(action);
      const double carried = std::exchange(carried_scale_, 0);
      for (const TensorId id : outputs(action)) {
        const double scale = std::max(carried, least_scale(action, id));
        if (executable_.stores(id)) {
          checks.push_back(compare(i, id, scale));
        } else {
          carried_scale_ = std::max(scale, root_mean_square(reference_[id], elements_));
        }
      }
      if (plan_.steps[i].phase == Phase::kUpdate) {
        forget(inputs(action));
      }
    }
    return checks;
  }

 private:
  void evaluate(const Action& action) {
    for (const TensorId id : inputs(action)) {
      if (reference_[id].empty()) {
        reference_[id].assign(before_.at(id).begin(), before_.at(id).end());
      }
    }
    const auto* convolution = std::get_if<step::Convolution>(&action);
    if (convolution == nullptr) {
      reference_.run(action);
      return;
    }
    // The device multiplies by its 16-bit copy of the master weights.
    const DataType type = stored_type(plan_.training.precision);
    for (size_t i = 0; type != DataType::kFloat && i < reference_[convolution->w].size(); ++i) {
      reference_[convolution->w][i] = round_to(type, before_.at(convolution->w)[i]);
    }
    if (flops(plan_, action) <= kMostFlopsInFull) {
      reference_.run(action);
      return;
    }
    elements_ =
        sample_elements(plan_.dims(convolution->result()), plan_.training.seed + group_.first);
    reference_.sample(*convolution, elements_);
  }

  // The size that a sum of unrelated terms would have.
  double least_scale(const Action& action, TensorId output) {
    const auto size_of = [&](TensorId id) { return root_mean_square(reference_[id]); };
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
  TensorCheck compare(int step, TensorId id, double least_scale) {
    const std::vector<float> actual = executable_.read(id);
    const auto old = before_.find(id);
    const Deviation deviation =
        measure({.expected = reference_[id],
                 .actual = actual,
                 .elements = elements_,
                 .before = old == before_.end() ? std::span<const float>() : old->second,
                 .least_scale = least_scale,
                 .resolution = executable_.resolution(id)});
    reference_[id].assign(actual.begin(), actual.end());
    elements_.clear();
    return {id, step, deviation, tolerance(precision_of(step))};
  }

  void forget(const std::vector<TensorId>& tensors) {
    for (const TensorId id : tensors) {
      reference_[id] = reference::Values();
      before_.erase(id);
    }
  }

  const Plan& plan_;
  Executable& executable_;
  Group group_;
  reference::Evaluator reference_;
  std::map<TensorId, std::vector<float>> before_;
  // While a sampled product has not been stored, only these elements of what follows are right.
  std::vector<int64_t> elements_;
  // The scale of a value inside the fusion, whose rounding the next stored tensor inherits.
  double carried_scale_ = 0;
};

}  // namespace

std::vector<TensorCheck> check_operation(const Plan& plan, Executable& executable, size_t index) {
  OperationCheck check(plan, executable, executable.choices().operations[index].group);
  executable.run_operation(index);
  return check.compare();
}

}  // namespace cnnbench
