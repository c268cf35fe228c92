#include "headrace/pipeline/stages.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <numeric>
#include <utility>

#include "headrace/base/system.h"
#include "headrace/base/thread_name.h"

namespace headrace {

std::string_view name_of(Stage stage) {
  return std::array{"input", "workers", "model", "output"}[static_cast<size_t>(stage)];
}

Stage slowest_stage(const RowsInFlight& now) {
  if (now.task.model_full) return Stage::model;
  if (now.rows == 0) return now.reading ? Stage::input : Stage::output;
  // The room that the input could have filled counts as its pile.
  const int64_t begun = now.rows - now.task.unfetched;
  const int64_t empty = now.room - begun;
  const std::array<int64_t, 4> piles = {now.reading ? empty : std::min(empty, now.task.unfetched), now.task.at_workers,
                                        begun - now.task.at_workers - now.ended, now.ended};
  return static_cast<Stage>(std::ranges::max_element(piles) - piles.begin());
}

StageWatch::StageWatch(std::function<Stage()> look)
    : look_(std::move(look)), thread_([this](const std::stop_token& stop) { watch(stop); }) {}

void StageWatch::watch(const std::stop_token& stop) {
  name_this_thread("watch");
  constexpr double kShortestPause = 0.001;
  constexpr double kLongestPause = 0.05;
  std::mutex mutex;
  std::condition_variable_any never;
  std::unique_lock lock(mutex);
  const Stopwatch clock;
  double counted = 0;
  do {
    const Stage stage = look_();
    // A short run gets enough looks, and a long one is seldom disturbed.
    const std::chrono::duration<double> pause(std::clamp(counted / 50, kShortestPause, kLongestPause));
    never.wait_for(lock, stop, pause, [] { return false; });
    const double before = std::exchange(counted, clock.seconds());
    seconds_[static_cast<size_t>(stage)] += counted - before;
  } while (!stop.stop_requested());
}

HeldBack StageWatch::finish() {
  thread_.request_stop();
  thread_.join();
  const auto* const longest = std::ranges::max_element(seconds_);
  return {.by = static_cast<Stage>(longest - seconds_.data()),
          .share = *longest / std::reduce(seconds_.begin(), seconds_.end())};
}

}  // namespace headrace
