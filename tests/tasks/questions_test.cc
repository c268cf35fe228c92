#include "headrace/tasks/questions.h"

#include <gmock/gmock.h>

#include <cmath>

#include "headrace/tasks/calibration.h"

namespace headrace {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;
using testing::ThrowsMessage;

Questions parsed(std::string_view json) { return questions_of(parse_json_tree(json)); }

std::string choice_of(int count) {
  std::string criteria;
  for (int at = 0; at < count; ++at) criteria += fmt::format(R"({}"o{}": "")", at > 0 ? "," : "", at);
  return R"({"q": {"type": "choice", "instructions": "?", "criteria": {)" + criteria + "}}}";
}

TEST(Questions, KeepTheOrderInWhichTheyWereWritten) {
  const Questions questions = parsed(
      "\xEF\xBB\xBF"
      R"({"z": {"type": "choice", "instructions": "Which?", "criteria": {"y": "Why", "b": ""}},
          "a": {"type": "boolean", "instructions": "Is it?", "criteria": {"false": "It is not"}},
          "m": {"type": "score", "instructions": "How much?", "criteria": ["None", "All"]}})");
  EXPECT_THAT(questions,
              ElementsAre(Question{"z", QuestionType::choice, "Which?", {{"y", "Why"}, {"b", ""}}},
                          Question{"a", QuestionType::noul, "Is it?", {{"true", ""}, {"false", "It is not"}}},
                          Question{"m", QuestionType::score, "How much?", {{"0", "None"}, {"1", "All"}}}));
  for (const Question& question : questions) {
    EXPECT_THAT(parsed(spell_json(Members{member_of(question)})), ElementsAre(question));
  }
  EXPECT_EQ(parsed(choice_of(255))[0].criteria.size(), 255);
}

