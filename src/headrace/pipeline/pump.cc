#include "headrace/pipeline/pump.h"

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "headrace/base/error.h"
#include "headrace/base/system.h"
#include "headrace/base/thread_name.h"
#include "headrace/pipeline/first_failures.h"

namespace headrace {
namespace {

constexpr std::chrono::duration<double> kTickInterval{0.1};
constexpr std::chrono::milliseconds kRoomInterval{10};  // between looks at rows_wanted, if no row ends

size_t bytes_in_memory(const Media& media) {
  const auto* bytes = std::get_if<std::shared_ptr<const std::string>>(&media.bytes);
  return bytes != nullptr && *bytes ? (*bytes)->size() : 0;
}

size_t bytes_in_memory(const Row& row) {
  size_t bytes = bytes_in_memory(row.media) + (row.text ? row.text->size() : 0);
  for (const Media& media : row.prompted.media) bytes += bytes_in_memory(media);
  return bytes;
}

void add_read_rows(const RunStats& counts, RunStats& stats) {
  stats.rows_total += counts.rows_total;
  stats.rows_deduped += counts.rows_deduped;
  stats.rows_done_prior += counts.rows_done_prior;
  stats.rows_errored_prior += counts.rows_errored_prior;
}

// A row that has ended. It has no record if it was cancelled or if it stopped the run.
struct EndedRow {
  int64_t position = 0;
  size_t bytes = 0;
  bool among_first = false;  // of the rows that reached the task
  std::optional<Record> record;
};

// One thread reads and starts rows, and the caller's thread writes them. So a slow input never delays a timed flush,
// and a slow disk never holds a thread that computes.
class Pump {
 public:
  Pump(Source& source, Task& task, Sink& sink, IdSet ids, const PumpOptions& options)
      : source_(source), task_(task), sink_(sink), ids_(std::move(ids)), options_(options) {}

  PumpResult run() {
    guarded([this] { tick(); });
    std::optional<StageWatch> stages;
    if (options_.task_load) stages.emplace([this] { return slowest_stage(rows_in_flight()); });
    std::jthread reader([this] { read_all(); });
    for (bool more = true; more;) {
      more = write_outcomes();
      if (clock_.seconds() >= next_tick_) guarded([this] { tick(); });
    }
    // Before the join, since after an early stop the reader may still be waiting for its input.
    guarded([this] { sink_.flush(); });
    reader.join();
    result_.stats.elapsed_s = clock_.seconds();
    if (stages && started_ > 0) result_.held_back = stages->finish();
    return std::move(result_);
  }

 private:
  RowsInFlight rows_in_flight() {
    const TaskLoad load = options_.task_load();
    const std::scoped_lock lock(mutex_);
    return {.room = max_rows(), .rows = rows_, .ended = unwritten_, .reading = reading_ && !lacks_room_, .task = load};
  }

  void read_all() {
    name_this_thread("reader");
    std::exception_ptr failure;
    try {
      while (std::optional<Row> row = source_.next()) {
        if (!start(std::move(*row))) break;
      }
    } catch (...) {
      failure = std::current_exception();
    }
    // The rows in flight are left to finish: an input that always fails here would otherwise never have them done.
    const std::scoped_lock lock(mutex_);
    if (!result_.failure) result_.failure = failure;
    reading_ = false;
    ended_.notify_one();
  }

  // Returns false once the run is stopping.
  bool start(Row row) {
    const size_t bytes = bytes_in_memory(row);
    RunStats counts;
    const bool admitted = ids_.admit(row.id, options_.retry_errors, counts);
    std::unique_lock lock(mutex_);
    if (stopping_) return false;
    add_read_rows(counts, result_.stats);
    if (!admitted) return true;
    const auto fits = [&] {
      const int ahead = options_.rows_ahead ? options_.rows_ahead() : 0;
      return stopping_ || rows_ == 0 || (rows_ < max_rows() + ahead && bytes_ + bytes <= options_.max_bytes);
    };
    lacks_room_ = true;
    while (options_.rows_wanted && !room_.wait_for(lock, kRoomInterval, fits)) continue;
    room_.wait(lock, fits);
    lacks_room_ = false;
    if (stopping_) return false;
    ++rows_;
    bytes_ += bytes;
    lock.unlock();
    const bool among_first = !row.error && sound_rows_++ < options_.fail_fast_rows;
    run_row(std::move(row), {.position = started_++, .bytes = bytes, .among_first = among_first});
    return true;
  }

  [[nodiscard]] int max_rows() const { return options_.rows_wanted ? options_.rows_wanted() : options_.max_rows; }

  Future<std::monostate> run_row(Row row, EndedRow outcome) {
    const std::string id = row.id;
    try {
      if (row.error) throw RowError("{}", *row.error);
      outcome.record = co_await task_.run(std::move(row));
    } catch (const RowError& error) {
      outcome.record = Record{.error = error.what()};
    } catch (...) {
      stop(std::current_exception());
    }
    if (outcome.record) outcome.record->id = id;
    // Notified under the lock, since the pump may be gone as soon as that is released.
    const std::scoped_lock lock(mutex_);
    outcomes_.push_back(std::move(outcome));
    ++unwritten_;
    if (worth_writing()) ended_.notify_one();
    co_return {};
  }

