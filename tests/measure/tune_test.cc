#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

#include "headrace/base/error.h"
#include "headrace/measure/tune/search.h"

namespace headrace {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Ending = Measurement::Ending;
using Kind = TuneAxis::Kind;
using Outcome = Findings::Ending;

constexpr const char* kWords = "a b c d e f g h i j k l m n o p q r s t";

struct Effect {
  double speed = 1;
  double memory = 1;
  std::function<void(size_t row, RowResult&)> harm = nullptr;
  Ending ending = Ending::done;
};

// One word of twenty goes wrong in each such row.
auto spoil(const std::function<bool(size_t)>& is_hit) {
  return [is_hit](size_t row, RowResult& result) {
    if (is_hit(row)) result.text[0] = 'z';
  };
}

// A row takes half a second by default, and a load a quarter.
class Simulation : public TuneRunner {
 public:
  Simulation() {
    plan.axes = [this](size_t) { return axes; };
  }

  // The options are flag=1, flag=2 and so on.
  void add(const std::string& flag, const std::vector<Effect>& options, Kind kind = Kind::choices) {
    axes.push_back({.kind = kind});
    for (const Effect& effect : options) {
      axes.back().options.push_back({{flag, std::to_string(axes.back().options.size() + 1)}});
      effects[axes.back().options.back()[0]] = effect;
    }
  }

  Measurement run(const TuneSettings& settings, RowRange rows, double patience, double deadline) override {
    if (clock > interrupt_at) throw Cancelled();
    runs.emplace_back(settings, rows);
    clock += 0.25;
    double seconds = 0.5 * static_cast<double>(rows.count) * std::exp(noise * normal(random) + drift * clock);
    double memory = 1000;
    std::vector<RowResult> results(rows.count, {.text = kWords});
    for (const auto& setting : settings) {
      const Effect& effect = effects[setting];
      if (effect.ending != Ending::done) return {.ending = effect.ending, .failure = "it went wrong"};
      seconds /= effect.speed;
      memory *= effect.memory;
      for (size_t at = 0; at < rows.count && effect.harm; ++at) effect.harm(rows.first + at, results[at]);
    }
    const double allowed = std::min(patience, deadline - clock);
    clock += std::min(seconds, allowed);
    if (seconds > allowed) return {.ending = allowed == patience ? Ending::too_slow : Ending::out_of_time};
    return {.seconds = seconds, .peak_bytes = static_cast<uint64_t>(memory), .batch = 8, .results = results};
  }
  [[nodiscard]] double now() const override { return clock; }

  Findings tune() { return headrace::tune(*this, plan); }

