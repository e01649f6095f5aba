#include "backend/cuda/autotune/autotuner.h"

#include <algorithm>
#include <set>

#include "backend/cuda/autotune/batch_norm_tuner.h"
#include "backend/cuda/autotune/candidates.h"
#include "backend/cuda/autotune/engine_ranking.h"
#include "backend/cuda/autotune/pilot.h"
#include "backend/cuda/ops/settings.h"
#include "error/error.h"
#include "os/environment.h"
#include "text/words.h"

namespace cnnbench::cuda {
namespace {

// CNNBENCH_SKIP_ENGINES holds the numbers of cuDNN engines, with commas between.
std::set<std::string> skipped_families() {
  std::set<std::string> families;
  for (const std::string& number : split(os::environment("CNNBENCH_SKIP_ENGINES"), ',')) {
    if (number.find_first_not_of("0123456789") != std::string::npos) {
      refuse("CNNBENCH_SKIP_ENGINES must be engine numbers, as in 58,63, not {}", quote(number));
    }
    if (!number.empty()) {
      families.insert("cuDNN " + number);
    }
  }
  return families;
}

std::string name_of(const std::optional<gpu::BlockGroups>& groups, int blocks_per_sm) {
  const std::string grid = fmt::format("{} blocks per SM", blocks_per_sm);
  return groups ? fmt::format("{} groups of {} blocks for {} packs, or {}",
                              groups->cooperative ? "cooperative" : "clustered", groups->blocks,
                              1 << groups->column_bits, grid)
                : grid;
}

std::optional<EngineChooser::NormChoice> norm_named(
    const TuningCache::Entry& entry, const std::vector<gpu::BlockGroups>& persistent) {
  std::vector<std::optional<gpu::BlockGroups>> variants(persistent.begin(), persistent.end());
  variants.emplace_back();
  for (const auto& groups : variants) {
    for (const int blocks_per_sm : gpu::kBlocksPerSm) {
      if (entry.engine == name_of(groups, blocks_per_sm)) {
        return EngineChooser::NormChoice{groups, blocks_per_sm, entry.seconds};
      }
    }
  }
  return std::nullopt;
}

std::vector<ConvTrial::Variant> variants_of(const Candidates& candidates) {
  std::vector<ConvTrial::Variant> variants;
  for (const Engine& engine : candidates.engines) {
    variants.push_back({engine, true});
  }
  return variants;
}

class Autotuner : public EngineChooser {
 public:
  Autotuner(TuningCache& cache, const StreamContext& context, cudaStream_t idle_stream,
            const PrepareOptions& options, Choices& report)
      : cache_(cache),
        context_(context),
        idle_stream_(idle_stream),
        options_(options),
        report_(report),
        budget_(idle_stream) {
    pass_on_cache_notes();
  }

  void expect(const ConvProblem& problem, size_t workspace_limit) override {
    if (find_entry(problem, workspace_limit) == nullptr) {
      waiting_.insert(to_string(problem));
    }
  }

  // The same request always gets the same answer, whatever enters the cache in between.
  Choice choose(const ConvProblem& problem, size_t workspace_limit) override {
    const std::string key = key_of(problem, workspace_limit);
    if (!answers_.contains(key)) {
      answers_.emplace(key, recall_or_tune(problem, workspace_limit));
    }
    return answers_.at(key);
  }

  Choice recall_or_tune(const ConvProblem& problem, size_t workspace_limit) {
    if (const TuningCache::Entry* entry = find_entry(problem, workspace_limit)) {
      if (const std::optional<Choice> choice = recall(problem, *entry)) {
        return *choice;
      }
      note_once(
          "Some engines were timed again, as the cache named ones that are no longer offered.");
    }
    const Tuned tuned = problem.epilogue == Epilogue::kNone
                            ? tune(problem, workspace_limit)
                            : tune_epilogue(problem, workspace_limit);
    const std::optional<Engine>& engine = tuned.choice.engine;
    const TuningCache::Entry entry{engine ? engine->name : "", tuned.choice.seconds,
                                   engine ? engine->workspace_bytes : 0,
                                   budget_.was_cut_short() ? tuning_seconds() : -1};
    cache_.enter(key_of(problem, tuned.was_limited ? workspace_limit : kMaxWorkspaceLimit), entry);
    if (engine) {
      keep(problem, *engine);
    }
    note_if_cut_short(entry);
    pass_on_cache_notes();
    return tuned.choice;
  }