  // Waking the writer, and through it the reader, costs more than their work on a row. So ended rows wait for the next
  // tick, or until they are a sixteenth of those in flight. A server's window has no such room to spare.
  [[nodiscard]] bool worth_writing() const {
    return !outcomes_.empty() && (stopping_ || options_.rows_wanted || std::ssize(outcomes_) >= rows_ / 16);
  }

  // Returns whether more may come.
  bool write_outcomes() {
    std::unique_lock lock(mutex_);
    const auto drained = [this] { return rows_ == 0 && (stopping_ || !reading_); };
    ended_.wait_for(lock, kTickInterval, [&] { return worth_writing() || drained(); });
    // Not from stop(), which may run on a thread of the backend that is being cancelled.
    if (stopping_ && !std::exchange(cancelled_, true)) {
      lock.unlock();
      task_.cancel();
      lock.lock();
    }
    std::vector<EndedRow> ended = std::exchange(outcomes_, {});
    const auto rows = std::ssize(ended);
    size_t bytes = 0;
    for (const EndedRow& outcome : ended) bytes += outcome.bytes;
    if (first_failures_.open()) hold_back(ended);
    for (const EndedRow& outcome : ended) {
      if (!outcome.record) continue;
      result_.stats.count(*outcome.record);
      if (!outcome.record->flags.empty()) ++result_.rows_flagged;
    }
    lock.unlock();
    for (EndedRow& outcome : ended) {
      if (outcome.record) guarded([&] { sink_.write(outcome.position, std::move(*outcome.record)); });
    }
    lock.lock();
    rows_ -= rows;
    unwritten_ -= rows;
    bytes_ -= bytes;
    room_.notify_one();
    return !drained() || (!held_.empty() && !stopping_);
  }

  // Keeps rows from the sink until it is clear that the job can work, and then gives them all back. If the run stops
  // first, they stay to be done.
  void hold_back(std::vector<EndedRow>& ended) {
    constexpr size_t kMostHeld = 10'000;
    const bool last = !reading_ && rows_ == std::ssize(ended);
    if (result_.stats.rows_done_prior > 0) first_failures_.close();
    for (EndedRow& outcome : std::exchange(ended, {})) {
      if (outcome.record) first_failures_.note(outcome.among_first, outcome.record->error);
      held_.push_back(std::move(outcome));
    }
    if (first_failures_.hopeless() && !std::exchange(stopping_, true) && !result_.failure) {
      result_.failure = std::make_exception_ptr(
          Error("the first {} rows all failed alike, so nothing was stored: {}\nIf only those rows are at fault, "
                "--retry-errors runs past them.",
                options_.fail_fast_rows, first_failures_.cause()));
    }
    if (!stopping_ && (last || held_.size() > kMostHeld)) first_failures_.close();
    if (!first_failures_.open()) ended = std::exchange(held_, {});
  }

  void tick() {
    next_tick_ = clock_.seconds() + kTickInterval.count();
    if (options_.interrupted && options_.interrupted()) stop(nullptr);
    std::unique_lock lock(mutex_);
    RunStats stats = result_.stats;
    stats.elapsed_s = clock_.seconds();
    const int limit = max_rows();
    const Tick now{.elapsed_s = stats.elapsed_s,
                   .limit = limit,
                   .inflight = rows_,
                   .rows = stats.rows_processed,
                   .tokens = stats.prompt_tokens + stats.completion_tokens,
                   .input_bound = reading_ && rows_ * 2 < limit && bytes_ * 2 < options_.max_bytes};
    lock.unlock();
    sink_.tick(now);
    if (options_.report) options_.report(stats);
  }

  // A sink that has failed is left alone: more rows after a lost one would hide the gap.
  void guarded(const std::function<void()>& step) {
    if (sink_failed_) return;
    try {
      step();
    } catch (...) {
      sink_failed_ = true;
      const std::scoped_lock lock(mutex_);
      if (!result_.failure) result_.failure = std::current_exception();
      stopping_ = true;
      room_.notify_one();
    }
  }

  // Without a failure, it is an interrupt. What fails once the run is stopping is an echo of the first cause.
  void stop(std::exception_ptr failure) {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(stopping_, true)) return;
    result_.interrupted = !failure;
    if (!result_.failure) result_.failure = std::move(failure);
    room_.notify_one();
  }

  Source& source_;
  Task& task_;
  Sink& sink_;
  IdSet ids_;
  const PumpOptions& options_;
  const Stopwatch clock_;

  int64_t started_ = 0;  // these two are the reader's own
  int64_t sound_rows_ = 0;

  double next_tick_ = 0;  // these five are the writer's own
  bool cancelled_ = false;
  bool sink_failed_ = false;
  FirstFailures first_failures_{options_.fail_fast && !options_.retry_errors, options_.fail_fast_rows};
  std::vector<EndedRow> held_;

  std::mutex mutex_;  // guards the rest
  std::condition_variable room_;
  std::condition_variable ended_;
  std::vector<EndedRow> outcomes_;
  int64_t rows_ = 0;
  int64_t unwritten_ = 0;  // those of them that have ended
  size_t bytes_ = 0;
  bool reading_ = true;
  bool lacks_room_ = false;
  bool stopping_ = false;
  PumpResult result_;
};

}  // namespace

PumpResult pump(Source& source, Task& task, Sink& sink, IdSet ids, const PumpOptions& options) {
  return Pump(source, task, sink, std::move(ids), options).run();
}

}  // namespace headrace