  TunePlan plan{.rows = 100, .metric = word_accuracy, .references = {100, RowResult{.text = kWords}}, .budget = 600};
  std::vector<TuneAxis> axes;
  std::map<std::pair<std::string, std::string>, Effect> effects;
  std::vector<std::pair<TuneSettings, RowRange>> runs;
  double clock = 0;
  double noise = 0;
  double drift = 0;
  double interrupt_at = HUGE_VAL;
  std::mt19937 random;
  std::normal_distribution<double> normal;
};

const TuneCandidate& winner(const Findings& findings) { return findings.candidates.at(findings.chosen.value()); }

TEST(Tune, CombinesTheLeversThatWin) {
  Simulation job;
  job.add("window", {{1.5}, {2}}, Kind::ladder);
  job.add("threads", {{0.8}}, Kind::same_results);
  job.add("batch", {{1.2}}, Kind::same_results);
  const Findings findings = job.tune();
  EXPECT_EQ(winner(findings).settings, (TuneSettings{{"window", "2"}, {"batch", "1"}}));
  EXPECT_NEAR(winner(findings).held_out_speedup->ratio, 2.4, 1e-9);
}

TEST(Tune, KeepsTheHeldOutRowsFromTheSearchAndTimesThemInTurn) {
  Simulation job;
  job.add("lever", {{1.5}, {2}, {0.9}});
  job.tune();
  std::vector<TuneSettings> held_out;
  for (const auto& [settings, rows] : job.runs) {
    if (rows.first + rows.count > 50) held_out.push_back(settings);
  }
  const TuneSettings best = {{"lever", "2"}};
  EXPECT_THAT(held_out, ElementsAre(TuneSettings(), best, best, TuneSettings()));
}

TEST(Tune, DropsLosersAfterTheirFirstRowsAndSkipsBolderOnes) {
  Simulation job;
  job.add("slow", {{0.8}});
  job.add("ruinous", {{2, 1, spoil([](size_t) { return true; })}, {3}}, Kind::ladder);
  const Findings findings = job.tune();
  EXPECT_EQ(findings.ending, Outcome::default_stays);
  ASSERT_EQ(findings.candidates.size(), 3);
  EXPECT_EQ(findings.candidates[1].verdict, TuneVerdict::no_faster);
  EXPECT_EQ(findings.candidates[2].verdict, TuneVerdict::rejected);
  EXPECT_NEAR(findings.candidates[2].quality->ratio, 0.95, 1e-9);
  EXPECT_EQ(std::ranges::count_if(job.runs, [](const auto& run) { return !run.first.empty(); }), 2);
}

TEST(Tune, NobodyWinsByTruncatingSayingLessOrFailingEvenUnderALowFloor) {
  Simulation job;
  job.plan.floor = 0.1;
  job.add("cheat", {{3, 1, [](size_t row, RowResult& result) { result.flags.assign(row == 30 ? 1 : 0, "truncated"); }},
                    {3, 1, [](size_t, RowResult& result) { result.text.resize(33); }},
                    {3, 1, [](size_t row, RowResult& result) { result.error = row == 30 ? "no" : ""; }}});
  const Findings findings = job.tune();
  EXPECT_EQ(findings.ending, Outcome::default_stays);
  EXPECT_EQ(findings.candidates[1].reason, "truncates 1 of 50 rows");
  EXPECT_THAT(findings.candidates[2].reason, HasSubstr("85% as long"));
  EXPECT_EQ(findings.candidates[3].reason, "fails on 1 of 50 rows");
}

TEST(Tune, AWinnerThatFailsOnUnseenRowsGivesWayToAMilderOneWithTheOtherGains) {
  Simulation job;
  job.add("window", {{1.6}, {2, 1, spoil([](size_t row) { return row >= 50; })}}, Kind::ladder);
  job.add("vocabulary", {{1.2}}, Kind::ladder);
  const Findings findings = job.tune();
  EXPECT_EQ(winner(findings).settings, (TuneSettings{{"window", "1"}, {"vocabulary", "1"}}));
  EXPECT_EQ(findings.candidates[3].verdict, TuneVerdict::unconfirmed);
}

TEST(Tune, PrefersASafeMarginToALittleMoreSpeed) {
  Simulation job;
  job.add("window", {{2}, {2.2, 1, spoil([](size_t row) { return row % 50 % 6 == 0; })}}, Kind::ladder);
  const Findings findings = job.tune();
  EXPECT_EQ(findings.candidates[2].verdict, TuneVerdict::passed);
  EXPECT_EQ(findings.chosen, 1);
}

TEST(Tune, NoiseAndDriftSeldomMakeAWinnerAndSeldomHideOne) {
  int false_winners = 0;
  int found = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    Simulation job;
    job.plan.metric = [](const RowResult&, const RowResult&) { return Grade{1, 1}; };
    job.random.seed(seed / 2);
    job.noise = 0.05;
    job.drift = -0.0005;
    const bool real = seed % 2 == 1;
    job.add("idle", {{}, {}, {}});
    job.add("lever", {{real ? 1.3 : 1}});
    job.add("batch", {{}, {}}, Kind::same_results);
    const Findings findings = job.tune();
    if (!real && findings.ending == Outcome::found) ++false_winners;
    if (real) found += static_cast<int>(std::ranges::count(winner(findings).settings, job.axes[1].options[0][0]));
  }
  EXPECT_LE(false_winners, 3);
  EXPECT_GE(found, 95);
}

TEST(Tune, WithTimeToSpareASlowSpellInOneRaceDoesNotDecideTheWinner) {
  Simulation job;
  job.plan.budget = 3000;
  job.add("window", {{1.8}, {2.1}}, Kind::ladder);
  job.add("batch", {{1.3}}, Kind::same_results);
  job.plan.on_verdict = [&](const Findings&, size_t candidate) {
    job.effects[job.axes[0].options[1][0]].speed = candidate == 3 ? 1.4 : 2.1;
  };
  const Findings findings = job.tune();
  EXPECT_EQ(winner(findings).settings, (TuneSettings{{"window", "2"}, {"batch", "1"}}));
  EXPECT_NEAR(*findings.candidates.at(4).speedup, 1.8 * 1.3, 1e-9);
}

