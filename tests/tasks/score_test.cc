#include "headrace/tasks/score.h"

#include <gmock/gmock.h>

#include <cmath>
#include <deque>
#include <future>

#include "base/std_future.h"
#include "headrace/tasks/score_prompt.h"

namespace headrace {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

Questions four_kinds() {
  return questions_of(parse_json_tree(R"({
    "pet": {"type": "choice", "instructions": "Which pet?", "criteria": {"cat": "Purrs", "dog": "Barks", "eel": ""}},
    "size": {"type": "score", "instructions": "How big?", "criteria": ["Small", "Middling", "Large"]},
    "wet": {"type": "boolean", "instructions": "Is it wet?"},
    "has": {"type": "independent", "instructions": "What has it?", "criteria": {"fur": "", "fins": "To swim"}}})"));
}

const Value& find(const Value& value, std::string_view path) {
  const size_t dot = path.find('.');
  const auto& members = std::get<Members>(value);
  const Value& member =
      members.at(std::ranges::find(members, path.substr(0, dot), &Member::name) - members.begin()).value;
  return dot == std::string_view::npos ? member : find(member, path.substr(dot + 1));
}

// Gives each branch's outcomes the next probabilities of `script_`, shared evenly among their spellings.
class ScoreTest : public testing::Test, public Backend {
 protected:
  void check(const RequestOptions& options) const override { EXPECT_EQ(options.kind, RequestKind::chat); }
  [[nodiscard]] Abilities abilities() const override { return abilities_; }
  Future<Reply> submit(const Request& request) override {
    asked_.push_back(request);
    Reply reply{.prompt_tokens = 100};
    for (const ScoredBranch& branch : request.branches) {
      const size_t spellings = branch.answers.size() / script_.front().size();
      BranchScores& scores = reply.scores.emplace_back(BranchScores{.input_tokens = 42});
      for (const double p : script_.front())
        scores.logprobs.insert(scores.logprobs.end(), spellings, std::log(p / spellings));
      script_.pop_front();
    }
    co_return reply;
  }

  void score(std::optional<std::string> text = "It barks.") {
    script_ = probabilities_;
    task_ = make_score_task(*this, workers_, options_);
    std::future<Record> future = std_future(task_->run({.id = "a", .text = std::move(text)}));
    reply_ = reply_of(future.get(), options_.questions);
  }

  [[nodiscard]] const Value& answer(const std::string& path) const { return find(reply_, "answers." + path); }
  [[nodiscard]] double number(const std::string& path) const { return std::get<double>(answer(path)); }
  [[nodiscard]] std::string prefix(size_t request) const {
    return std::get<std::string>(asked_.at(request).messages.at(0).parts.at(0));
  }

