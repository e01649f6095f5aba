#include "backend/cuda/autotune/autotuner.h"

#include <algorithm>
#include <set>

#include <list>
#include "backend/cuda/autotune/batch_norm_tuner.h"
#include "backend/cuda/autotune/engine_search.h"
#include "backend/cuda/autotune/notes.h"
#include "backend/cuda/ops/settings.h"
#include "error/error.h"
#include "os/environment.h"
#include "os/progress_line.h"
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

class Autotuner : public EngineChooser {
 public:
  Autotuner(TuningCache& cache, const StreamContext& context, cudaStream_t idle_stream,
            const PrepareOptions& options, Choices& report)
      : cache_(cache),
        options_(options),
        report_(report),
        context_{context, idle_stream, numerics_of(options), skipped_families(), report.notes},
        budget_(clock_of(idle_stream)) {
    pass_on_cache_notes();
  }

  void expect(const ConvProblem& problem, size_t workspace_limit) override {
    if (find_entry(problem, workspace_limit) == nullptr &&
        announced_.insert(key_of(problem, workspace_limit)).second) {
      expected_.emplace_back(problem, workspace_limit);
      waiting_.insert(to_string(problem));
    }
  }

  // A step cannot run without the plain problems, so they have the first claim on the time.
  void choose_expected() override {
    std::ranges::stable_partition(expected_, &ConvProblem::is_plain, &Request::first);
    for (const auto& [problem, workspace_limit] : std::exchange(expected_, {})) {
      try {
        recall_or_tune(problem, workspace_limit);
      } catch (const NoEngine&) {
        // The plan may do without this problem. If it does not, `choose` throws this again.
        waiting_.erase(to_string(problem));
      }
    }
    spend_spare_time();
  }

