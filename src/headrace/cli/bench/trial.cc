#include "headrace/cli/bench/trial.h"

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <thread>

#include "headrace/base/process.h"
#include "headrace/base/signals.h"
#include "headrace/cli/bench/trial_messages.h"

namespace headrace {
namespace {

using Cause = TrialFailed::Cause;

constexpr double kWatchSeconds = 0.05;
constexpr double kTraceSeconds = 0.01;
constexpr double kServerStopSeconds = 60;
constexpr std::chrono::seconds kOrphanLife{3};  // the most that the server of a killed process outlives it

bool launches_server(const JobCall& call) { return flag_value(call, "launch") || flag_value(call, "launch-command"); }

std::unique_ptr<Process> start_process(const TrialOptions& options) {
  if (DeferredInterrupt::requested()) throw Cancelled();
  std::vector<std::string> command = own_command();
  command.emplace_back(kTrialCommand);
  return std::make_unique<Process>(ProcessOptions{.command = command, .error_log = options.quiet ? "/dev/null" : ""});
}

}  // namespace

JobCall TrialRequest::applied_to(JobCall call) const {
  std::erase_if(call.flags, [&](const FlagValue& flag) { return std::ranges::count(unset, flag.name) > 0; });
  return call.with(flags);
}

std::optional<std::string> flag_value(const JobCall& call, const std::string& name) {
  const auto flag = std::ranges::find(call.flags, name, &FlagValue::name);
  return flag == call.flags.end() ? std::nullopt : std::optional(flag->value);
}

bool uses_server(const JobCall& call) { return flag_value(call, "endpoint") || launches_server(call); }

void check_trial(const JobCall& call, bool open_input) {
  call_job(call, [&](const JobOptions& options, const JobPlan& plan) {
    check_flags(options);
    for (const std::string& input : plan.inputs) {
      std::error_code missing;
      if (input != "-" && input != "/dev/stdin" && !std::filesystem::is_other(input, missing)) continue;
      throw UsageError("measuring reads its INPUT more than once, so it cannot come through a pipe. Name a file.");
    }
    if (open_input) plan.open(plan.inputs, options.source);
    return kDoneStatus;
  });
}

Trial::Trial(const JobCall& call, const TrialOptions& options)
    : options_(options), launches_(launches_server(call)), process_(start_process(options)) {
  facts_ = message_in<TrialFacts>(ask(line_of(TrialStart{call, options}), options.load_deadline));
}

// The next trial may need the port and the GPU of a server that this one launched, so that is stopped in good order.
Trial::~Trial() {
  if (!launches_ || failure_ || DeferredInterrupt::requested()) return;
  process_->write_line("");
  process_->wait(kServerStopSeconds);
}

TrialRun Trial::run(const TrialRequest& request) {
  auto run = message_in<TrialRun>(ask(line_of(request), request.deadline));
  run.memory = memory();
  return run;
}

MemoryUse Trial::memory() const { return memory_of(process_->id()); }

uint64_t Trial::weight_bytes() const { return mapped_weight_bytes(process_->id()); }

std::string Trial::ask(const std::string& line, double deadline) {
  if (failure_) std::rethrow_exception(failure_);
  const Stopwatch clock;
  process_->write_line(line);
  while (true) {
    std::optional<std::string> answer = process_->read_line(options_.trace_memory ? kTraceSeconds : kWatchSeconds);
    if (DeferredInterrupt::requested()) throw Cancelled();
    if (const MemoryUse use = options_.trace_memory ? memory() : MemoryUse(); use.resident > 0) {
      trace_.push_back({age_.seconds(), use});
    }
    if (answer && is_fault(*answer)) {
      const auto fault = message_in<TrialFault>(*answer);
      if (launches_) process_->wait(kServerStopSeconds);
      fail(fault.cause, fault.message);
    }
    if (answer) return std::move(*answer);
    if (process_->output_ended()) {
      const ProcessEnd end = process_->wait(1).value_or(ProcessEnd{.status = -1});
      fail(Cause::crash, fmt::format("its process {}{}", end.describe(),
                                     end.signal == SIGKILL ? ", as happens when memory runs out" : ""));
    }
    if (clock.seconds() > deadline) fail(Cause::deadline, fmt::format("it took over {:.1f} seconds", deadline));
  }
}

void Trial::fail(Cause cause, const std::string& message) {
  if (process_->stop().signal != 0 && launches_) std::this_thread::sleep_for(kOrphanLife);
  failure_ = std::make_exception_ptr(TrialFailed(cause, message));
  std::rethrow_exception(failure_);
}

}  // namespace headrace
