#pragma once

// What a Trial and its process say to each other, as lines of JSON. The first request is a TrialStart, answered by
// TrialFacts. Each later one is a TrialRequest, answered by a TrialRun. Any answer may be a TrialFault instead.
// An empty line ends the process.

#include <nlohmann/json.hpp>
#include <string>

#include "headrace/cli/bench/trial.h"

namespace headrace {

struct TrialStart {
  JobCall call;
  TrialOptions options;
};

struct TrialFault {
  TrialFailed::Cause cause = TrialFailed::Cause::error;
  std::string message;
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FlagValue, name, value)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(JobCall, job, inputs, flags, profile)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TrialOptions, rows, sample_from, reuse, touch_weights, warm_media)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TrialStart, call, options)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RowInput, id, description, reference)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TrialFacts, model, revision, precision, encoder_precision, isa, threads, workers,
                                   batch, remote, load_seconds, inputs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TrialRequest, clients, flags, unset)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BranchAnswer, name, outcomes, logits, probabilities)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RowResult, text, error, language, flags, prompt_tokens, completion_tokens, answers)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TrialRun, seconds, request_seconds, results)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TrialFault, cause, message)

template <class Message>
std::string line_of(const Message& message) {
  return nlohmann::json(message).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

template <class Message>
Message message_in(const std::string& line) {
  return nlohmann::json::parse(line).get<Message>();
}

// Keys are written in alphabetical order.
inline bool is_fault(const std::string& line) { return line.starts_with(R"({"cause":)"); }

}  // namespace headrace
