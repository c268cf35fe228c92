#pragma once

// A first look at the input, to decide how tune draws its rows.

#include <cstdint>
#include <functional>
#include <optional>

#include "headrace/cli/jobs.h"

namespace headrace {

// Until `visit` returns false. Returns whether it never did.
bool read_rows(const JobCall& call, const std::function<bool(const Row&)>& visit);

struct InputSurvey {
  int64_t rows = 0;  // that were read, and that the sample is drawn from
  bool whole = false;
  int sample_rows = 0;
  bool stills = false;
  bool videos = false;
};

// Reads on for that long, or if `rows` is given, that far. No media is decoded. Throws UsageError as the job would.
InputSurvey survey_input(const JobCall& call, double seconds, std::optional<int64_t> rows);

}  // namespace headrace