TEST(Tune, ACrashOrARefusalIsRecordedAndTheRestGoOn) {
  Simulation job;
  job.add("lever", {{.ending = Ending::failed}, {.ending = Ending::refused}, {0.1}, {2}}, Kind::ladder);
  const Findings findings = job.tune();
  EXPECT_EQ(findings.candidates[1].verdict, TuneVerdict::failed);
  EXPECT_EQ(findings.candidates[1].reason, "it went wrong");
  EXPECT_EQ(findings.candidates[2].verdict, TuneVerdict::refused);
  EXPECT_EQ(findings.candidates[3].verdict, TuneVerdict::no_faster);
  EXPECT_EQ(findings.chosen, 4);
}

TEST(Tune, MemoryIsASecondLimit) {
  const auto within = [](uint64_t bytes) {
    Simulation job;
    job.plan.max_memory = bytes;
    job.add("batch", {{2, 1.5}, {0.9, 0.7}, {0.5, 0.6}}, Kind::same_results);
    job.add("precision", {{0.8, 0.5}});
    return job.tune();
  };
  EXPECT_EQ(winner(within(2000)).settings, (TuneSettings{{"batch", "1"}}));
  EXPECT_EQ(within(1200).ending, Outcome::default_stays);
  EXPECT_EQ(winner(within(800)).settings, (TuneSettings{{"batch", "2"}}));
  EXPECT_EQ(winner(within(320)).settings, (TuneSettings{{"batch", "3"}, {"precision", "1"}}));
  EXPECT_EQ(within(200).ending, Outcome::nothing_fits);
}

TEST(Tune, StaysWithinItsBudgetAndStillConfirms) {
  Simulation job;
  job.plan.budget = 60;
  job.add("lever", {{2}});
  job.add("idle", std::vector<Effect>(100));
  const Findings findings = job.tune();
  EXPECT_LE(job.clock, 60);
  EXPECT_EQ(findings.chosen, 1);
  EXPECT_EQ(findings.candidates.back().verdict, TuneVerdict::untried);
}

TEST(Tune, ABudgetThatIsTooSmallChoosesNothingAndNamesOneThatIsEnough) {
  Simulation job;
  job.plan.budget = 5;
  job.add("lever", {{2}});
  const Findings findings = job.tune();
  EXPECT_EQ(findings.ending, Outcome::budget_too_small);
  EXPECT_FALSE(findings.chosen);
  job.clock = 0;
  job.plan.budget = findings.budget_needed;
  EXPECT_EQ(job.tune().chosen, 1);
}

TEST(Tune, AnInterruptKeepsTheVerdictsSoFar) {
  Simulation job;
  job.add("lever", {{2}, {3}});
  job.plan.on_verdict = [&](const Findings&, size_t candidate) { job.interrupt_at = candidate == 1 ? 0 : HUGE_VAL; };
  const Findings findings = job.tune();
  EXPECT_EQ(findings.ending, Outcome::interrupted);
  EXPECT_EQ(findings.candidates[1].verdict, TuneVerdict::passed);
  EXPECT_FALSE(findings.chosen);
}

TEST(Tune, WithoutReferencesTheFloorIsAShareOfTheDefaultsAgreementWithTheExactSetting) {
  Simulation job;
  job.plan.references.clear();
  job.plan.exact = {{"precision", "fp32"}};
  job.effects[job.plan.exact[0]] = {0.5, 1, spoil([](size_t) { return true; })};
  job.add("lever", {{2}});
  const Findings findings = job.tune();
  EXPECT_EQ(findings.chosen, 1);
  EXPECT_NEAR(winner(findings).quality->score, 0.95, 1e-9);
  EXPECT_NEAR(winner(findings).quality->ratio, 1, 1e-9);

  job.clock = 0;
  job.effects[job.plan.exact[0]].ending = Ending::failed;
  const Findings without = job.tune();
  EXPECT_EQ(without.exact_failure, "it went wrong");
  EXPECT_NEAR(winner(without).quality->score, 1, 1e-9);
}