  NormChoice choose(const Norm& norm, const std::vector<gpu::BlockGroups>& persistent) override {
    const std::string name = fmt::format(
        "{}{}{} of {}x{}, {}", norm.norms == 2 ? "paired batch norm" : "batch norm",
        norm.is_gradient ? " gradient" : "", norm.has_shortcut ? " with a shortcut" : "",
        norm.images.rows(), norm.images.padded_channels, to_string(norm.precision));
    const std::string key = fmt::format("{}, PDL {}, small blocks {}, {} persistent ways", name,
                                        norm.pdl, norm.small_blocks, persistent.size());
    if (const TuningCache::Entry* entry = cache_.find(key)) {
      if (const std::optional<NormChoice> choice = norm_named(*entry, persistent)) {
        return *choice;
      }
    }
    options_.progress("Timing the " + name);
    const auto [choice, some_were_wrong] =
        tune_batch_norm(norm, persistent, context_, idle_stream_);
    // A fault is not cached, so that the next `check` meets it too.
    if (some_were_wrong) {
      note_once(
          "A faster batch norm was passed over where its result differed from the plain one's",
          fmt::format(", first in the {}.", name));
      report_.faults = {fmt::format("a faster kernel for the {} gave a wrong result", name)};
      return choice;
    }
    cache_.enter(key, {name_of(choice.persistent, choice.blocks_per_sm), choice.sum_seconds});
    pass_on_cache_notes();
    return choice;
  }

 private:
  struct Tuned {
    Choice choice;
    bool was_limited;  // a larger workspace would have brought more candidates
  };

  std::string key_of(const ConvProblem& problem, size_t workspace_limit) const {
    const std::set<std::string>& skipped = rules_.skipped_families;
    return fmt::format("{}, {} MiB{}{}{}{}", to_string(problem), workspace_limit >> 20,
                       rules_.numerics.deterministic ? ", deterministic" : "",
                       rules_.numerics.narrow_sums ? "" : ", wide sums",
                       skipped.empty() ? "" : ", without ",
                       join({skipped.begin(), skipped.end()}, " "));
  }

  // The winner under a larger workspace limit also wins under this one, if it fits. A search that a
  // smaller time budget cut short is repeated.
  const TuningCache::Entry* find_entry(const ConvProblem& problem, size_t workspace_limit) const {
    for (size_t limit = kMaxWorkspaceLimit; limit >= workspace_limit; limit /= 2) {
      const TuningCache::Entry* entry = cache_.find(key_of(problem, limit));
      if (entry != nullptr && entry->workspace_bytes <= workspace_limit &&
          (entry->cut_short_at_seconds < 0 || entry->cut_short_at_seconds >= tuning_seconds())) {
        return entry;
      }
    }
    return nullptr;
  }

  std::optional<Choice> recall(const ConvProblem& problem, const TuningCache::Entry& entry) {
    note_if_cut_short(entry);
    if (entry.engine.empty()) {
      return problem.epilogue == Epilogue::kNone ? std::nullopt : std::optional(Choice{});
    }
    const std::string key = to_string(problem) + entry.engine;
    if (!built_.contains(key)) {
      options_.progress("Loading the engine of the " + to_string(problem));
      const std::string plan = cache_.find_plan(key);
      std::optional<Engine> engine =
          plan.empty() ? std::nullopt
                       : load_cudnn_plan(problem, {context_.cudnn()}, entry.engine, plan);
      engine = engine ? engine : find_engine(problem, entry.engine, rules_.numerics, context_);
      if (!engine || engine->workspace_bytes > entry.workspace_bytes) {
        return std::nullopt;
      }
      keep(problem, *engine);
    }
    return Choice{built_.at(key), entry.seconds};
  }

  void keep(const ConvProblem& problem, const Engine& engine) {
    const std::string key = to_string(problem) + engine.name;
    built_.insert_or_assign(key, engine);
    try {
      if (engine.serialize) {
        cache_.enter_plan(key, engine.serialize());
      }
    } catch (const Error& error) {
      if (!can_go_on_after(error)) {
        throw;
      }
      note_once("Some engines will be compiled again in the next run",
                fmt::format(": {}.", error.what()));
    }
  }

  void start_tuning(const ConvProblem& problem) {
    const std::string name = to_string(problem);
    waiting_.insert(name);
    ++tuned_count_;
    options_.progress(
        fmt::format("Tuning {} of {}: {}", tuned_count_, tuned_count_ + waiting_.size() - 1, name));
    // cuDNN loads its sublibraries on the first request, which must not use up this problem's time.
    if (tuned_count_ == 1) {
      cudnn_candidates(problem, {context_.cudnn()}, kHeuristics[0], rules_.numerics);
    }
    budget_.start_problem(waiting_.size());
    waiting_.erase(name);
  }

  Candidates safe_candidates(const ConvProblem& problem, size_t workspace_limit,
                             TuningBudget* budget) const {
    Candidates candidates = gather_candidates(problem, workspace_limit, rules_, context_, budget);
    drop_unsafe_engines(problem, candidates.engines, rules_.numerics, context_, idle_stream_);
    return candidates;
  }

