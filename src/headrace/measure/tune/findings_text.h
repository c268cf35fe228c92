#pragma once

// What tune found, in words.

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "headrace/measure/report.h"
#include "headrace/measure/tune/search.h"

namespace headrace {

// What the search itself does not know.
struct TuneContext {
  std::string job;
  std::vector<std::pair<std::string, std::string>> facts;
  std::string measure;           // such as "word accuracy against the input's transcripts"
  std::vector<RowInput> inputs;  // as the search numbers them
  std::vector<std::string> warnings;
  std::string profile;  // where it was saved, if it was
};

// "--window-extra 5 --window-min 15", or "the default".
std::string spell_settings(const TuneSettings& settings);

// Whether that flag's value, written without quotes in TOML or JSON, is read back as the same text.
bool is_bare_value(const std::string& value);

// One line on how a candidate has done so far.
std::string describe_candidate(const TuneCandidate& candidate);

// The outcome in a few sentences.
std::vector<std::string> conclusion(const Findings& findings, const TunePlan& plan, const TuneContext& context);

std::string name_of(TuneVerdict verdict);

// Over the rows of the search and the held-out ones together. For a candidate that was chosen.
Quality overall_quality(const Findings& findings, size_t candidate);

// At most so many rows whose text differs from the default's, those that lost most first.
std::vector<ChangedOutput> changed_outputs(const Findings& findings, size_t candidate, const TuneContext& context,
                                           size_t most);

}  // namespace headrace
