#include <gmock/gmock.h>

#include <future>
#include <latch>
#include <thread>

#include "headrace/server/reasoning_stream.h"
#include "headrace/server/route.h"
#include "server/fake_request.h"

namespace headrace::server {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kHello = R"("Hello")";
// A PNG of one pixel.
constexpr const char* kPicture =
    R"([{"type": "image_url", "image_url": {"url": "data:image/png;base64,)"
    R"(iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"}}])";

class ScriptedEngine final : public Engine {
 public:
  [[nodiscard]] const EngineInfo& info() const override { return info_; }
  [[nodiscard]] EngineLoad load_now() const override { return {}; }
  [[nodiscard]] Abilities abilities() const override {
    return {.kind = RequestKind::chat, .has_chat_format = true, .frames = FrameChoice()};
  }
  void check(const RequestOptions& /*options*/) const override {}
  Future<Reply> submit(const Request& request) override { co_return script(request); }

  std::function<Reply(const Request&)> script = [](const Request&) { return Reply(); };

 private:
  EngineInfo info_{.threads = 1, .batch = 4};
};

class ChatRoutes : public testing::Test {
 protected:
  ChatRoutes() { models_.emplace_back("model", std::unique_ptr<Engine>(engine_), /*workers=*/1, /*most_requests=*/4); }

  std::string ask(const std::string& keys, const char* content = kHello,
                  std::function<bool(std::string)> receive = {}) {
    FakeRequest request;
    request.receive = std::move(receive);
    Call call{.request = request,
              .parameters = Parameters(std::vector<Field>()),
              .json = fmt::format(R"({{{} "messages": [{{"role": "user", "content": {}}}]}})", keys, content)};
    return chat_routes(service_)[0].answer(call).body;
  }

  RequestOptions options_for(const std::string& keys) {
    RequestOptions options;
    engine_->script = [&](const Request& request) {
      options = request.options;
      return Reply();
    };
    ask(keys);
    return options;
  }

  ScriptedEngine* engine_ = new ScriptedEngine;
  ServedModels models_;
  Service service_{.models = models_};
};

TEST_F(ChatRoutes, EachKeyReachesTheEngine) {
  const RequestOptions options = options_for(R"("max_tokens": 9, "max_completion_tokens": 7.0, "temperature": 0.5,
      "top_p": 0.25, "top_k": 3, "seed": -1, "frequency_penalty": 1, "presence_penalty": -2, "repetition_penalty": 1.5,
      "stop": "x", "ignore_eos": true, "cache_prompt": false, "chat_template_kwargs": {"enable_thinking": false},)");
  const auto& [search, chat] = std::tie(options.search, options.chat);
  EXPECT_EQ(std::tuple(search.max_new_tokens, search.temperature, search.seed), std::tuple(7, 0.5, UINT64_MAX));
  EXPECT_EQ(std::tuple(chat.top_p, chat.top_k, chat.frequency_penalty, chat.presence_penalty, chat.repetition_penalty),
            std::tuple(0.25, 3, 1, -2, 1.5));
  EXPECT_THAT(chat.stop, ElementsAre("x"));
  EXPECT_TRUE(chat.ignore_end);
  EXPECT_FALSE(chat.think != false || chat.reuse || chat.stop_loops);
}

TEST_F(ChatRoutes, ItIsGreedyUnlessAKeyCallsForSampling) {
  EXPECT_EQ(options_for(R"("top_p": 1, "top_k": -1, "n": 1, "temperature": null,)").search.temperature, 0);
  EXPECT_EQ(options_for(R"("top_p": 0.9,)").search.temperature, 1);
  EXPECT_EQ(options_for(R"("top_p": 0.9, "temperature": 0,)").search.temperature, 0);
}

TEST_F(ChatRoutes, TheServersLimitOnTokensIsADefaultAndACap) {
  service_.defaults.search.max_new_tokens = 10;
  EXPECT_EQ(options_for("").search.max_new_tokens, 10);
  EXPECT_EQ(options_for(R"("max_tokens": 5,)").search.max_new_tokens, 5);
  EXPECT_EQ(options_for(R"("max_tokens": 50,)").search.max_new_tokens, 10);
}

TEST_F(ChatRoutes, ReasoningComesApartFromContent) {
  engine_->script = [](const Request& request) {
    const std::string text = "<think>\nHm.\n</think>\n\nYes.";
    if (request.stream) request.stream(text, {});
    return Reply{.text = text};
  };
  std::string events;
  const auto receive = [&](const std::string& event) { return !(events += event).empty(); };
  EXPECT_EQ(ask(R"("stream": true,)", kHello, receive), "[DONE]");
  for (const std::string& answer : {events, ask("")}) {
    EXPECT_THAT(answer, HasSubstr(R"("reasoning":"Hm.","reasoning_content":"Hm.")"));
    EXPECT_THAT(answer, HasSubstr(R"("content":"Yes.")"));
  }
}

