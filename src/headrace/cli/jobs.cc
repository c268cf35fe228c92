#include "headrace/cli/jobs.h"

#include <algorithm>
#include <memory>
#include <set>

#include "headrace/base/error.h"
#include "headrace/cli/arguments.h"
#include "headrace/cli/caption.h"
#include "headrace/cli/generate.h"
#include "headrace/cli/score.h"
#include "headrace/cli/transcribe.h"
#include "headrace/cli/translate.h"

namespace headrace {
namespace {

Command around_job(const Command& outer, Command job, const std::function<int(const JobCall&)>& run) {
  std::set<std::string> taken;
  for (const FlagGroup& group : outer.groups) {
    for (const Flag& flag : group.flags) taken.insert(flag.name);
  }
  const auto call = std::make_shared<JobCall>(JobCall{.job = job.name});
  std::erase_if(job.groups, [](const FlagGroup& group) { return group.title == kOutputGroup; });
  for (FlagGroup& group : job.groups) {
    std::erase_if(group.flags, [&](const Flag& flag) { return taken.contains(flag.name); });
    for (Flag& flag : group.flags) {
      flag.set = [call, name = flag.name, check = flag.set](const std::string& value) {
        check(value);
        call->flags.push_back({name, value});
      };
    }
  }
  job.groups.insert(job.groups.begin(), outer.groups.begin(), outer.groups.end());
  job.name = outer.name + " " + job.name;
  job.details = outer.details;
  // The job's own `run` owns what its setters write to.
  job.run = [call, run, owner = job.run](const std::vector<std::string>& inputs) {
    call->inputs = inputs;
    return run(*call);
  };
  return job;
}

}  // namespace

JobCall JobCall::with(const std::vector<FlagValue>& overrides) const {
  JobCall changed = *this;
  std::erase_if(changed.flags, [&](const FlagValue& flag) {
    return std::ranges::find(overrides, flag.name, &FlagValue::name) != overrides.end();
  });
  changed.flags.insert(changed.flags.end(), overrides.begin(), overrides.end());
  return changed;
}

std::vector<Command> job_commands(const JobRunner& runner) {
  return {transcribe_command(runner), translate_command(runner), caption_command(runner), generate_command(runner),
          score_command(runner)};
}

int call_job(const JobCall& call, const JobRunner& runner) {
  for (const Command& command : job_commands(runner)) {
    if (command.name != call.job) continue;
    set_flags(command, call.flags, call.profile);
    return command.run(call.inputs);
  }
  throw UsageError("there is no job \"{}\".", call.job);
}

Command around_jobs(Command outer, const std::function<int(const JobCall&)>& run) {
  for (Command& job : job_commands(run_job)) outer.subcommands.push_back(around_job(outer, std::move(job), run));
  return outer;
}

}  // namespace headrace
