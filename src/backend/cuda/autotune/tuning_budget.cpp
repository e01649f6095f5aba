#include "backend/cuda/autotune/tuning_budget.h"

#include <charconv>

#include "os/environment.h"
#include "text/words.h"

namespace cnnbench::cuda {

double tuning_seconds() {
  constexpr double kDefaultSeconds = 45;
  constexpr double kMaxSeconds = 86400;
  const std::string text = os::environment("CNNBENCH_TUNING_SECONDS");
  double seconds = kDefaultSeconds;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seconds);
  const bool is_number = error == std::errc() && end == text.data() + text.size();
  if (!text.empty() && !(is_number && seconds >= 0 && seconds <= kMaxSeconds)) {
    refuse("CNNBENCH_TUNING_SECONDS must be a number from 0 to {}, not {}", kMaxSeconds,
           quote(text));
  }
  return seconds;
}

Clock clock_of(cudaStream_t idle_stream) {
  const auto start = std::make_shared<Event>(make_event(Timing::kOn));
  record(*start, idle_stream);
  return [start, idle_stream] {
    const Event now = make_event(Timing::kOn);
    record(now, idle_stream);
    wait_for(now);
    return seconds_between(*start, now);
  };
}

TuningBudget::TuningBudget(Clock clock) : clock_(std::move(clock)) {}

bool TuningBudget::has_time_to_spare() const {
  constexpr double kShareForEngines = 0.9;
  return searching_seconds() < kShareForEngines * total_seconds_;
}

// A few shares of the time stay in reserve, for batch norms and for problems that must be tuned
// again because memory is tight.
void TuningBudget::start_problem(size_t waiting) {
  constexpr size_t kReserve = 3;
  problem_start_ = searching_seconds();
  problem_seconds_ = (total_seconds_ - problem_start_) / static_cast<double>(waiting + kReserve);
  was_cut_short_ = false;
}

bool TuningBudget::allows(double share) {
  const bool has_time = searching_seconds() - problem_start_ < share * problem_seconds_;
  was_cut_short_ = was_cut_short_ || !has_time;
  return has_time;
}

bool TuningBudget::allows_compiling() {
  const bool has_time = compiling_seconds_ < total_seconds_;
  was_cut_short_ = was_cut_short_ || !has_time;
  return has_time;
}

void TuningBudget::count_as_compiling(const std::function<void()>& compile) {
  const double before = searching_seconds();
  compile();
  compiling_seconds_ += searching_seconds() - before;
}

}  // namespace cnnbench::cuda
