#include "backend/cuda/tuner.h"

#include <algorithm>
#include <climits>
#include <set>
#include <utility>

#include "backend/cuda/contest.h"
#include "backend/cuda/tuning_cache.h"
#include "error/error.h"

namespace cnnbench::cuda {
namespace {

// How many new engines are timed from each of kHeuristics. For a dense layer cuDNN is only the
// second opinion.
constexpr std::array kEnginesAHeuristic = {12, 4, 2};
constexpr int kEnginesAHeuristicIfDense = 1;
// An engine that is compiled at run time takes about a second in every run, so one is tried, and
// only for a product of this many multiplications, unless there is no other.
constexpr int64_t kLeastWorkToCompile = 50'000'000;

class Tuner : public EngineChooser {
 public:
  Tuner(const DeviceInfo& device, const Lane& lane, const PrepareOptions& options,
        std::vector<std::string>& notes)
      : lane_(lane), options_(options), notes_(notes), cache_(device, notes) {}

  Choice choose(const Product& product, size_t workspace_limit) override {
    const std::string name = to_string(product);
    const auto known = chosen_.find(name);
    if (known != chosen_.end() &&
        (!known->second.engine || known->second.engine->workspace_bytes <= workspace_limit)) {
      return known->second;
    }
    options_.progress(fmt::format("Choosing engine {}: {}", chosen_.size() + 1, name));
    const std::string key = fmt::format("{}, {} MiB{}", name, workspace_limit >> 20,
                                        options_.deterministic ? ", deterministic" : "");
    std::optional<Choice> choice = recall(product, key, workspace_limit);
    if (!choice) {
      choice = product.epilogue == Epilogue::kNone ? tune(product, workspace_limit)
                                                   : tune_epilogue(product, workspace_limit);
      cache_.enter(key, {choice->engine ? choice->engine->name : "", choice->seconds});
    }
    return chosen_[name] = *choice;
  }

 private:
  std::vector<Candidate> ask_cudnn(const Product& product, cudnnBackendHeurMode_t heuristic) const {
    return cudnn_candidates(product, {lane_.cudnn()}, heuristic, options_.deterministic);
  }

  std::optional<Engine> find_engine(const Product& product, const std::string& name) const {
    const bool is_cudnn = name.starts_with("cuDNN");
    for (size_t list = 0; list < (is_cudnn ? kHeuristics.size() : 1); ++list) {
      const std::vector<Candidate> candidates =
          is_cudnn ? ask_cudnn(product, kHeuristics[list]) : cublas_candidates(product, lane_);
      if (const auto it = std::ranges::find(candidates, name, &Candidate::name);
          it != candidates.end()) {
        return it->build();
      }
    }
    return std::nullopt;
  }

  std::optional<Choice> recall(const Product& product, const std::string& key, size_t limit) {
    const TuningCache::Entry* entry = cache_.find(key);
    if (entry == nullptr) {
      return std::nullopt;
    }
    const Choice choice{entry->engine.empty() ? std::nullopt : find_engine(product, entry->engine),
                        entry->seconds};
    if (choice.engine ? choice.engine->workspace_bytes <= limit
                      : entry->engine.empty() && product.epilogue != Epilogue::kNone) {
      return choice;
    }
    note_once("Some engines were timed again, as the cache named ones that are no longer offered.");
    return std::nullopt;
  }

  struct Field {
    std::vector<Trial::Way> ways;
    int too_large = 0;
  };

  Field gather(const Product& product, size_t workspace_limit) const {
    Field field;
    std::set<std::string> seen;
    bool may_compile = product.terms() * product.result().size() >= kLeastWorkToCompile;
    const auto take = [&](const std::vector<Candidate>& candidates, int count) {
      for (const Candidate& candidate : candidates) {
        const bool is_needed = field.ways.empty() && product.epilogue == Epilogue::kNone;
        if (count == 0 || !seen.insert(candidate.name).second ||
            (candidate.compiles && !std::exchange(may_compile, false) && !is_needed)) {
          continue;
        }
        if (const std::optional<Engine> engine = candidate.build()) {
          if (engine->workspace_bytes > workspace_limit) {
            ++field.too_large;
            continue;
          }
          field.ways.push_back({*engine, true});
          --count;
        }
      }
    };
    take(cublas_candidates(product, lane_), INT_MAX);
    const bool second_opinion = product.is_dense() && !field.ways.empty();
    for (size_t list = 0; list < kHeuristics.size(); ++list) {
      take(ask_cudnn(product, kHeuristics[list]),
           second_opinion ? kEnginesAHeuristicIfDense : kEnginesAHeuristic[list]);
    }
    return field;
  }

  Choice tune(const Product& product, size_t workspace_limit) {
    const Field field = gather(product, workspace_limit);
    if (field.ways.empty()) {
      throw NoEngine(product, field.too_large);
    }
    Contest contest(product, field.ways, lane_);
    if (contest.runners().empty()) {
      fail(Status::kDevice, "none of the {} engines for the {} would run", field.ways.size(),
           to_string(product));
    }
    for (Runner& runner : contest.runners()) {
      if (contest.is_confirmed(runner)) {
        if (contest.runners().size() == 1) {
          note_once(
              "Some products have one engine alone, so nothing was there to confirm its "
              "result; 'cnnbench check' does.");
        }
        return {runner.way.engine, runner.timer.seconds()};
      }
      note_wrong(runner, product);
    }
    fail(Status::kDevice,
         "no two of the {} engines for the {} agree on its result: the card or its libraries are "
         "faulty",
         contest.runners().size(), to_string(product));
  }

  // A fused engine has to beat the plain one with our own kernel after it, and to agree with them.
  Choice tune_epilogue(const Product& product, size_t workspace_limit) {
    std::vector<Trial::Way> ways = gather(product, workspace_limit).ways;
    if (ways.empty()) {
      return {};
    }
    ways.push_back({*choose(product.plain(), workspace_limit).engine, false});
    Contest contest(product, ways, lane_);
    const auto plain = std::ranges::find_if(
        contest.runners(), [](const Runner& runner) { return !runner.way.does_epilogue; });
    for (auto runner = contest.runners().begin();
         runner < plain && plain != contest.runners().end(); ++runner) {
      if (contest.agree(*plain, *runner)) {
        return {runner->way.engine, runner->timer.seconds()};
      }
      note_wrong(*runner, product);
    }
    return {};
  }

  void note_wrong(const Runner& runner, const Product& product) {
    note_once(fmt::format("{} was passed over where its result differed from the other engines'",
                          runner.way.engine.family()),
              fmt::format(", first in the {}.", to_string(product)));
  }

  void note_once(const std::string& start, const std::string& rest = "") {
    if (std::ranges::none_of(notes_, [&](const std::string& n) { return n.starts_with(start); })) {
      notes_.push_back(start + rest);
    }
  }

  const Lane& lane_;
  const PrepareOptions& options_;
  std::vector<std::string>& notes_;
  TuningCache cache_;
  std::map<std::string, Choice> chosen_;
};

}  // namespace

std::unique_ptr<EngineChooser> make_tuner(const DeviceInfo& device, const Lane& lane,
                                          const PrepareOptions& options,
                                          std::vector<std::string>& notes) {
  return std::make_unique<Tuner>(device, lane, options, notes);
}

}  // namespace cnnbench::cuda
