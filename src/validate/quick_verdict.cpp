#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "nvidia/gpu_under_load.h"
#include "text/words.h"
#include "validate/quick.h"

// The judging half of `quick`.
namespace cnnbench {
namespace {

using BasisKind = QuickBasis::Kind;
using QuickOutcome = QuickVerdict::Outcome;

// A published figure comes from other software and often from a larger batch, so the margin is
// wide. It was not calibrated on real cards.
constexpr double kLowShareOfPublished = 0.75;

std::string row_name(const record::Record& run) {
  return fmt::format("{} in {}", run.config.model, run.config.precision);
}

std::optional<QuickBasis> published_basis(const record::Record& run) {
  const std::optional<report::Published> figure = nearest_published(run);
  if (!figure) {
    return std::nullopt;
  }
  const double share = run.images_per_sec / figure->images_per_sec;
  return QuickBasis{BasisKind::kPublished, share, share < kLowShareOfPublished,
                    fmt::format("{} reaches {:.0f}% of the published {:.0f} images/sec",
                                row_name(run), 100 * share, figure->images_per_sec)};
}

// Takes the judgement of one of `validate`'s checks. It has none if the card's peak is unknown.
std::optional<QuickBasis> peak_basis(const ValidationFacts& card, const std::string& check,
                                     BasisKind kind, const std::string& subject) {
  const std::vector<report::Finding> findings = judge_speeds(card);
  const report::Finding& finding = *std::ranges::find(findings, check, &report::Finding::name);
  if (finding.outcome == report::Outcome::kSkip) {
    return std::nullopt;
  }
  const std::map<std::string, double> figures(finding.figures.begin(), finding.figures.end());
  const std::string peak =
      kind == BasisKind::kMemory
          ? fmt::format("{:.0f} GB/s", figures.at("peak_bytes_per_sec") / 1e9)
          : fmt::format("{:.1f} TFLOP/s", figures.at("peak_flops_per_sec") / 1e12);
  const double share = figures.at("share");
  return QuickBasis{kind, share, finding.outcome != report::Outcome::kPass,
                    fmt::format("{} {:.0f}% of the card's peak of {}", subject, 100 * share, peak)};
}

// A model's share of the peak varies too much between healthy cards to show that it is normal. So
// it counts only if it is below the floor that `validate` sets.
std::optional<QuickBasis> model_basis(ValidationFacts card, const record::Record& run) {
  card.run.value = run;
  const std::optional<QuickBasis> basis =
      peak_basis(card, "model_speed", BasisKind::kModel, row_name(run) + " reaches");
  return basis && basis->is_low ? basis : std::nullopt;
}

std::vector<QuickBasis> bases_of(const QuickFacts& facts) {
  std::vector<QuickBasis> bases;
  const auto add = [&](const std::optional<QuickBasis>& basis) {
    if (basis) {
      bases.push_back(*basis);
    }
  };
  for (const record::Record& run : facts.runs) {
    const std::optional<QuickBasis> published = published_basis(run);
    add(published ? published : model_basis(facts.card, run));
  }
  add(peak_basis(facts.card, "gemm_fp32", BasisKind::kProducts, "fp32 matrix products reach"));
  add(peak_basis(facts.card, "memory_bandwidth", BasisKind::kMemory, "memory copies reach"));
  return bases;
}

std::string sharing_cause(const nvidia::Gpu& gpu, const GpuUnderLoad& load) {
  if (gpu.is_mig()) {
    return "this is a MIG instance, which is only a part of the card";
  }
  if (load.before.virtualization == nvidia::Virtualization::kVirtualGpu) {
    return "this is a vGPU, whose card may also serve other VMs";
  }
  return load.is_shared() ? load.neighbour_concern() : "";
}

template <class Value>
Value most_of(const std::vector<record::Record>& runs, Value record::Record::*member) {
  Value most{};
  for (const record::Record& run : runs) {
    most = std::max(most, run.*member);
  }
  return most;
}

// The likeliest cause is first.
std::vector<std::string> causes_of(const QuickFacts& facts) {
  const nvidia::ManagedGpu before = facts.card.gpu.nvml.value_or(nvidia::ManagedGpu{});
  const GpuUnderLoad load{before, facts.card.readings};
  std::vector<std::string> causes = {load.heat_concern(), load.power_concern(),
                                     licence_concern(before), load.clock_concern(),
                                     sharing_cause(facts.card.gpu, load)};
  if (const uint64_t bytes = most_of(facts.runs, &record::Record::spilled_bytes); bytes > 0) {
    causes.push_back(nvidia::spill_concern(bytes));
  }
  if (const double share = most_of(facts.runs, &record::Record::cpu_wait_share).value_or(0);
      share > 0) {
    causes.push_back(
        fmt::format("other work kept our threads waiting for a core up to {:.0f}% of the time: run "
                    "this again when the machine is idle",
                    100 * share));
  }
  if (const double seconds = most_of(facts.runs, &record::Record::suspended_seconds); seconds > 0) {
    causes.push_back(
        fmt::format("the program was suspended for about {:.0f} s: run it again", seconds));
  }
  std::erase(causes, "");
  return causes;
}

// Joins the clauses of the low bases, or of the others, as "a, b, and c".
std::string clauses_text(const std::vector<QuickBasis>& bases, bool are_low) {
  std::vector<std::string> clauses;
  for (const QuickBasis& basis : bases) {
    if (basis.is_low == are_low) {
      clauses.push_back(basis.clause);
    }
  }
  if (clauses.size() > 1) {
    clauses.back().insert(0, "and ");
  }
  return join(clauses, ", ");
}

std::string slow_sentence(const QuickVerdict& verdict) {
  const std::string normal = clauses_text(verdict.bases, false);
  return fmt::format("This does not look normal: {}. {}{}", clauses_text(verdict.bases, true),
                     normal.empty() ? "" : "By contrast, " + normal + ". ",
                     verdict.causes.empty()
                         ? "No cause was found; 'cnnbench validate' tests the card further."
                         : "The likely cause is that " + verdict.causes[0] + ".");
}

std::string normal_sentence(const std::vector<QuickBasis>& bases) {
  const std::string clauses = clauses_text(bases, false);
  if (std::ranges::count(bases, BasisKind::kPublished, &QuickBasis::kind) > 0) {
    return "This looks normal: " + clauses + ".";
  }
  return "The card looks normal: " + clauses +
         ". No figure is published for these models on it, so their own speeds are not judged.";
}

std::string unknown_sentence(bool on_gpu) {
  return fmt::format(
      "There is nothing to judge these speeds by: no published figure and no peak is known for {}. "
      "Keep the records with --out, and 'cnnbench compare' will hold a later run or a like machine "
      "against them.",
      on_gpu ? "this card" : "a CPU");
}

}  // namespace

const char* to_string(QuickBasis::Kind kind) {
  return std::array{"published", "matrix_products", "memory", "model"}[static_cast<int>(kind)];
}

const char* to_string(QuickVerdict::Outcome outcome) {
  return std::array{
      "normal", "slow", "disturbed", "unknown", "wrong", "incomplete"}[static_cast<int>(outcome)];
}

std::optional<report::Published> nearest_published(const record::Record& run) {
  const std::vector<report::Published> figures = report::published_figures(run);
  const auto distance = [&](const report::Published& figure) {
    const auto [smaller, larger] = std::minmax(figure.batch_size, run.config.batch_size);
    return std::pair{smaller > 0 ? 1.0 * larger / smaller : INFINITY, -figure.images_per_sec};
  };
  return figures.empty() ? std::nullopt : std::optional(std::ranges::min(figures, {}, distance));
}

QuickVerdict judge_quick_facts(const QuickFacts& facts) {
  if (!facts.wrong_result.empty()) {
    return {QuickOutcome::kWrong, fmt::format("This device computes wrongly, so nothing was timed: "
                                              "{}. 'cnnbench validate' tests it further.",
                                              facts.wrong_result)};
  }
  if (facts.is_interrupted) {
    return {QuickOutcome::kIncomplete, "This was interrupted, so nothing is judged."};
  }
  QuickVerdict verdict{QuickOutcome::kUnknown, unknown_sentence(facts.card.on_gpu), bases_of(facts),
                       causes_of(facts)};
  if (std::ranges::any_of(verdict.bases, &QuickBasis::is_low)) {
    verdict.outcome = QuickOutcome::kSlow;
    verdict.sentence = slow_sentence(verdict);
  } else if (!verdict.causes.empty()) {
    verdict.outcome = QuickOutcome::kDisturbed;
    verdict.sentence = "These speeds may be lower than normal, because " + verdict.causes[0] + ".";
  } else if (!verdict.bases.empty()) {
    verdict.outcome = QuickOutcome::kNormal;
    verdict.sentence = normal_sentence(verdict.bases);
  }
  return verdict;
}

}  // namespace cnnbench