  // The same request always gets the same answer, whatever enters the cache in between.
  Choice choose(const ConvProblem& problem, size_t workspace_limit) override {
    const std::string key = key_of(problem, workspace_limit);
    if (!answers_.contains(key)) {
      const auto [choice, entry] = recall_or_tune(problem, workspace_limit);
      answers_.emplace(key, choice);
      note_doubts(entry);
    }
    return answers_.at(key);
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
        note_doubts(*entry);
        return *choice;
      }
    }
    options_.progress("Timing the " + name);
    const auto [choice, some_were_wrong, was_disturbed] =
        tune_batch_norm(norm, persistent, context_.streams, context_.idle_stream);
    // A fault is not cached, so that the next `check` meets it too.
    if (some_were_wrong) {
      note_once(
          report_.notes,
          "A faster batch norm was passed over where its result differed from the plain one's",
          fmt::format(", first in the {}.", name));
      report_.faults = {fmt::format("a faster kernel for the {} gave a wrong result", name)};
      return choice;
    }
    const TuningCache::Entry entry{.engine = name_of(choice.persistent, choice.blocks_per_sm),
                                   .seconds = choice.sum_seconds,
                                   .was_disturbed = was_disturbed};
    cache_.enter(key, entry);
    note_doubts(entry);
    pass_on_cache_notes();
    return choice;
  }

 private:
  std::string time_left() const {
    const double seconds = budget_.seconds_left();
    return seconds > 0 ? os::time_left_text(seconds) : "";
  }

  using Request = std::pair<ConvProblem, size_t>;  // a problem and its workspace limit
  struct Answer {
    Choice choice;
    TuningCache::Entry entry;
  };

  std::string key_of(const ConvProblem& problem, size_t workspace_limit) const {
    const std::set<std::string>& skipped = context_.skipped_families;
    return fmt::format("{}, {} MiB{}{}{}{}", to_string(problem), workspace_limit >> 20,
                       context_.numerics.deterministic ? ", deterministic" : "",
                       context_.numerics.narrow_sums ? "" : ", wide sums",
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

  Answer recall_or_tune(const ConvProblem& problem, size_t workspace_limit) {
    const std::string name = to_string(problem);
    if (const TuningCache::Entry* found = find_entry(problem, workspace_limit)) {
      const TuningCache::Entry entry = *found;
      if (const std::optional<Choice> choice = recall(problem, entry)) {
        waiting_.erase(name);
        return {*choice, entry};
      }
      note_once(
          report_.notes,
          "Some engines were timed again, as the cache named ones that are no longer offered.");
    }
    EngineSearch search(problem, workspace_limit, context_);
    const std::optional<Answer> plain = plain_answer(search);
    waiting_.insert(name);
    ++tuned_count_;
    options_.progress(fmt::format("Tuning {} of {}{}: {}", tuned_count_,
                                  tuned_count_ + waiting_.size() - 1, time_left(), name));
    // cuDNN loads its sublibraries on the first request, which must not use up this problem's time.
    if (tuned_count_ == 1) {
      cudnn_candidates(problem, {context_.streams.cudnn()}, CUDNN_HEUR_MODE_A, context_.numerics);
    }
    budget_.start_problem(waiting_.size());
    waiting_.erase(name);
    return run(searches_.emplace_back(std::move(search)), plain);
  }

  std::optional<Answer> plain_answer(const EngineSearch& search) {
    if (search.problem().is_plain()) {
      return std::nullopt;
    }
    return recall_or_tune(search.problem().plain(), search.workspace_limit());
  }

  // Runs the search, or goes on with it, and enters its winner in the cache.
  Answer run(EngineSearch& search, const std::optional<Answer>& plain) {
    if (plain) {
      search.search_fused(budget_, *plain->choice.engine);
    } else {
      search.search_plain(budget_);
    }
    const auto& [choice, was_cut_short, was_limited, was_disturbed] = search.outcome();
    const TuningCache::Entry entry{
        .engine = choice.engine ? choice.engine->name : "",
        .seconds = choice.seconds,
        .workspace_bytes = choice.engine ? choice.engine->workspace_bytes : 0,
        .cut_short_at_seconds = was_cut_short ? tuning_seconds() : -1,
        .was_disturbed = was_disturbed || (plain && plain->entry.was_disturbed)};
    // Engines that a search did not reach may be too large, so its winner holds for its own limit.
    const bool holds_for_any_limit = !was_limited && !was_cut_short;
    cache_.enter(key_of(search.problem(),
                        holds_for_any_limit ? kMaxWorkspaceLimit : search.workspace_limit()),
                 entry);
    if (choice.engine) {
      keep(search.problem(), *choice.engine);
    }
    pass_on_cache_notes();
    return {choice, entry};
  }

  // The first problems pay for loading the libraries' code, and they are the largest. So the time
  // that is left at the end goes to the searches that were cut short. A fused engine must then beat
  // the new winner of its plain problem, whether or not there is time.
  void spend_spare_time() {
    constexpr int kMaxRounds = 3;
    const auto is_cut_short = [](const EngineSearch& s) { return s.outcome().was_cut_short; };
    for (int round = 0; round < kMaxRounds; ++round) {
      auto waiting = static_cast<size_t>(std::ranges::count_if(searches_, is_cut_short));
      for (EngineSearch& search : searches_) {
        const std::optional<Answer> plain = plain_answer(search);
        const bool was_cut_short = is_cut_short(search);
        if ((was_cut_short && budget_.has_time_to_spare()) ||
            (plain && search.has_not_met(*plain->choice.engine))) {
          options_.progress("Tuning further" + time_left() + ": " + to_string(search.problem()));
          budget_.start_problem(waiting);
          run(search, plain);
        }
        waiting -= was_cut_short && waiting > 0 ? 1 : 0;
      }
    }
  }

  std::optional<Choice> recall(const ConvProblem& problem, const TuningCache::Entry& entry) {
    if (entry.engine.empty()) {
      return problem.is_plain() ? std::nullopt : std::optional(Choice{});
    }
    const std::string key = to_string(problem) + entry.engine;
    if (!built_.contains(key)) {
      options_.progress("Loading the engine of the " + to_string(problem));
      const std::string plan = cache_.find_plan(key);
      std::optional<Engine> engine =
          plan.empty() ? std::nullopt
                       : load_cudnn_plan(problem, {context_.streams.cudnn()}, entry.engine, plan);
      if (!engine) {
        engine = find_engine(engine_lists(problem, context_.streams, context_.numerics),
                             [&](const std::string& name) { return name == entry.engine; });
      }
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
      note_once(report_.notes, "Some engines will be compiled again in the next run",
                fmt::format(": {}.", error.what()));
    }
  }

  void note_doubts(const TuningCache::Entry& entry) {
    if (entry.cut_short_at_seconds >= 0) {
      note_once(report_.notes, "Some engines were not timed",
                fmt::format(" within the {:g} s that tuning may take. A larger "
                            "CNNBENCH_TUNING_SECONDS may find faster ones.",
                            entry.cut_short_at_seconds));
    }
    if (entry.was_disturbed) {
      note_once(report_.notes,
                "The card had other work while some engines were timed, so they may not be the "
                "fastest. A run on an idle card chooses them again.");
    }
  }

  void pass_on_cache_notes() {
    std::ranges::copy(cache_.take_notes(), std::back_inserter(report_.notes));
  }

  TuningCache& cache_;
  const PrepareOptions& options_;
  Choices& report_;
  SearchContext context_;
  TuningBudget budget_;
  std::vector<Request> expected_;
  std::set<std::string> announced_;  // the keys of those requests
  std::set<std::string> waiting_;    // the problems that are expected and not yet tuned
  size_t tuned_count_ = 0;
  std::list<EngineSearch> searches_;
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
