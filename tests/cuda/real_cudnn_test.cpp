#include <gmock/gmock.h>

#include <map>

#include "backend/cuda/autotune/candidates.h"
#include "backend/cuda/ops/program.h"
#include "models/zoo.h"
#include "plan/lower.h"

// Puts the tuner's questions to the real cuDNN, for cards that are only described. The tests on the
// stand-in show that the tuner times the candidates which are gathered here.
namespace cnnbench::cuda {
namespace {

using testing::Contains;

struct Job {
  std::string card;
  std::string model;
  int64_t batch_size;
  Precision precision;
};

const Card& card_of(const Job& job) {
  return *std::ranges::find(known_cards(), job.card, &Card::key);
}

class ProblemCollector : public EngineChooser {
 public:
  Choice choose(const ConvProblem& problem, size_t /*workspace_limit*/) override {
    problems.emplace(to_string(problem), problem);
    return {problem.is_plain() ? std::optional(Engine{}) : std::nullopt};
  }
  NormChoice choose(const Norm&, const std::vector<gpu::BlockGroups>&) override { return {}; }

  std::map<std::string, ConvProblem> problems;
};

std::map<std::string, ConvProblem> problems_of(const Job& job) {
  const Plan plan = lower(zoo::find_model(job.model).graph,
                          {.batch_size = job.batch_size, .precision = job.precision});
  Settings settings;
  for (TensorId id = 0; id < plan.tensor_count(); ++id) {
    settings.workspace_limits[id] = kMaxWorkspaceLimit;
  }
  ProblemCollector collector;
  describe_program(plan, choose_layout(plan, card_of(job).compute_capability, {}),
                   card_of(job).sm_count, settings, &collector);
  return collector.problems;
}

// Compiling takes a second for each engine, so most tests put an empty engine in its place.
std::vector<EngineList> without_compiling(std::vector<EngineList> lists) {
  for (EngineList& list : lists) {
    list.candidates = [real = list.candidates] {
      std::vector<Candidate> candidates = real();
      for (Candidate& candidate : candidates) {
        if (candidate.compiles) {
          candidate.build = [name = candidate.name] { return Engine{name}; };
        }
      }
      return candidates;
    };
  }
  return lists;
}

std::vector<std::string> gathered(const ConvProblem& problem, const std::vector<EngineList>& lists,
                                  bool has_time) {
  double now = 0;
  TuningBudget budget([&] { return now; });
  if (!has_time) {
    budget.count_as_compiling([&] { now += 1000; });
    now += 1000;
  }
  budget.start_problem(1);
  std::vector<std::string> names;
  for (const Candidates::Entry& entry :
       gather_candidates(problem, lists, {kMaxWorkspaceLimit}, &budget).entries) {
    if (has_time || entry.is_always_timed) {
      names.push_back(entry.engine.name);
    }
  }
  return names;
}

bool fits(const Candidate& candidate) {
  const std::optional<Engine> engine = candidate.compiles ? Engine{} : candidate.build();
  return engine && engine->workspace_bytes <= kMaxWorkspaceLimit;
}

void expect_the_best_are_gathered(const Job& job) {
  SCOPED_TRACE(job.model + " on the " + job.card);
  const CudnnTarget target = describe_to_cudnn(card_of(job));
  const std::map<std::string, ConvProblem> problems = problems_of(job);
  ASSERT_GT(problems.size(), 50);
  for (const auto& [name, problem] : problems) {
    const std::vector<EngineList> lists = without_compiling(cudnn_lists(problem, target, {}));
    const std::vector<std::string> timed = gathered(problem, lists, true);
    bool has_first_choice = false;
    for (const cudnnBackendHeurMode_t heuristic : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_B}) {
      std::set<std::string> families;
      for (const Candidate& candidate : cudnn_candidates(problem, target, heuristic, {})) {
        const bool is_wanted = !has_first_choice || !candidate.compiles;
        if (!is_wanted || families.contains(family_of(candidate.name)) || !fits(candidate)) {
          continue;
        }
        families.insert(family_of(candidate.name));
        EXPECT_THAT(timed, Contains(candidate.name)) << name;
        if (!std::exchange(has_first_choice, true)) {
          EXPECT_THAT(gathered(problem, lists, false), Contains(candidate.name)) << name;
        }
      }
    }
    EXPECT_TRUE(!problem.is_plain() || !timed.empty()) << name;
    EXPECT_TRUE(problem.is_plain() || has_first_choice || timed.empty()) << name;
  }
}

#if CUDART_VERSION < 13000

TEST(RealCudnn, TheRegressionJobTimesTheFirstChoiceAndEveryFamily) {
  for (const char* card : {"p40", "gtx970"}) {
    const Job job{card, "resnet50", 8, Precision::kFp32};
    expect_the_best_are_gathered(job);
    // Engine 6 is non-fused Winograd, which cuDNN lists far down for the large images.
    for (const auto& [name, problem] : problems_of(job)) {
      if (problem.pass == Pass::kFprop && problem.is_plain() && problem.w.h == 3 &&
          problem.stride == Extent{}) {
        const auto lists = cudnn_lists(problem, describe_to_cudnn(card_of(job)), {});
        EXPECT_THAT(gathered(problem, lists, true),
                    Contains(testing::MatchesRegex("cuDNN 6( .*)?")))
            << name;
      }
    }
  }
}

TEST(SlowRealCudnn, AV100TimesTheFirstChoiceAndEveryFamily) {
  expect_the_best_are_gathered({"v100", "resnet50_v1.5", 128, Precision::kFp16});
}

#else

TEST(RealCudnn, MobileNetTimesTheFirstChoiceAndEveryFamily) {
  expect_the_best_are_gathered({"h100", "mobilenet", 32, Precision::kTf32});
}

TEST(RealCudnn, AnUnevenlyPaddedDgradAlsoGetsTheEngineForAPaddedInput) {
  const Job job{"h100", "mobilenet", 32, Precision::kFp16};
  int strided_layers = 0;
  for (const auto& [name, problem] : problems_of(job)) {
    if (problem.pass == Pass::kDgrad && problem.padding.bottom > problem.padding.top) {
      ++strided_layers;
      const auto lists = cudnn_lists(problem, describe_to_cudnn(card_of(job)), {});
      EXPECT_THAT(gathered(problem, lists, false),
                  Contains(testing::MatchesRegex("cuDNN 6 .*padded input.")))
          << name;
    }
  }
  EXPECT_EQ(strided_layers, 4);
}

TEST(SlowRealCudnn, NewerCardsTimeTheFirstChoiceAndEveryFamily) {
  for (const char* card : {"rtx2080", "h100", "rtx5090"}) {
    const Precision usual = card == std::string("rtx2080") ? Precision::kFp32 : Precision::kTf32;
    for (const char* model : {"resnet50_v1.5", "mobilenet", "efficientnet_b0", "resnext50_32x4d"}) {
      expect_the_best_are_gathered({card, model, 32, usual});
      expect_the_best_are_gathered({card, model, 128, Precision::kFp16});
    }
  }
}

TEST(SlowRealCudnn, CompilesEachFirstChoiceWithinTheWorkspaceThatAPlanShows) {
  const Job job{"h100", "mobilenet", 32, Precision::kTf32};
  int compiled = 0;
  for (const auto& [name, problem] : problems_of(job)) {
    const std::vector<Candidate> listed =
        cudnn_candidates(problem, describe_to_cudnn(card_of(job)), CUDNN_HEUR_MODE_A, {});
    if (problem.is_plain() && listed.at(0).compiles) {
      ++compiled;
      const size_t expected = listed[0].expected_workspace_bytes();
      EXPECT_LE(listed[0].build().value_or(Engine{"", SIZE_MAX}).workspace_bytes, expected) << name;
    }
  }
  EXPECT_GT(compiled, 10);
}

#endif

}  // namespace
}  // namespace cnnbench::cuda
