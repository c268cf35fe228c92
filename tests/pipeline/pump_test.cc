#include "headrace/pipeline/pump.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <semaphore>
#include <thread>

#include "headrace/base/error.h"
#include "headrace/base/workers.h"
#include "headrace/pipeline/ordered_sink.h"

namespace headrace {
namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAre;

Row row(std::string id, size_t bytes = 0) {
  return {.id = std::move(id), .media = {.bytes = std::make_shared<const std::string>(bytes, 'x')}};
}

std::vector<Row> numbered_rows(int count, size_t bytes = 0) {
  std::vector<Row> rows(count);
  for (int i = 0; i < count; ++i) rows[i] = row(std::to_string(i), bytes);
  return rows;
}

std::vector<Row> refused_rows(int count) {
  std::vector<Row> rows = numbered_rows(count);
  for (Row& each : rows) each.id = "refused " + each.id;
  return rows;
}

struct ListSource : Source {
  std::optional<Row> next() override {
    if (position < rows.size()) return rows[position++];
    if (at_end) at_end();
    return std::nullopt;
  }
  [[nodiscard]] std::optional<int64_t> estimated_rows() const override { return std::nullopt; }
  [[nodiscard]] int64_t skipped_files() const override { return 0; }

  std::vector<Row> rows;
  std::atomic<size_t> position = 0;
  std::function<void()> at_end;
};

// A row's id says what becomes of it. One whose id `holds` accepts waits for release() or cancel().
class FakeTask : public Task {
 public:
  [[nodiscard]] Schema schema() const override { return {}; }
  [[nodiscard]] std::vector<std::pair<std::string, Value>> totals() const override { return {}; }

  Future<Record> run(Row input) override {
    started.push_back(input.id);
    ++running;
    if (holds(input.id)) co_await hold();
    co_await workers_.resume();
    --running;
    if (input.id == "bad") throw RowError("not audio");
    if (input.id.starts_with("refused")) throw RowError("http 400: no {}", input.id);
    if (input.id == "fatal") throw Error("the engine broke");
    Record record{.id = input.id, .prompt_tokens = 2, .completion_tokens = 3};
    if (input.id == "odd") record.flags = {"looping"};
    co_return record;
  }

  void cancel() override {
    for (Promise<bool>& promise : take_held(true)) promise.set_error(std::make_exception_ptr(Cancelled()));
  }
  void release() {
    for (Promise<bool>& promise : take_held(false)) promise.set_value(true);
  }

  std::function<bool(const std::string&)> holds = [](const std::string&) { return false; };
  std::vector<std::string> started;
  std::atomic<int> running = 0;

 private:
  Future<bool> hold() {
    const std::scoped_lock lock(mutex_);
    if (cancelled_) throw Cancelled();
    return held_.emplace_back().future();
  }
  std::vector<Promise<bool>> take_held(bool cancelled) {
    const std::scoped_lock lock(mutex_);
    cancelled_ = cancelled_ || cancelled;
    return std::exchange(held_, {});
  }

  std::mutex mutex_;
  std::vector<Promise<bool>> held_;
  bool cancelled_ = false;
  Workers workers_{2};
};

struct ListSink : Sink {
  void write(int64_t /*position*/, Record record) override {
    if (on_write) on_write();
    rows.push_back(record.error ? record.id + ": " + *record.error : record.id);
  }
  void tick(const Tick& now) override {
    if (on_tick) on_tick(now);
  }
  void flush() override {
    flushed = rows;
    if (on_flush) on_flush();
  }

  std::vector<std::string> rows;
  std::vector<std::string> flushed;
  std::function<void()> on_write;
  std::function<void(const Tick&)> on_tick;
  std::function<void()> on_flush;
};

struct Pump : testing::Test {
  PumpResult run() { return pump(source, task, sink, std::move(ids), options); }

  // The most rows that run together when they are only ever released at a tick that finds the pump unable to go on.
  int most_running(int expected) {
    int most = 0;
    task.holds = [](const std::string&) { return true; };
    sink.on_tick = [&](const Tick&) {
      most = std::max(most, task.running.load());
      if (task.running >= expected || source.position == source.rows.size()) task.release();
    };
    EXPECT_TRUE(run().finished());
    EXPECT_EQ(sink.flushed.size(), source.rows.size());
    return most;
  }

