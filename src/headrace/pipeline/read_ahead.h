#pragma once

// Fetches the media of the next rows from a bucket or a mount, while earlier rows run:
//
//   ReadAhead ahead(std::move(task), {.max_rows = 64});
//   pump(source, ahead, sink, ids, {.max_rows = 64, .rows_ahead = [&] { return ahead.rows_ahead(); }});
//
// As a task, it sees only the rows that are to be run.

#include <cstddef>
#include <memory>

#include "headrace/tasks/task.h"

namespace headrace {

struct ReadAheadOptions {
  int max_rows = 1;  // in the task at once
  // Of fetched media, waiting or running. A file of over a quarter of it is left for its decoder to read by ranges.
  size_t max_bytes = size_t{256} << 20;
  bool from_mounts = true;  // if not, only URLs are fetched, and every other file keeps its path
  int fetches = 32;         // at once. At 100 ms a request, each gives ten files a second
};

// Rows reach the task in the order in which they came. Until one has slow media, they pass straight through, and there
// are no threads.
class ReadAhead final : public Task {
 public:
  ReadAhead(std::unique_ptr<Task> task, const ReadAheadOptions& options);
  ~ReadAhead() override;

  // How many rows beyond max_rows it should be given. Safe from any thread.
  [[nodiscard]] int rows_ahead() const;
  // The rows that have yet to reach the task. Safe from any thread.
  [[nodiscard]] int64_t rows_waiting() const;

  Future<Record> run(Row row) override;
  void cancel() override;

  [[nodiscard]] Schema schema() const override { return task_->schema(); }
  [[nodiscard]] double partial_rows() const override { return task_->partial_rows(); }
  [[nodiscard]] std::vector<std::pair<std::string, Value>> totals() const override { return task_->totals(); }

 private:
  struct State;
  std::unique_ptr<Task> task_;
  std::unique_ptr<State> state_;
};

}  // namespace headrace
