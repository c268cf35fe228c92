#pragma once

// The two steps between a job's flags and its rows, which runs, benchmarks and the Python package all take:
//
//   const LoadedModel model = load_model(options, plan, record);
//   JobTask work(options, plan, model);
//   pump(source, work.task(), sink, {}, work.limits());

#include <functional>
#include <memory>
#include <string>

#include "headrace/cli/job.h"
#include "headrace/engine/engine.h"
#include "headrace/pipeline/pump.h"

namespace headrace {

// It refers to neither the options nor the plan, and may serve several tasks.
struct LoadedModel {
  std::shared_ptr<Backend> backend;
  std::string name;
  EngineInfo info;
  double load_seconds = 0;
};

// Adds the model to `record`. `named` is called once the record has its name, before the slow part, and may throw.
LoadedModel load_model(const JobOptions& options, const JobPlan& plan, Job& record,
                       const std::function<void()>& named = {});

// A job's task, with the threads that it runs on. It must not outlive the model.
class JobTask {
 public:
  JobTask(const JobOptions& options, const JobPlan& plan, const LoadedModel& model);

  [[nodiscard]] Task& task() { return *task_; }
  [[nodiscard]] const PumpOptions& limits() const { return limits_; }
  [[nodiscard]] int workers() const { return worker_count_; }

 private:
  int worker_count_;
  Workers workers_;
  PumpOptions limits_;
  std::unique_ptr<Task> task_;
};

}  // namespace headrace
