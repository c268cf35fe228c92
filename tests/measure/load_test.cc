#include <gmock/gmock.h>

#include <atomic>

#include "headrace/base/error.h"
#include "headrace/measure/clients.h"
#include "headrace/measure/field_modes.h"
#include "headrace/measure/load_results.h"

namespace headrace {
namespace {

using testing::ElementsAre;

// Answers rows `together` at a time, and each such step takes a second.
class SteppedTask final : public Task {
 public:
  explicit SteppedTask(size_t together) : together_(together) {}

  [[nodiscard]] Schema schema() const override { return {{"text"}}; }
  Future<Record> run(Row row) override {
    if (row.text == "fatal") throw Error("the disk is gone");
    const Promise<Record> promise = held_.emplace_back(Promise<Record>(), *row.text).first;
    if (held_.size() == together_) {
      ++seconds;
      for (auto& [answer, text] : std::exchange(held_, {})) answer.set_value({.values = {text}});
    }
    return promise.future();
  }
  void cancel() override {}
  [[nodiscard]] std::vector<std::pair<std::string, Value>> totals() const override { return {}; }

  std::atomic<int> seconds = 0;

 private:
  size_t together_;
  std::vector<std::pair<Promise<Record>, std::string>> held_;
};

Served serve(const std::vector<Client>& clients, size_t together) {
  const std::vector<Row> rows = {{.id = "0", .text = "a"}, {.id = "1", .text = "b"}, {.id = "2", .text = "fatal"}};
  SteppedTask task(together);
  return serve_clients(rows, clients, task, {.max_rows = 100}, [&] { return task.seconds.load(); });
}

std::string texts_of(const Served& served) {
  std::string texts;
  for (const Record& record : served.records) texts += std::get<std::string>(record.values.at(0));
  return texts;
}

TEST(Clients, ARequestIsSentOnlyWhenTheOneBeforeIsAnsweredAndRepeatedRowsRunAgain) {
  const Served served = serve({cycle_rows(2, 0, 9, 3)}, 3);
  EXPECT_EQ(texts_of(served), "ababababa");
  EXPECT_THAT(served.request_seconds, ElementsAre(1, 1, 1));
  EXPECT_EQ(served.seconds, 3);
}

TEST(Clients, EveryClientHasOneRequestInFlight) {
  const Served served = serve({{{0}, {0}}, {{1}, {0}}, {{1}, {1}}}, 3);
  EXPECT_EQ(texts_of(served), "aababb");
  EXPECT_THAT(served.request_seconds, ElementsAre(1, 1, 1, 1, 1, 1));
  EXPECT_EQ(served.seconds, 2);
}

TEST(Clients, AFailureEndsTheRunThoughRequestsAreLeft) { EXPECT_THROW(serve({{{0}, {2}, {1}}}, 1), Error); }

TEST(Clients, TheLastRequestHasWhatIsLeft) { EXPECT_EQ(cycle_rows(3, 2, 5, 2), (Client{{2, 0}, {1, 2}, {0}})); }

TEST(Throughput, FailedRowsDoNotCountAsSpeed) {
  const Throughput run = throughput_of({{{0, 1}, {1}}, {{2}, {3}}}, 2, {0.1, 0.001, 0.3, 0.2},
                                       {{}, {.error = "broken"}, {.error = "broken again"}, {}, {}});
  EXPECT_EQ(run.items_per_second, 1.5);
  EXPECT_NEAR(run.p95_ms, 290, 1e-9);  // numpy.percentile([100, 300, 200], 95)
  EXPECT_EQ(run.first_error, "broken");
}

TEST(Agreement, ARowThatFailsInBothRunsIsNotCountedAsTheSame) {
  const Agreement found = agreement_of(std::vector<RowInput>(3), {{.text = "a"}, {.error = "no"}, {.error = "no"}},
                                       {{.text = "a"}, {.error = "no"}, {.text = "c"}});
  EXPECT_EQ(found.total, 2);
  EXPECT_EQ(found.same(), 1);
}

TEST(FieldModes, EachIsWarmedAndThenTheirOrderRotatesAndReverses) {
  std::string order;
  FieldsResult result;
  const auto run = [&](FieldMode mode) {
    order += std::to_string(static_cast<int>(mode));
    return FieldSample();
  };
  compare_modes(6, run, result);
  EXPECT_EQ(order, std::string("012") + "012" + "021" + "201" + "210" + "120" + "102");
}

TEST(FieldModes, SpeedupsComeFromMediansAndEachSharedModeIsComparedWithTheSeparateOne) {
  const auto sample = [](double seconds, double logit, double yes) {
    return FieldSample{seconds, {.answers = {{"wet", {"true", "false"}, {logit, -1}, {yes, 1 - yes}}}}};
  };
  const FieldsResult result{.repeats = {{sample(8, -1, 0.75), sample(3, -1, 0.75), sample(2, -3, 0.25)},
                                        {sample(90, -1, 0.75), sample(3, -1, 0.75), sample(2, -1, 0.75)},
                                        {sample(7, -1, 0.75), sample(1, -1, 0.75), sample(50, -1, 0.75)}}};
  const ReportJson found = fields_json({result})["results"][0];
  EXPECT_EQ(found["total_speedup"].get<double>(), 4);
  EXPECT_EQ(found["batching_only_speedup"].get<double>(), 1.5);
  EXPECT_TRUE(found["comparisons"][0]["all_winners_match"].get<bool>());
  EXPECT_EQ(found["comparisons"][1].dump(), R"({"repeat":0,"mode":"shared_video_batched_fields","max_logit_delta":2.0,)"
                                            R"("max_probability_delta":0.5,"all_winners_match":false})");
}

}  // namespace
}  // namespace headrace
