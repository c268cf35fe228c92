#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "headrace/base/workers.h"
#include "headrace/cli/job_flags.h"
#include "headrace/cli/summary.h"
#include "headrace/engine/backend.h"
#include "headrace/tasks/task.h"

namespace headrace {

// What one kind of job adds to the flags that all share.
struct JobPlan {
  std::vector<std::string> inputs;
  std::map<std::string, std::string> settings;  // its own part of the job record, with "task"
  std::string printed_column;                   // the result that is printed when there is no output folder
  std::function<std::unique_ptr<Task>(Backend& backend, Workers& workers, int batch)> make_task;
  std::function<void(Summary&)> add_to_summary;

  // A job on speech leaves the rest as they are.
  std::function<std::string()> default_model;  // asked after the checks, if the options name none
  std::function<std::unique_ptr<Corpus>(const std::vector<std::string>&, const SourceOptions&)> open = open_source;
  std::function<void(const Value&)> print;  // given null for an error row; if absent, rows are printed with their ids
  std::vector<std::string> added_columns;   // see ExportTarget
  int batches_in_flight = 2;                // of rows: one in the engine, and one ready to take its place
  // Caps the rows in flight, unless --batch asks for more. With it, make_task is given the cap as its `batch`.
  std::function<int(int threads)> most_rows;
  // In place of `print` and `printed_column`, for a row that succeeded. The id is empty if the row is the whole input.
  std::function<void(std::string_view id, const Record&)> print_record;
  bool show_progress = true;
  std::function<void(const Job&)> check_model;  // once the record has the model's revision. It may throw UsageError
  // Given the folder of a model that runs here, at least once before make_task. It returns the `settings` that it
  // changed, and may throw UsageError.
  std::function<std::map<std::string, std::string>(const std::filesystem::path&)> fit_to_model;
};

// Runs a job from its checks to its summary, and returns the exit status. Throws UsageError only while nothing has
// been written.
int run_job(const JobOptions& options, const JobPlan& plan);

// What a job's command does with its options and its plan, which live only as long as the call.
using JobRunner = std::function<int(const JobOptions&, const JobPlan&)>;

}  // namespace headrace
