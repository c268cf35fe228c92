#pragma once

// What the benchmarks that run trials say and return alike.

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "headrace/base/log.h"
#include "headrace/base/signals.h"
#include "headrace/cli/bench/trial.h"
#include "headrace/cli/server_flags.h"

namespace headrace {

inline std::vector<std::pair<std::string, std::string>> facts_of(const JobCall& call) {
  std::vector<std::pair<std::string, std::string>> facts = {{"Job", call.job}};
  for (const std::string& input : call.inputs) facts.emplace_back("Input", input);
  for (const auto& [name, value] : without_secrets(call.flags)) facts.emplace_back("--" + name, value);
  return facts;
}

// For a trial without which there is nothing to measure, so that a wrong call is the command's own.
inline void start_first(std::optional<Trial>& trial, const JobCall& call, const TrialOptions& options) {
  try {
    trial.emplace(call, options);
  } catch (const TrialFailed& failure) {
    if (failure.cause == TrialFailed::Cause::wrong_call) throw UsageError("{}", failure.what());
    throw Error("the job could not be loaded: {}", failure.what());
  }
}

// A case that fails is recorded, and the rest go on. From its making on, Ctrl-C only ends the case at hand.
class Cases {
 public:
  // Returns why it failed, or nothing.
  template <class Measure>
  std::string attempt(const std::string& name, const Measure& measure) {
    log::info("Measuring {}", name);
    try {
      measure();
      worth_reporting_ = true;
      return "";
    } catch (const Cancelled&) {
      worth_reporting_ = true;
      return "interrupted";
    } catch (const TrialFailed& failure) {
      if (failure.cause != TrialFailed::Cause::wrong_call) worth_reporting_ = true;
      if (failure_.empty()) failure_ = failure.what();
      return failure.what();
    }
  }

  [[nodiscard]] static bool interrupted() { return DeferredInterrupt::requested(); }
  // False while every case has been a wrong call, such as one for a model that does not exist.
  [[nodiscard]] bool worth_reporting() const { return worth_reporting_ || interrupted(); }

  // Throws UsageError unless worth_reporting().
  [[nodiscard]] int status(bool error_rows) const {
    if (!worth_reporting()) throw UsageError("{}", failure_);
    if (interrupted()) return kInterruptedStatus;
    return error_rows || !failure_.empty() ? kErrorRowsStatus : kDoneStatus;
  }

 private:
  DeferredInterrupt deferred_;
  bool worth_reporting_ = false;
  std::string failure_;  // the first
};

// Throws TrialFailed if no row succeeded, since a time for errors means nothing.
inline void require_results(const TrialRun& run) {
  if (std::ranges::any_of(run.results, &std::string::empty, &RowResult::error)) return;
  const std::string& error = run.results.at(0).error;
  throw TrialFailed(TrialFailed::Cause::error, run.results.size() > 1 ? "every row failed: " + error : error);
}

}  // namespace headrace
