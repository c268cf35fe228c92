#include "headrace/engine/scheduler.h"

#include <gmock/gmock.h>

#include <cmath>
#include <functional>
#include <map>
#include <numeric>

#include "engine/plain_rules.h"
#include "headrace/base/error.h"
#include "headrace/engine/capacity.h"

namespace headrace {
namespace {

using testing::ElementsAre;
using Tokens = std::vector<int>;
constexpr int kEnd = 0;

// A next token that tells the whole history apart, and is never the end.
int digest(const Tokens& history) {
  return 1 + std::accumulate(history.begin(), history.end(), 0, [](int sum, int t) { return (sum * 31 + t) % 9973; });
}
std::map<int, float> surely_digest(const Tokens& history) { return {{digest(history), 1}}; }

Tokens joined(Tokens a, const Tokens& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

// Stands in for a network. It keeps tokens in the pages, so each row's history is what the page tables make of it.
class SchedulerTest : public testing::Test {
 protected:
  void step() {
    const StepPlan& plan = scheduler_.plan();
    step_rows_.push_back(static_cast<int>(plan.tokens.size()));
    pages_.resize(scheduler_.pages().size());
    for (const auto [from, to] : plan.copies) pages_[to] = pages_[from];
    Tokens inputs = plan.tokens;
    for (const MediaRun& run : plan.media) {
      std::iota(&inputs[run.first_row], &inputs[run.first_row] + run.rows, run.media->hash + run.skipped);
      ++pictures_read_;
    }
    most_pages_ = std::max(most_pages_, scheduler_.pages().in_use());
    std::vector<Tokens> histories;
    for (const auto& [rows, first, table, old_state, new_state] : plan.sequences) {
      const auto at = [&](int position) -> int& {
        return pages_[(*table)[position / kPageTokens]][position % kPageTokens];
      };
      for (int position = first; position < first + rows; ++position) {
        at(position) = inputs[histories.size()];
        Tokens& history = histories.emplace_back();
        for (int i = 0; i <= position; ++i) history.push_back(at(i));
      }
    }
    if (recurrent_) follow_states(plan, histories);
    std::vector<LogitSummary> answers;
    for (const LogitQuery& query : plan.queries) {
      LogitSummary& answer = answers.emplace_back(LogitSummary{.log_sum = 0});
      for (const auto& [token, p] : next_(histories[query.row]))
        answer.offer({token, std::log(p), p}, query.candidates);
    }
    for (Scheduler::Done& done : scheduler_.finish(answers)) done_.emplace(done.request, std::move(done));
  }

  // A state is the whole history here, so it has to agree with the pages. They are written in turn, so a sequence would
  // notice if an earlier one had changed what it reads.
  void follow_states(const StepPlan& plan, std::span<const Tokens> histories) {
    states_.resize(scheduler_.pages().states().size());
    for (const StepPlan::Sequence& sequence : plan.sequences) {
      const Tokens& after = histories[sequence.rows - 1];
      EXPECT_EQ(sequence.old_state == kNoState ? Tokens() : states_[sequence.old_state],
                Tokens(after.begin(), after.end() - sequence.rows));
      if (sequence.new_state != kNoState) states_[sequence.new_state] = after;
      histories = histories.subspan(sequence.rows);
    }
  }

  void use_states(const SchedulerLimits& limits) {
    scheduler_ = Scheduler(limits);
    recurrent_ = true;
    next_ = surely_digest;
  }

  Outcome run(Pass pass) {
    done_.clear();
    const bool pass_reuses = pass.reuse;
    scheduler_.add(0, std::move(pass));
    while (!scheduler_.empty()) step();
    EXPECT_LE(scheduler_.pages().in_use(), !pass_reuses ? 0 : recurrent_ ? 32 : 4);
    EXPECT_LE(scheduler_.pages().states().in_use(), pass_reuses ? 4 : 0);
    return done_.at(0).outcome;
  }

  // Counts down from the last token to the end.
  std::function<std::map<int, float>(const Tokens&)> next_ = [](const Tokens& history) {
    return std::map<int, float>{{history.back() - 1, 0.5F}};
  };
  PlainRules rules_{100, kEnd};
  Scheduler scheduler_{{.prompt_tokens = 8, .idle_pages = 4}};
  std::vector<std::array<int, kPageTokens>> pages_;
  bool recurrent_ = false;
  std::vector<Tokens> states_;
  std::vector<int> step_rows_;
  int pictures_read_ = 0;
  int most_pages_ = 0;
  std::map<int, Scheduler::Done> done_;
};

TEST_F(SchedulerTest, GreedySearchRunsToTheEndTokenAndCountsItsProbability) {
  const Outcome outcome = run({.prompt = {9, 4}, .rules = &rules_, .max_new_tokens = 4});
  EXPECT_THAT(outcome.tokens, ElementsAre(3, 2, 1));
  EXPECT_NEAR(outcome.logprob, 4 * std::log(0.5), 1e-6);
  EXPECT_EQ(outcome.ending, Ending::natural);
}

TEST_F(SchedulerTest, TheTokenLimitTruncates) {
  const Outcome outcome = run({.prompt = {9}, .rules = &rules_, .max_new_tokens = 2});
  EXPECT_THAT(outcome.tokens, ElementsAre(8, 7));
  EXPECT_EQ(outcome.ending, Ending::truncated);
}

TEST_F(SchedulerTest, ARequestJoinsAndLeavesWhileAnotherRuns) {
  scheduler_.add(1, {.prompt = {6}, .rules = &rules_, .max_new_tokens = 50});
  step();
  scheduler_.add(2, {.prompt = {9, 9, 2}, .rules = &rules_, .max_new_tokens = 50});
  while (!scheduler_.empty()) step();
  EXPECT_THAT(step_rows_, ElementsAre(1, 4, 2, 1, 1, 1));
  EXPECT_THAT(done_.at(1).outcome.tokens, ElementsAre(5, 4, 3, 2, 1));
  EXPECT_THAT(done_.at(2).outcome.tokens, ElementsAre(1));
}

TEST_F(SchedulerTest, ALongPromptIsReadInChunksAndItsProbesAreAnswered) {
  Tokens prompt(19, 50);
  prompt[2] = 30;
  prompt[17] = 40;
  const Outcome outcome = run({.prompt = prompt, .probes = {{.row = 2}, {.row = 17}}});
  EXPECT_THAT(step_rows_, ElementsAre(8, 8, 3));
  ASSERT_EQ(outcome.probes.size(), 2);
  EXPECT_EQ(outcome.probes[0].best[0].token, 29);
  EXPECT_EQ(outcome.probes[1].best[0].token, 39);
}

TEST_F(SchedulerTest, AShortPromptDoesNotWaitForLongOnes) {
  scheduler_.add(1, {.prompt = Tokens(80, 1), .rules = &rules_, .max_new_tokens = 1});
  scheduler_.add(2, {.prompt = Tokens(80, 1), .rules = &rules_, .max_new_tokens = 1});
  scheduler_.add(3, {.prompt = {5, 1}, .rules = &rules_, .max_new_tokens = 1});
  step();
  EXPECT_THAT(done_, ElementsAre(testing::Key(3)));
}

TEST_F(SchedulerTest, BeamsKeepTheirOwnHistoriesAndShareThePrompt) {
  // The less likely first token pays off 20 tokens later, for a beam whose pages still hold it.
  next_ = [](const Tokens& history) -> std::map<int, float> {
    if (history.size() == 40) return {{1, 0.6F}, {2, 0.4F}};
    if (history.size() == 61) return {{kEnd, history[40] == 2 ? 0.9F : 0.1F}};
    return {{3, 0.9F}};
  };
  const Pass greedy = {.prompt = Tokens(40, 7), .rules = &rules_, .max_new_tokens = 50};
  EXPECT_EQ(run(greedy).tokens.front(), 1);
  Pass wide = greedy;
  wide.beam = 2;
  EXPECT_EQ(run(wide).tokens.front(), 2);
  EXPECT_EQ(scheduler_.pages().size(), 6);  // two that are shared, and two for each beam
}

TEST_F(SchedulerTest, ARowWithNoPossibleTokenFailsAlone) {
  next_ = [](const Tokens& history) {
    return history[0] == 1 ? std::map<int, float>() : std::map<int, float>{{kEnd, 1}};
  };
  scheduler_.add(1, {.prompt = {1}, .rules = &rules_, .max_new_tokens = 5});
  scheduler_.add(2, {.prompt = {2}, .rules = &rules_, .max_new_tokens = 5});
  step();
  EXPECT_THROW(std::rethrow_exception(done_.at(1).error), RowError);
  EXPECT_FALSE(done_.at(2).error);
}

TEST_F(SchedulerTest, EachTwigSeesItsAncestorsAndNoOtherTwig) {
  next_ = surely_digest;
  const Tokens prompt(19, 7), trunk(12, 2);
  const Outcome outcome = run({.prompt = prompt,
                               .probes = {{.row = 18}},
                               .twigs = {{.tokens = trunk, .probes = {{.row = 11}}},
                                         {.tokens = {3}, .probes = {{.row = 0}}},
                                         {.parent = 0, .tokens = {4, 5}, .probes = {{.row = 0}, {.row = 1}}},
                                         {.parent = 0, .tokens = {6}, .probes = {{.row = 0}}}}});
  Tokens found;
  for (const LogitSummary& probe : outcome.probes) found.push_back(probe.best[0].token);
  const Tokens both = joined(prompt, trunk);
  EXPECT_THAT(found, ElementsAre(digest(prompt), digest(both), digest(joined(prompt, {3})), digest(joined(both, {4})),
                                 digest(joined(both, {4, 5})), digest(joined(both, {6}))));
}

TEST_F(SchedulerTest, TwigsOfALaterTurnWaitForAllOfAnEarlierOne) {
  next_ = surely_digest;
  run({.prompt = Tokens(7, 7),
       .twigs = {{.tokens = {1, 2}}, {.tokens = Tokens(5, 3), .turn = 1}, {.parent = 0, .tokens = {4}}}});
  EXPECT_THAT(step_rows_, ElementsAre(7, 2, 1, 5));
}

TEST_F(SchedulerTest, APromptReusesTheFullPagesOfOneThatStartedAlike) {
  next_ = surely_digest;
  const auto reused = [&](const Tokens& prompt) {
    const Outcome outcome = run({.prompt = prompt, .reuse = true, .rules = &rules_, .max_new_tokens = 1});
    EXPECT_THAT(outcome.tokens, ElementsAre(digest(prompt)));
    return outcome.reused_tokens;
  };
  EXPECT_EQ(reused(Tokens(40, 7)), 0);
  EXPECT_EQ(reused(joined(Tokens(35, 7), {1})), 32);
  EXPECT_EQ(reused(Tokens(32, 7)), 16);  // its last position is needed
  EXPECT_EQ(reused(joined({1}, Tokens(40, 7))), 0);
  EXPECT_EQ(reused(Tokens(70, 8)), 0);
  EXPECT_EQ(reused(Tokens(40, 7)), 0);  // the idle pages went to later prompts
}

TEST_F(SchedulerTest, PicturesAreReadWholeAndOnlyEqualOnesAreReused) {
  next_ = surely_digest;
  const auto read = [&](int second) {
    const std::vector<PlacedMedia> pictures = {{{}, 100, 2, 20}, {{}, uint64_t(second), 23, 20}};
    Tokens seen(50, 7);
    std::iota(&seen[2], &seen[22], 100);
    std::iota(&seen[23], &seen[43], second);
    pictures_read_ = 0;
    const Outcome outcome =
        run({.prompt = Tokens(50, 7), .media = pictures, .reuse = true, .rules = &rules_, .max_new_tokens = 1});
    EXPECT_THAT(outcome.tokens, ElementsAre(digest(seen)));
    return std::pair(outcome.reused_tokens, pictures_read_);
  };
  EXPECT_EQ(read(200), std::pair(0, 2));
  EXPECT_EQ(read(200), std::pair(48, 0));
  EXPECT_EQ(read(300), std::pair(16, 2));
}

TEST_F(SchedulerTest, WhenPagesRunShortNewerPassesStartAgainAndTellEachTokenOnce) {
  next_ = surely_digest;
  scheduler_ = Scheduler({.prompt_tokens = 8, .pages = 8});
  constexpr int kPasses = 4;
  std::vector<Tokens> told(kPasses);
  for (int i = 0; i < kPasses; ++i) {
    const auto watch = [&told, i](int token, double, const LogitSummary&) { return told[i].emplace_back(token) > 0; };
    scheduler_.add(i, {.prompt = {i}, .rules = &rules_, .max_new_tokens = 90, .watch = watch});
  }
  while (!scheduler_.empty()) step();
  EXPECT_LE(most_pages_, 8 + kPasses);  // and not six pages for each
  for (int i = 0; i < kPasses; ++i) {
    Tokens text = {i};
    while (text.size() <= 90) text.push_back(digest(text));
    EXPECT_EQ(joined({i}, told[i]), text);
    EXPECT_EQ(done_.at(i).outcome.tokens, told[i]);
  }
}

TEST_F(SchedulerTest, EachBeamGoesOnFromItsParentsState) {
  use_states({.prompt_tokens = 8, .state_pages = 5});
  next_ = [](const Tokens& history) -> std::map<int, float> {
    const float share = static_cast<float>(digest(history) % 89 + 5) / 100;
    return {{1, share}, {2, 1 - share}};
  };
  EXPECT_EQ(run({.prompt = Tokens(20, 7), .rules = &rules_, .max_new_tokens = 30, .beam = 3}).tokens.size(), 30);
  EXPECT_THAT(states_.size(), testing::AllOf(testing::Ge(3), testing::Le(6)));
}

TEST_F(SchedulerTest, OfAHundredTwigsFewHaveAStateAtOnce) {
  use_states({.prompt_tokens = 512, .state_pages = 5, .forks = 4});
  Pass pass = {.prompt = Tokens(9, 7)};
  for (int i = 0; i < 100; i += 2) {
    pass.twigs.push_back({.tokens = {i}});
    pass.twigs.push_back({.parent = i, .tokens = {3}, .probes = {{.row = 0}}});
  }
  const Outcome outcome = run(pass);
  for (int i = 0; i < 50; ++i) EXPECT_EQ(outcome.probes.at(i).best[0].token, digest(joined(pass.prompt, {2 * i, 3})));
  EXPECT_LE(states_.size(), 1 + 2 * 4);
}

TEST_F(SchedulerTest, APromptIsTakenUpOnlyWhereAStateWasKept) {
  use_states({.prompt_tokens = 64, .idle_pages = 4, .state_pages = 5, .snapshot_tokens = 10});
  const auto reused = [&](const Tokens& prompt) {
    const Outcome outcome = run({.prompt = prompt, .reuse = true, .rules = &rules_, .max_new_tokens = 2});
    EXPECT_THAT(outcome.tokens, ElementsAre(digest(prompt), digest(joined(prompt, {digest(prompt)}))));
    return outcome.reused_tokens;
  };
  const Tokens start(21, 7);
  EXPECT_EQ(reused(joined(start, Tokens(30, 1))), 0);
  EXPECT_EQ(reused(joined(start, Tokens(60, 1))), 43);  // as a chat's next turn
  EXPECT_EQ(reused(joined(start, Tokens(30, 2))), 0);   // which shows where prompts part
  for (int row = 3; row < 12; ++row) EXPECT_EQ(reused(joined(start, Tokens(30, row))), 21);
  for (int row = 20; row < 30; ++row) EXPECT_EQ(reused(Tokens(30, row)), 0);
  EXPECT_EQ(reused(joined(start, {1})), 21);
}

TEST_F(SchedulerTest, StatesCountAsMemoryAndAPassThatLosesItsOwnStartsAgain) {
  use_states({.prompt_tokens = 8, .pages = 28, .state_pages = 10});
  constexpr int kPasses = 4;
  for (int i = 0; i < kPasses; ++i) scheduler_.add(i, {.prompt = {i}, .rules = &rules_, .max_new_tokens = 90});
  while (!scheduler_.empty()) step();
  EXPECT_EQ(states_.size(), 2);
  EXPECT_GT(std::accumulate(step_rows_.begin(), step_rows_.end(), 0), kPasses * 90);
  for (int i = 0; i < kPasses; ++i) {
    Tokens text = {i};
    while (text.size() <= 90) text.push_back(digest(text));
    EXPECT_EQ(joined({i}, done_.at(i).outcome.tokens), text);
  }
}

TEST(Search, PenaltiesCountThePromptForRepetitionAndOnlyTheReplyForTheOthers) {
  const PlainRules rules(100, kEnd);
  const Pass pass = {.prompt = {5, 3}, .rules = &rules, .max_new_tokens = 9, .penalties = {2, 0.25F, 1}};
  Search search(pass);
  std::vector<LogitQuery> queries;
  for (const int token : {3, 4, 3}) {
    search.ask(0, 0, queries);
    LogitSummary answer = {.log_sum = 0};
    answer.offer({token, 0, 0}, 1);
    search.advance({&answer, 1});
  }
  search.ask(0, 0, queries);
  using testing::FieldsAre;
  EXPECT_THAT(queries.back().nudges, ElementsAre(FieldsAre(3, 2, -1.5), FieldsAre(4, 2, -1.25), FieldsAre(5, 2, 0)));
}

TEST(Capacity, TheBatchShrinksToTheMemoryAndSmallBatchesShareTheirThreads) {
  const Capacity roomy = choose_capacity(4, 0, {.available = 1000, .request = 1, .wanted = 8});
  EXPECT_EQ(roomy.lanes, 4);
  EXPECT_GT(roomy.batch, 4);
  EXPECT_EQ(choose_capacity(4, 0, {.available = 1000, .request = 250, .wanted = 8}).batch, 3);
  EXPECT_EQ(choose_capacity(4, 0, {.available = 0, .request = 250, .wanted = 8}).batch, 1);
  EXPECT_EQ(choose_capacity(4, 1, {.available = 1000, .request = 1, .wanted = 8}).lanes, 1);
}

}  // namespace
}  // namespace headrace