  ScoreOptions options_{.questions = four_kinds()};
  Abilities abilities_{.kind = RequestKind::chat, .has_chat_format = true};
  std::deque<std::vector<double>> probabilities_ = {
      {0.125, 0.25, 0.125}, {0.1, 0.1, 0.6}, {0.01, 0.04}, {0.9, 0.1}, {0.1, 0.3}};
  std::deque<std::vector<double>> script_;
  std::vector<Request> asked_;
  Value reply_;
  std::unique_ptr<Task> task_;
  Workers workers_{1};
};

TEST_F(ScoreTest, AllFourTypesAreAnsweredFromOneRequestByEveryMethod) {
  for (const ScoreMethod method : {ScoreMethod::letters, ScoreMethod::values, ScoreMethod::words}) {
    options_.method = method;
    asked_.clear();
    score();
    ASSERT_EQ(asked_.size(), 1);
    EXPECT_EQ(asked_[0].options.chat.think, false);

    EXPECT_EQ(answer("pet.choice"), Value("dog"));
    EXPECT_NEAR(number("pet.selected_probability"), 0.5, 1e-12);
    EXPECT_NEAR(number("pet.probabilities.eel"), 0.25, 1e-12);
    EXPECT_NEAR(number("pet.confidence"), 0.0536054, 1e-7);  // 1 - 1.5 bits / log2(3)
    EXPECT_NEAR(number("pet.diagnostics.logits.dog"), -1.3862944, 1e-7);
    EXPECT_NEAR(number("pet.diagnostics.allowed_token_mass"), 0.5, 1e-12);
    EXPECT_EQ(answer("pet.diagnostics.input_tokens"), Value(int64_t{42}));

    EXPECT_NEAR(number("size.score"), 1.625, 1e-12);  // 1/8 + 2 * 6/8
    EXPECT_NEAR(number("size.probabilities.2"), 0.75, 1e-12);
    EXPECT_EQ(answer("size.legend.1"), Value("Middling"));

    EXPECT_EQ(answer("wet.type"), Value("noul"));
    EXPECT_NEAR(number("wet.noul"), 0.2, 1e-12);

    EXPECT_NEAR(number("has.probabilities.fur"), 0.9, 1e-12);
    EXPECT_NEAR(number("has.probabilities.fins"), 0.25, 1e-12);
    EXPECT_NEAR(number("has.diagnostics.fins.allowed_token_mass"), 0.4, 1e-12);
    EXPECT_THAT(task_->totals(), ElementsAre(testing::Pair("branches", Value(int64_t{5})),
                                             testing::Pair("low_mass_branches", Value(int64_t{1}))));
  }
}

TEST_F(ScoreTest, ATemperatureChangesItsQuestionsProbabilitiesButNoDiagnostics) {
  options_.temperatures = {{"wet", 2}, {"has", 0.5}};
  score();
  EXPECT_NEAR(number("wet.noul"), 1.0 / 3, 1e-12);  // square roots: 0.1 against 0.2
  EXPECT_NEAR(number("wet.diagnostics.allowed_token_mass"), 0.05, 1e-12);
  EXPECT_NEAR(number("wet.diagnostics.logits.true"), -4.6051702, 1e-7);
  EXPECT_NEAR(number("has.probabilities.fins"), 0.1, 1e-12);  // squares: 1 against 9
  EXPECT_NEAR(number("pet.selected_probability"), 0.5, 1e-12);
}

TEST_F(ScoreTest, AskedSeparatelyEachBranchHasTheSamePrefix) {
  options_.method = ScoreMethod::values;
  score();
  const Value together = find(reply_, "answers");
  options_.separately = true;
  score();
  ASSERT_EQ(asked_.size(), 6);
  for (size_t at = 1; at < asked_.size(); ++at) {
    EXPECT_EQ(prefix(at), prefix(0));
    ASSERT_EQ(asked_[at].branches.size(), 1);
    EXPECT_EQ(asked_[at].branches[0].lead, asked_[0].branches[at - 1].lead);
  }
  EXPECT_EQ(find(reply_, "answers"), together);
  EXPECT_EQ(find(reply_, "usage.prompt_tokens"), Value(int64_t{500}));
}

TEST(ScorePrompt, OnlyWithValuesDoesAQuestionDependOnTheOthers) {
  for (const ScoreMethod method : {ScoreMethod::letters, ScoreMethod::values, ScoreMethod::words}) {
    const ScorePrompt among = score_prompt(four_kinds(), method);
    const ScorePrompt alone = score_prompt({four_kinds()[1]}, method);
    const ScoredBranch& branch = among.branches.at(1);
    EXPECT_THAT(alone.branches, ElementsAre(testing::FieldsAre(branch.question, branch.lead, branch.answers)));
    EXPECT_EQ(among.schema != alone.schema, method == ScoreMethod::values);
    EXPECT_THAT(among.schema + branch.question, testing::ContainsRegex("How big.*Small.*Middling.*Large"));
  }
}

TEST(ScorePrompt, AnswersAreInTheOrderOfTheOutcomes) {
  const std::vector<ScoredBranch> words = score_prompt(four_kinds(), ScoreMethod::words).branches;
  EXPECT_EQ(words.at(2).lead, R"({"wet": ")");
  EXPECT_THAT(words[2].answers, ElementsAre("Yes\",", "Yes\"}", "No\",", "No\"}"));
  EXPECT_THAT(words.at(4).question, HasSubstr("fins (To swim)"));
  EXPECT_EQ(words[4].answers, words[2].answers);
  const ScoredBranch letters = score_prompt(four_kinds(), ScoreMethod::letters).branches.at(0);
  EXPECT_THAT(letters.question, HasSubstr("A. cat: Purrs\nB. dog: Barks\nC. eel\n"));
  EXPECT_THAT(letters.answers, ElementsAre(" A", " B", " C"));
}

TEST_F(ScoreTest, AnEmptyCellAndScoresThatAreNotNumbersAreErrorRows) {
  EXPECT_THROW(score(std::nullopt), RowError);
  EXPECT_THROW(score(" \n"), RowError);
  EXPECT_THAT(asked_, testing::IsEmpty());
  probabilities_[2][0] = std::nan("");
  EXPECT_THROW(score(), RowError);
}

TEST_F(ScoreTest, ABaseModelIsRefused) {
  abilities_.has_chat_format = false;
  EXPECT_THROW(score(), UsageError);
}

TEST(ScorePrompt, NoAnswerStartsWithAnother) {
  Question many{.name = "many", .type = QuestionType::choice, .criteria = {{"1\"", ""}, {"1\",", ""}, {"1\\", ""}}};
  while (many.criteria.size() < 255) many.criteria.push_back({std::to_string(many.criteria.size() - 2), ""});
  const Question levels{.name = "levels", .type = QuestionType::score, .criteria = {{"0", "1"}, {"1", "10"}}};
  for (const ScoreMethod method : {ScoreMethod::letters, ScoreMethod::values, ScoreMethod::words}) {
    for (ScoredBranch& branch : score_prompt({many, levels}, method).branches) {
      std::ranges::sort(branch.answers);
      for (size_t at = 1; at < branch.answers.size(); ++at) {
        EXPECT_THAT(branch.answers[at], Not(testing::StartsWith(branch.answers[at - 1])));
      }
    }
  }
}

}  // namespace
}  // namespace headrace
