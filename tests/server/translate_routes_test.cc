#include <gmock/gmock.h>

#include <algorithm>
#include <condition_variable>
#include <future>

#include "headrace/server/route.h"
#include "server/fake_request.h"

namespace headrace::server {
namespace {

using testing::HasSubstr;
using Names = std::vector<std::string>;

// Answers at once with its name, unless it is told to hold requests.
class FakeEngine final : public Engine {
 public:
  struct Held {
    Request request;
    Promise<Reply> reply;
  };

  FakeEngine(std::string name, Names sources, Names targets)
      : name_(std::move(name)),
        abilities_{.kind = RequestKind::translation,
                   .source_languages = std::move(sources),
                   .target_languages = std::move(targets)} {}

  [[nodiscard]] const EngineInfo& info() const override { return info_; }
  [[nodiscard]] EngineLoad load_now() const override { return {}; }
  [[nodiscard]] Abilities abilities() const override { return abilities_; }

  void check(const RequestOptions& options) const override {
    const auto fits = [](const std::string& typed, const Names& known) {
      return typed.empty() ? known.size() <= 1 : known.empty() || std::ranges::count(known, typed) > 0;
    };
    if (!fits(options.translation.from, abilities_.source_languages)) throw UsageError("wrong --from.");
    if (!fits(options.translation.to, abilities_.target_languages)) throw UsageError("wrong --to.");
  }

  Future<Reply> submit(const Request& request) override {
    Promise<Reply> reply;
    const std::scoped_lock lock(mutex_);
    if (request.text == "bad") {
      reply.set_error(std::make_exception_ptr(RowError("it is bad")));
    } else if (request.text == "fatal") {
      reply.set_error(std::make_exception_ptr(Error("the engine stopped")));
    } else if (request.text == "held") {
      held_.push_back({request, reply});
      changed_.notify_all();
    } else {
      reply.set_value({.text = name_});
    }
    return reply.future();
  }

  std::vector<Held> held(size_t least) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return held_.size() >= least; });
    return held_;
  }

 private:
  std::string name_;
  Abilities abilities_;
  EngineInfo info_{.threads = 1, .batch = 4};
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Held> held_;
};

class TranslateRoutes : public testing::Test {
 protected:
  FakeEngine& load(const std::string& name, Names sources, Names targets) {
    auto engine = std::make_unique<FakeEngine>(name, std::move(sources), std::move(targets));
    FakeEngine& fake = *engine;
    models_.emplace_back(name, std::move(engine), /*workers=*/1, /*most_requests=*/2);
    return fake;
  }

  // The body, or the status and message of a refusal.
  std::string ask(size_t route, std::vector<Field> fields, FakeRequest& request) {
    Call call{.request = request, .parameters = Parameters(std::move(fields))};
    try {
      return translate_routes(service_)[route].answer(call).body;
    } catch (const HttpError& error) {
      return fmt::format("{} {}", error.status, error.what());
    }
  }

  std::string translate(const Names& texts, const std::string& source, const std::string& target,
                        const std::string& model = "", FakeRequest* request = nullptr) {
    std::vector<Field> fields = {
        {.name = "source", .value = source}, {.name = "target", .value = target}, {.name = "model", .value = model}};
    for (const std::string& text : texts) fields.push_back({.name = "q", .value = text});
    FakeRequest own;
    return ask(0, std::move(fields), request != nullptr ? *request : own);
  }

  ServedModels models_;
  Service service_{.models = models_};
};

TEST_F(TranslateRoutes, TheFirstModelWithThePairAnswersUnlessOneIsNamed) {
  load("summariser", {}, {});
  load("opus", {"en"}, {"de"});
  load("many", {"en", "fr"}, {"de", "fr"});
  EXPECT_THAT(translate({"Hello"}, "en", "de"), HasSubstr("opus"));
  EXPECT_THAT(translate({"Hello"}, "fr", "de"), HasSubstr("many"));
  EXPECT_THAT(translate({"Hello"}, "en", "de", "many"), HasSubstr("many"));
  EXPECT_THAT(translate({"Hello"}, "", "", "summariser"), HasSubstr(R"("translatedText":"summariser")"));
  EXPECT_EQ(translate({"Hello"}, "fr", "ja"), "400 opus: wrong source. many: wrong target.");
}

TEST_F(TranslateRoutes, AutoIsRefusedWhereTheSourceWouldBeAGuess) {
  load("from-french", {"fr"}, {"en"});
  load("from-german", {"de"}, {"en"});
  load("many", {"en", "fr"}, {"ja"});
  EXPECT_THAT(translate({"Hallo"}, "auto", "en"), HasSubstr("400 source cannot be auto"));
  EXPECT_THAT(translate({"Hallo"}, "auto", "ja", "many"), HasSubstr("400 many: the language of a text is not"));
  EXPECT_THAT(translate({"Hallo"}, "auto", "en", "from-german"), HasSubstr(R"("language":"de")"));
}

TEST_F(TranslateRoutes, LanguagesJoinsThePairsOfAllModels) {
  load("a", {"en"}, {"fr"});
  load("b", {"en"}, {"de"});
  load("any", {}, {"en"});
  FakeRequest request;
  EXPECT_EQ(ask(2, {}, request),
            R"([{"code":"auto","name":"Any language","targets":["en"]},{"code":"de","name":"German","targets":[]},)"
            R"({"code":"en","name":"English","targets":["de","fr"]},{"code":"fr","name":"French","targets":[]}])");
}

TEST_F(TranslateRoutes, ALongListKeepsTwoBatchesInTheEngineUntilItsClientHangsUp) {
  FakeEngine& engine = load("model", {"en"}, {"de"});
  FakeRequest request;
  auto list = std::async(std::launch::async, [&] { return translate(Names(1000, "held"), "en", "de", "", &request); });
  engine.held(8);
  EXPECT_THAT(translate({"Hello"}, "en", "de"), HasSubstr(R"("translatedText":"model")"));

  std::vector<FakeEngine::Held> held = engine.held(8);
  EXPECT_EQ(std::ranges::count_if(held, [](const auto& one) { return one.request.spare; }), 4);
  std::promise<void> stopped;
  const std::stop_callback callback(held[0].request.stop, [&] { stopped.set_value(); });
  request.hang_up();
  stopped.get_future().wait();
  EXPECT_EQ(models_[0].requests(), 0);  // before the engine has dropped its rows
  for (FakeEngine::Held& one : held) one.reply.set_error(std::make_exception_ptr(Cancelled()));
  EXPECT_THROW(list.get(), Cancelled);
  EXPECT_EQ(engine.held(0).size(), 8);
}

TEST_F(TranslateRoutes, ABadTextIsNamedAndOnlyTheEnginesOwnFailureMarksTheModel) {
  load("model", {"en"}, {"de"});
  EXPECT_EQ(translate({"good", "bad", "good"}, "en", "de"), "400 Item 2 of the list: it is bad");
  EXPECT_FALSE(models_[0].failing());
  EXPECT_THROW(translate({"fatal"}, "en", "de"), Error);
  EXPECT_TRUE(models_[0].failing());
}

}  // namespace
}  // namespace headrace::server
