#include "headrace/cli/loaded_job.h"

#include <algorithm>

#include "headrace/base/system.h"
#include "headrace/cli/load_engine.h"
#include "headrace/remote/hub.h"

namespace headrace {
namespace {

// Decoding a clip and making its features costs a small fraction of what the model does.
constexpr int kThreadsPerWorker = 4;

// Beyond the batches, a row for each worker to prepare.
int rows_in_flight(const JobOptions& options, const JobPlan& plan, const EngineInfo& engine, int workers) {
  const int rows = plan.batches_in_flight * engine.batch + workers;
  return plan.most_rows ? std::min(rows, std::max(plan.most_rows(engine.threads), options.batch)) : rows;
}

}  // namespace

// A folder is known by its contents, so that moving it does not block a resume.
LoadedModel load_model(const JobOptions& options, const JobPlan& plan, Job& record,
                       const std::function<void()>& named) {
  const std::string name = options.model.empty() ? plan.default_model() : options.model;
  const ModelFiles files = resolve_model(name, check_supported);
  const bool from_folder = files.revision.empty();
  record.settings["model"] = from_folder ? "a folder" : files.name;
  record.facts["licence"] = files.licence;
  if (from_folder) record.facts["model_folder"] = files.name;
  if (named) named();

  const Stopwatch clock;
  const std::shared_ptr<Engine> engine = load_engine(files.folder, options);
  const double seconds = clock.seconds();
  record.settings["revision"] = from_folder ? engine->info().fingerprint : files.revision;
  record.gathered["isa"] = {engine->info().isa};
  if (plan.check_model) plan.check_model(record);
  return {.backend = engine, .name = name, .info = engine->info(), .load_seconds = seconds};
}

JobTask::JobTask(const JobOptions& options, const JobPlan& plan, const LoadedModel& model)
    : worker_count_(options.workers > 0 ? options.workers : (model.info.threads - 1) / kThreadsPerWorker + 1),
      workers_(worker_count_),
      limits_{.max_rows = rows_in_flight(options, plan, model.info, worker_count_),
              .retry_errors = options.retry_errors},
      task_(plan.make_task(*model.backend, workers_, plan.most_rows ? limits_.max_rows : model.info.batch)) {}

}  // namespace headrace
