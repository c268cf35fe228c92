#include "headrace/cli/job.h"

#include "headrace/base/error.h"
#include "headrace/base/log.h"
#include "headrace/base/signals.h"
#include "headrace/base/system.h"
#include "headrace/cli/destination.h"
#include "headrace/cli/loaded_job.h"
#include "headrace/pipeline/progress.h"
#include "headrace/pipeline/pump.h"

namespace headrace {
namespace {

PumpResult pump_with_progress(Source& source, Task& task, Sink& sink, IdSet ids, PumpOptions options, bool shown) {
  ProgressDisplay progress;
  options.interrupted = DeferredInterrupt::requested;
  options.report = [&](const RunStats& stats) {
    if (shown) progress.show(stats, source.estimated_rows(), task.partial_rows());
  };
  return pump(source, task, sink, std::move(ids), options);
}

// Rows have been written by now, so even a UsageError means a stop and not a wrong call.
void conclude(Destination& destination, const PumpResult& result, Summary& summary) {
  try {
    if (result.failure) std::rethrow_exception(result.failure);
    if (result.interrupted) throw Cancelled();
    destination.finish(summary.stats);
  } catch (const std::exception& error) {
    const bool interrupted = dynamic_cast<const Cancelled*>(&error) != nullptr;
    summary.ending = interrupted ? JobEnding::interrupted : JobEnding::stopped;
    if (!interrupted) summary.failure = error.what();
  }
}

}  // namespace

int run_job(const JobOptions& options, const JobPlan& plan) {
  check_flags(options);
  Job job = job_record(options);
  job.settings.insert(plan.settings.begin(), plan.settings.end());
  Destination destination(options, plan);
  Source& source = destination.open_input();
  destination.check(job);

  const LoadedModel model = load_model(options, plan, job, [&] { destination.check(job); });
  JobTask work(options, plan, model);
  Task& task = work.task();
  IdSet ids = destination.open(job, task.schema());

  const DeferredInterrupt deferred;
  const PumpResult result =
      pump_with_progress(source, task, destination.sink(), std::move(ids), work.limits(), plan.show_progress);

  Summary summary{.stats = result.stats, .folder = options.output.folder};
  summary.stats.shard = options.output.shard;
  summary.stats.extra = {{"rows_flagged", result.rows_flagged},
                         {"skipped_files", source.skipped_files()},
                         {"load_s", model.load_seconds},
                         {"peak_rss_bytes", static_cast<int64_t>(peak_rss_bytes())},
                         {"model", model.name},
                         {"revision", job.settings["revision"]},
                         {"precision", job.settings["precision"]},
                         {"encoder_precision", job.settings["encoder_precision"]},
                         {"isa", model.info.isa},
                         {"threads", int64_t{model.info.threads}},
                         {"workers", int64_t{work.workers()}},
                         {"batch", int64_t{model.info.batch}}};
  for (auto& total : task.totals()) summary.stats.extra.push_back(std::move(total));
  plan.add_to_summary(summary);
  conclude(destination, result, summary);

  log_summary(summary);
  if (options.json) print_summary(summary, destination.kept_rows());
  return exit_status(summary);
}

}  // namespace headrace