  ListSource source;
  FakeTask task;
  ListSink sink;
  IdSet ids;
  PumpOptions options{.max_rows = 8};
};

std::string message_of(const std::exception_ptr& failure) {
  if (!failure) return "no failure";
  try {
    std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    return error.what();
  }
}

TEST_F(Pump, WritesEachRowOnceAndOnlyInTheCallersThread) {
  source.rows = numbered_rows(5000);
  sink.on_write = [caller = std::this_thread::get_id()] { EXPECT_EQ(std::this_thread::get_id(), caller); };
  const PumpResult result = run();
  EXPECT_TRUE(result.finished());
  EXPECT_EQ(result.stats.rows_processed, 5000);
  EXPECT_EQ(result.stats.completion_tokens, 15000);
  std::ranges::sort(sink.flushed);
  std::ranges::sort(task.started);
  EXPECT_EQ(sink.flushed, task.started);
}

TEST_F(Pump, DropsFinishedAndRepeatedIdsBeforeTheTaskSeesThem) {
  ids.add_finished("done", false);
  ids.add_finished("failed", true);
  source.rows = {row("a"), row("done"), row("a"), row("failed"), row("odd")};
  const PumpResult result = run();
  EXPECT_THAT(task.started, ElementsAre("a", "odd"));
  EXPECT_EQ(result.stats.rows_total, 5);
  EXPECT_EQ(result.stats.rows_done_prior, 2);
  EXPECT_EQ(result.stats.rows_errored_prior, 1);
  EXPECT_EQ(result.stats.rows_deduped, 1);
  EXPECT_EQ(result.rows_flagged, 1);
  EXPECT_TRUE(result.stats.adds_up());
}

TEST_F(Pump, RetriesOnlyTheIdsThatFailed) {
  ids.add_finished("done", false);
  ids.add_finished("failed", true);
  source.rows = {row("done"), row("failed")};
  options.retry_errors = true;
  run();
  EXPECT_THAT(sink.flushed, ElementsAre("failed"));
}

TEST_F(Pump, TurnsFaultsOfARowIntoErrorRowsAndGoesOn) {
  source.rows = {row("bad"), {.id = "line 2", .error = "not JSON: {"}, row("good")};
  const PumpResult result = run();
  EXPECT_TRUE(result.finished());
  EXPECT_EQ(result.stats.rows_failed, 2);
  EXPECT_THAT(task.started, ElementsAre("bad", "good"));
  EXPECT_THAT(sink.flushed, UnorderedElementsAre("bad: not audio", "line 2: not JSON: {", "good"));
}

TEST_F(Pump, BoundsTheRowsInFlight) {
  source.rows = numbered_rows(20);
  EXPECT_EQ(most_running(8), 8);
}

TEST_F(Pump, WritesARowThatEndsAloneAmongMany) {
  source.rows = numbered_rows(200);
  options.max_rows = 200;
  std::atomic<bool> all_started = false;
  source.at_end = [&] { all_started = true; };
  task.holds = [](const std::string& id) { return id != "199"; };
  sink.on_tick = [&](const Tick&) {
    if (all_started && !sink.rows.empty()) task.release();
  };
  EXPECT_EQ(run().stats.rows_processed, 200);
  EXPECT_EQ(sink.flushed.at(0), "199");
}

TEST_F(Pump, FollowsTheRowsWantedAsTheyGrowThoughNoRowEnds) {
  std::atomic<int> wanted = 3;
  options.rows_wanted = [&] { return wanted.load(); };
  source.rows = numbered_rows(20);
  task.holds = [](const std::string&) { return true; };
  sink.on_tick = [&](const Tick& now) {
    EXPECT_EQ(now.limit, wanted);
    EXPECT_LE(now.inflight, wanted);
    if (task.running == 3) wanted = 20;
    if (source.position == 20) task.release();
  };
  EXPECT_EQ(run().stats.rows_processed, 20);
}

TEST_F(Pump, StopsAndStoresNothingIfTheFirstRowsAllFailAlike) {
  source.rows = refused_rows(500);
  options.fail_fast = true;
  EXPECT_THAT(message_of(run().failure), testing::ContainsRegex("first 32 rows .*: http 400: no refused"));
  EXPECT_THAT(sink.flushed, ElementsAre());
}

TEST_F(Pump, OneSlowSuccessAmongTheFirstRowsLetsTheFailuresBeStored) {
  source.rows = refused_rows(100);
  source.rows[31] = row("slow");
  options.fail_fast = true;
  task.holds = [](const std::string& id) { return id == "slow"; };
  sink.on_tick = [&](const Tick&) {
    if (source.position == 100) task.release();
  };
  EXPECT_EQ(run().stats.rows_failed, 99);
  EXPECT_EQ(sink.flushed.size(), 100);
}

TEST_F(Pump, AFewRowsThatAllFailAreErrorRows) {
  source.rows = refused_rows(31);
  options.fail_fast = true;
  EXPECT_TRUE(run().finished());
  EXPECT_EQ(sink.flushed.size(), 31);
}

TEST_F(Pump, AResumedRunFinishesThoughOnlyBadRowsAreLeft) {
  source.rows = refused_rows(100);
  ids.add_finished(source.rows[0].id, false);
  options.fail_fast = true;
  EXPECT_EQ(run().stats.rows_failed, 99);
}

TEST_F(Pump, RetryingErrorsFinishesThoughTheyAllFailAgain) {
  source.rows = refused_rows(100);
  for (const Row& each : source.rows) ids.add_finished(each.id, true);
  options.fail_fast = options.retry_errors = true;
  EXPECT_EQ(run().stats.rows_failed, 100);
}

TEST_F(Pump, BoundsTheBytesInFlight) {
  source.rows = numbered_rows(7, 300);
  options.max_bytes = 1000;
  EXPECT_EQ(most_running(3), 3);
}

TEST_F(Pump, RunsARowThatIsOverTheByteLimitAlone) {
  source.rows = numbered_rows(3, 2000);
  options.max_bytes = 1000;
  EXPECT_EQ(most_running(1), 1);
}

TEST_F(Pump, KeepsTickingWhileTheSourceBlocksAndNoRowEnds) {
  std::binary_semaphore unblock(0);
  int ticks = 0;
  source.at_end = [&] { unblock.acquire(); };
  sink.on_tick = [&](const Tick& now) {
    if (++ticks != 3) return;
    EXPECT_TRUE(now.input_bound);
    unblock.release();
  };
  EXPECT_TRUE(run().finished());
}

TEST_F(Pump, BlamesASourceThatBlocksAndASinkThatDoes) {
  std::counting_semaphore<> looked(0);
  // Far more looks than the rest of the run takes.
  const auto block = [&] {
    for (int look = 0; look < 100; ++look) looked.acquire();
  };
  options.task_load = [&] {
    looked.release();
    return TaskLoad();
  };
  source.rows = numbered_rows(1);
  source.at_end = block;
  EXPECT_EQ(run().held_back.value_or(HeldBack()).by, Stage::input);

  source.position = 0;
  source.at_end = nullptr;
  sink.on_write = block;
  ids = {};
  EXPECT_EQ(run().held_back.value_or(HeldBack()).by, Stage::output);
}

TEST_F(Pump, AnInterruptKeepsFinishedRowsAndLeavesTheRestUnwritten) {
  source.rows = numbered_rows(100);
  task.holds = [](const std::string& id) { return id != "0" && id != "2"; };
  options.interrupted = [&] { return sink.rows.size() == 2; };
  const PumpResult result = run();
  EXPECT_TRUE(result.interrupted);
  EXPECT_EQ(message_of(result.failure), "no failure");
  EXPECT_THAT(sink.flushed, UnorderedElementsAre("0", "2"));
  EXPECT_LE(task.started.size(), 10);
}

TEST_F(Pump, AnInterruptFlushesWithoutWaitingForABlockedSource) {
  std::binary_semaphore flushed(0);
  source.rows = {row("a")};
  source.at_end = [&] { flushed.acquire(); };
  sink.on_flush = [&] { flushed.release(); };
  options.interrupted = [&] { return !sink.rows.empty(); };
  EXPECT_TRUE(run().interrupted);
  EXPECT_THAT(sink.flushed, ElementsAre("a"));
}

TEST_F(Pump, AFailureOfTheTaskCancelsTheRestAndIsTheOneReported) {
  source.rows = {row("good"), row("held"), row("fatal")};
  task.holds = [](const std::string& id) { return id == "held"; };
  const PumpResult result = run();
  EXPECT_FALSE(result.interrupted);
  EXPECT_EQ(message_of(result.failure), "the engine broke");
  EXPECT_THAT(sink.flushed, ElementsAre("good"));
}

TEST_F(Pump, AFailureOfTheSourceLetsTheRowsBeforeItFinish) {
  std::atomic<bool> failed = false;
  source.rows = numbered_rows(2);
  source.at_end = [&] {
    failed = true;
    throw Error("the share went away");
  };
  task.holds = [](const std::string&) { return true; };
  sink.on_tick = [&](const Tick&) {
    if (failed) task.release();
  };
  EXPECT_EQ(message_of(run().failure), "the share went away");
  EXPECT_THAT(sink.flushed, UnorderedElementsAre("0", "1"));
}

TEST_F(Pump, AFailureOfTheSinkStopsTheRun) {
  source.rows = numbered_rows(100);
  task.holds = [](const std::string& id) { return id != "0"; };
  sink.on_write = [] { throw Error("the disk is full"); };
  EXPECT_EQ(message_of(run().failure), "the disk is full");
  EXPECT_LE(task.started.size(), 9);
}

TEST_F(Pump, AFailureToFlushIsReportedEvenAfterAnInterrupt) {
  options.interrupted = [] { return true; };
  sink.on_flush = [] { throw Error("the disk is full"); };
  EXPECT_EQ(message_of(run().failure), "the disk is full");
}

TEST(OrderedSink, HoldsARowBackUntilThoseBeforeItHaveComeOrNeverWill) {
  std::string order;
  OrderedSink sink([&](const Record& record) { order += record.id; });
  sink.write(1, {.id = "b"});
  sink.write(3, {.id = "d"});
  EXPECT_EQ(order, "");
  sink.write(0, {.id = "a"});
  EXPECT_EQ(order, "ab");
  sink.flush();
  EXPECT_EQ(order, "abd");
}

TEST(OrderedSink, WhereOnlyOrderTellsRowsApartNoneFollowsAGap) {
  std::string order;
  OrderedSink sink([&](const Record& record) { order += record.id; }, true);
  sink.write(2, {.id = "c"});
  sink.write(0, {.id = "a"});
  sink.flush();
  EXPECT_EQ(order, "a");
}

}  // namespace
}  // namespace headrace
