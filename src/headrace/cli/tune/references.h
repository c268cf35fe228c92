#pragma once

// What the results of tune's rows should be.

#include <string>
#include <vector>

#include "headrace/cli/bench/trial.h"
#include "headrace/cli/tune/survey.h"
#include "headrace/measure/tune/metrics.h"

namespace headrace {

struct ReferenceOptions {
  std::string column;  // for translate and generate
  std::string labels;  // for score
};

struct References {
  RowPlaces places;                // the rows of the sample that are to be used
  std::vector<RowResult> results;  // one for each of those, or none if the most exact setting must serve
  Metric metric = chrf;
  std::string measure;  // in words
};

// Throws UsageError for a column or labels that cannot be read, so that this is known before a model is fetched.
void check_references(const JobCall& call, const ReferenceOptions& options);

// Throws UsageError if references were asked for and too few rows have one.
References find_references(const JobCall& call, const ReferenceOptions& options, const InputSurvey& survey,
                           const std::vector<RowInput>& sample);

}  // namespace headrace