TEST_F(ChatRoutes, AStrayClosingTagIsContentAndUnknownTokensAreFlaggedStreamedOrNot) {
  engine_->script = [](const Request& request) {
    const std::string text = "a</think>b";
    if (request.stream) request.stream(text, {});
    return Reply{.text = text, .unknown_tokens = true};
  };
  std::string events;
  ask(R"("stream": true,)", kHello, [&](const std::string& event) { return !(events += event).empty(); });
  for (const std::string& answer : {events, ask("")}) {
    EXPECT_THAT(answer, HasSubstr(R"("content":"a</think>b")"));
    EXPECT_THAT(answer, HasSubstr(R"("flags":["unknown_tokens"])"));
  }
}

TEST(ReasoningStream, PiecesOfAnySizeAddUpToTheWholeTextsSplit) {
  for (const std::string_view text : {"<think>a</think>b", " \n<think>\n a <b </thin \n</think>\n\n c </think> ",
                                      "<think>cut </th", "<think> \n</think>b", "<think>", "<thi", "  ", " <thing> "}) {
    const Reasoned whole = split_reasoning(text);
    EXPECT_EQ(ReasoningStream::whole(text).reasoning, whole.reasoning) << text;
    EXPECT_EQ(ReasoningStream::whole(text).answer, whole.answer) << text;
    for (size_t size = 1; size <= text.size(); ++size) {
      ReasoningStream stream;
      std::string reasoning;
      std::string answer;
      for (size_t at = 0; at < text.size() + size; at += size) {
        const Reasoned more = at < text.size() ? stream.add(text.substr(at, size)) : stream.finish();
        reasoning += more.reasoning.value_or("");
        answer += more.answer;
      }
      EXPECT_EQ(std::pair(reasoning, answer), std::pair(whole.reasoning.value_or(""), whole.answer)) << text << size;
    }
  }
}

TEST_F(ChatRoutes, TheEngineWritesOnWhileTheClientDoesNotRead) {
  std::latch stuck(1);
  std::latch written(1);
  engine_->script = [&](const Request& request) {
    request.stream("a", {});
    stuck.wait();
    for (int i = 0; i < 1000; ++i) request.stream("b", {});
    written.count_down();
    return Reply();
  };
  std::vector<std::string> events;
  ask(R"("stream": true,)", kHello, [&](std::string event) {
    if (events.empty()) stuck.count_down();
    written.wait();
    events.push_back(std::move(event));
    return true;
  });
  EXPECT_THAT(events, ElementsAre(HasSubstr("assistant"), HasSubstr(R"("content":"a")"),
                                  HasSubstr(std::string(1000, 'b')), HasSubstr(R"("finish_reason":"stop")")));
}

TEST_F(ChatRoutes, AStreamThatCannotBeSentStopsTheEngine) {
  engine_->script = [](const Request& request) -> Reply {
    request.stream("a", {});
    while (!request.stop.stop_requested()) std::this_thread::yield();
    throw Cancelled();
  };
  EXPECT_THROW(ask(R"("stream": true,)", kHello, [](const std::string&) { return false; }), Cancelled);
  EXPECT_FALSE(models_[0].failing());
}

TEST_F(ChatRoutes, TextPassesMediaThatIsBeingPrepared) {
  std::latch preparing(1);
  std::latch passed(1);
  engine_->script = [&](const Request& request) {
    if (std::holds_alternative<std::string>(request.messages[0].parts[0])) return Reply{.text = "read"};
    preparing.count_down();
    passed.wait();
    return Reply{.text = "seen"};
  };
  auto picture = std::async(std::launch::async, [&] { return ask("", kPicture); });
  preparing.wait();
  EXPECT_THAT(ask(""), HasSubstr("read"));
  passed.count_down();
  EXPECT_THAT(picture.get(), HasSubstr("seen"));
}

// It does something whenever it is made to wait.
class Waiter final : public Client {
 public:
  explicit Waiter(std::function<bool()> meanwhile) : meanwhile_(std::move(meanwhile)) {}
  bool wait() override { return meanwhile_(); }
  void wake() override { woken = true; }

  bool woken = false;

 private:
  std::function<bool()> meanwhile_;
};

TEST(MediaRoom, RequestsWaitInOrderAndOneThatHangsUpTakesNothing) {
  MediaRoom room;
  Waiter impatient([] { return false; });
  std::optional<MediaRoom::Hold> first(std::in_place, room, MediaNeeds{kMostPictures - 1}, impatient);
  Waiter patient([&] {
    EXPECT_THROW(MediaRoom::Hold(room, {1}, impatient), Cancelled);
    first.reset();
    return true;
  });
  EXPECT_NO_THROW(MediaRoom::Hold(room, {2}, patient));
  EXPECT_TRUE(patient.woken && !first);
  EXPECT_NO_THROW(MediaRoom::Hold(room, {kMostPictures}, impatient));
}

}  // namespace
}  // namespace headrace::server
