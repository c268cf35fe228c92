#pragma once

// Writing an output folder, which may already hold a part of the work:
//
//   check_output(options);                      // before the model loads
//   OutputWriter writer(options, job, schema);  // after it has
//   IdSet ids = writer.resume();
//   for (each row) if (ids.admit(row.id, retry_errors, stats)) writer.append(run(row));
//   writer.finish(stats);

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "headrace/corpus/output/id_set.h"
#include "headrace/corpus/output/job.h"
#include "headrace/corpus/output/resume.h"
#include "headrace/corpus/output/stats.h"
#include "headrace/corpus/record.h"

namespace arrow {
class RecordBatch;
class Schema;
}  // namespace arrow

namespace headrace {

struct OutputOptions {
  std::string folder;
  Shard shard;
  bool allow_changed_settings = false;  // --allow-changed-settings

  // A part is written when any of these is reached.
  int64_t flush_rows = 1000;
  size_t flush_bytes = size_t{32} << 20;
  std::optional<double> flush_seconds;  // else 10, or 60 in a bucket
};

// Throws UsageError if the folder cannot be made or written, has a newer format or is in use by a run that overlaps
// this shard, or if one of `known`, the settings that are known so far, differs from its record. Leaves nothing behind.
void check_output(const OutputOptions& options, const Job& known = {});

// Safe from several threads. A failure to write is an Error; what was flushed before it stays whole.
class OutputWriter {
 public:
  // Makes the folder, takes the shard's lock, records the job and withdraws the shard's marker. Throws UsageError,
  // having changed nothing, for what check_output refuses and for a job or columns that differ from the folder's.
  OutputWriter(const OutputOptions& options, const Job& job, const Schema& schema);
  // For a caller's own columns, which are those that its rows bring unless it declares them.
  struct Own {
    explicit Own(std::shared_ptr<arrow::Schema> columns) : declared(std::move(columns)) {}
    std::shared_ptr<arrow::Schema> declared;  // with id and error, or null
  };
  OutputWriter(const OutputOptions& options, const Job& job, const Own& own);
  OutputWriter(const OutputWriter&) = delete;
  OutputWriter& operator=(const OutputWriter&) = delete;
  ~OutputWriter();  // does not flush

  // The ids that the folder holds. Moves unreadable parts aside, and says so.
  [[nodiscard]] IdSet resume(const VisitError& visit = {});

  // The folder's job as it was before this run; empty if it had none.
  [[nodiscard]] const Job& earlier_job() const;

  // Writes a part, in the caller's thread, if that is due.
  void append(Record record);

  // These three are for a caller's own columns. Its errors are appended as records, and its successes as rows that have
  // an id and whose types go with the columns so far. widen() turns integers into doubles, unless a part was written.
  [[nodiscard]] std::shared_ptr<arrow::Schema> own_columns() const;
  void append(const std::shared_ptr<arrow::RecordBatch>& batch, int64_t row);
  bool widen(const std::shared_ptr<arrow::Schema>& columns);

  // Takes back the error rows of an id that the input no longer gives.
  void withdraw(std::string id);

  // Call at least once a second: writes a part if rows have waited for flush_seconds, and telemetry every 2 s.
  void tick(const Tick& now);

  // Writes the waiting rows. It is all that a run that stops early needs.
  void flush();

  // Ends a run that read its whole input: flushes, then writes the stats and the marker. If the counts do not add
  // up, throws Error in place of writing the marker.
  void finish(const RunStats& stats);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace headrace
