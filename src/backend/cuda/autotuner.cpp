#include "backend/cuda/autotuner.h"

#include <algorithm>
#include <set>

#include "backend/cuda/batch_norm_tuner.h"
#include "backend/cuda/candidates.h"
#include "backend/cuda/engine_ranking.h"
#include "backend/cuda/settings.h"
#include "error/error.h"
#include "system/kernel_files.h"
#include "text/words.h"

namespace cnnbench::cuda {
namespace {

// CNNBENCH_SKIP_ENGINES holds the numbers of cuDNN engines, with commas between.
std::set<std::string> skipped_families() {
  std::set<std::string> families;
  for (const std::string& number : split(system::environment("CNNBENCH_SKIP_ENGINES"), ',')) {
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
  std::vector<std::optional<gpu::BlockGroups>> ways(persistent.begin(), persistent.end());
  ways.emplace_back();
  for (const auto& groups : ways) {
    for (const int blocks_per_sm : gpu::kBlocksPerSm) {
      if (entry.engine == name_of(groups, blocks_per_sm)) {
        return EngineChooser::NormChoice{groups, blocks_per_sm, entry.seconds};
      }
    }
  }
  return std::nullopt;
}

std::vector<ConvTrial::Way> ways_of(const Candidates& candidates) {
  std::vector<ConvTrial::Way> ways;
  for (const Engine& engine : candidates.engines) {
    ways.push_back({engine, true});
  }
  return ways;
}

class Autotuner : public EngineChooser {
 public:
  Autotuner(TuningCache& cache, const Lane& lane, cudaStream_t idle_stream,
            const PrepareOptions& options, std::vector<std::string>& notes)
      : cache_(cache),
        lane_(lane),
        idle_stream_(idle_stream),
        options_(options),
        notes_(notes),
        budget_(idle_stream) {
    pass_on_cache_notes();
  }

  void expect(const Product& product, size_t workspace_limit) override {
    if (find_entry(product, workspace_limit) == nullptr) {
      waiting_.insert(to_string(product));
    }
  }

  Choice choose(const Product& product, size_t workspace_limit) override {
    if (const TuningCache::Entry* entry = find_entry(product, workspace_limit)) {
      if (const std::optional<Choice> choice = recall(product, *entry)) {
        return *choice;
      }
      note_once(
          "Some engines were timed again, as the cache named ones that are no longer offered.");
    }
    const Tuned tuned = product.epilogue == Epilogue::kNone
                            ? tune(product, workspace_limit)
                            : tune_epilogue(product, workspace_limit);
    const std::optional<Engine>& engine = tuned.choice.engine;
    const TuningCache::Entry entry{engine ? engine->name : "", tuned.choice.seconds,
                                   engine ? engine->workspace_bytes : 0,
                                   budget_.was_cut_short() ? tuning_seconds() : -1};
    cache_.enter(key_of(product, tuned.was_limited ? workspace_limit : kMaxWorkspaceLimit), entry);
    if (engine) {
      keep(product, *engine);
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
                                        norm.overlaps, norm.small_blocks, persistent.size());
    if (const TuningCache::Entry* entry = cache_.find(key)) {
      if (const std::optional<NormChoice> choice = norm_named(*entry, persistent)) {
        return *choice;
      }
    }
    options_.progress("Timing the " + name);
    const auto [choice, some_were_wrong] = tune_batch_norm(norm, persistent, lane_, idle_stream_);
    if (some_were_wrong) {
      note_once(
          "A faster batch norm was passed over where its result differed from the plain one's",
          fmt::format(", first in the {}.", name));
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

  std::string key_of(const Product& product, size_t workspace_limit) const {
    const std::set<std::string>& skipped = rules_.skipped_families;
    return fmt::format("{}, {} MiB{}{}{}{}", to_string(product), workspace_limit >> 20,
                       rules_.numerics.deterministic ? ", deterministic" : "",
                       rules_.numerics.narrow_sums ? "" : ", wide sums",
                       skipped.empty() ? "" : ", without ",
                       join({skipped.begin(), skipped.end()}, " "));
  }

  // The winner under a larger limit also wins under this one, if it fits. A search that a smaller
  // budget cut short is done again.
  const TuningCache::Entry* find_entry(const Product& product, size_t workspace_limit) const {
    for (size_t limit = kMaxWorkspaceLimit; limit >= workspace_limit; limit /= 2) {
      const TuningCache::Entry* entry = cache_.find(key_of(product, limit));
      if (entry != nullptr && entry->workspace_bytes <= workspace_limit &&
          (entry->cut_short_at_seconds < 0 || entry->cut_short_at_seconds >= tuning_seconds())) {
        return entry;
      }
    }
    return nullptr;
  }

  std::optional<Choice> recall(const Product& product, const TuningCache::Entry& entry) {
    note_if_cut_short(entry);
    if (entry.engine.empty()) {
      return product.epilogue == Epilogue::kNone ? std::nullopt : std::optional(Choice{});
    }
    const std::string key = to_string(product) + entry.engine;
    if (!built_.contains(key)) {
      options_.progress("Loading the engine of the " + to_string(product));
      const std::string plan = cache_.find_plan(key);
      std::optional<Engine> engine =
          plan.empty() ? std::nullopt
                       : load_cudnn_plan(product, {lane_.cudnn()}, entry.engine, plan);
      engine = engine ? engine : find_engine(product, entry.engine, rules_.numerics, lane_);
      if (!engine || engine->workspace_bytes > entry.workspace_bytes) {
        return std::nullopt;
      }
      keep(product, *engine);
    }
    return Choice{built_.at(key), entry.seconds};
  }

  void keep(const Product& product, const Engine& engine) {
    const std::string key = to_string(product) + engine.name;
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

  void start_tuning(const Product& product) {
    const std::string name = to_string(product);
    waiting_.insert(name);
    ++tuned_count_;
    options_.progress(
        fmt::format("Tuning {} of {}: {}", tuned_count_, tuned_count_ + waiting_.size() - 1, name));
    budget_.start_product(waiting_.size());
    waiting_.erase(name);
  }

  // If the budget left only wrong engines, the search goes on without it.
  Tuned tune(const Product& product, size_t workspace_limit) {
    start_tuning(product);
    for (TuningBudget* budget = &budget_;; budget = nullptr) {
      const Candidates candidates =
          gather_candidates(product, workspace_limit, rules_, lane_, budget);
      if (candidates.engines.empty()) {
        throw NoEngine(product, candidates.too_large, candidates.last_failure);
      }
      EngineRanking ranking(product, ways_of(candidates), lane_, idle_stream_, budget);
      if (const TimedEngine* winner = first_right(ranking, product)) {
        return {{winner->way.engine, winner->timer.seconds()}, candidates.too_large > 0};
      }
      if (budget != nullptr && budget->was_cut_short()) {
        continue;
      }
      if (ranking.engines().empty()) {
        fail(Status::kDevice, "none of the {} engines for the {} would run",
             candidates.engines.size(), to_string(product));
      }
      fail(Status::kDevice,
           "none of the {} engines for the {} agrees with the fp64 reference: the card or its "
           "libraries are faulty",
           ranking.engines().size(), to_string(product));
    }
  }

  const TimedEngine* first_right(EngineRanking& ranking, const Product& product) {
    for (TimedEngine& timed : ranking.engines()) {
      const auto [is_right, disputed_by] = ranking.verify(timed);
      if (is_right && disputed_by != nullptr) {
        note_once(fmt::format("{} gave a result that differed from the winner's, which the fp64 "
                              "reference confirmed",
                              family_of(disputed_by->way.engine.name)),
                  fmt::format(", first in the {}.", to_string(product)));
      }
      if (is_right) {
        return &timed;
      }
      note_wrong(timed.way.engine, product);
    }
    return nullptr;
  }

  Tuned tune_epilogue(const Product& product, size_t workspace_limit) {
    const Engine plain_engine = *choose(product.plain(), workspace_limit).engine;
    start_tuning(product);
    const Candidates candidates =
        gather_candidates(product, workspace_limit, rules_, lane_, &budget_);
    // The plain winner depends on the limit too, so a fused winner holds only for this limit.
    Tuned tuned{{}, workspace_limit < kMaxWorkspaceLimit};
    if (candidates.engines.empty()) {
      return tuned;
    }
    std::vector<ConvTrial::Way> ways = ways_of(candidates);
    ways.insert(ways.begin(), {plain_engine, false});
    EngineRanking ranking(product, ways, lane_, idle_stream_, &budget_);
    const auto plain = std::ranges::find_if(
        ranking.engines(), [](const TimedEngine& timed) { return !timed.way.does_epilogue; });
    for (auto fused = ranking.engines().begin(); fused < plain && plain != ranking.engines().end();
         ++fused) {
      if (ranking.agree(*fused, *plain)) {
        tuned.choice = {fused->way.engine, fused->timer.seconds()};
        break;
      }
      note_wrong(fused->way.engine, product);
    }
    return tuned;
  }

  // An engine with 16-bit sums is often too coarse, and that is no fault worth a note.
  void note_wrong(const Engine& engine, const Product& product) {
    if (!engine.has_narrow_sums) {
      note_once(fmt::format("{} was passed over where its result differed from the right one",
                            family_of(engine.name)),
                fmt::format(", first in the {}.", to_string(product)));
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

  void pass_on_cache_notes() { std::ranges::copy(cache_.take_notes(), std::back_inserter(notes_)); }

  void note_once(const std::string& start, const std::string& rest = "") {
    if (std::ranges::none_of(notes_, [&](const std::string& n) { return n.starts_with(start); })) {
      notes_.push_back(start + rest);
    }
  }

  TuningCache& cache_;
  const Lane& lane_;
  cudaStream_t idle_stream_;
  const PrepareOptions& options_;
  std::vector<std::string>& notes_;
  CandidateRules rules_{numerics_of(options_), skipped_families()};
  TuningBudget budget_;
  std::set<std::string> waiting_;  // the products that are expected and not yet tuned
  size_t tuned_count_ = 0;
  std::map<std::string, Engine> built_;  // by product and engine name
};

}  // namespace

std::unique_ptr<EngineChooser> make_autotuner(TuningCache& cache, const Lane& lane,
                                              cudaStream_t idle_stream,
                                              const PrepareOptions& options,
                                              std::vector<std::string>& notes) {
  return std::make_unique<Autotuner>(cache, lane, idle_stream, options, notes);
}

}  // namespace cnnbench::cuda
