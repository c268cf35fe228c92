#pragma once

// Runs a task over a corpus:
//
//   FolderSink sink(writer);
//   const PumpResult result = pump(*source, *task, sink, writer.resume(), {.max_rows = 64});
//   if (result.finished()) writer.finish(result.stats);

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <optional>

#include "headrace/corpus/output/id_set.h"
#include "headrace/corpus/source.h"
#include "headrace/pipeline/sink.h"
#include "headrace/pipeline/stages.h"
#include "headrace/tasks/task.h"

namespace headrace {

struct PumpOptions {
  // What may have been started and not yet written. A row larger than max_bytes runs alone.
  int max_rows = 1;
  size_t max_bytes = size_t{256} << 20;  // of media and text held in memory

  // If set, it replaces max_rows, and may change as the run goes. It is called often, in any thread, under a lock.
  std::function<int()> rows_wanted;

  // Rows that the task takes on top of those, only to fetch their media: see read_ahead.h.
  std::function<int()> rows_ahead;

  // If set, the result says which stage held the run back. It is called often, in a thread of its own.
  std::function<TaskLoad()> task_load;

  bool retry_errors = false;
  // Stops, having written nothing, if the first rows all fail alike. A run that resumes or retries errors goes on
  // regardless, since only bad rows may be left.
  bool fail_fast = false;
  int fail_fast_rows = 32;

  // Both are called about ten times a second, in the thread that called pump().
  std::function<bool()> interrupted;
  std::function<void(const RunStats&)> report;
};

struct PumpResult {
  RunStats stats;
  int64_t rows_flagged = 0;
  std::optional<HeldBack> held_back;  // absent if no row was started
  bool interrupted = false;
  std::exception_ptr failure;  // the first thing that stopped the run

  [[nodiscard]] bool finished() const { return !interrupted && !failure; }
};

// Rows that `ids` does not admit never reach the task. However the run ends, the rows that finished have been written,
// the sink has been flushed, and none is still running.
PumpResult pump(Source& source, Task& task, Sink& sink, IdSet ids, const PumpOptions& options);

}  // namespace headrace
