#pragma once

// Jobs as values, for whatever runs one in a way of its own:
//
//   call_job(call.with({{"precision", "fp32"}}), [&](const JobOptions& options, const JobPlan& plan) { ... });

#include <functional>
#include <string>
#include <vector>

#include "headrace/cli/job.h"

namespace headrace {

struct JobCall {
  std::string job;  // such as "transcribe"
  std::vector<std::string> inputs;
  std::vector<FlagValue> flags;
  std::string profile;  // a file of further flags, if any

  // With these flags in place of any of the same names.
  [[nodiscard]] JobCall with(const std::vector<FlagValue>& overrides) const;
};

std::vector<Command> job_commands(const JobRunner& runner);

// Checks the call as the command line would, throwing UsageError, and gives `runner` what it comes to.
int call_job(const JobCall& call, const JobRunner& runner);

// Gives `outer` a subcommand for each job, as in "tune transcribe". Each has the flags of `outer`, and those of its job
// that have other names and do not say where results go. `run` gets the job's flags, a profile's among them.
Command around_jobs(Command outer, const std::function<int(const JobCall&)>& run);

}  // namespace headrace
