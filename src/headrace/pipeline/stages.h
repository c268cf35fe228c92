#pragma once

// Which stage holds a run back. Rows pile up in front of the slowest stage, so it is the one that has most of them.

#include <array>
#include <cstdint>
#include <functional>
#include <string_view>
#include <thread>

namespace headrace {

enum class Stage : uint8_t { input, workers, model, output };

std::string_view name_of(Stage stage);

// What the pump cannot see of the rows that it has started.
struct TaskLoad {
  int64_t unfetched = 0;  // rows in front of the task: see read_ahead.h
  int64_t at_workers = 0;
  bool model_full = false;  // a few long rows can fill it
};

// Where the rows in flight are at one moment.
struct RowsInFlight {
  int64_t room = 0;
  int64_t rows = 0;
  int64_t ended = 0;     // and not yet written
  bool reading = false;  // the source is being asked for another
  TaskLoad task;
};

Stage slowest_stage(const RowsInFlight& now);

struct HeldBack {
  Stage by = Stage::model;
  double share = 0;  // of the run's time
};

// Asks `look` many times a second, in a thread of its own, since any other may be the one that is held up.
class StageWatch {
 public:
  explicit StageWatch(std::function<Stage()> look);

  HeldBack finish();

 private:
  void watch(const std::stop_token& stop);

  std::function<Stage()> look_;
  std::array<double, 4> seconds_{};
  std::jthread thread_;
};

}  // namespace headrace
