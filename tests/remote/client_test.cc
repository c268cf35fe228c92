#include <gmock/gmock.h>

#include "headrace/base/error.h"
#include "headrace/base/socket.h"
#include "headrace/remote/client/answers.h"
#include "headrace/remote/client/breaker.h"
#include "headrace/remote/client/dispatcher.h"
#include "headrace/remote/client/retries.h"
#include "headrace/remote/launch_command.h"

namespace headrace {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Kind = Verdict::Kind;

Verdict verdict(int status, std::string body) {
  const Secrets secrets({.api_key = "sk-a/b", .headers = {{"X-Api-Key", "hunter2"}, {"X-Title", "long"}}});
  return judge({.status = status, .body = std::move(body)}, secrets);
}

TEST(Answers, TheStatusSaysWhetherToAskAgain) {
  for (const int status : {408, 429, 500, 503}) EXPECT_EQ(verdict(status, "").kind, Kind::failed) << status;
  for (const int status : {400, 404, 413, 422}) EXPECT_EQ(verdict(status, "").kind, Kind::refused) << status;
  for (const int status : {401, 403}) EXPECT_EQ(verdict(status, "").kind, Kind::denied) << status;
}

TEST(Answers, A200ThatHoldsAnErrorOrNoJsonHasFailed) {
  for (const char* body : {"", "<html>", R"({"a":)", R"({"error":{}})", R"({"error":"x"})", R"({"object":"error"})"}) {
    EXPECT_EQ(verdict(200, body).kind, Kind::failed) << body;
  }
  for (const char* body : {"{}", "[1]", R"({"error":null})", R"({"choices":[{"error":"x"}]})"}) {
    EXPECT_EQ(verdict(200, body).kind, Kind::answered) << body;
  }
}

TEST(Answers, TheServersOwnWordsAreQuoted) {
  for (const char* body : {R"({"error":{"message":"too long"}})", R"({"error":"too long"})", R"({"detail":"too long"})",
                           R"({"object":"error","message":"too long"})", "too\nlong\n"}) {
    EXPECT_EQ(verdict(400, body).message, "http 400: too long") << body;
  }
  EXPECT_LT(verdict(400, std::string(100'000, 'x')).message.size(), 700);
  EXPECT_EQ(verdict(400, "\xff").message, "http 400: \uFFFD");
}

TEST(Answers, NoKeyIsQuotedEvenIfEscapedOrCut) {
  EXPECT_EQ(verdict(401, R"({"got":"sk-a\/b hunter2"})").message, R"(http 401: {"got":"[key] [key]"})");
  for (size_t before = 590; before < 600; ++before) {
    EXPECT_THAT(verdict(400, std::string(before, 'x') + "hunter2").message, testing::Not(HasSubstr("xh")));
  }
}

TEST(Answers, NoPasswordOrKeyOfTheUrlIsQuoted) {
  const Secrets secrets({.url = "https://me:p%40ss@host:81/v1?version=7&api-key=abc"});
  EXPECT_EQ(secrets.hide("me p%40ss p@ss 81 7 abc"), "me [key] [key] 81 7 [key]");
}

TEST(Answers, RetryAfterIsSecondsOrADate) {
  constexpr double kNow = 784111717;  // a minute before RFC 9110's example
  EXPECT_EQ(parse_retry_after("86400", kNow), 86400);
  EXPECT_EQ(parse_retry_after("0.5", kNow), 0.5);
  EXPECT_EQ(parse_retry_after("Sun, 06 Nov 1994 08:49:37 GMT", kNow), 60);
  EXPECT_EQ(parse_retry_after("Sun, 06 Nov 1994 08:49:37 GMT", kNow + 100), 0);
  EXPECT_EQ(parse_retry_after("soon", kNow), std::nullopt);
}

TEST(Answers, ARouteGoesBeforeTheQuery) {
  EXPECT_EQ(endpoint_url("http://h/v1/?api-version=1", "/models"), "http://h/v1/models?api-version=1");
}

TEST(Answers, TheProbeKeepsOnlyTheModelOfARow) {
  EXPECT_EQ(trivial_request("/chat/completions", R"({"messages":["poison"],"model":"m"})"),
            R"({"model":"m","messages":[{"role":"user","content":"hi"}],"max_tokens":1})");
}

TEST(Metrics, CountsAreSummedAcrossLabels) {
  const auto load = parse_metrics(
      "# HELP vllm:num_requests_waiting 7\n"
      "vllm:num_requests_waiting{engine=\"0\",model_name=\"a b}\"} 3.0\n"
      "vllm:num_requests_waiting{engine=\"1\"} 4.0 1700000000\n"
      "vllm:num_requests_waiting_by_reason{reason=\"capacity\"} 7.0\n"
      "vllm:num_requests_running{engine=\"0\"} 1e1\n"
      "vllm:kv_cache_usage_perc{engine=\"0\"} 0.5\nvllm:kv_cache_usage_perc{engine=\"1\"} 0.25\n"
      "vllm:num_preemptions_total 2");
  EXPECT_THAT(load, testing::Optional(testing::FieldsAre(7, 10, 0.5, 2)));
}

TEST(Metrics, EachServerHasItsOwnNames) {
  EXPECT_THAT(parse_metrics("sglang_num_queue_reqs 1\nsglang_num_running_reqs 2\nsglang_token_usage 0.75\n"),
              testing::Optional(testing::FieldsAre(1, 2, 0.75, 0)));
  EXPECT_THAT(parse_metrics("llamacpp:requests_processing 4\r\nllamacpp:requests_deferred 9\r\n"),
              testing::Optional(testing::FieldsAre(9, 4, 0, 0)));
  EXPECT_FALSE(parse_metrics("python_gc_objects 5\n<html>\nvllm:num_requests_waiting"));
  EXPECT_EQ(parse_slots(R"({"total_slots":4})"), 4);
}

TEST(Retries, WaitLongerEachTimeAndEndAfterFiveTriesOfTheRequestsOwn) {
  Retries retries;
  double last = 0;
  for (const bool own : {true, false, true, true, true}) {
    EXPECT_GT(retries.failed(own, 0.5), last);
    last = last * 2 + 0.1;
  }
  EXPECT_FALSE(retries.spent());
  retries.failed(true, 0);
  EXPECT_TRUE(retries.spent());
}

TEST(Breaker, EightFailuresInARowPauseUntilAProbePasses) {
  Breaker breaker(600);
  for (int i = 0; i < 7; ++i) breaker.failed(1, 0);
  breaker.answered(2);
  for (int i = 0; i < 7; ++i) breaker.failed(3, 0);
  EXPECT_FALSE(breaker.paused());
  breaker.failed(3, 0);
  EXPECT_TRUE(breaker.paused());
  EXPECT_FALSE(breaker.open());
  breaker.probe_passed();
  EXPECT_FALSE(breaker.paused());
}

TEST(Breaker, AnOutageIsLostAfterItsTimeThoughProbesPassNowAndThen) {
  Breaker breaker(600);
  breaker.suspect(100);
  breaker.probe_failed(100, 101);
  EXPECT_TRUE(breaker.open());
  breaker.probe_passed();
  breaker.suspect(500);
  EXPECT_FALSE(breaker.lost_by(699));
  EXPECT_TRUE(breaker.lost_by(701));
  breaker.answered(650);
  EXPECT_FALSE(breaker.lost_by(10'000));
}

TEST(Breaker, AProbeThatWaitsBehindRowsWhichAreAnsweredIsNoOutage) {
  Breaker breaker(600);
  breaker.answered(20);
  breaker.probe_failed(10, 40);
  EXPECT_FALSE(breaker.paused());
}

// The test says how each exchange ends.
struct HeldTransport : Transport {
  void start(Exchange& exchange) override {
    exchange.handle = this;
    started.push_back(&exchange);
  }
  void cancel(Exchange& exchange) override { exchange.handle = nullptr; }
  std::vector<Exchange*> wait(double /*seconds*/) override { return {}; }
  void wake() override {}

  Exchange& end(size_t index, Exchange::Result result) {
    Exchange& exchange = *started.at(index);
    exchange.result = std::move(result);
    cancel(exchange);
    return exchange;
  }

  std::vector<Exchange*> started;
};

TEST(Dispatcher, AProbeThatFailsTogetherWithARowIsAnOutage) {
  const EndpointOptions options{.url = "http://localhost/v1", .concurrency = 2};
  HeldTransport transport;
  Dispatcher dispatcher(options, transport);
  dispatcher.note_reached();
  dispatcher.add(PendingCalls(2));
  dispatcher.send();
  dispatcher.take(transport.end(0, {.fault = Exchange::Fault::unreached}));
  dispatcher.send();
  Exchange& row = transport.end(1, {.status = 503});
  Exchange& probe = transport.end(2, {.status = 503});
  dispatcher.take(row);
  dispatcher.take(probe);
  EXPECT_EQ(dispatcher.stats().breaker_opens, 1);
}

TEST(Client, HasNoRoomWhileItsBodiesAreOverTheCap) {
  const Listener silent("127.0.0.1", 0);
  const auto client = EndpointClient::open({.url = "http://" + silent.address(), .max_bytes = 1000});
  std::stop_source rows;
  std::stop_source at_once;
  at_once.request_stop();
  const auto post = [&] { return client->post({.body = std::string(600, ' '), .stop = rows.get_token()}); };
  const auto flying = post();
  EXPECT_NO_THROW(client->wait_for_room(at_once.get_token()));
  const auto queued = post();
  EXPECT_THROW(client->wait_for_room(at_once.get_token()), Cancelled);
  rows.request_stop();
  EXPECT_NO_THROW(client->wait_for_room({}));
}

std::string command(const LaunchOptions& options) {
  std::string line;
  for (const std::string& word : launch_command(options, 81).command) line += (line.empty() ? "" : " ") + word;
  return line;
}

TEST(LaunchCommand, EachEngineListensOnlyOnLoopback) {
  EXPECT_EQ(command({.engine = "vllm", .model = "a/b@v2", .media_folder = "/clips"}),
            "vllm serve a/b --revision v2 --allowed-local-media-path /clips --host 127.0.0.1 --port 81");
  EXPECT_EQ(command({.engine = "sglang", .model = "a/b"}),
            "python3 -m sglang.launch_server --model-path a/b --enable-metrics --host 127.0.0.1 --port 81");
  EXPECT_EQ(command({.engine = "llama.cpp", .model = "a/b:Q8_0"}),
            "llama-server -hf a/b:Q8_0 --metrics --host 127.0.0.1 --port 81");
  EXPECT_THAT(command({.engine = "llama.cpp", .model = "/bin/sh"}), testing::StartsWith("llama-server -m /bin/sh "));
  EXPECT_THROW(command({.engine = "llama.cpp", .model = "missing.gguf"}), UsageError);
}

TEST(LaunchCommand, MarlinGetsItsFlagsUnlessTheUserGivesThem) {
  LaunchOptions options{.engine = "vllm", .model = "NemoStation/Marlin-2B"};
  EXPECT_THAT(command(options), HasSubstr(R"(--hf-overrides {"architectures": ["Qwen3_5ForConditionalGeneration"]} )"
                                          "--max-model-len 65536 --enforce-eager"));
  options.extra_arguments = {"--hf_overrides", "{}", "--max-model-len=8192", "--no-enforce-eager"};
  EXPECT_EQ(command(options),
            "vllm serve NemoStation/Marlin-2B --host 127.0.0.1 --port 81 "
            "--hf_overrides {} --max-model-len=8192 --no-enforce-eager");
}

TEST(LaunchCommand, TheUsersCommandGetsThePortAndTheKeyOnlyAsAVariable) {
  const ProcessOptions process = launch_command({.command = {"serve", "--bind=:{port}"}, .api_key = "secret"}, 81);
  EXPECT_THAT(process.command, ElementsAre("serve", "--bind=:81"));
  EXPECT_THAT(process.variables, testing::Contains("VLLM_API_KEY=secret"));
}

}  // namespace
}  // namespace headrace