  // If all engines that the budget allowed are wrong, the search is repeated without a budget.
  Tuned tune(const ConvProblem& problem, size_t workspace_limit) {
    start_tuning(problem);
    for (TuningBudget* budget = &budget_;; budget = nullptr) {
      const Candidates candidates = safe_candidates(problem, workspace_limit, budget);
      if (candidates.engines.empty()) {
        throw NoEngine(problem, candidates.too_large, candidates.last_failure);
      }
      EngineRanking ranking(problem, variants_of(candidates), context_, idle_stream_, budget);
      if (const TimedEngine* winner = first_right(ranking, problem)) {
        return {{winner->variant.engine, winner->timer.seconds()}, candidates.too_large > 0};
      }
      if (budget != nullptr && budget->was_cut_short()) {
        continue;
      }
      if (ranking.engines().empty()) {
        fail(Status::kDevice, "none of the {} engines for the {} would run",
             candidates.engines.size(), to_string(problem));
      }
      fail(Status::kDevice,
           "none of the {} engines for the {} agrees with the fp64 reference: the card or its "
           "libraries are faulty",
           ranking.engines().size(), to_string(problem));
    }
  }

  const TimedEngine* first_right(EngineRanking& ranking, const ConvProblem& problem) {
    for (TimedEngine& timed : ranking.engines()) {
      const auto [is_right, disputed_by] = ranking.verify(timed);
      if (is_right && disputed_by != nullptr) {
        note_once(fmt::format("{} gave a result that differed from the winner's, which the fp64 "
                              "reference confirmed",
                              family_of(disputed_by->variant.engine.name)),
                  fmt::format(", first in the {}.", to_string(problem)));
      }
      if (is_right) {
        return &timed;
      }
      note_wrong(timed.variant.engine, problem);
    }
    return nullptr;
  }

  Tuned tune_epilogue(const ConvProblem& problem, size_t workspace_limit) {
    const Engine plain_engine = *choose(problem.plain(), workspace_limit).engine;
    start_tuning(problem);
    const Candidates candidates = safe_candidates(problem, workspace_limit, &budget_);
    // The plain winner depends on the limit too, so a fused winner holds only for this limit.
    Tuned tuned{{}, workspace_limit < kMaxWorkspaceLimit};
    if (candidates.engines.empty()) {
      return tuned;
    }
    std::vector<ConvTrial::Variant> variants = variants_of(candidates);
    variants.insert(variants.begin(), {plain_engine, false});
    EngineRanking ranking(problem, variants, context_, idle_stream_, &budget_);
    const auto plain = std::ranges::find_if(
        ranking.engines(), [](const TimedEngine& timed) { return !timed.variant.does_epilogue; });
    for (auto fused = ranking.engines().begin(); fused < plain && plain != ranking.engines().end();
         ++fused) {
      if (ranking.agree(*fused, *plain)) {
        tuned.choice = {fused->variant.engine, fused->timer.seconds()};
        break;
      }
      note_wrong(fused->variant.engine, problem);
    }
    return tuned;
  }

  // An engine with 16-bit sums is often too inaccurate, which is not worth a note.
  void note_wrong(const Engine& engine, const ConvProblem& problem) {
    if (!engine.has_narrow_sums) {
      note_once(fmt::format("{} was passed over where its result differed from the right one",
                            family_of(engine.name)),
                fmt::format(", first in the {}.", to_string(problem)));
    }
  }

  void note_if_cut_short(const TuningCache::Entry& entry) {
    if (entry.cut_short_at_seconds >= 0) {
      note_once("Some engines were not timed",
                fmt::format(" within the {:g} s that tuning may take. A larger "
                            "CNNBENCH_TUNING_SECONDS may find faster ones.",
                            entry.cut_short_at_seconds));
    }
  }

  void pass_on_cache_notes() {
    std::ranges::copy(cache_.take_notes(), std::back_inserter(report_.notes));
  }

  void note_once(const std::string& start, const std::string& rest = "") {
    if (std::ranges::none_of(report_.notes,
                             [&](const std::string& n) { return n.starts_with(start); })) {
      report_.notes.push_back(start + rest);
    }
  }

  TuningCache& cache_;
  const StreamContext& context_;
  cudaStream_t idle_stream_;
  const PrepareOptions& options_;
  Choices& report_;
  CandidateRules rules_{numerics_of(options_), skipped_families()};
  TuningBudget budget_;
  std::set<std::string> waiting_;  // the problems that are expected and not yet tuned
  size_t tuned_count_ = 0;
  std::map<std::string, Choice> answers_;
  std::map<std::string, Engine> built_;  // keyed by problem and engine name
};

}  // namespace

std::unique_ptr<EngineChooser> make_autotuner(TuningCache& cache, const StreamContext& context,
                                              cudaStream_t idle_stream,
                                              const PrepareOptions& options, Choices& report) {
  return std::make_unique<Autotuner>(cache, context, idle_stream, options, report);
}

}  // namespace cnnbench::cuda
