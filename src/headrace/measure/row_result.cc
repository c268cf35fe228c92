#include "headrace/measure/row_result.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "headrace/corpus/output/subtitles.h"
#include "headrace/text/utf8.h"

namespace headrace {
namespace {

constexpr size_t kMostDescribedBytes = 2000;

template <class T>
const T* member(const Members& members, const std::string& name) {
  const auto found = std::ranges::find(members, name, &Member::name);
  return found == members.end() ? nullptr : std::get_if<T>(&found->value);
}

std::vector<double> numbers_of(const Members& members) {
  std::vector<double> numbers;
  for (const Member& each : members) numbers.push_back(std::get<double>(each.value));
  return numbers;
}

BranchAnswer branch_of(std::string name, const Members& diagnostics, std::vector<double> probabilities) {
  const Members& logits = *member<Members>(diagnostics, "logits");
  BranchAnswer branch{.name = std::move(name), .logits = numbers_of(logits), .probabilities = std::move(probabilities)};
  for (const Member& outcome : logits) branch.outcomes.push_back(outcome.name);
  return branch;
}

void add_answer(const std::string& question, const Members& answer, std::vector<BranchAnswer>& branches) {
  const Members& diagnostics = *member<Members>(answer, "diagnostics");
  if (const auto* yes = member<double>(answer, "noul")) {
    branches.push_back(branch_of(question, diagnostics, {*yes, 1 - *yes}));
    return;
  }
  const std::vector<double> shares = numbers_of(*member<Members>(answer, "probabilities"));
  if (*member<std::string>(answer, "type") != "independent") {
    branches.push_back(branch_of(question, diagnostics, shares));
    return;
  }
  for (size_t at = 0; at < shares.size(); ++at) {
    branches.push_back(branch_of(question + "." + diagnostics[at].name, std::get<Members>(diagnostics[at].value),
                                 {shares[at], 1 - shares[at]}));
  }
}

}  // namespace

const std::string& BranchAnswer::winner() const {
  return outcomes.at(std::ranges::max_element(probabilities) - probabilities.begin());
}

bool RowResult::has_flag(const std::string& flag) const { return std::ranges::count(flags, flag) > 0; }

RowInput input_of(const Row& row) {
  std::string description = row.text.value_or(row.id);
  if (description.size() > kMostDescribedBytes) description = description.substr(0, kMostDescribedBytes) + "...";
  for (const Media& media : row.prompted.media) description += fmt::format(" [{}]", media.name);
  return {.id = row.id, .description = replace_invalid_utf8(description), .reference = row.reference.value_or("")};
}

RowResult result_of(const Schema& schema, const Record& record) {
  if (record.error) return {.error = *record.error};
  RowResult result{
      .flags = record.flags, .prompt_tokens = record.prompt_tokens, .completion_tokens = record.completion_tokens};
  std::vector<std::string> lines;
  for (size_t at = 0; at < schema.size(); ++at) {
    const std::string& name = schema[at].name;
    const Value& value = record.values.at(at);
    if (const auto* text = std::get_if<std::string>(&value)) {
      if (name == "text" || name == "translation" || name == "caption") lines = {*text};
      if (name == "language") result.language = *text;
    } else if (const auto* events = std::get_if<std::vector<TimedText>>(&value); events && name == "events") {
      lines = caption_lines(lines.empty() ? "" : lines[0], *events);
    } else if (const auto* answer = std::get_if<Members>(&value)) {
      add_answer(name, *answer, result.answers);
    }
  }
  for (const BranchAnswer& answer : result.answers) lines.push_back(answer.name + ": " + answer.winner());
  result.text = fmt::to_string(fmt::join(lines, "\n"));
  return result;
}

}  // namespace headrace
