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

class ReadAhead;
class ServerBackend;

// It refers to neither the options nor the plan, and may serve several tasks.
struct LoadedModel {
  std::shared_ptr<Backend> backend;
  std::string name;
  EngineInfo info;
  double load_seconds = 0;
  ServerBackend* server = nullptr;  // the backend, if it is one. A server that was launched lives as long as that
  std::filesystem::path folder;     // if it is not
};

// Adds the model to `record`. `named` is called once the record has its name, before the slow part, and may throw.
// So may `while_waiting`, which is called several times a second while a server starts.
LoadedModel load_model(const JobOptions& options, const JobPlan& plan, Job& record,
                       const std::function<void()>& named = {}, const std::function<void()>& while_waiting = {});

// The same, but a server that is to be launched for a named model is left to its first task.
LoadedModel prepare_model(const JobOptions& options, const JobPlan& plan, Job& record,
                          const std::function<void()>& named, const std::function<void()>& while_waiting);

// A job's task, with the threads that it runs on. It must not outlive the model, nor the plan until the model's server
// has started, which the first row sees to.
class JobTask {
 public:
  JobTask(const JobOptions& options, const JobPlan& plan, const LoadedModel& model);

  [[nodiscard]] Task& task() { return *task_; }
  [[nodiscard]] const PumpOptions& limits() const { return limits_; }
  [[nodiscard]] int workers() const { return worker_count_; }
  [[nodiscard]] TaskLoad load() const;

  // Starts the model's server ahead of the first row, if that is still to do.
  void start(const std::function<void()>& while_waiting);
  [[nodiscard]] double start_seconds() const { return start_seconds_; }

 private:
  int worker_count_;
  Workers workers_;
  PumpOptions limits_;
  ServerBackend* server_;
  const Engine* engine_;  // null with a server
  const ReadAhead* ahead_ = nullptr;
  double start_seconds_ = 0;
  std::function<std::unique_ptr<Task>()> make_task_;
  std::unique_ptr<Task> task_;
};

}  // namespace headrace