TEST(Tune, TakesFewerRowsIfTheExactSettingIsFarSlower) {
  Simulation job;
  job.plan.rows = 10'000;
  job.plan.references.clear();
  job.plan.exact = {{"precision", "fp32"}};
  job.effects[job.plan.exact[0]] = {1.0 / 6};
  job.add("lever", {{2}});
  EXPECT_EQ(job.tune().chosen, 1);
}

TEST(Tune, AFallbackDropsALeverThatNeedsTheOneItGivesUp) {
  Simulation job;
  job.add("window", {{2}}, Kind::ladder);
  job.add("doubt", {{1.2}});
  job.axes.back().needs = "window";
  job.add("vocabulary", {{1.3}});
  const Findings findings = job.tune();
  EXPECT_EQ(findings.candidates.at(4).settings, (TuneSettings{{"vocabulary", "1"}}));
}

TEST(Tune, RunningOutOfTimeOnASecondFinalistIsNotAWinForTheDefault) {
  Simulation job;
  job.add("window", {{1.6}, {2, 1, spoil([](size_t row) { return row >= 50; })}}, Kind::ladder);
  job.plan.on_verdict = [&](const Findings& so_far, size_t candidate) {
    if (so_far.candidates[candidate].verdict == TuneVerdict::unconfirmed) job.clock = job.plan.budget - 1;
  };
  EXPECT_EQ(job.tune().ending, Outcome::budget_too_small);
}

TEST(TuneMetrics, ChrfCountsCharactersAndNotBytesOrSpaces) {
  // "abc" holds all of "ab", so precision is 1 and recall is (2/3 + 1/2) / 2.
  const double recall = 7.0 / 12;
  for (const auto& [wanted, given] : {std::pair("a bc", "ab"), std::pair("连衣裙", "连 衣")}) {
    const Grade grade = chrf({.text = wanted}, {.text = given});
    EXPECT_EQ(grade.possible, 3);
    EXPECT_NEAR(grade.earned / 3, 5 * recall / (4 + recall), 1e-12);
  }
  EXPECT_EQ(chrf({.text = "fu\u0308r"}, {.text = "f\u00FCr"}).earned, 3);
  EXPECT_EQ(chrf({.text = "abc"}, {}).earned, 0);
  EXPECT_EQ(chrf({}, {.text = "abc"}).possible, 0);
}

TEST(TuneMetrics, AnswersAreGradedOnlyWhereThereIsALabel) {
  const auto answers = [](const std::vector<std::vector<double>>& all) {
    RowResult result;
    for (const auto& shares : all) result.answers.push_back({.probabilities = shares});
    return result;
  };
  const RowResult labels = answers({{1, 0}, {}, {0, 0, 1}});
  const RowResult result = answers({{0.6, 0.4}, {0.5, 0.5}, {0.1, 0.7, 0.2}});
  EXPECT_EQ(label_accuracy(labels, result).earned, 1);
  EXPECT_EQ(label_accuracy(labels, result).possible, 2);
  EXPECT_NEAR(shared_probability(labels, result).earned, 0.8, 1e-12);
  EXPECT_EQ(label_accuracy(labels, {.error = "no"}).earned, 0);
}

TEST(TuneQuality, ItsStandardErrorIsTheSpreadOverFreshSamples) {
  constexpr int kSamples = 400;
  Simulation source;
  double squares = 0;
  double claimed = 0;
  for (int sample = 0; sample < kSamples; ++sample) {
    std::vector<GradedRow> usual;
    std::vector<GradedRow> rows;
    for (int row = 0; row < 50; ++row) {
      usual.push_back({.grade = {static_cast<double>(5 + source.random() % 30), 35}});
      rows.push_back({.grade = {usual.back().grade.earned + source.normal(source.random), 35}});
    }
    const Quality quality = compare_quality(rows, usual);
    squares += std::pow(quality.ratio - 1, 2) / kSamples;
    claimed += quality.standard_error / kSamples;
  }
  EXPECT_NEAR(claimed / std::sqrt(squares), 1, 0.12);
}

}  // namespace
}  // namespace headrace