TEST(Questions, AFaultNamesItsKey) {
  const auto with = [](std::string_view rest) { return fmt::format(R"({{"q": {{"instructions": "?", {}}}}})", rest); };
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"[]", "the JSON must be an object"},
      {"{}", "at least one question"},
      {"{\n\"q\": }", "line 2"},
      {std::string("{\0\"\0", 4), "UTF-16"},
      {std::string(100'000, '['), "nested more than 8 deep"},
      {R"({"q": "Is it?"})", "q must be an object"},
      {R"({"q": {"type": "noul"}})", "q.instructions is missing"},
      {R"({"q": {"type": "noul", "instructions": " "}})", "q.instructions must not be empty"},
      {R"({"q": {"type": "noul", "instructions": "?"}, "Q": {"type": "noul", "instructions": "?"}})", "letter case"},
      {R"({"": {"type": "noul", "instructions": "?"}})", "needs a name"},
      {with(R"("type": "noul", "type": "noul")"), "q.type is given twice"},
      {with(R"("type": "bool")"), "q.type must be choice"},
      {with(R"("type": "noul", "critera": {})"), "q.critera is not a known key"},
      {with(R"("type": "noul", "criteria": {"yes": "Yes"})"), "q.criteria.yes is not a known key"},
      {with(R"("type": "choice")"), "q.criteria is missing"},
      {with(R"("type": "choice", "criteria": ["a", "b"])"), "q.criteria must be an object"},
      {with(R"("type": "choice", "criteria": {"a": "", "b": 1})"), "q.criteria.b must be text"},
      {with(R"("type": "choice", "criteria": {"a": "", "a": ""})"), "q.criteria.a is given twice"},
      {with(R"("type": "independent", "criteria": {})"), "from 1 to 255 names, not 0"},
      {with(R"("type": "score", "criteria": ["a", "b", "a"])"), "q.criteria[2] repeats"},
      {with(R"("type": "score", "criteria": ["0","1","2","3","4","5","6","7","8","9","10"])"), "10 levels, not 11"},
      {choice_of(1), "q.criteria must have from 2 to 255 names, not 1"},
      {choice_of(256), "not 256"},
      {choice_of(20'000), "more than 20000 values"},
  };
  for (const auto& [json, message] : cases) {
    EXPECT_THAT([&] { parsed(json); }, ThrowsMessage<UsageError>(HasSubstr(message)));
  }
}

TEST(Questions, AllTheirTextIsLimitedAsOftenAsItIsAsked) {
  const auto labels = [](int count, size_t name_bytes, size_t instruction_bytes) {
    Question question{std::string(name_bytes, 'q'), QuestionType::independent, std::string(instruction_bytes, '?'), {}};
    for (int at = 0; at < count; ++at) question.criteria.push_back({std::to_string(at), ""});
    return parsed(spell_json(Members{member_of(question)}));
  };
  EXPECT_EQ(labels(65, 1, 16'000)[0].branches(), 65);
  EXPECT_THAT([&] { labels(70, 1, 16'000); }, ThrowsMessage<UsageError>(HasSubstr("over 1 MiB")));
  EXPECT_THAT([&] { labels(65, 250, 16'000); }, ThrowsMessage<UsageError>(HasSubstr("over 1 MiB")));
}

ScoreRequest request_about(std::string_view state) {
  return request_of(parse_json_tree(
      fmt::format(R"({{"state": {}, "questions": {{"q": {{"type": "noul", "instructions": "?"}}}}}})", state)));
}

TEST(Questions, AStateIsTextOrAnObjectWithoutAudio) {
  EXPECT_EQ(request_about(R"("Hello")").text, "Hello");
  const ScoreRequest request =
      request_about(R"({"text": "", "audio": ["c.wav"], "videos": ["a.mp4"], "images": ["b.png"]})");
  EXPECT_THAT(request.media, ElementsAre(testing::FieldsAre("state.images[0]", "b.png", false, false),
                                         testing::FieldsAre("state.videos[0]", "a.mp4", true, false),
                                         testing::FieldsAre("state.audio[0]", "c.wav", false, true)));
  for (const auto& [state, message] : {std::pair(R"({"audio": "a.wav"})", "state.audio must be a list"),
                                       std::pair(R"({"video": ["a.mp4"]})", "Did you mean videos?"),
                                       std::pair(R"({"videos": "a.mp4"})", "state.videos must be a list"),
                                       std::pair(R"(" ")", "state must have a text")}) {
    EXPECT_THAT([&] { request_about(state); }, ThrowsMessage<UsageError>(HasSubstr(message)));
  }
}

// If a margin of m is right 3 times in 4, the best probability is 3/4, so m / T = ln 3.
TEST(Calibration, FindsTheTemperatureAtWhichProbabilitiesMatchTheShareOfRightAnswers) {
  const Example right{{-1, -5}, 0};
  const Fit fit = fit_temperature(std::vector<Example>{right, right, {{-6, -2}, 1}, {{-1, -5}, 1}});
  EXPECT_NEAR(fit.temperature, 4 / std::log(3.0), 1e-6);
  EXPECT_EQ(fit.accuracy, 0.75);
  EXPECT_NEAR(fit.log_loss_before, std::log1p(std::exp(-4.0)) + 1, 1e-12);
  EXPECT_NEAR(fit.log_loss_after, -0.75 * std::log(0.75) - 0.25 * std::log(0.25), 1e-9);
}

TEST(Calibration, StopsAtItsBoundsWhenAllAreRightOrAllAreWrong) {
  EXPECT_EQ(fit_temperature(std::vector<Example>{{{-1, -50}, 0}}).temperature, kLeastTemperature);
  EXPECT_EQ(fit_temperature(std::vector<Example>{{{-1, -900}, 1}}).temperature, kMostTemperature);
  EXPECT_EQ(fit_temperature(std::vector<Example>{{{-1, -1}, 1}}).temperature, 1);
}

TEST(Calibration, HoldsForFewerQuestionsOnlyIfTheyCannotSeeEachOther) {
  const Questions both = parsed(R"({"a": {"type": "noul", "instructions": "A?"},
                                    "b": {"type": "noul", "instructions": "B?"}})");
  Calibration calibration{.method = ScoreMethod::letters, .questions = both, .temperatures = {{"a", 2}, {"b", 3}}};
  const auto refusal = [&](const Questions& questions, ScoreMethod method, const char* message) {
    EXPECT_THAT([&] { temperatures_for(calibration, questions, method); },
                ThrowsMessage<UsageError>(HasSubstr(message)));
  };
  EXPECT_THAT(temperatures_for(calibration, {both[1]}, ScoreMethod::letters), ElementsAre(Pair("b", 3)));
  refusal(both, ScoreMethod::values, "--method letters");
  refusal(parsed(R"({"b": {"type": "noul", "instructions": "C?"}})"), ScoreMethod::letters, "question \"b\"");
  refusal(parsed(R"({"c": {"type": "noul", "instructions": "B?"}})"), ScoreMethod::letters, "none of these");
  calibration.method = ScoreMethod::values;
  EXPECT_EQ(temperatures_for(calibration, both, ScoreMethod::values).size(), 2);
  refusal({both[1]}, ScoreMethod::values, "among other questions");
}

}  // namespace
}  // namespace headrace
