#pragma once

// A row and its result in one form for every job, to be compared and shown.

#include <cstdint>
#include <string>
#include <vector>

#include "headrace/corpus/record.h"
#include "headrace/corpus/source.h"

namespace headrace {

struct RowInput {
  std::string id;
  std::string description;  // the start of its text, or the name of its media
  std::string reference;    // empty if it has none
};

// The answer to a question, or to one label of an independent question.
struct BranchAnswer {
  std::string name;  // "question" or "question.label"
  std::vector<std::string> outcomes;
  std::vector<double> logits;
  std::vector<double> probabilities;

  [[nodiscard]] const std::string& winner() const;
};

struct RowResult {
  // The transcript, translation or reply; a caption and its events; or a line "name: winner" for each answer.
  std::string text;
  std::string error;  // empty on success
  std::string language;
  std::vector<std::string> flags;
  int64_t prompt_tokens = 0;
  int64_t completion_tokens = 0;
  std::vector<BranchAnswer> answers;

  [[nodiscard]] bool has_flag(const std::string& flag) const;
  // The text, or "error: " and the error.
  [[nodiscard]] std::string shown() const { return error.empty() ? text : "error: " + error; }
};

RowInput input_of(const Row& row);
RowResult result_of(const Schema& schema, const Record& record);

}  // namespace headrace
